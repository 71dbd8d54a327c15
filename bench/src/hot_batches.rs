//! Hot rows whose writes are hard to merge: those of a `batch()`, and those of a table with a unique view.

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use scylla::value::CqlValue;
use viewkeep::{MaterializedView, Table};

use crate::{
    check,
    db::Db,
    measure::{self, Sample},
    report::{Results, shuffled},
    rows::Setup,
    work,
};

const HOT_ROWS: i64 = 8;

trait Counter: MaterializedView<Key = (i64,)> {
    const TABLE: &str;
    fn new(id: i64) -> Self;
    fn count(&mut self);
}

macro_rules! counter {
    ($name:ident, $table:ident $(, $setting:ident)*) => {
        #[derive(MaterializedView)]
        #[table($table, key(id))]
        #[view(by_code, key(code, id) $(, $setting)*)]
        struct $name {
            id: i64,
            code: String,
            hits: i64,
        }

        impl Counter for $name {
            const TABLE: &str = stringify!($table);

            fn new(id: i64) -> Self {
                Self { id, code: format!("code-{id}"), hits: 0 }
            }

            fn count(&mut self) {
                self.hits += 1;
            }
        }
    };
}

counter!(Stock, stock);
counter!(Sale, sales);
counter!(PlainCounter, plain_counters);
counter!(UniqueCounter, unique_counters, extended, unique);

async fn open<T: Counter>(keyspace: &viewkeep::Keyspace) -> Result<Table<T>> {
    keyspace.sync::<T>().await?;
    Ok(Table::<T>::clone(&*keyspace.table::<T>().await?))
}

/// `most` batches at once, and a tenth as many. Each updates one hot row and puts a row of its own.
pub async fn run(db: &Db, rounds: usize, most: usize) -> Result<()> {
    let keyspace = db.viewkeep();
    let (stock, sales) = (open::<Stock>(&keyspace).await?, open::<Sale>(&keyspace).await?);
    let mut next_id = 0;
    for (case, count) in [most.div_ceil(10), most].into_iter().enumerate() {
        let mut results = Results::new(format!("{count} at once on a hot row"), ["batch()", "update and put"]);
        // The first round of the smaller case is the warm-up.
        for round in case..=rounds {
            for at in shuffled(2) {
                let (hot, ids) = (next_id, next_id..next_id + count as i64);
                next_id = ids.end;
                stock.put(&Stock::new(hot)).await?;
                let shared = (keyspace.clone(), stock.clone(), sales.clone());
                let sample = work::each(shared, ids, count, move |(keyspace, stock, sales), id| async move {
                    let sale = Sale::new(id);
                    if at == 0 {
                        return Ok(keyspace.batch().update(&stock, hot, Stock::count).put(&sales, &sale).await?);
                    }
                    let (updated, put) =
                        tokio::join!(stock.update(hot, Stock::count).into_future(), sales.put(&sale).into_future());
                    Ok(updated.and(put)?)
                });
                let sample = sample.await?;
                check_hits::<Stock>(db, &[hot], &sample).await?;
                if round > 0 {
                    results.add(at, sample);
                }
            }
        }
        // Both are viewkeep, on the same tables.
        results.checked(0, wrong_rows::<Stock>(db).await? + wrong_rows::<Sale>(db).await?)?;
        results.checked(1, 0)?;
        results.print();
    }
    keyspace.close().await;
    Ok(())
}

/// Updates of eight hot rows that keep their unique key, for a fixed time or until there have been `most`.
pub async fn unique(db: &Db, setup: &Setup, most: usize) -> Result<()> {
    let keyspace = db.viewkeep();
    let (unique, plain) = (open::<UniqueCounter>(&keyspace).await?, open::<PlainCounter>(&keyspace).await?);
    let mut results = Results::new(format!("{HOT_ROWS} hot rows: update"), ["a unique view", "a plain view"]);
    // The first round is the warm-up.
    for round in 0..=setup.rounds as i64 {
        let ids = Vec::from_iter(round * HOT_ROWS..(round + 1) * HOT_ROWS);
        for at in shuffled(2) {
            let sample = match at {
                0 => count_hot(db, &unique, &ids, setup.in_flight, most).await?,
                _ => count_hot(db, &plain, &ids, setup.in_flight, most).await?,
            };
            if round > 0 {
                results.add(at, sample);
            }
        }
    }
    results.checked(0, wrong_rows::<UniqueCounter>(db).await?)?;
    results.checked(1, wrong_rows::<PlainCounter>(db).await?)?;
    results.print();
    keyspace.close().await;
    Ok(())
}

async fn count_hot<T: Counter>(
    db: &Db,
    table: &Table<T>,
    ids: &[i64],
    in_flight: usize,
    most: usize,
) -> Result<Sample> {
    try_join_all(ids.iter().map(|id| table.put(&T::new(*id)))).await?;
    let count =
        |table: Table<T>, id: i64| async move { table.update(id, T::count).await?.map(drop).context("no such row") };
    let sample = work::each(table.clone(), measure::hot_picks(ids.to_vec(), most), in_flight, count).await?;
    check_hits::<T>(db, ids, &sample).await?;
    Ok(sample)
}

/// The rows must have counted each operation that succeeded. One that failed may have counted too.
async fn check_hits<T: Counter>(db: &Db, ids: &[i64], sample: &Sample) -> Result<()> {
    let select = db.prepare(format!("SELECT hits FROM {} WHERE id IN ?", T::TABLE)).await?;
    let rows = db.select(&select, &[CqlValue::List(ids.iter().copied().map(CqlValue::BigInt).collect())]).await?;
    let hits = rows.iter().flatten().filter_map(CqlValue::as_bigint).sum::<i64>() as u64;
    let Sample { done, failed, .. } = *sample;
    ensure!(
        (done..=done + failed).contains(&hits),
        "`{}` counted {hits}, of {done} done and {failed} failed",
        T::TABLE
    );
    Ok(())
}

async fn wrong_rows<T: Counter>(db: &Db) -> Result<usize> {
    let view = (format!("{}_by_code", T::TABLE), "code".into());
    check::wrong_rows(db, "id, code, hits", &(T::TABLE.into(), "id".into()), &[view]).await
}
