//! Races and failures that each broke a draft of the protocol, set up step by step.
//!
//! Every test also ends with the checks of a random run: no drift, and an order for each row's history.

use std::time::Duration;

use futures::future::{join, join_all};
use tokio::time::{Instant, sleep, timeout};
use viewkeep::{
    ErrorKind, Outcome,
    internals::{
        model::{Change, Mutation, SECOND},
        store::{Detail, Fault, Read, Rows},
    },
};

use crate::{
    fate::{Fate, LEASE, Mishap, Rest, Share, ms, secs},
    link::Step,
    process::{Action, Op, Process},
    row::{Edit, Item, RowId},
    tables::{Plain, TABLES, family},
    trace::is_claims,
    world::directed,
};

const ROW: RowId = RowId::new("plain", 0);

/// A batch that the log holds, of which nothing shows yet.
pub const HELD: Fate = Fate::doubtful(Share::Nothing, Rest::Held);

/// A batch that shows in the base and in the claims, but in no view yet.
pub const WITHOUT_VIEWS: Fate =
    Fate::doubtful(Share::Tables(|name| TABLES.contains(&name) || is_claims(name)), Rest::Held);

/// A batch of which only the mark shows yet.
pub const ONLY_MARK: Fate = Fate::doubtful(Share::Tables(is_claims), Rest::Held);

fn status(status: &str) -> Item {
    Item::with_status(status)
}

impl Process {
    /// Makes a write whose batch meets `fate` and cannot be sent again, and lives on.
    pub async fn leave_in_doubt(&self, row: RowId, action: Action, fate: Fate) {
        self.link.next(Step::Commit, fate).always(Step::Commit, Fate::UNAVAILABLE);
        assert_eq!(self.act(row, action).await.unwrap_err().outcome(), Outcome::Unknown);
        self.link.mend();
    }

    /// Makes a write whose batch meets `fate`, and crashes.
    pub async fn die_in(&self, row: RowId, action: Action, fate: Fate) {
        self.link.next(Step::Commit, fate.then_crash());
        tokio::select! {
            biased;
            () = self.link.crashed() => {}
            result = self.act(row, action) => panic!("the write ended with {result:?}"),
        }
    }

    /// The views of `table` agree with it now, though batches are still held.
    fn assert_no_drift(&self, table: &str) {
        assert_eq!(family(table).drift(&self.world.cluster.store, |_| true), Vec::<String>::new());
    }

    pub fn sent(&self, step: Step) -> Vec<Vec<Mutation>> {
        self.link.state().sent.iter().filter(|(at, _)| *at == step).map(|(_, mutations)| mutations.clone()).collect()
    }
}

pub async fn timed<T>(future: impl Future<Output = T>) -> (T, Duration) {
    let began = Instant::now();
    (future.await, began.elapsed())
}

pub async fn after<T>(delay: Duration, future: impl Future<Output = T>) -> T {
    sleep(delay).await;
    future.await
}

#[test]
fn a_retry_finishes_a_batch_that_reached_only_the_base() {
    for action in [Action::Put(status("b"), None), Action::Update(Edit::status("b")), Action::Delete] {
        directed(async |world| {
            let p = world.process().await;
            p.put(ROW, status("a")).await.unwrap();
            p.leave_in_doubt(ROW, action.clone(), WITHOUT_VIEWS).await;
            p.act(ROW, action).await.unwrap();
            p.assert_no_drift("plain");
        });
    }
}

#[test]
fn a_put_or_delete_by_another_process_finishes_it_too() {
    for action in [Action::Put(status("b"), None), Action::Delete] {
        directed(async |world| {
            let (p, q) = join(world.process(), world.process()).await;
            p.put(ROW, status("a")).await.unwrap();
            p.die_in(ROW, action.clone(), WITHOUT_VIEWS).await;
            q.act(ROW, action).await.unwrap();
            q.assert_no_drift("plain");
        });
    }
}

#[test]
fn doubt_outlasts_later_errors_and_only_the_same_batch_is_sent_again() {
    for later in [Fault::Unavailable, Fault::Refused] {
        directed(async |world| {
            let p = world.process().await;
            p.put(ROW, status("a")).await.unwrap();
            p.link.state().records = true;
            p.link.next(Step::Commit, HELD).always(Step::Commit, Fate { fault: Some(later), ..Fate::UNAVAILABLE });
            assert!(p.update(ROW, Edit::Advance(1)).await.unwrap_err().is_unknown());

            let commits = p.sent(Step::Commit);
            assert!(commits.len() > 1 && commits.iter().all(|commit| *commit == commits[0]));
            assert_eq!([Step::Read, Step::Claim, Step::Withdraw].map(|step| p.sent(step).len()), [1, 1, 0]);
        });
    }
}

#[test]
fn a_batch_that_no_replica_got_is_not_applied_and_leaves_no_claim() {
    directed(async |world| {
        let (p, q) = join(world.process(), world.process()).await;
        p.put(ROW, status("a")).await.unwrap();
        p.link.always(Step::Commit, Fate::UNAVAILABLE);
        assert_eq!(p.update(ROW, Edit::Advance(1)).await.unwrap_err().outcome(), Outcome::NotApplied);
        assert!(timed(q.update(ROW, Edit::Advance(2))).await.1 < ms(100));
    });
}

/// The stalled batch lands at each step of its successor's takeover in turn.
#[test]
fn a_writer_that_stalls_past_its_lease_loses_no_update() {
    let (mut overtaken, mut in_time) = (0, 0);
    for stall in (LEASE.as_millis() as u64 - 10..).take(90) {
        directed(async |world| {
            let (p, q) = join(world.process_for("plain"), world.process_for("plain")).await;
            p.put(ROW, status("a")).await.unwrap();
            q.update(ROW, Edit::Nothing).await.unwrap();
            p.link.next(Step::Commit, Fate::paused(ms(stall)));
            let (first, second) =
                join(p.update(ROW, Edit::Append(1)), after(ms(10), q.update(ROW, Edit::Append(2)))).await;
            let log = second.unwrap().unwrap().log;
            assert!(log == [1, 2] || first.as_ref().is_err_and(|error| error.is_unknown()), "{first:?} and {log:?}");
            *(if log == [2] { &mut overtaken } else { &mut in_time }) += 1;
        });
    }
    assert!(overtaken > 0 && in_time > 0, "the stalls did not straddle the takeover");
}

#[test]
fn a_writer_that_stalls_with_no_successor_succeeds() {
    directed(async |world| {
        let p = world.process().await;
        p.link.next(Step::Commit, Fate::paused(LEASE * 2));
        p.put(ROW, status("a")).await.unwrap();
    });
}

/// Its monotonic clock stood still, so only its wall clock tells that the lease is over.
#[test]
fn a_writer_whose_machine_was_suspended_looks_for_a_successor() {
    directed(async |world| {
        let (p, q) = join(world.process(), world.process()).await;
        p.put(ROW, status("a")).await.unwrap();
        let suspended = Fate { before: Some(Mishap::Jump(10 * SECOND)), there: ms(100), ..Fate::FINE };
        p.link.next(Step::Commit, suspended);
        let (first, _) = join(p.update(ROW, Edit::Append(1)), after(ms(20), q.put(ROW, status("b")))).await;
        assert!(matches!(first.unwrap_err().kind(), ErrorKind::Overtaken));
    });
}

#[test]
fn updates_that_meet_do_not_both_withdraw() {
    directed(async |world| {
        let (p, q) = join(world.process(), world.process()).await;
        p.put(ROW, status("a")).await.unwrap();
        q.update(ROW, Edit::Nothing).await.unwrap();
        for process in [&p, &q] {
            process.link.state().records = true;
            [Step::Read, Step::Claim, Step::Validate]
                .into_iter()
                .for_each(|step| process.link.always(step, Fate::FINE));
        }
        let ((first, second), took) = timed(join(p.update(ROW, Edit::Append(1)), q.update(ROW, Edit::Append(2)))).await;
        assert_eq!(first.unwrap().unwrap().log.len() + second.unwrap().unwrap().log.len(), 3);
        let mut claims = [&p, &q].map(|process| process.sent(Step::Claim).len());
        claims.sort();
        assert!(claims[0] == 1 && claims[1] > 1 && took < ms(100), "{claims:?} claims in {took:?}");
    });
}

#[test]
fn puts_do_not_starve_an_update() {
    directed(async |world| {
        let putters = join_all((0..3).map(|_| world.process_for("plain"))).await;
        let q = world.process_for("plain").await;
        // The update is far slower than the puts, so one always comes between its read and its claim.
        [Step::Read, Step::Claim, Step::Validate, Step::Commit]
            .into_iter()
            .for_each(|step| q.link.always(step, Fate { there: ms(15), back: ms(15), ..Fate::FINE }));
        let puts = join_all(putters.iter().enumerate().map(async |(at, p)| {
            for step in [Step::Read, Step::Claim, Step::Validate, Step::Commit] {
                p.link.always(step, Fate::FINE);
            }
            for rev in (at as i32..).step_by(3) {
                p.handles["plain"][0].put(ROW.1, &Item { rev: Some(rev), ..status("a") }).await.unwrap();
            }
        }));
        let update = q.handles["plain"][0].update(ROW.1, Box::new(|item| item.log.push(1)));
        let update = after(ms(30), timeout(secs(1), update));
        let updated = tokio::select! { biased; _ = puts => unreachable!(), updated = update => updated };
        assert!(updated.expect("it starved").unwrap().is_some());
        world.cluster.quiet().await;
    });
}

#[test]
fn a_wait_for_a_rival_ends_at_the_deadline_as_not_applied_and_a_retry_goes_on_with_it() {
    directed(async |world| {
        let p = world.process().await;
        let q = world.start(world.link(), &["plain"], |builder| builder.timeout(LEASE * 2 / 3)).await.unwrap();
        p.put(ROW, status("a")).await.unwrap();
        p.die_in(ROW, Action::Update(Edit::Advance(1)), HELD).await;
        let (result, took) = timed(q.update(ROW, Edit::Advance(2))).await;
        assert!(result.unwrap_err().outcome() == Outcome::NotApplied && took < LEASE * 3 / 4);
        q.update(ROW, Edit::Advance(3)).await.unwrap();
    });
}

#[test]
fn a_dropped_future_does_not_block_the_row() {
    for dropped_after in 0..12 {
        directed(async |world| {
            let (p, q) = join(world.process(), world.process()).await;
            p.put(ROW, status("a")).await.unwrap();
            p.link.state().records = true;
            [Step::Read, Step::Claim, Step::Validate].into_iter().for_each(|step| p.link.always(step, Fate::FINE));
            _ = timeout(ms(dropped_after), p.update(ROW, Edit::Advance(1))).await;
            let was_sent = !p.sent(Step::Commit).is_empty();
            let (result, took) = timed(q.update(ROW, Edit::Append(2))).await;
            assert!(result.is_ok() && took < ms(100), "it took {took:?}");
            assert!(was_sent || dropped_after >= 6 || p.sent(Step::Commit).is_empty(), "it went on with no caller");
        });
    }
}

#[test]
fn a_claim_that_timed_out_does_not_block_the_row() {
    for claim in [Fate::doubtful(Share::All, Rest::Lost), HELD] {
        directed(async |world| {
            let (p, q) = join(world.process(), world.process()).await;
            p.put(ROW, status("a")).await.unwrap();
            p.link.always(Step::Claim, claim);
            assert_eq!(p.update(ROW, Edit::Advance(1)).await.unwrap_err().outcome(), Outcome::NotApplied);
            world.cluster.release();
            assert!(timed(q.update(ROW, Edit::Advance(2))).await.1 < ms(100));
        });
    }
}

#[test]
fn a_write_that_changes_nothing_still_shuts_out_a_rival() {
    let cases = [
        (None, Action::Delete),
        (None, Action::Update(Edit::Nothing)),
        (Some(status("a")), Action::Update(Edit::Nothing)),
    ];
    for ((before, action), fate) in cases.iter().flat_map(|case| [(case, HELD), (case, ONLY_MARK)]) {
        directed(async |world| {
            let (p, q) = join(world.process(), world.process()).await;
            if let Some(before) = before {
                p.put(ROW, before.clone()).await.unwrap();
            }
            p.die_in(ROW, Action::Put(status("b"), None), fate).await;
            q.act(ROW, action.clone()).await.unwrap();
            world.settle().await;
            assert_eq!(q.get(ROW).await, *before);
        });
    }
}

#[test]
fn the_claim_of_an_expired_row_is_no_rival() {
    directed(async |world| {
        let (p, q) = join(world.process(), world.process()).await;
        p.act(ROW, Action::Put(status("a"), Some(secs(2)))).await.unwrap();
        sleep(secs(3)).await;
        let (result, took) = timed(q.act(ROW, Action::Insert(status("b"), None))).await;
        assert!(result.is_ok() && took < ms(100), "it took {took:?}");
    });
}

#[test]
fn a_hot_row_gathers_no_claims_and_no_tombstones_of_them() {
    directed(async |world| {
        let processes = join_all((0..3).map(|_| world.process_for("plain"))).await;
        processes[0].put(ROW, status("a")).await.unwrap();
        let claims = processes[0].keyspace.writer("plain").await.unwrap().cache().layout().claims.clone();
        for round in 0..30 {
            let updates = processes.iter().zip(round * 3..).map(|(p, rev)| p.update(ROW, Edit::Advance(rev)));
            assert!(join_all(updates).await.iter().all(Result::is_ok));
            let held = world.cluster.store.cells_held(claims.name());
            assert!(held <= 12, "{held} cells after round {round}");
        }
        let all = Rows::Tokens { after: i64::MIN, through: i64::MAX, page_size: 10 };
        assert_eq!(world.cluster.store.read_now(&Read::new(claims, all, Detail::Cells)).unwrap().rows.len(), 1);
    });
}

#[test]
fn an_unfrozen_list_is_never_written_twice() {
    directed(async |world| {
        let (p, row) = (world.process().await, RowId::new("rich", 0));
        let item = Item { log: vec![1, 2], ..status("a") };
        p.link.next(Step::Commit, Fate::doubtful(Share::All, Rest::Lost));
        assert!(p.put(row, item.clone()).await.unwrap_err().is_unknown());
        assert_eq!(p.get(row).await, Some(item));
    });
}

#[test]
fn a_view_in_the_bases_partition_gets_the_batch_log() {
    directed(async |world| {
        let (p, row) = (world.process().await, RowId::new("local", 0));
        p.put(row, status("a")).await.unwrap();
        let only_base = Fate::doubtful(Share::Tables(|name| name == "local"), Rest::Lost);
        p.die_in(row, Action::Update(Edit::status("b")), only_base).await;
    });
}

#[test]
fn a_row_stamped_in_the_future_raises_no_other_rows_timestamps() {
    directed(async |world| {
        let (other, year) = (RowId::new("plain", 1), 365 * 86_400 * SECOND);
        let (fast, q) = (world.link(), world.process().await);
        fast.state().skew = year;
        let p = world.start(fast, &["plain"], |builder| builder.max_clock_skew(secs(400 * 86_400))).await.unwrap();
        p.put(ROW, status("b")).await.unwrap();

        q.link.state().records = true;
        q.update(ROW, Edit::status("c")).await.unwrap();
        q.put(other, status("a")).await.unwrap();
        let ahead: Vec<_> =
            q.sent(Step::Commit).iter().map(|commit| commit[0].timestamp - world.cluster.now()).collect();
        assert!(ahead[0] > year - SECOND && ahead[1].abs() < SECOND, "{ahead:?}");
        assert_eq!(q.get(ROW).await, Some(status("c")));
    });
}

#[test]
fn a_process_whose_clock_is_far_off_refuses_to_write() {
    for (skew, has_written) in [(3600, false), (-3600, false), (3600, true)] {
        directed(async |world| {
            let p = world.process().await;
            let plain = p.keyspace.table::<Plain>().await.unwrap();
            if has_written {
                plain.delete(ROW.1).await.unwrap();
            }
            p.link.state().skew = skew * SECOND;
            let error = plain.put(&Plain::new(ROW.1, &status("a"))).await.unwrap_err();
            assert!(matches!(error.kind(), ErrorKind::ClockSkew { .. }) && !error.is_unknown(), "{error}");
            p.link.state().skew = 0;
            p.put(ROW, status("b")).await.unwrap();
        });
    }
}

#[test]
fn a_slow_clock_wins_over_a_delete_or_a_null_from_a_fast_one() {
    for action in [Action::Delete, Action::Update(Edit::Status(None))] {
        directed(async |world| {
            let (fast, slow) = join(world.process(), world.process()).await;
            (fast.link.state().skew, slow.link.state().skew) = (30 * SECOND, -30 * SECOND);
            slow.put(ROW, status("a")).await.unwrap();
            fast.act(ROW, action).await.unwrap();
            slow.put(ROW, status("b")).await.unwrap();
            assert_eq!(slow.get(ROW).await, Some(status("b")));
        });
    }
}

#[test]
fn a_created_row_is_claimed_like_any_other() {
    directed(async |world| {
        let (p, q) = join(world.process(), world.process()).await;
        let (plain, mut row) = (p.keyspace.table::<Plain>().await.unwrap(), ROW);
        p.link.state().records = true;
        p.link.next(Step::Commit, HELD).always(Step::Commit, Fate::UNAVAILABLE);
        let created = plain.create(|id| {
            row.1 = id;
            Plain::new(id, &status("a"))
        });
        assert!(created.await.is_err_and(|error| error.is_unknown()));
        assert!(p.sent(Step::Read).is_empty() && p.sent(Step::Validate).is_empty());
        let only_sets = |mutation: &Mutation| matches!(mutation.change, Change::Insert { .. } | Change::Update { .. });
        assert!(p.sent(Step::Commit)[0].iter().all(only_sets));
        q.put(row, status("b")).await.unwrap();
    });
}

#[test]
fn a_writer_whose_entry_in_the_catalog_has_lapsed_does_not_commit() {
    directed(async |world| {
        let p = world.process().await;
        p.put(ROW, status("a")).await.unwrap();
        p.link.next(Step::Claim, Fate { back: secs(13), ..Fate::FINE }).always(Step::Other, Fate::UNAVAILABLE);
        assert_eq!(p.update(ROW, Edit::Advance(1)).await.unwrap_err().outcome(), Outcome::NotApplied);
        p.link.mend();
        p.update(ROW, Edit::Advance(2)).await.unwrap();
    });
}

#[test]
fn batches_that_name_rows_in_opposite_orders_all_finish() {
    directed(async |world| {
        let (p, q) = join(world.process(), world.process()).await;
        let rows = [ROW, RowId::new("local", 1), RowId::new("plain", 2)];
        let batches = [&p, &p, &q, &q].into_iter().zip(0..).map(|(process, rev)| {
            let put =
                |row| Op { row, action: Action::Put(Item { rev: Some(rev), ..status("a") }, None), is_narrow: true };
            process.run(if rev % 2 == 0 { rows.map(put).into() } else { rows.into_iter().rev().map(put).collect() })
        });
        let (results, took) = timed(join_all(batches)).await;
        assert!(results.iter().all(Result::is_ok) && took < secs(1), "{results:?} after {took:?}");
    });
}
