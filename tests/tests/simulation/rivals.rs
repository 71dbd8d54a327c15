//! Checks of validation that others nearly always cover for, so that random runs seldom need them.

use futures::future::{join, join_all, join3};
use viewkeep::internals::model::{Cell, Change, Mutation, SECOND};

use crate::{
    fate::{Fate, LEASE, Mishap, ms, secs},
    link::Step,
    process::{Action, Op},
    row::{Edit, Item, RowId},
    tables::family,
    traps::{HELD, ONLY_MARK, after, timed},
    world::directed,
};

const ROW: RowId = RowId::new("plain", 0);

fn noted() -> Item {
    Item { note: Some("m".into()), ..Item::with_status("a") }
}

#[test]
fn a_put_wins_over_a_row_from_before_there_were_claims() {
    directed(async |world| {
        let (p, table) = (world.process_for("plain").await, family("plain").base.clone());
        let mut cells = vec![Cell::Unset; table.regular().len()];
        cells[table.position("note").unwrap() - table.key_len()] = Cell::Value("old".into());
        let (key, now) = (vec![ROW.1.as_bytes().to_vec().into()], world.cluster.now());
        let old = Mutation { table, key, timestamp: now + 30 * SECOND, change: Change::Insert { cells, ttl: 0 } };
        world.cluster.store.apply(&[&old], now).unwrap();
        p.put(ROW, noted()).await.unwrap();
    });
}

#[test]
fn a_put_wins_over_a_batch_in_doubt_from_a_faster_clock() {
    for is_own in [true, false] {
        directed(async |world| {
            let (p, q) = join(world.process_for("plain"), world.process_for("plain")).await;
            p.link.suffer(Some(Mishap::Jump(40 * SECOND)));
            p.leave_in_doubt(ROW, Action::Put(noted(), None), HELD).await;
            p.link.suffer(Some(Mishap::Jump(-40 * SECOND)));
            if is_own { p } else { q }.put(ROW, Item::with_status("b")).await.unwrap();
        });
    }
}

#[test]
fn an_update_shuts_out_a_commit_that_has_not_shown_however_old() {
    directed(async |world| {
        let (p, q) = join(world.process_for("plain"), world.process_for("plain")).await;
        p.put(ROW, Item::with_status("a")).await.unwrap();
        p.die_in(ROW, Action::Put(noted(), None), ONLY_MARK).await;
        world.cluster.skip(secs(600));
        q.update(ROW, Edit::Advance(1)).await.unwrap();
    });
}

#[test]
fn an_update_goes_on_as_soon_as_the_commit_that_it_missed_shows() {
    directed(async |world| {
        let (p, q) = join(world.process_for("plain"), world.process_for("plain")).await;
        p.put(ROW, Item::with_status("a")).await.unwrap();
        p.die_in(ROW, Action::Put(noted(), None), ONLY_MARK).await;
        let landing = after(ms(300), async { world.cluster.release() });
        let ((updated, took), ()) = join(timed(q.update(ROW, Edit::Advance(1))), landing).await;
        assert!(updated.unwrap().unwrap().note.is_some() && took < ms(500), "it took {took:?}");
    });
}

/// The last commit puts back the row that was there, over a slow write. Only its mark has landed.
#[test]
fn an_equal_digest_does_not_prove_that_the_base_has_the_last_commit() {
    directed(async |world| {
        let (slow, p, q) =
            join3(world.process_for("plain"), world.process_for("plain"), world.process_for("plain")).await;
        p.put(ROW, Item::with_status("a")).await.unwrap();
        slow.link.next(Step::Commit, Fate { there: secs(1), ..Fate::FINE });
        let others = async {
            p.die_in(ROW, Action::Put(Item::with_status("a"), None), ONLY_MARK).await;
            q.update(ROW, Edit::Advance(1)).await.unwrap()
        };
        let (_, updated) = join(after(ms(5), slow.put(ROW, noted())), after(ms(50), others)).await;
        assert_eq!(q.get(ROW).await, updated);
    });
}

#[test]
fn a_rival_is_not_taken_for_dead_because_our_look_at_it_was_slow() {
    directed(async |world| {
        let (p, q) = join(world.process_for("plain"), world.process_for("plain")).await;
        q.link.state().skew = SECOND;
        p.put(ROW, Item::with_status("a")).await.unwrap();
        // `q` is the senior and has the higher timestamp, but `p` does not see its claim.
        q.link.next(Step::Claim, Fate { there: ms(50), ..Fate::FINE });
        q.link.next(Step::Validate, Fate::FINE).next(Step::Validate, Fate { back: LEASE + secs(1), ..Fate::FINE });
        p.link.next(Step::Commit, Fate { there: ms(200), ..Fate::FINE });
        let (second, _) = join(q.update(ROW, Edit::Append(2)), after(ms(20), p.update(ROW, Edit::Append(1)))).await;
        assert_eq!(second.unwrap().unwrap().log, [1, 2]);
    });
}

#[test]
fn a_claim_that_waits_is_renewed_within_its_lease() {
    directed(async |world| {
        let p = world.start(world.link(), &["plain"], |builder| builder.lease(3 * LEASE)).await.unwrap();
        let q = world.process_for("plain").await;
        q.put(ROW, Item::with_status("a")).await.unwrap();
        q.link.state().records = true;
        q.link.next(Step::Claim, Fate { there: ms(50), ..Fate::FINE });
        let dying = after(ms(20), p.die_in(ROW, Action::Update(Edit::Append(1)), HELD));
        join(q.update(ROW, Edit::Append(2)), dying).await.0.unwrap();
        assert!(q.sent(Step::Claim).len() > 3);
    });
}

#[test]
fn a_put_that_lacks_columns_copies_them_to_the_views() {
    directed(async |world| {
        let p = world.process_for("plain").await;
        p.put(ROW, noted()).await.unwrap();
        p.run(vec![Op { row: ROW, action: Action::Put(Item::with_status("b"), None), is_narrow: true }]).await.unwrap();
        assert_eq!(p.get(ROW).await, Some(Item { status: Some("b".into()), ..noted() }));
    });
}

#[test]
fn a_put_passes_an_update_once_and_waits_for_its_second_attempt() {
    directed(async |world| {
        let (p, q) = join(world.process_for("plain"), world.process_for("plain")).await;
        p.put(ROW, Item::with_status("a")).await.unwrap();
        q.link.state().records = true;
        q.link.always(Step::Validate, Fate { there: ms(100), ..Fate::FINE });
        let puts = [50, 150].map(|delay| after(ms(delay), async { p.put(ROW, noted()).await.unwrap() }));
        join(q.update(ROW, Edit::Advance(1)), join_all(puts)).await.0.unwrap();
        assert_eq!(q.sent(Step::Claim).len(), 2);
    });
}

#[test]
fn a_write_in_doubt_stands_once_an_update_has_returned_it() {
    directed(async |world| {
        let (p, q) = join(world.process_for("plain"), world.process_for("plain")).await;
        p.put(ROW, Item::with_status("a")).await.unwrap();
        p.leave_in_doubt(ROW, Action::Put(noted(), None), ONLY_MARK).await;
        p.link.next(Step::Claim, Fate { there: ms(500), ..Fate::FINE });
        let confirm = after(ms(100), async {
            world.cluster.release();
            q.update(ROW, Edit::Nothing).await.unwrap()
        });
        let (updated, confirmed) = join(p.update(ROW, Edit::Advance(1)), confirm).await;
        assert_eq!(confirmed, Some(noted()));
        assert_eq!(updated.unwrap().unwrap().note, noted().note);
    });
}
