//! The races and failures that follow-ups must survive, set up step by step.

use futures::future::{join, join_all};
use tokio::time::{Instant, sleep};
use viewkeep::{
    ErrorKind, MaterializedView,
    internals::{
        model::{Cell, Change, Mutation},
        store::{BatchLog, Store},
    },
};

use crate::{
    builds::{select, start, until_crash},
    fate::{Fate, Mishap, Rest, Share, ms, secs},
    follow_ups::{Person, Post, Service, check, check_follow_ups},
    link::Step,
    traps::HELD,
    world::{World, directed},
};

fn post(id: i32, author: i32) -> Post {
    Post { id, author: Some(author), likes: 1, ..Post::default() }
}

fn person(id: i32, name: i32) -> Person {
    Person { id, name: Some(name), mood: 0 }
}

async fn counts(world: &World) -> Vec<[i32; 2]> {
    let rows = select(world, "posts_per_author", ["author", "posts"]).await;
    rows.into_iter().map(|row| row.map(Option::unwrap)).collect()
}

impl Service {
    /// Puts a post, and crashes when the next request at `step` has met `fate`.
    async fn die_putting(&self, post: Post, step: Step, fate: Fate) {
        self.link.next(step, fate.then_crash());
        until_crash(&self.link, async { self.posts.put(&post).await.unwrap() }).await;
        assert!(self.link.has_crashed());
    }
}

#[test]
fn a_write_returns_once_its_totals_show_it_and_with_its_copies() {
    directed(async |world| {
        let Service { people, posts, .. } = Service::install(world).await;
        people.put(&person(2, 20)).await.unwrap();
        posts.put(&post(0, 1)).await.unwrap();
        assert_eq!(counts(world).await, [[1, 1]]);
        let moved = posts.update(0, |post| (post.author, post.author_name) = (Some(2), Some(99))).await.unwrap();
        assert_eq!((moved.unwrap().author_name, counts(world).await), (Some(20), vec![[2, 1]]));
        let forged = posts.update(0, |post| post.author_name = None).await.unwrap();
        assert_eq!(forged.unwrap().author_name, Some(20));
        posts.delete(0).await.unwrap();
        assert!(counts(world).await.is_empty());
    });
}

#[test]
fn a_write_that_changes_no_total_or_copy_sends_nothing_more() {
    directed(async |world| {
        let Service { people, posts, link, keyspace } = Service::install(world).await;
        people.put(&person(1, 10)).await.unwrap();
        posts.put(&post(0, 1)).await.unwrap();
        keyspace.finish_follow_ups().await.unwrap();
        link.state().records = true;
        posts.update(0, |post| post.views += 1).await.unwrap();
        people.update(1, |person| person.mood += 1).await.unwrap();
        sleep(secs(1)).await;
        let steps = Vec::from_iter(link.state().sent.iter().map(|(step, _)| *step));
        assert_eq!(steps, [[Step::Read, Step::Claim, Step::Validate, Step::Commit]; 2].concat());
    });
}

#[test]
fn a_dead_writers_follow_ups_are_finished_within_30_seconds() {
    let steps =
        [(Step::Commit, Fate::FINE), (Step::Commit, HELD), (Step::Count, Fate::FINE), (Step::Validate, Fate::FINE)];
    for (step, fate) in steps {
        directed(async |world| {
            let (dying, watching) = (Service::install(world).await, Service::start(world).await);
            dying.posts.put(&post(0, 1)).await.unwrap();
            dying.die_putting(post(0, 2), step, fate).await;
            sleep(secs(30)).await;
            check_follow_ups(world).await;
            check(world).await;
            assert_eq!(watching.posts.status().await.unwrap().owed, []);
        });
    }
}

#[test]
fn a_swap_that_is_still_in_the_network_cannot_count_a_row_that_has_left() {
    directed(async |world| {
        let (slow, quick) = (Service::install(world).await, Service::start(world).await);
        slow.die_putting(post(0, 1), Step::Count, Fate::doubtful(Share::Nothing, Rest::Within(secs(10)))).await;
        quick.posts.delete(0).await.unwrap();
        sleep(secs(6)).await;
        quick.posts.put(&post(1, 1)).await.unwrap();
        assert_eq!(counts(world).await, [[1, 1]]);
    });
}

#[test]
fn a_passed_writers_row_leaves_the_group_that_only_it_knew_of() {
    directed(async |world| {
        let (dying, other) = (Service::install(world).await, Service::start(world).await);
        other.posts.put(&post(0, 1)).await.unwrap();
        dying.die_putting(post(0, 2), Step::Count, Fate::FINE).await;
        other.posts.put(&post(0, 3)).await.unwrap();
        other.keyspace.finish_follow_ups().await.unwrap();
        assert_eq!(counts(world).await, [[3, 1]]);
    });
}

#[test]
fn a_journal_outlives_the_process_that_took_it_over() {
    directed(async |world| {
        let (first, second) = (Service::install(world).await, Service::start(world).await);
        first.die_putting(post(0, 1), Step::Commit, Fate::FINE).await;
        second.link.next(Step::Count, Fate::UNAVAILABLE.then_crash());
        second.link.crashed().await;
        let _third = Service::start(world).await;
        sleep(secs(30)).await;
        assert_eq!(counts(world).await, [[1, 1]]);
    });
}

#[test]
fn a_writer_that_wakes_after_its_journal_was_finished_starts_another() {
    directed(async |world| {
        let (sleeper, other) = (Service::install(world).await, Service::start(world).await);
        sleeper.posts.put(&post(0, 1)).await.unwrap();
        sleeper.link.suffer(Some(Mishap::Pause(secs(40))));
        sleep(secs(41)).await;
        sleeper.die_putting(post(1, 1), Step::Commit, Fate::FINE).await;
        other.keyspace.finish_follow_ups().await.unwrap();
        assert_eq!(counts(world).await, [[1, 2]]);
    });
}

#[test]
fn a_journal_that_is_just_being_listed_is_not_taken_for_a_dead_writers() {
    directed(async |world| {
        let mut watching = vec![Service::install(world).await];
        for _ in 0..4 {
            sleep(ms(400)).await;
            watching.push(Service::start(world).await);
        }
        for id in 0..8 {
            let dying = Service::start(world).await;
            // The rows of one request to the catalog show at different times.
            dying.link.always(Step::Other, Fate { spread: ms(1800), ..Fate::FINE });
            dying.die_putting(post(id, 1), Step::Commit, Fate::FINE).await;
        }
        sleep(secs(30)).await;
        assert_eq!(counts(world).await, [[1, 8]]);
    });
}

#[test]
fn a_child_that_races_a_rename_gets_the_new_name() {
    directed(async |world| {
        let (child, parent) = (Service::install(world).await, Service::start(world).await);
        parent.people.put(&person(1, 10)).await.unwrap();
        child.link.next(Step::Commit, Fate::paused(secs(2)));
        let rename = async {
            sleep(secs(1)).await;
            parent.people.put(&person(1, 11)).await.unwrap();
        };
        join(child.posts.put(&post(0, 1)), rename).await.0.unwrap();
        assert_eq!(select(world, "posts_by_name", ["author_name"]).await, [[Some(11)]].into());
    });
}

#[test]
fn a_child_whose_delete_is_undone_gets_the_name_that_it_missed() {
    directed(async |world| {
        let (dying, other) = (Service::install(world).await, Service::start(world).await);
        other.people.put(&person(1, 10)).await.unwrap();
        other.posts.put(&post(0, 1)).await.unwrap();
        let only_unlisted = Fate::doubtful(Share::Tables(|table| table == "posts_by_author"), Rest::Held);
        dying.link.next(Step::Commit, only_unlisted.then_crash());
        until_crash(&dying.link, async { dying.posts.delete(0).await.unwrap() }).await;
        other.people.put(&person(1, 11)).await.unwrap();
        sleep(secs(30)).await;
        assert_eq!(select(world, "posts", ["author_name"]).await, [[Some(11)]].into());
        check(world).await;
    });
}

#[test]
fn a_rename_survives_the_process_that_began_it_and_close_finishes_one() {
    directed(async |world| {
        let (dying, closing) = (Service::install(world).await, Service::start(world).await);
        let load = closing.posts.load(futures::stream::iter((0..600).map(|id| post(id, 1))));
        assert_eq!(load.await.unwrap().written, 600);
        world.cluster.state().weather.latency = 3;
        dying.people.put(&person(1, 10)).await.unwrap();
        while select(world, "posts_by_name", ["id"]).await.is_empty() {
            sleep(ms(1)).await;
        }
        dying.link.suffer(Some(Mishap::Crash));
        assert!(select(world, "posts_by_name", ["id"]).await.len() < 600);
        sleep(secs(30)).await;
        check_follow_ups(world).await;

        closing.people.put(&person(1, 11)).await.unwrap();
        closing.keyspace.close().await;
        check(world).await;
    });
}

#[test]
fn what_a_process_lacks_the_code_for_is_shown_and_left_to_one_that_has_it() {
    directed(async |world| {
        let setup = Service::install(world).await;
        setup.posts.put(&post(0, 1)).await.unwrap();
        setup.keyspace.close().await;
        let (_, accounts) = start(world, &mut world.rng());
        let people = accounts.table::<Person>().await.unwrap();
        for name in 0..20 {
            people.put(&person(1, name)).await.unwrap();
            sleep(secs(3)).await;
        }
        let error = accounts.finish_follow_ups().await.unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::MissingCode { .. }), "{error}");
        let owed = people.status().await.unwrap().owed;
        assert!(
            matches!(&owed[..], [only] if only.entries == 1 && only.oldest_seconds >= 59 && !only.is_live),
            "{owed:?}"
        );
        assert!(owed[0].problem.as_ref().unwrap().contains("`tags`"), "{owed:?}");

        let (_, forum) = start(world, &mut world.rng());
        let _posts = forum.table::<Post>().await.unwrap();
        sleep(secs(10)).await;
        check(world).await;
        assert_eq!(people.status().await.unwrap().owed, []);
    });
}

#[test]
fn a_write_whose_totals_cannot_be_reached_succeeds_and_they_catch_up() {
    directed(async |world| {
        let service = Service::install(world).await;
        service.link.always(Step::Count, Fate::UNAVAILABLE);
        service.posts.put(&post(0, 1)).await.unwrap();
        sleep(secs(100)).await;
        let owed = service.posts.status().await.unwrap().owed;
        assert!(
            matches!(&owed[..], [only] if only.entries == 1 && only.oldest_seconds >= 100 && only.is_live),
            "{owed:?}"
        );
        service.link.mend();
        sleep(secs(10)).await;
        assert_eq!(counts(world).await, [[1, 1]]);
    });
}

#[derive(MaterializedView)]
#[table(payments, key(id))]
#[total(per_account, key(account), count(payments), sum(cents))]
struct Payment {
    id: i32,
    account: i32,
    cents: i64,
}

#[test]
fn a_sum_that_overflows_is_null_and_owed_until_it_fits_again() {
    directed(async |world| {
        let (_, keyspace) = start(world, &mut world.rng());
        keyspace.sync::<Payment>().await.unwrap();
        let payments = keyspace.table::<Payment>().await.unwrap();
        for (id, cents) in [(0, i64::MAX), (1, 7)] {
            payments.put(&Payment { id, account: 1, cents }).await.unwrap();
        }
        assert_eq!(select(world, "payments_per_account", ["payments", "cents"]).await, [[Some(2), None]].into());
        assert!(payments.per_account(1).await.is_err());
        assert!(keyspace.finish_follow_ups().await.unwrap_err().to_string().contains("too large"));
        payments.delete(0).await.unwrap();
        assert_eq!(select(world, "payments_per_account", ["payments", "cents"]).await, [[Some(1), Some(7)]].into());
        keyspace.finish_follow_ups().await.unwrap();
    });
}

#[test]
fn sixteen_processes_on_one_group_take_turns() {
    directed(async |world| {
        world.cluster.state().weather.latency = 3;
        let write = async |process: i32| {
            let (_, keyspace) = start(world, &mut world.rng());
            keyspace.sync::<Payment>().await.unwrap();
            let payments = keyspace.table::<Payment>().await.unwrap();
            payments.put(&Payment { id: -1, account: 0, cents: 0 }).await.unwrap();
            sleep(secs(20)).await;
            let mut slowest = ms(0);
            for id in 0..40 {
                let began = Instant::now();
                payments.put(&Payment { id: 100 * process + id, account: 1, cents: 1 }).await.unwrap();
                slowest = slowest.max(began.elapsed());
            }
            keyspace.close().await;
            slowest
        };
        let slowest = join_all((0..16).map(write)).await;
        assert!(slowest.iter().all(|time| *time < secs(1)), "{slowest:?}");
        assert!(select(world, "payments_per_account", ["payments", "cents"]).await.contains(&[Some(640); 2]));
    });
}

#[test]
fn a_journal_is_deleted_a_page_at_a_time() {
    directed(async |world| {
        let service = Service::install(world).await;
        service.link.state().records = true;
        for id in 0..100 {
            service.posts.put(&post(id % 3, id)).await.unwrap();
            sleep(secs(1)).await;
        }
        service.keyspace.close().await;
        let sent = std::mem::take(&mut service.link.state().sent);
        let notes = sent
            .iter()
            .flat_map(|(_, mutations)| mutations)
            .filter(|note| note.key[0].starts_with(b"viewkeep journal"));
        let (deletes, entries): (Vec<_>, Vec<_>) = notes.partition(|note| note.change == Change::Delete);
        assert_eq!(entries.len(), 100);
        assert!(deletes.len() <= 6 && deletes.iter().all(|delete| delete.key.len() == 1), "{deletes:?}");
        assert!(entries.iter().all(|entry| deletes.iter().any(|delete| delete.key[0] == entry.key[0])));
    });
}

#[test]
fn a_busy_group_takes_few_steps() {
    directed(async |world| {
        let (link, keyspace) = start(world, &mut world.rng());
        keyspace.sync::<Payment>().await.unwrap();
        let payments = keyspace.table::<Payment>().await.unwrap();
        (world.cluster.state().weather.latency, link.state().records) = (3, true);
        let pay = async |caller: i32| {
            for id in 0..50 {
                payments.put(&Payment { id: 50 * caller + id, account: 1, cents: 2 }).await.unwrap();
            }
        };
        join_all((0..16).map(pay)).await;
        assert_eq!(
            select(world, "payments_per_account", ["payments", "cents"]).await,
            [[Some(800), Some(1600)]].into()
        );
        let steps = link.state().sent.iter().filter(|(step, _)| *step == Step::Count).count();
        assert!(steps < 100, "{steps} steps");
    });
}

#[test]
fn a_journal_that_cannot_be_read_is_shown_and_holds_up_no_other() {
    directed(async |world| {
        let damaged = Service::install(world).await;
        damaged.link.state().records = true;
        damaged.die_putting(post(0, 1), Step::Count, Fate::doubtful(Share::Nothing, Rest::Held)).await;
        let sent = std::mem::take(&mut damaged.link.state().sent).into_iter().flat_map(|(_, mutations)| mutations);
        let note = sent.into_iter().find(|note| note.key[0].starts_with(b"viewkeep journal")).unwrap();
        let change = Change::Update { cells: vec![Cell::Unset, Cell::Value(vec![9].into())], ttl: 0 };
        let damage = Mutation { timestamp: note.timestamp + 1, change, ..note };
        world.cluster.store.write(&[&damage], BatchLog::Logged).await.unwrap();
        Service::start(world).await.die_putting(post(1, 2), Step::Commit, Fate::FINE).await;

        let survivor = Service::start(world).await;
        sleep(secs(30)).await;
        assert!(counts(world).await.contains(&[2, 1]));
        let owed = survivor.posts.status().await.unwrap().owed;
        assert!(matches!(&owed[..], [only] if only.problem.as_ref().unwrap().contains("cannot be read")), "{owed:?}");
        let error = survivor.keyspace.finish_follow_ups().await.unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::StoredFormat { .. }), "{error}");
    });
}

#[test]
fn a_watch_finishes_a_dead_writers_follow_ups_within_30_seconds() {
    directed(async |world| {
        let (link, writer) = start(world, &mut world.rng());
        writer.sync::<Payment>().await.unwrap();
        let payments = writer.table::<Payment>().await.unwrap();
        tokio::spawn(start(world, &mut world.rng()).1.watch().into_future());
        sleep(secs(5)).await;
        link.next(Step::Commit, Fate::FINE.then_crash());
        until_crash(&link, async { payments.put(&Payment { id: 0, account: 1, cents: 2 }).await.unwrap() }).await;
        sleep(secs(30)).await;
        assert_eq!(select(world, "payments_per_account", ["payments", "cents"]).await, [[Some(1), Some(2)]].into());
    });
}

#[test]
#[ignore = "takes long in a debug build"]
fn much_that_cannot_be_done_is_kept_in_journals_of_bounded_size() {
    directed(async |world| {
        Service::install(world).await.keyspace.close().await;
        let (_, accounts) = start(world, &mut world.rng());
        let people = accounts.table::<Person>().await.unwrap();
        let forum = Service::start(world).await;
        let posts = (0..10_500).map(|id| Post { id, author: Some(id), ..Post::default() });
        assert_eq!(forum.posts.load(futures::stream::iter(posts)).await.unwrap().written, 10_500);
        forum.keyspace.close().await;
        assert_eq!(
            people.load(futures::stream::iter((0..10_500).map(|id| person(id, 1)))).await.unwrap().written,
            10_500
        );
        sleep(secs(45)).await;
        let sizes: Vec<_> = people.status().await.unwrap().owed.iter().map(|owed| owed.entries).collect();
        assert!(sizes.iter().sum::<u64>() == 10_500 && sizes.iter().all(|size| *size <= 10_000), "{sizes:?}");
        Service::start(world).await.keyspace.finish_follow_ups().await.unwrap();
        check(world).await;
    });
}

#[test]
fn a_row_with_a_total_and_a_parent_refuse_a_ttl() {
    directed(async |world| {
        let Service { people, posts, .. } = Service::install(world).await;
        let error = posts.put(&post(0, 1)).ttl(secs(5)).await.unwrap_err().to_string();
        assert!(error.contains("not applied") && error.contains("the total `per_author`"), "{error}");
        let error = people.put(&person(1, 1)).ttl(secs(5)).await.unwrap_err().to_string();
        assert!(error.contains("`posts` would keep its copies"), "{error}");
        assert!(select(world, "people", ["id"]).await.is_empty() && select(world, "posts", ["id"]).await.is_empty());
    });
}
