//! Races for the key of a unique view.

use futures::future::{join, join_all};
use tokio::time::sleep;
use viewkeep::{ErrorKind, Result};

use crate::{
    fate::{Fate, LEASE, ms, secs},
    link::Step,
    process::Action,
    row::{Edit, Item, RowId},
    tables::User,
    traps::{HELD, ONLY_MARK, WITHOUT_VIEWS, after, timed},
    world::directed,
};

const FIRST: RowId = RowId::new("users", 0);
const SECOND: RowId = RowId::new("users", 1);

fn is_refused<T>(result: &Result<T>) -> bool {
    result.as_ref().is_err_and(|error| matches!(error.kind(), ErrorKind::NotUnique { .. }))
}

#[test]
fn one_of_many_racing_processes_gets_the_key() {
    directed(async |world| {
        let processes = join_all((0..5).map(|_| world.process_for("users"))).await;
        let puts = processes.iter().zip(0..).map(|(p, row)| p.put(RowId::new("users", row), Item::with_email("x")));
        let results = join_all(puts).await;
        assert_eq!(results.iter().filter(|result| result.is_ok()).count(), 1);
        assert_eq!(results.iter().filter(|result| is_refused(result)).count(), 4);
    });
}

#[test]
fn a_dead_writer_does_not_keep_the_key_and_its_late_batch_does_not_take_it() {
    for fate in [HELD, ONLY_MARK] {
        directed(async |world| {
            let (p, q) = join(world.process_for("users"), world.process_for("users")).await;
            p.die_in(FIRST, Action::Put(Item::with_email("x"), None), fate).await;
            let (result, took) = timed(q.put(SECOND, Item::with_email("X"))).await;
            assert!(result.is_ok() && took < 2 * LEASE + secs(1), "{result:?} after {took:?}");
            world.settle().await;
            assert_eq!(q.get(FIRST).await, None);
        });
    }
}

#[test]
fn the_key_is_free_once_its_holder_has_left_though_the_view_still_shows_it() {
    for action in [Action::Delete, Action::Update(Edit::Email(Some("y".into())))] {
        directed(async |world| {
            let (p, q) = join(world.process_for("users"), world.process_for("users")).await;
            p.put(FIRST, Item::with_email("x")).await.unwrap();
            assert!(is_refused(&q.put(SECOND, Item::with_email("x")).await));
            p.die_in(FIRST, action, WITHOUT_VIEWS).await;
            q.put(SECOND, Item::with_email("x")).await.unwrap();
            let found = q.keyspace.table::<User>().await.unwrap().by_email("x").await.unwrap();
            assert_eq!(found.map(|user| user.id), Some(SECOND.1));
        });
    }
}

/// The update reads the row just before it expires, and would bring it back.
#[test]
fn a_row_that_expires_under_its_update_does_not_share_its_key() {
    for slow in [Step::Claim, Step::Commit] {
        directed(async |world| {
            let (p, q) = join(world.process_for("users"), world.process_for("users")).await;
            p.act(FIRST, Action::Put(Item::with_email("x"), Some(secs(2)))).await.unwrap();
            sleep(ms(1500)).await;
            p.link.next(slow, Fate { there: secs(1), ..Fate::FINE });
            let take = after(ms(700), q.put(SECOND, Item::with_email("x")));
            let (updated, taken) = join(p.update(FIRST, Edit::Advance(1)), take).await;
            assert_eq!(updated.unwrap().is_some(), is_refused(&taken), "{taken:?}");
        });
    }
}

#[test]
fn a_write_is_refused_a_held_key_though_the_next_in_its_queue_gives_it_up() {
    directed(async |world| {
        let p = world.process_for("users").await;
        p.put(FIRST, Item::with_email("x")).await.unwrap();
        let (held, free) = join(p.put(SECOND, Item::with_email("x")), p.put(SECOND, Item::with_email("y"))).await;
        assert!(is_refused(&held) && free.is_ok(), "{held:?} and {free:?}");
    });
}

/// The key's slot has forgotten its holder, so only the update's own claim on the key can tell of it.
#[test]
fn a_row_that_has_long_held_its_key_claims_it_when_it_is_about_to_expire() {
    let long = secs(11 * 24 * 3600);
    directed(async |world| {
        let (p, q) = join(world.process_for("users"), world.process_for("users")).await;
        p.act(FIRST, Action::Put(Item::with_email("x"), Some(long + secs(12)))).await.unwrap();
        world.cluster.skip(long);
        sleep(ms(11_500)).await;
        p.link.next(Step::Commit, Fate { there: secs(1), ..Fate::FINE });
        let take = after(ms(700), q.put(SECOND, Item::with_email("x")));
        let (updated, taken) = join(p.update(FIRST, Edit::Advance(1)), take).await;
        assert!(updated.unwrap().is_some() && is_refused(&taken), "{taken:?}");
    });
}

#[test]
fn a_put_that_keeps_its_key_claims_only_its_row() {
    directed(async |world| {
        let p = world.process_for("users").await;
        p.put(FIRST, Item::with_email("x")).await.unwrap();
        p.link.state().records = true;
        p.put(FIRST, Item { rev: Some(1), ..Item::with_email("x") }).await.unwrap();
        assert_eq!(p.sent(Step::Claim).concat().len(), 1);
    });
}
