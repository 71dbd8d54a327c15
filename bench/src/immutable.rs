//! Puts to an immutable table, against one hand-written logged batch, and against native views.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use scylla::{
    statement::{batch::Batch, prepared::PreparedStatement},
    value::CqlValue,
};
use viewkeep::MaterializedView;

use crate::{
    check,
    db::{Db, native_view},
    item::random_key,
    measure,
    report::{Results, shuffled},
};

const COLUMNS: [&str; 5] = ["trace", "span", "service", "start", "name"];

/// The values of `COLUMNS`.
type Cells = [i64; 5];

/// A table's name after the base's, how many of its columns are its key, and its columns by position in `COLUMNS`.
type Shape = (&'static str, usize, &'static [usize]);

const BASE: Shape = ("", 2, &[0, 1, 2, 3, 4]);
const BY_NAME: Shape = ("_by_name", 3, &[4, 0, 1, 2, 3]);
const PLAIN: [Shape; 2] = [("_by_service", 4, &[2, 3, 0, 1, 4]), BY_NAME];
const SHARED: [Shape; 2] = [("_by_service", 2, &[2, 3, 0]), ("_names", 2, &[2, 4])];
const BY_SERVICE: Shape = ("_by_service", 3, &[2, 0, 1, 3, 4]);
const BY_START: Shape = ("_by_start", 3, &[3, 0, 1, 2, 4]);

struct Case {
    title: &'static str,
    /// What its tables' names end in.
    name: &'static str,
    views: &'static [Shape],
    in_flight: usize,
    /// The row of a trace.
    cells: fn(i64) -> Cells,
    /// A native view has the base's key in its own, and at most one more column.
    can_be_native: bool,
}

const PLAIN_CASE: Case = Case {
    title: "put, 2 plain views",
    name: "plain",
    views: &PLAIN,
    in_flight: 64,
    cells: |trace| [trace, 0, fastrand::i64(0..100), trace / 10, fastrand::i64(0..200)],
    can_be_native: false,
};
const SHARED_CASE: Case = Case { title: "put, 2 shared views", name: "shared", views: &SHARED, ..PLAIN_CASE };
const EVENTS_CASE: Case = Case {
    title: "events with views of few partitions",
    name: "events",
    views: &[BY_SERVICE, BY_NAME],
    in_flight: 256,
    cells: |trace| [trace, 0, fastrand::i64(0..8), trace / 10, fastrand::i64(100..124)],
    can_be_native: true,
};
const RANDOM_CASE: Case = Case {
    title: "random view keys",
    name: "random",
    views: &[BY_SERVICE, BY_START, BY_NAME],
    cells: |trace| [trace, 0, random_key(), random_key(), random_key()],
    ..EVENTS_CASE
};

#[async_trait]
trait Recorder: Send + Sync {
    async fn record(&self, cells: Cells) -> Result<()>;
}

macro_rules! spans {
    ($(#[$attribute:meta])* $name:ident, $table:ident) => {
        #[derive(MaterializedView)]
        $(#[$attribute])*
        struct $name {
            trace: i64,
            span: i64,
            service: i64,
            start: i64,
            name: i64,
        }

        #[async_trait]
        impl Recorder for $table {
            async fn record(&self, [trace, span, service, start, name]: Cells) -> Result<()> {
                Ok(self.put(&$name { trace, span, service, start, name }).await?)
            }
        }
    };
}

spans! {
    #[table(kept_plain, key(trace, span), immutable)]
    #[view(by_service, key(service, start, trace, span), extended)]
    #[view(by_name, key(name, trace, span))]
    PlainSpan, PlainSpanTable
}

spans! {
    #[table(kept_shared, key(trace, span), immutable)]
    #[view(by_service, key(service, start), extended, shared, select(trace))]
    #[view(names, key(service, name), extended, shared, select())]
    SharedSpan, SharedSpanTable
}

spans! {
    #[table(kept_events, key(trace, span), immutable)]
    #[view(by_service, key(service, trace, span))]
    #[view(by_name, key(name, trace, span))]
    Event, EventTable
}

spans! {
    #[table(kept_random, key(trace, span), immutable)]
    #[view(by_service, key(service, trace, span))]
    #[view(by_start, key(start, trace, span))]
    #[view(by_name, key(name, trace, span))]
    RandomSpan, RandomSpanTable
}

struct ByCql {
    db: Db,
    batch: Batch,
    shapes: Vec<Shape>,
}

fn names(positions: &[usize]) -> String {
    positions.iter().map(|at| COLUMNS[*at]).collect::<Vec<_>>().join(", ")
}

/// Creates a table, and gives its insert.
async fn create_table(db: &Db, base: &str, (suffix, key, columns): Shape) -> Result<PreparedStatement> {
    let (listed, key, markers) = (names(columns), names(&columns[..key]), vec!["?"; columns.len()].join(", "));
    let typed = listed.replace(',', " bigint,");
    db.run(format!("CREATE TABLE {base}{suffix} ({typed} bigint, PRIMARY KEY ({key}))")).await?;
    db.prepare(format!("INSERT INTO {base}{suffix} ({listed}) VALUES ({markers})")).await
}

impl ByCql {
    async fn open(db: &Db, base: &str, views: &[Shape]) -> Result<Self> {
        let (mut batch, shapes) = (Batch::default(), [&[BASE], views].concat());
        for shape in &shapes {
            batch.append_statement(create_table(db, base, *shape).await?);
        }
        Ok(Self { db: db.clone(), batch, shapes })
    }
}

#[async_trait]
impl Recorder for ByCql {
    async fn record(&self, cells: Cells) -> Result<()> {
        let row = |(_, _, columns): &Shape| Vec::from_iter(columns.iter().map(|at| CqlValue::BigInt(cells[*at])));
        Ok(self.db.session.batch(&self.batch, Vec::from_iter(self.shapes.iter().map(row))).await.map(drop)?)
    }
}

struct Native {
    db: Db,
    insert: PreparedStatement,
}

impl Native {
    async fn open(db: &Db, base: &str, views: &[Shape]) -> Result<Self> {
        let insert = create_table(db, base, BASE).await?;
        for (suffix, key, columns) in views {
            db.run(native_view(&format!("{base}{suffix}"), base, &names(&columns[..*key]))).await?;
        }
        Ok(Self { db: db.clone(), insert })
    }
}

#[async_trait]
impl Recorder for Native {
    async fn record(&self, cells: Cells) -> Result<()> {
        Ok(self.db.session.execute_unpaged(&self.insert, &cells[..]).await.map(drop)?)
    }
}

pub async fn run(db: &Db, rounds: usize, operations: i64) -> Result<()> {
    compare::<Event>(db, EVENTS_CASE, rounds, operations).await?;
    compare::<RandomSpan>(db, RANDOM_CASE, rounds, operations).await?;
    compare::<PlainSpan>(db, PLAIN_CASE, rounds, operations).await?;
    compare::<SharedSpan>(db, SHARED_CASE, rounds, operations).await
}

async fn compare<T: MaterializedView<Table: Recorder + 'static>>(
    db: &Db,
    case: Case,
    rounds: usize,
    operations: i64,
) -> Result<()> {
    let keyspace = db.viewkeep();
    keyspace.sync::<T>().await?;
    let bases = ["kept", "hand", "native"].map(|prefix| format!("{prefix}_{}", case.name));
    let mut recorders: Vec<Arc<dyn Recorder>> =
        vec![Arc::new(keyspace.table::<T>().await?), Arc::new(ByCql::open(db, &bases[1], case.views).await?)];
    if case.can_be_native {
        recorders.push(Arc::new(Native::open(db, &bases[2], case.views).await?));
    }
    let contenders = ["viewkeep", "hand-written", "native"].into_iter().take(recorders.len());
    let mut results = Results::new(format!("immutable: {}", case.title), contenders);
    // The first round is the warm-up.
    for round in 0..=rounds as i64 {
        for at in shuffled(recorders.len()) {
            let recorder = recorders[at].clone();
            let operation = move |cells| {
                let recorder = recorder.clone();
                async move { recorder.record(cells).await }
            };
            let rows = (round * operations..(round + 1) * operations).map(case.cells);
            let sample = measure::each(rows, case.in_flight, operation).await?;
            if round > 0 {
                results.add(at, sample);
            }
        }
    }
    for (at, base) in bases[..recorders.len()].iter().enumerate() {
        results.checked(at, wrong_keys(db, base, case.views).await?)?;
    }
    results.print();
    Ok(())
}

/// Only keys are compared, as the other cells of a shared row are of any one of its base rows.
async fn wrong_keys(db: &Db, base: &str, views: &[Shape]) -> Result<usize> {
    let mut wrong = 0;
    for &(suffix, key, columns) in views {
        let view = [(format!("{base}{suffix}"), COLUMNS[columns[0]].to_owned())];
        wrong += check::wrong_rows(db, &names(&columns[..key]), &(base.into(), "trace".into()), &view).await?;
    }
    Ok(wrong)
}
