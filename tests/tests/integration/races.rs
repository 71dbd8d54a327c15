//! Independent writers on shared rows, checked by plain CQL.

use std::{collections::BTreeSet, time::Duration};

use futures::future::join_all;
use scylla::statement::batch::Batch;
use viewkeep::{Keyspace, MaterializedView};
use viewkeep_testkit::TestKeyspace;

use crate::memory::peak_mb;

#[derive(MaterializedView, Clone, Debug, PartialEq)]
#[table(tickets, key(id))]
#[view(by_desk, key(desk, id))]
struct Ticket {
    id: i32,
    desk: i32,
    moves: i32,
}

const WRITERS: u64 = 8;
const UPDATES_EACH: usize = 250;
const ROWS: i32 = 200;

type Rows = BTreeSet<(i32, i32, i32)>;

/// For one writer, the rows to move and where to. A fifth of the moves are of row 0.
fn moves(writer: u64) -> Vec<(i32, i32)> {
    let mut random = fastrand::Rng::with_seed(writer);
    (0..UPDATES_EACH).map(|at| (if at % 5 == 0 { 0 } else { random.i32(1..ROWS) }, random.i32(..))).collect()
}

async fn filled() -> (TestKeyspace, TicketTable) {
    let test = TestKeyspace::new().await;
    let keyspace = Keyspace::new(test.session.clone(), &test.name);
    keyspace.sync::<Ticket>().await.unwrap();
    let tickets = keyspace.table::<Ticket>().await.unwrap();
    let rows = futures::stream::iter((0..ROWS).map(|id| Ticket { id, desk: 0, moves: 0 }));
    assert_eq!(tickets.load(rows).await.unwrap().written, ROWS as u64);
    (test, tickets)
}

/// A handle that shares nothing with the others, as another process's would.
async fn process(test: &TestKeyspace) -> TicketTable {
    // Other tests share the node and may stall it. The simulation checks the default lease.
    let keyspace = Keyspace::builder(test.session.clone(), &test.name).lease(Duration::from_secs(30));
    keyspace.timeout(Duration::from_secs(60)).build().table::<Ticket>().await.unwrap()
}

async fn rows(test: &TestKeyspace, table: &str) -> Rows {
    let cql = format!("SELECT id, desk, moves FROM {}.{table}", test.name);
    let result = test.session.query_unpaged(cql, ()).await.unwrap().into_rows_result().unwrap();
    result.rows().unwrap().map(Result::unwrap).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn eight_writers_leave_no_orphan_and_lose_no_increment() {
    let (test, _) = filled().await;
    let writers = (0..WRITERS).map(async |writer| {
        let tickets = process(&test).await;
        for (id, desk) in moves(writer) {
            let moved = tickets.update(id, |ticket| (ticket.desk, ticket.moves) = (desk, ticket.moves + 1)).await;
            assert_eq!(moved.unwrap().unwrap().desk, desk);
        }
    });
    join_all(writers).await;

    let base = rows(&test, "tickets").await;
    assert_eq!(rows(&test, "tickets_by_desk").await, base);
    assert_eq!(base.len(), ROWS as usize);
    let all: Vec<_> = (0..WRITERS).flat_map(moves).collect();
    for (id, _, count) in base {
        assert_eq!(count as usize, all.iter().filter(|(moved, _)| *moved == id).count(), "row {id}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_same_load_through_read_then_batch_leaves_orphans() {
    let (test, _) = filled().await;
    let (session, name) = (&test.session, &test.name);
    let prepare = async |cql: String| session.prepare(cql).await.unwrap();
    let read = prepare(format!("SELECT desk, moves FROM {name}.tickets WHERE id = ?")).await;
    let mut batch = Batch::default();
    batch.append_statement(prepare(format!("INSERT INTO {name}.tickets (id, desk, moves) VALUES (?, ?, ?)")).await);
    batch.append_statement(
        prepare(format!("INSERT INTO {name}.tickets_by_desk (id, desk, moves) VALUES (?, ?, ?)")).await,
    );
    batch.append_statement(prepare(format!("DELETE FROM {name}.tickets_by_desk WHERE desk = ? AND id = ?")).await);

    let writers = (0..WRITERS).map(async |writer| {
        for (id, desk) in moves(writer) {
            let old = session.execute_unpaged(&read, (id,)).await.unwrap().into_rows_result().unwrap();
            let (old_desk, count): (i32, i32) = old.single_row().unwrap();
            let new = (id, desk, count + 1);
            session.batch(&batch, (new, new, (old_desk, id))).await.unwrap();
        }
    });
    join_all(writers).await;

    let base = rows(&test, "tickets").await;
    assert!(rows(&test, "tickets_by_desk").await.difference(&base).count() > 0);
    assert!(base.iter().map(|(_, _, count)| *count as usize).sum::<usize>() < WRITERS as usize * UPDATES_EACH);
}

#[tokio::test(flavor = "multi_thread")]
async fn sixteen_writers_on_one_row_all_make_progress() {
    let (test, _) = filled().await;
    let writers = (0..16).map(async |desk| {
        let tickets = process(&test).await;
        for _ in 0..20 {
            tickets.update(0, |ticket| (ticket.desk, ticket.moves) = (desk, ticket.moves + 1)).await.unwrap();
        }
    });
    join_all(writers).await;

    let base = rows(&test, "tickets").await;
    assert_eq!(base.first().map(|(id, _, count)| (*id, *count)), Some((0, 320)));
    assert_eq!(rows(&test, "tickets_by_desk").await, base);
}

#[tokio::test(flavor = "multi_thread")]
async fn puts_and_deletes_that_race_leave_the_view_equal_to_the_base() {
    let (test, _) = filled().await;
    let writers = (0..WRITERS).map(async |writer| {
        let tickets = process(&test).await;
        for (id, desk) in moves(writer).into_iter().take(100) {
            match desk % 4 {
                0 => tickets.delete(id % 4).await.unwrap(),
                _ => tickets.put(&Ticket { id: id % 4, desk, moves: desk }).await.unwrap(),
            }
        }
    });
    join_all(writers).await;
    assert_eq!(rows(&test, "tickets_by_desk").await, rows(&test, "tickets").await);
}

/// The server fails a read that meets 100,000 tombstones, so a slot that gathered them would not get here.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes several minutes"]
async fn a_row_written_200_000_times_stays_as_fast() {
    let (test, tickets) = filled().await;
    for round in 0..10 {
        let began = std::time::Instant::now();
        for _ in 0..20_000 {
            tickets
                .update(0, |ticket| (ticket.desk, ticket.moves) = (ticket.moves % 7, ticket.moves + 1))
                .await
                .unwrap();
        }
        println!("writes {} to {}: {:.0?} each", round * 20_000, (round + 1) * 20_000, began.elapsed() / 20_000);
    }
    let base = rows(&test, "tickets").await;
    assert_eq!(base.first().map(|(id, _, count)| (*id, *count)), Some((0, 200_000)));
    assert_eq!(rows(&test, "tickets_by_desk").await, base);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes minutes, and must have its process to itself"]
async fn memory_is_flat_over_a_million_keys() {
    const STEP: i32 = 100_000;
    let (_test, tickets) = filled().await;
    let mut peaks = Vec::new();
    for first in (0..10).map(|step| step * STEP) {
        let rows = futures::stream::iter((first..first + STEP).map(|id| Ticket { id, desk: id / 10, moves: 0 }));
        assert_eq!(tickets.load(rows).await.unwrap().written, STEP as u64);
        peaks.push(peak_mb());
    }
    println!("peak memory after each {STEP} keys: {peaks:?} MB");
    // Keeping eight bytes for each key would be more.
    assert!(peaks[9] - peaks[0] < 7);
}
