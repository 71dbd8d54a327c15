//! A view is deployed and built while writers of the old release race in bad weather.

#![allow(dead_code, reason = "the views are read from the store, not through their handles")]

use std::{cell::Cell, collections::BTreeSet, sync::Arc};

use fastrand::Rng;
use futures::future::{join, join_all, try_join3};
use tokio::time::sleep;
use viewkeep::{
    Keyspace, KeyspaceBuilder, MaterializedView,
    internals::{
        model::{SECOND, Value},
        store::{Detail, Read, Rows, Store},
    },
};

use crate::{
    fate::{Fate, Mishap, Weather, ms, secs},
    link::{Link, Step},
    seeds::explore,
    traps::{HELD, ONLY_MARK, after},
    world::{World, directed},
};

macro_rules! release {
    ($(#[$view:meta])* $name:ident) => {
        #[derive(MaterializedView, Clone, Debug)]
        #[table(players, key(id))]
        $(#[$view])*
        pub struct $name {
            id: i32,
            score: i32,
            nick: Option<i32>,
        }
    };
}

release!(Player);
release!(
    #[view(by_nick, key(nick, id), extended, unique)]
    NamedPlayer
);
release!(
    #[view(by_score, key(score, id))]
    RankedPlayer
);
release!(
    #[view(ranking, key(score, id))]
    #[view(by_score, key(score, id))]
    TwiceRankedPlayer
);

const ROWS: i32 = 4;

#[test]
fn a_view_built_under_faults_does_not_drift() {
    explore(50, scenario);
}

async fn scenario(world: Arc<World>) {
    let mut rng = world.rng();
    let (_, setup) = start(&world, &mut rng);
    setup.sync::<Player>().await.unwrap();
    if rng.bool() {
        setup.sync::<NamedPlayer>().await.unwrap();
    }
    let players = setup.table::<Player>().await.unwrap();
    for id in 0..ROWS {
        players.put(&Player { id, score: rng.i32(0..), nick: None }).await.unwrap();
    }
    setup.close().await;
    let weather = Weather::random(&mut rng);
    world.cluster.note(|| format!("{weather:?}"));
    world.cluster.state().weather = weather;

    // A later write would mend a missing row, so some runs stop writing before the copy.
    let (writes_left, is_built) = (Cell::new(rng.u32(10..80)), Cell::new(false));
    let writers: Vec<_> = (0..3).map(|_| write(&world, rng.fork(), &writes_left, &is_built)).collect();
    // Two views share a scan, unless an attempt builds only the first.
    let has_two_views = rng.bool();
    let deploy = async {
        sleep(ms(rng.u64(..4000))).await;
        for attempt in 0.. {
            if attempt == 5 {
                world.cluster.state().weather = Weather::default();
            }
            let (link, keyspace) = start(&world, &mut rng);
            let builds_first_alone = rng.u8(..4) == 0;
            let build = async {
                if has_two_views {
                    keyspace.sync::<TwiceRankedPlayer>().await?;
                    let players = keyspace.table::<TwiceRankedPlayer>().await?;
                    if builds_first_alone {
                        players.backfill().view("ranking").await?;
                    }
                    return players.backfill().await;
                }
                keyspace.sync::<RankedPlayer>().await?;
                keyspace.table::<RankedPlayer>().await?.backfill().await
            };
            tokio::select! {
                biased;
                () = link.crashed() => {}
                result = build => match result {
                    Ok(_) => break,
                    Err(error) => assert!(attempt < 8, "{error}"),
                },
            }
        }
        world.cluster.note(|| "the view is ready".into());
        is_built.set(true);
    };
    join(join_all(writers), deploy).await;
    check(&world).await;
    if has_two_views {
        assert_eq!(rows(&world, "players_ranking").await, rows(&world, "players").await);
    }
}

/// The old release's write lands before the copy, and the write that passed it lands after.
#[test]
fn a_late_write_that_passed_one_without_the_view_leaves_no_orphan() {
    for late in [HELD, ONLY_MARK] {
        directed(async |world| {
            let mut rng = world.rng();
            let [(old, first), (new, second), (_, deploy)] = [(); 3].map(|()| start(world, &mut rng));
            first.sync::<Player>().await.unwrap();
            put(&first, 1).await.unwrap();
            let die_in_put = async |link: &Link, keyspace: &Keyspace, score, fate| {
                link.next(Step::Commit, fate).always(Step::Commit, Fate::UNAVAILABLE);
                tokio::time::timeout(secs(4), put(keyspace, score)).await.unwrap_err();
                link.suffer(Some(Mishap::Crash));
            };
            die_in_put(&old, &first, 2, Fate { there: secs(10), back: secs(10), ..Fate::FINE }).await;
            deploy.sync::<RankedPlayer>().await.unwrap();
            let players = deploy.table::<RankedPlayer>().await.unwrap();
            let pass = async {
                sleep(ms(500)).await;
                die_in_put(&new, &second, 3, late).await;
            };
            join(players.backfill().into_future(), pass).await.0.unwrap();
            check(world).await;
        });
    }
}

/// The old release's next poll of the catalog is not due, so only the slot can tell it of the view.
#[test]
fn a_writer_that_has_not_heard_of_the_view_learns_of_it_from_the_last_commit() {
    directed(async |world| {
        let mut rng = world.rng();
        let [(_, old), (_, new)] = [(); 2].map(|()| start(world, &mut rng));
        old.sync::<Player>().await.unwrap();
        put(&old, 1).await.unwrap();
        // Opening a table reads the catalog.
        let opened = old.table::<Player>().await.unwrap();
        new.sync::<RankedPlayer>().await.unwrap();
        let players = new.table::<RankedPlayer>().await.unwrap();
        let writes = after(ms(500), async {
            put(&new, 2).await.unwrap();
            opened.put(&Player { id: 0, score: 3, nick: None }).await.unwrap();
        });
        join(players.backfill().into_future(), writes).await.0.unwrap();
        check(world).await;
    });
}

/// The put reads before the old release's commit lands, and claims after the build has copied that row.
#[test]
fn a_put_that_missed_a_commit_without_the_view_reads_again() {
    for delay in (1000..3000).step_by(100) {
        directed(async |world| {
            let mut rng = world.rng();
            let [(old_link, old), (new_link, new), (_, deploy)] = [(); 3].map(|()| start(world, &mut rng));
            (old_link.state().skew, new_link.state().skew) = (0, 0);
            old.sync::<Player>().await.unwrap();
            put(&old, 1).await.unwrap();
            deploy.sync::<RankedPlayer>().await.unwrap();
            let players = deploy.table::<RankedPlayer>().await.unwrap();
            old_link.next(Step::Commit, Fate { there: ms(1200), ..Fate::FINE });
            new_link.next(Step::Claim, Fate { there: ms(delay), ..Fate::FINE });
            let build = after(ms(100), players.backfill().into_future());
            try_join3(put(&old, 2), build, after(ms(900), put(&new, 3))).await.unwrap();
            check(world).await;
        });
    }
}

async fn put(keyspace: &Keyspace, score: i32) -> viewkeep::Result<()> {
    keyspace.table::<Player>().await?.put(&Player { id: 0, score, nick: None }).await
}

async fn check(world: &World) {
    world.settle().await;
    let (base, view) = (rows(world, "players").await, rows(world, "players_by_score").await);
    if base != view {
        world.cluster.violation(format!("`players_by_score` has {view:?} and its base {base:?}"));
    }
}

pub fn start(world: &World, rng: &mut Rng) -> (Link, Keyspace) {
    let link = world.link();
    link.state().skew = rng.i64(-2 * SECOND..2 * SECOND);
    let builder = KeyspaceBuilder::with_store(Arc::new(link.clone())).clock(link.clock());
    (link, builder.process(rng.u64(..)).build())
}

/// One writer, started again after each crash. Scores never repeat, so no orphan is overwritten.
async fn write(world: &World, mut rng: Rng, left: &Cell<u32>, is_built: &Cell<bool>) {
    let goes_on = || left.get() > 0 && !is_built.get();
    while goes_on() {
        let (link, keyspace) = start(world, &mut rng);
        let life = async {
            let Ok(players) = keyspace.table::<Player>().await else { return };
            while goes_on() {
                left.set(left.get() - 1);
                let row = Player { id: rng.i32(0..ROWS), score: rng.i32(0..), nick: rng.bool().then(|| rng.i32(0..6)) };
                _ = match rng.u8(..8) {
                    0..2 => players.put(&row).await,
                    2 => players.insert(&row).await,
                    3 => players.delete(row.id).await,
                    4 => players.update(row.id, |player| player.nick = row.nick).await.map(drop),
                    _ => players.update(row.id, |player| player.score = row.score).await.map(drop),
                };
                sleep(ms(rng.u64(..1000))).await;
            }
        };
        until_crash(&link, life).await;
    }
}

/// Each row's id, score and nick.
pub async fn rows(world: &World, table: &str) -> BTreeSet<[Option<i32>; 3]> {
    select(world, table, ["id", "score", "nick"]).await
}

/// These `int` columns of each row, straight from the store.
pub async fn select<const N: usize>(world: &World, table: &str, columns: [&str; N]) -> BTreeSet<[Option<i32>; N]> {
    let store = &world.cluster.store;
    let table = store.schema().await.unwrap().unwrap().tables[table].def.clone();
    let all = Rows::Tokens { after: i64::MIN, through: i64::MAX, page_size: u32::MAX };
    let rows = store.read_now(&Read::new(table.clone(), all, Detail::Cells)).unwrap().rows;
    let int = |cell: &Value| match cell[..].try_into() {
        Ok(bigint) => i64::from_be_bytes(bigint).try_into().unwrap(),
        Err(_) => i32::from_be_bytes(cell[..].try_into().unwrap()),
    };
    let columns = columns.map(|name| table.position(name).unwrap());
    rows.iter().map(|row| columns.map(|at| row.cells[at].as_ref().map(int))).collect()
}

/// Runs a process's work until it ends or the process crashes.
pub async fn until_crash(link: &Link, work: impl Future<Output = ()>) {
    tokio::select! {
        biased;
        () = link.crashed() => {}
        () = work => {}
    }
}
