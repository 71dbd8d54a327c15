use std::{
    sync::{Arc, Mutex, atomic::Ordering::SeqCst},
    time::Duration,
};

use tokio::time::{Instant, sleep, timeout};
use viewkeep::{
    KeyspaceBuilder, MaterializedView,
    internals::store::{Fault, StoreError},
    upkeep::{BuildPass, Stage, ViewState},
};
use viewkeep_tests::TestStore;

use super::{assert_fails, models::*, world::*};

/// A full table, and a release that has just added a view to it.
async fn full(seed: u64, rows: i32) -> (World, ViewedTable, Arc<TestStore>) {
    let world = World::new(seed);
    world.deploy::<Plain>().await;
    world.fill(rows).await;
    let (users, link) = world.deploy_linked::<Viewed>().await;
    (world, users, link)
}

#[tokio::test(start_paused = true)]
async fn old_and_new_releases_write_side_by_side_while_a_view_and_a_column_are_added() {
    for seed in 0..6 {
        let world = World::new(seed);
        let old = world.deploy::<Plain>().await;
        world.fill(120).await;
        let mut traffic = Traffic::default();
        traffic.add(&old, 30, 60, plain, |user, email| user.email = email);
        sleep(Duration::from_millis(fastrand::u64(..2000))).await;
        let new = world.deploy::<Viewed>().await;
        traffic.add(&new, 30, 60, viewed, |user, email| user.email = email);
        new.backfill().rate(60).await.unwrap();

        let newer = world.deploy::<Wider>().await;
        let wider = |id| Wider { id, email: Some("w".into()), name: "w".into(), age: Some(id) };
        traffic.add(&newer, 30, 20, wider, |user, _| user.age = Some(fastrand::i32(..)));
        sleep(Duration::from_secs(1)).await;
        traffic.stop().await;
        world.assert_by_email_matches().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_of_an_old_release_that_lands_after_the_build_changes_nothing() {
    let world = World::new(1);
    let (old, link) = world.deploy_linked::<Plain>().await;
    old.put(&plain(1)).await.unwrap();
    link.holds_batches.store(true, SeqCst);
    assert!(old.update(1, |user| user.email = Some("late".into())).await.unwrap_err().is_unknown());
    link.is_cut.store(true, SeqCst);

    world.deploy::<Viewed>().await.backfill().await.unwrap();
    world.land(&link);
    world.assert_by_email_matches().await;
}

#[tokio::test(start_paused = true)]
async fn a_batch_whose_mark_landed_before_its_row_is_shut_out_too() {
    let world = World::new(1);
    let (old, link) = world.deploy_linked::<Plain>().await;
    old.put(&plain(1)).await.unwrap();
    link.holds_batches.store(true, SeqCst);
    assert!(old.delete(1).await.unwrap_err().is_unknown());
    link.is_cut.store(true, SeqCst);
    let mark = link.held.lock().unwrap().iter().find(|mutation| mutation.table.name() != "users").cloned().unwrap();
    world.store.apply(&[&mark], world.clock.now()).unwrap();

    world.deploy::<Viewed>().await.backfill().await.unwrap();
    world.land(&link);
    world.assert_by_email_matches().await;
}

#[tokio::test(start_paused = true)]
async fn a_killed_build_goes_on_from_its_checkpoints() {
    let (world, users, _) = full(1, 12_000).await;
    assert!(timeout(Duration::from_secs(8), users.backfill().rate(1000)).await.is_err());
    let status = users.status().await.unwrap();
    let progress = status.views[0].progress.clone().unwrap();
    assert_eq!(progress.pass, BuildPass::Copy);
    assert!((0.4..0.7).contains(&progress.done) && (3..9).contains(&progress.seconds_left.unwrap()), "{progress:?}");
    assert_fails(users.by_email("e1").all().await, "it is being built (copy pass");

    let report = world.process().upkeep("users").await.unwrap().backfill().await.unwrap();
    assert_eq!((report.views[0].rows, report.views[0].rows_here), (12_000, 12_000 - progress.rows));
    assert_eq!(users.by_email("e1").count().await.unwrap(), 124);
    world.assert_by_email_matches().await;
}

#[tokio::test(start_paused = true)]
async fn processes_share_a_build_and_copy_each_row_once() {
    let (world, users, _) = full(1, 12_000).await;
    let other = world.process().upkeep("users").await.unwrap();
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let first = users.backfill().parallelism(1).rate(2000).on_progress(move |at| log.lock().unwrap().push(at.clone()));
    let (first, second) =
        tokio::try_join!(first.into_future(), other.backfill().parallelism(1).rate(2000).into_future()).unwrap();
    let shares = [first.views[0].rows_here, second.views[0].rows_here];
    assert!(shares[0] > 0 && shares[1] > 0 && shares[0] + shares[1] == 12_000, "{shares:?}");
    world.assert_by_email_matches().await;

    let copied: Vec<_> =
        seen.lock().unwrap().iter().filter(|at| at.stage == Stage::Copying).map(|at| at.done).collect();
    assert!(copied.len() > 3 && copied.is_sorted() && copied.last() == Some(&1.0), "{copied:?}");
}

#[tokio::test(start_paused = true)]
async fn a_build_keeps_to_its_rate_and_yields_to_a_slow_cluster() {
    let (_world, users, _) = full(1, 2000).await;
    let started = Instant::now();
    users.backfill().rate(200).await.unwrap();
    assert!((9..12).contains(&started.elapsed().as_secs()), "{:?}", started.elapsed());

    let mut widths = Vec::new();
    for latency in [50, 150] {
        let (_world, users, link) = full(1, 4000).await;
        link.write_millis.store(latency, SeqCst);
        users.backfill().parallelism(1).await.unwrap();
        widths.push(link.most_writes.load(SeqCst));
    }
    assert!(widths[0] > 8 && widths[1] <= 4, "{widths:?}");
}

#[tokio::test(start_paused = true)]
async fn a_row_with_no_cells_keeps_its_expiry() {
    #[derive(MaterializedView)]
    #[table(pairs, key(a, b))]
    struct Pair {
        a: i32,
        b: i32,
    }
    #[derive(MaterializedView)]
    #[table(pairs, key(a, b))]
    #[view(swapped, key(b, a))]
    struct Swapped {
        a: i32,
        b: i32,
    }
    let world = World::new(1);
    let pairs = world.deploy::<Pair>().await;
    pairs.put(&Pair { a: 1, b: 2 }).ttl(MINUTE).await.unwrap();
    pairs.put(&Pair { a: 3, b: 4 }).await.unwrap();
    world.deploy::<Swapped>().await.backfill().await.unwrap();
    assert_eq!(world.scan("pairs_swapped").await.len(), 2);
    sleep(MINUTE).await;
    assert_eq!(world.select("pairs_swapped", &["a", "b"]).await, [vec![Some(int(3)), Some(int(4))]].into());
}

#[tokio::test(start_paused = true)]
async fn a_view_is_retired_rebuilt_and_dropped_with_the_base_untouched() {
    let (world, users, _) = full(1, 200).await;
    users.backfill().await.unwrap();
    assert_fails(users.drop_view("by_email").await, "`retire` it first");
    assert_fails(users.retire("by_mail").await, "view `by_mail` does not exist");
    users.retire("by_email").await.unwrap();
    users.delete(1).await.unwrap();
    assert_eq!(world.scan("users_by_email").await.len(), 200);
    assert_fails(users.backfill().view("by_email").await, "`rebuild` brings it back");

    // No repair can get past this tombstone.
    world.plant("users_by_email", &[text("e2"), int(2)], None, i64::MAX - 1).await;
    let base = world.scan("users").await;
    users.rebuild("by_email").await.unwrap();
    assert_eq!(state(&users, "by_email").await, ViewState::Ready);
    world.assert_by_email_matches().await;

    users.retire("by_email").await.unwrap();
    users.drop_view("by_email").await.unwrap();
    assert!(!world.schema().await.tables.contains_key("users_by_email"));
    assert_eq!((users.status().await.unwrap().views, world.scan("users").await), (vec![], base));
    users.put(&viewed(1)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_rebuild_under_live_writes_leaves_no_drift() {
    for seed in 0..6 {
        let (world, users, _) = full(seed, 100).await;
        users.backfill().await.unwrap();
        let mut traffic = Traffic::default();
        for _ in 0..2 {
            traffic.add(&*world.deploy::<Viewed>().await, 30, 60, viewed, |user, email| user.email = email);
        }
        users.rebuild("by_email").rate(100).await.unwrap();
        traffic.stop().await;
        world.assert_by_email_matches().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_view_that_cannot_be_written_does_not_stop_the_one_whose_scan_it_shares() {
    #[derive(MaterializedView)]
    #[table(users, key(id))]
    #[view(by_email, key(email, id))]
    #[view(by_name, key(name, id))]
    struct TwiceViewed {
        id: i32,
        email: Option<String>,
        name: String,
    }

    let world = World::new(1);
    world.deploy::<Plain>().await;
    world.fill(200).await;
    let refusing = TestStore::new(world.store.clone()).on_write(async |store, write| match write.table() {
        "users_by_name" => Err(StoreError::new(Fault::Refused, "no MODIFY permission")),
        _ => write.send(&*store).await,
    });
    let keyspace = KeyspaceBuilder::with_store(Arc::new(refusing)).clock(world.clock.clone()).build();
    keyspace.sync::<TwiceViewed>().await.unwrap();
    let users = keyspace.table::<TwiceViewed>().await.unwrap();
    assert_fails(users.backfill().await, "no MODIFY permission");
    assert!(users.by_email(plain(1).email.unwrap()).all().await.unwrap().iter().any(|user| user.id == 1));
    assert!(users.by_name("any").all().await.is_err(), "it is not ready");
    world.assert_by_email_matches().await;
}
