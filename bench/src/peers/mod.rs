//! The ways to keep views of items.

mod by_hand;
mod kept;
mod server;

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, future::try_join_all};
use uuid::Uuid;

pub use by_hand::ByHand;
pub use kept::{Item3, open_filtered};

use crate::{
    check,
    db::Db,
    item::{Item, Tables},
};

#[async_trait]
pub trait Peer: Send + Sync {
    /// Writes a row under a new id, and gives the id.
    async fn create(&self, item: Item) -> Result<Uuid>;
    async fn put(&self, item: Item) -> Result<()>;
    /// Leaves [`Item::moved`].
    async fn update(&self, id: Uuid, key: i64) -> Result<()>;
    async fn delete(&self, id: Uuid) -> Result<()>;

    /// Puts many rows, whose keys may be in use.
    async fn load(&self, items: Vec<Item>, in_flight: usize) -> Result<()> {
        let puts: Vec<_> = items.into_iter().map(|item| self.put(item)).collect();
        futures::stream::iter(puts).buffer_unordered(in_flight).try_collect().await
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
pub enum Kind {
    #[value(skip)]
    Viewkeep,
    HandWritten,
    Lwt,
    Native,
    /// Storage-attached indexes, and no views.
    Indexes,
    Bare,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Viewkeep => "viewkeep",
            Self::HandWritten => "hand-written",
            Self::Lwt => "LWT",
            Self::Native => "native",
            Self::Indexes => "indexes",
            Self::Bare => "bare table",
        }
    }

    pub fn tables(self, views: usize) -> Tables {
        Tables { base: format!("{}{views}", self.name().to_lowercase().replace(['-', ' '], "_")), views }
    }

    /// The query for the rows with one value of `key`.
    pub fn select_by(self, views: usize, key: &str) -> String {
        let tables = self.tables(views);
        let table = if self == Self::Indexes { tables.base.clone() } else { tables.view(key) };
        format!("SELECT {} FROM {table} WHERE {key} = ?", tables.columns())
    }

    /// How many rows of its views or indexes differ from its base, by plain CQL. `None` if it has neither.
    pub async fn wrong_rows(self, db: &Db, views: usize) -> Result<Option<usize>> {
        let tables = self.tables(views);
        let (columns, (base, views)) = (tables.columns(), tables.for_check());
        Ok(match self {
            Self::Bare => None,
            Self::Indexes => {
                let each = tables.keys().iter().map(|key| check::wrong_in_index(db, &columns, &base, key));
                Some(try_join_all(each).await?.into_iter().sum())
            }
            _ => Some(check::wrong_rows(db, &columns, &base, &views).await?),
        })
    }

    /// Creates its tables if they are missing.
    pub async fn open(self, db: &Db, views: usize) -> Result<Arc<dyn Peer>> {
        let tables = self.tables(views);
        Ok(match self {
            Self::Viewkeep => kept::open(db, views).await?,
            Self::HandWritten => Arc::new(ByHand::open(db, &tables).await?),
            Self::Lwt => Arc::new(by_hand::Lwt::open(db, &tables).await?),
            Self::Native => Arc::new(server::Plain::open(db, &tables, tables.keys()).await?),
            Self::Indexes => Arc::new(server::Plain::indexed(db, &tables).await?),
            Self::Bare => Arc::new(server::Plain::open(db, &tables, &[]).await?),
        })
    }
}
