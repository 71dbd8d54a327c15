//! The row that most parts write: an id, a key for each view, a version and a payload.

use anyhow::{Result, bail};
use scylla::value::CqlValue;
use uuid::Uuid;

use crate::{check::Table, db::native_view};

/// The columns that views are keyed by.
pub const KEYS: [&str; 5] = ["a", "b", "c", "d", "e"];

/// How many values a view's key takes, so that rows in flight seldom share a view partition.
const KEY_VALUES: i64 = 100_000;

#[derive(Clone, Debug)]
pub struct Item {
    pub id: Uuid,
    pub keys: Vec<i64>,
    pub version: i64,
    pub payload: Vec<u8>,
}

impl Item {
    pub fn random(id: Uuid, views: usize, row_bytes: usize) -> Self {
        let payload = std::iter::repeat_with(|| fastrand::u8(..)).take(row_bytes - 24 - 8 * views).collect();
        Self { id, keys: std::iter::repeat_with(random_key).take(views).collect(), version: 0, payload }
    }

    /// What an update does: it moves the row in the first view, and changes it in the others.
    pub fn moved(&self, key: i64) -> Self {
        let mut moved = self.clone();
        (moved.keys[0], moved.version) = (key, self.version + 1);
        moved
    }

    /// In the order of [`Tables::columns`].
    pub fn values(&self) -> Vec<CqlValue> {
        let numbers = self.keys.iter().chain([&self.version]).map(|number| CqlValue::BigInt(*number));
        [CqlValue::Uuid(self.id)].into_iter().chain(numbers).chain([CqlValue::Blob(self.payload.clone())]).collect()
    }

    pub fn from_values(mut values: Vec<CqlValue>) -> Result<Self> {
        let (Some(CqlValue::Blob(payload)), Some(CqlValue::BigInt(version)), Some(&CqlValue::Uuid(id))) =
            (values.pop(), values.pop(), values.first())
        else {
            bail!("a row lacks some of its cells");
        };
        Ok(Self { id, keys: values.iter().filter_map(CqlValue::as_bigint).collect(), version, payload })
    }
}

pub fn random_key() -> i64 {
    fastrand::i64(0..KEY_VALUES)
}

/// The names of a base table of items and of its views.
#[derive(Clone)]
pub struct Tables {
    pub base: String,
    pub views: usize,
}

impl Tables {
    pub fn keys(&self) -> &'static [&'static str] {
        &KEYS[..self.views]
    }

    pub fn view(&self, key: &str) -> String {
        format!("{}_by_{key}", self.base)
    }

    pub fn columns(&self) -> String {
        format!("id, {}, version, payload", self.keys().join(", "))
    }

    pub fn create(&self, table: &str, key: &str) -> String {
        let keys: String = self.keys().iter().map(|key| format!("{key} bigint, ")).collect();
        format!("CREATE TABLE IF NOT EXISTS {table} (id uuid, {keys}version bigint, payload blob, PRIMARY KEY ({key}))")
    }

    pub fn create_native_view(&self, key: &str) -> String {
        native_view(&self.view(key), &self.base, &format!("{key}, id"))
    }

    pub fn create_index(&self, key: &str) -> String {
        format!("CREATE INDEX IF NOT EXISTS ON {} ({key}) USING 'sai'", self.base)
    }

    pub fn insert(&self, table: &str) -> String {
        format!("INSERT INTO {table} ({}) VALUES ({})", self.columns(), vec!["?"; self.views + 3].join(", "))
    }

    pub fn select(&self) -> String {
        format!("SELECT {} FROM {} WHERE id = ?", self.columns(), self.base)
    }

    pub fn for_check(&self) -> (Table, Vec<Table>) {
        ((self.base.clone(), "id".into()), self.keys().iter().map(|key| (self.view(key), key.to_string())).collect())
    }
}
