//! viewkeep, with default settings.

use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use uuid::Uuid;
use viewkeep::{MaterializedView, Table};

use super::Peer;
use crate::{
    db::Db,
    item::{Item, Tables},
};

trait Model: MaterializedView<Key = (Uuid,)> + From<Item> {
    fn move_to(&mut self, key: i64);
}

macro_rules! model {
    ($name:ident, $table:ident, $($view:ident: $key:ident $at:literal $([$($setting:tt)+])?),+) => {
        #[derive(MaterializedView)]
        #[table($table, key(id))]
        $(#[view($view, key($key, id) $(, $($setting)+)?)])+
        pub struct $name {
            id: Uuid,
            $($key: i64,)+
            version: i64,
            payload: Vec<u8>,
        }

        impl From<Item> for $name {
            fn from(item: Item) -> Self {
                Self { id: item.id, $($key: item.keys[$at],)+ version: item.version, payload: item.payload }
            }
        }

        impl Model for $name {
            fn move_to(&mut self, key: i64) {
                (self.a, self.version) = (key, self.version + 1);
            }
        }
    };
}

model!(Item1, viewkeep1, by_a: a 0);
model!(Item3, viewkeep3, by_a: a 0, by_b: b 1, by_c: c 2);
model!(Item5, viewkeep5, by_a: a 0, by_b: b 1, by_c: c 2, by_d: d 3, by_e: e 4);
model!(
    FilteredItem, filtered,
    by_a: a 0 [extended, filter(version >= 0)],
    by_b: b 1 [extended, filter(version >= 0)],
    by_c: c 2 [extended, filter(version >= 0)]
);

async fn table<T: Model>(db: &Db) -> Result<Arc<dyn Peer>> {
    let keyspace = db.viewkeep();
    keyspace.sync::<T>().await?;
    Ok(Arc::new(Table::<T>::clone(&*keyspace.table::<T>().await?)))
}

/// A table whose three views leave out the rows with a negative version.
pub async fn open_filtered(db: &Db) -> Result<(Arc<dyn Peer>, Tables)> {
    Ok((table::<FilteredItem>(db).await?, Tables { base: "filtered".into(), views: 3 }))
}

pub async fn open(db: &Db, views: usize) -> Result<Arc<dyn Peer>> {
    match views {
        1 => table::<Item1>(db).await,
        3 => table::<Item3>(db).await,
        5 => table::<Item5>(db).await,
        _ => bail!("there is no model with {views} views"),
    }
}

#[async_trait]
impl<T: Model> Peer for Table<T> {
    async fn create(&self, mut item: Item) -> Result<Uuid> {
        let mut made = item.id;
        let create = Table::create(self, |id| {
            (item.id, made) = (id, id);
            item.into()
        });
        create.await?;
        Ok(made)
    }

    async fn put(&self, item: Item) -> Result<()> {
        Ok(Table::put(self, &item.into()).await?)
    }

    async fn update(&self, id: Uuid, key: i64) -> Result<()> {
        Ok(Table::update(self, id, |row| row.move_to(key)).await.map(drop)?)
    }

    async fn delete(&self, id: Uuid) -> Result<()> {
        Ok(Table::delete(self, id).await?)
    }

    async fn load(&self, items: Vec<Item>, in_flight: usize) -> Result<()> {
        let report = Table::load(self, futures::stream::iter(items.into_iter().map(T::from))).concurrency(in_flight);
        report.await?.failed.pop().map_or(Ok(()), |failed| Err(failed.error.into()))
    }
}
