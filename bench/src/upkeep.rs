//! Building views on a full table, and checking one.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Result, ensure};
use scylla::value::CqlValue;
use uuid::Uuid;
use viewkeep::MaterializedView;

use crate::{
    check,
    db::{Db, native_view},
    item::{Item, Tables},
    measure::{self, Sample},
    report::{Results, shuffled},
};

const IN_FLIGHT: usize = 256;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum NewViews {
    One,
    Three,
}

#[derive(MaterializedView)]
#[table(filled, key(id))]
#[view(by_a, key(a, id))]
struct Filled {
    id: Uuid,
    a: i64,
    version: i64,
    payload: Vec<u8>,
}

#[derive(MaterializedView)]
#[table(filled3, key(id))]
#[view(by_a, key(a, id))]
#[view(by_b, key(b, id))]
#[view(by_c, key(c, id))]
struct Filled3 {
    id: Uuid,
    a: i64,
    b: i64,
    c: i64,
    version: i64,
    payload: Vec<u8>,
}

#[derive(Clone, Copy)]
enum Builder {
    Viewkeep,
    Native,
    RowByRow,
}

impl Builder {
    fn name(self) -> &'static str {
        match self {
            Self::Viewkeep => "viewkeep",
            Self::Native => "native",
            Self::RowByRow => "row by row",
        }
    }

    fn view(self, tables: &Tables, key: &str) -> String {
        match self {
            Self::Viewkeep => tables.view(key),
            Self::Native => format!("native_by_{key}"),
            Self::RowByRow => format!("copied_by_{key}"),
        }
    }
}

pub async fn run(db: &Db, rounds: usize, rows: usize, cases: &[NewViews]) -> Result<()> {
    for case in cases {
        match case {
            NewViews::One => compare::<Filled>(db, &Tables { base: "filled".into(), views: 1 }, rounds, rows).await?,
            NewViews::Three => {
                compare::<Filled3>(db, &Tables { base: "filled3".into(), views: 3 }, rounds, rows).await?
            }
        }
    }
    Ok(())
}

/// The slow peers, and so the checks, are measured with one view only.
async fn compare<T: MaterializedView>(db: &Db, tables: &Tables, rounds: usize, rows: usize) -> Result<()> {
    fill(db, tables, rows).await?;
    let (keyspace, has_one_view) = (db.viewkeep(), tables.views == 1);
    let (title, builders) = match tables.views {
        1 => ("backfill".into(), &[Builder::Viewkeep, Builder::RowByRow, Builder::Native][..]),
        views => (format!("backfill of {views} views"), &[Builder::Viewkeep, Builder::Native][..]),
    };
    let copied = Builder::RowByRow.view(tables, "a");
    if has_one_view {
        db.run(tables.create(&copied, "a, id")).await?;
    }
    let mut builds = Results::new(title, builders.iter().map(|builder| builder.name()));
    let mut checks = Results::new("verify", ["viewkeep", "look-ups", "bare scans"]);
    for round in 0..rounds {
        keyspace.sync::<T>().await?;
        let filled = keyspace.table::<T>().await?;
        for at in shuffled(builders.len()) {
            let build = async {
                match builders[at] {
                    Builder::Viewkeep => Ok(filled.backfill().await.map(drop)?),
                    Builder::RowByRow => execute_each(db, tables.insert(&copied), scan(db, tables).await?).await,
                    Builder::Native => build_native(db, tables).await,
                }
            };
            builds.add(at, all_rows(rows, build).await?);
            if round == 0 {
                let views =
                    Vec::from_iter(tables.keys().iter().map(|&key| (builders[at].view(tables, key), key.into())));
                builds.checked(at, check::wrong_rows(db, &tables.columns(), &tables.for_check().0, &views).await?)?;
            }
        }
        if has_one_view {
            for at in shuffled(3) {
                let check = async {
                    match at {
                        0 => ensure!(!filled.verify().await?.has_drift(), "verify found drift"),
                        1 => look_up(db, tables).await?,
                        _ => {
                            db.scan(&tables.base, "id", &tables.columns(), drop).await?;
                            db.scan(&tables.view("a"), "a", &tables.columns(), drop).await?;
                        }
                    }
                    Ok(())
                };
                checks.add(at, all_rows(rows, check).await?);
            }
            db.run(format!("TRUNCATE {copied}")).await?;
        }
        for key in tables.keys() {
            db.run(format!("DROP MATERIALIZED VIEW {}", Builder::Native.view(tables, key))).await?;
            filled.retire(&format!("by_{key}")).await?;
        }
        for key in tables.keys() {
            filled.drop_view(&format!("by_{key}")).await?;
        }
    }
    builds.print();
    if has_one_view {
        checks.print();
    }
    Ok(())
}

/// About ten rows share a view partition, as a customer's orders do. No two views have a key in common, as the server
/// would take their rows for one partition's.
async fn fill(db: &Db, tables: &Tables, rows: usize) -> Result<()> {
    db.run(tables.create(&tables.base, "id")).await?;
    let values = rows as i64 / 10;
    let keys = || (0..tables.views as i64).map(|view| view * values + fastrand::i64(0..values)).collect();
    let item = |_| Item { keys: keys(), ..Item::random(Uuid::new_v4(), tables.views, 100) }.values();
    execute_each(db, tables.insert(&tables.base), (0..rows).map(item).collect()).await
}

async fn all_rows(rows: usize, work: impl Future<Output = Result<()>>) -> Result<Sample> {
    measure::whole(async { work.await.map(|()| rows as u64) }).await
}

async fn scan(db: &Db, tables: &Tables) -> Result<Vec<Vec<CqlValue>>> {
    let rows = Mutex::new(Vec::new());
    let keep = |row: scylla::value::Row| {
        rows.lock().unwrap_or_else(PoisonError::into_inner).push(row.columns.into_iter().flatten().collect());
    };
    db.scan(&tables.base, "id", &tables.columns(), keep).await?;
    Ok(rows.into_inner().unwrap_or_else(PoisonError::into_inner))
}

async fn execute_each(db: &Db, cql: String, rows: Vec<Vec<CqlValue>>) -> Result<()> {
    let shared = Arc::new((db.session.clone(), db.prepare(cql).await?));
    let execute = move |values| {
        let shared = shared.clone();
        async move { Ok(shared.0.execute_unpaged(&shared.1, values).await.map(drop)?) }
    };
    measure::each(rows.into_iter(), IN_FLIGHT, execute).await?.none_failed()
}

/// Looks each base row up in the view. That misses orphans, so it is half the job.
async fn look_up(db: &Db, tables: &Tables) -> Result<()> {
    let keys = scan(db, tables).await?.into_iter().map(|mut row| vec![row.swap_remove(1), row.swap_remove(0)]);
    execute_each(db, format!("SELECT {} FROM filled_by_a WHERE a = ? AND id = ?", tables.columns()), keys.collect())
        .await
}

/// Starts every build before it waits for any.
async fn build_native(db: &Db, tables: &Tables) -> Result<()> {
    for key in tables.keys() {
        db.run(native_view(&Builder::Native.view(tables, key), &tables.base, &format!("{key}, id"))).await?;
    }
    let cql = "SELECT status FROM system_distributed.view_build_status WHERE keyspace_name = ? AND view_name = ?";
    let status = db.prepare(cql.into()).await?;
    let built = vec![vec![CqlValue::Text("SUCCESS".into())]; db.nodes().len()];
    for key in tables.keys() {
        let view = [db.keyspace.clone(), Builder::Native.view(tables, key)].map(CqlValue::Text);
        while db.select(&status, &view).await? != built {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
    Ok(())
}
