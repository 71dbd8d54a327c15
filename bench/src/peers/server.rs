//! Plain writes to one table, with native views on it, with indexes, or with neither.

use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use scylla::statement::prepared::PreparedStatement;
use uuid::Uuid;

use super::Peer;
use crate::{
    db::Db,
    item::{Item, Tables},
};

pub struct Plain {
    db: Db,
    insert: PreparedStatement,
    update: PreparedStatement,
    delete: PreparedStatement,
}

impl Plain {
    pub async fn open(db: &Db, tables: &Tables, view_keys: &[&str]) -> Result<Self> {
        let base = &tables.base;
        db.run(tables.create(base, "id")).await?;
        for key in view_keys {
            db.run(tables.create_native_view(key)).await?;
        }
        Ok(Self {
            db: db.clone(),
            insert: db.prepare(tables.insert(base)).await?,
            update: db.prepare(format!("UPDATE {base} SET a = ?, version = ? WHERE id = ?")).await?,
            delete: db.prepare(format!("DELETE FROM {base} WHERE id = ?")).await?,
        })
    }

    /// With a storage-attached index on each key.
    pub async fn indexed(db: &Db, tables: &Tables) -> Result<Self> {
        let plain = Self::open(db, tables, &[]).await?;
        for key in tables.keys() {
            db.run(tables.create_index(key)).await?;
        }
        // An index refuses queries until it is built, even on an empty table.
        let built = async {
            for key in tables.keys() {
                while db.run(format!("SELECT id FROM {} WHERE {key} = 0 LIMIT 1", tables.base)).await.is_err() {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        };
        tokio::time::timeout(Duration::from_secs(60), built).await.context("the indexes answer no query")?;
        Ok(plain)
    }
}

#[async_trait]
impl Peer for Plain {
    async fn create(&self, item: Item) -> Result<Uuid> {
        let id = item.id;
        self.put(item).await.map(|()| id)
    }

    async fn put(&self, item: Item) -> Result<()> {
        Ok(self.db.session.execute_unpaged(&self.insert, item.values()).await.map(drop)?)
    }

    /// It does not read, so it cannot count versions. That is less work than the others do.
    async fn update(&self, id: Uuid, key: i64) -> Result<()> {
        Ok(self.db.session.execute_unpaged(&self.update, (key, key, id)).await.map(drop)?)
    }

    async fn delete(&self, id: Uuid) -> Result<()> {
        Ok(self.db.session.execute_unpaged(&self.delete, (id,)).await.map(drop)?)
    }
}
