//! Reads of a view, against the bare driver with typed rows, on the view and on a storage-attached index.

use std::sync::Arc;

use anyhow::{Result, ensure};
use scylla::response::{PagingState, PagingStateResponse};
use uuid::Uuid;

use crate::{
    db::Db,
    measure,
    peers::{Item3, Kind},
    report::{Results, shuffled},
    rows::Setup,
};

const PARTITIONS: i64 = 40;
const ROWS_EACH: usize = 100;
const PAGE: usize = 25;

pub type Tuple = (Uuid, i64, i64, i64, i64, Vec<u8>);

/// `operations` is how many single rows a sample reads. The larger reads are fewer.
pub async fn run(db: &Db, setup: &Setup, operations: usize) -> Result<()> {
    // Negative keys are in no other part's rows.
    let mut items = Setup { rows: PARTITIONS as usize * ROWS_EACH, ..setup.clone() }.new_items();
    for (at, item) in (0..).zip(&mut items) {
        (item.keys[0], item.keys[1]) = (-1 - at % PARTITIONS, -1 - at);
    }
    let singles = items.len() as i64;
    let mut statements = Vec::new();
    for kind in [Kind::Viewkeep, Kind::Indexes] {
        kind.open(db, 3).await?.load(items.clone(), setup.in_flight).await?;
        let select = async |key| db.prepare(kind.select_by(3, key)).await;
        let (one, all, mut paged) = (select("b").await?, select("a").await?, select("a").await?);
        paged.set_page_size(PAGE as i32);
        statements.push([one, all, paged]);
    }
    let (table, statements) = (db.viewkeep().table::<Item3>().await?, Arc::new(statements));

    let works = [
        ("1 row", operations, singles, 1),
        ("100 rows", operations.div_ceil(5), PARTITIONS, ROWS_EACH),
        ("4 pages of 25", operations.div_ceil(10), PARTITIONS, ROWS_EACH),
    ];
    for (work, (name, reads, keys, expected)) in works.into_iter().enumerate() {
        let mut results = Results::new(format!("read: {name}"), ["viewkeep", "bare driver", "indexes"]);
        // The first round is the warm-up, as no other part reads like this.
        for round in 0..=setup.rounds {
            for contender in shuffled(3) {
                // The index would else take most of the run's time.
                let reads = if contender == 2 { reads.div_ceil(4) } else { reads };
                let (table, session, statements) = (table.clone(), db.session.clone(), statements.clone());
                let read = move |key: i64| {
                    let (table, session, statements) = (table.clone(), session.clone(), statements.clone());
                    async move {
                        let mut rows = 0;
                        match (contender, work) {
                            (0, 0) => rows = table.by_b(key).all().await?.len(),
                            (0, 1) => rows = table.by_a(key).all().await?.len(),
                            (0, _) => {
                                let (query, mut cursor) = (table.by_a(key), None);
                                while rows == 0 || cursor.is_some() {
                                    let page = query.page(PAGE, cursor).await?;
                                    ensure!(!page.rows.is_empty(), "a page is empty");
                                    (rows, cursor) = (rows + page.rows.len(), page.next);
                                }
                            }
                            _ => {
                                let mut state = PagingState::start();
                                // It is spared the empty last page that it would otherwise have to ask for.
                                while rows < expected {
                                    let (page, next) = session
                                        .execute_single_page(&statements[contender - 1][work], (key,), state)
                                        .await?;
                                    rows += page.into_rows_result()?.rows()?.collect::<Result<Vec<Tuple>, _>>()?.len();
                                    let PagingStateResponse::HasMorePages { state: next } = next else { break };
                                    state = next;
                                }
                            }
                        }
                        ensure!(rows == expected, "read {rows} rows of {expected}");
                        Ok(())
                    }
                };
                let sample =
                    measure::each((0..reads).map(move |_| -1 - fastrand::i64(0..keys)), setup.in_flight, read).await?;
                if round > 0 {
                    results.add(contender, sample);
                }
            }
        }
        results.print();
    }
    Ok(())
}
