//! Totals, a distinct list and a copied column, under writers that race, stall and die.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use fastrand::Rng;
use futures::future::join_all;
use tokio::time::{sleep, timeout};
use viewkeep::{Keyspace, MaterializedView, Result, internals::store::Limits};

use crate::{
    builds::{select, start, until_crash},
    fate::{Weather, chance, ms, secs},
    link::Link,
    seeds::explore,
    world::World,
};

#[derive(MaterializedView, Clone, Debug)]
#[table(people, key(id))]
pub struct Person {
    pub id: i32,
    pub name: Option<i32>,
    pub mood: i32,
}

#[derive(MaterializedView, Clone, Debug, Default)]
#[table(posts, key(id))]
#[view(by_author, key(author, id), select())]
#[view(by_name, key(author_name, id))]
#[total(per_author, key(author), count(posts), sum(likes), filter(likes != 0))]
#[total(per_name, key(author_name), count(posts))]
#[total(tags, key(likes, tag), compute(both: Vec<i32> = Post::both_tags), each(tag in both))]
pub struct Post {
    pub id: i32,
    pub author: Option<i32>,
    #[column(copy = Person::name, by = author)]
    pub author_name: Option<i32>,
    pub likes: i32,
    pub first_tag: Option<i32>,
    pub second_tag: Option<i32>,
    /// No total or copy depends on it.
    pub views: i32,
}

impl Post {
    fn both_tags(&self) -> Vec<i32> {
        self.first_tag.into_iter().chain(self.second_tag).collect()
    }

    fn random(rng: &mut Rng, size: Size) -> Self {
        let mut some = |most: i32| (rng.u8(..5) > 0).then(|| rng.i32(0..most));
        let (author, first_tag, second_tag) = (some(size.people), some(2), some(2));
        let (id, likes) = (rng.i32(0..size.posts), rng.i32(0..3));
        Self { id, author, author_name: Some(-1), likes, first_tag, second_tag, views: 0 }
    }
}

#[derive(Clone, Copy, Debug)]
struct Size {
    people: i32,
    posts: i32,
    /// Whether a process has many callers that never pause, so that the steps of a group follow each other.
    is_busy: bool,
}

/// A process with both tables open.
#[derive(Clone)]
pub struct Service {
    pub link: Link,
    pub keyspace: Keyspace,
    pub people: PersonTable,
    pub posts: PostTable,
}

impl Service {
    pub async fn open((link, keyspace): (Link, Keyspace)) -> Result<Self> {
        Ok(Self { people: keyspace.table::<Person>().await?, posts: keyspace.table::<Post>().await?, link, keyspace })
    }

    pub async fn start(world: &World) -> Self {
        Self::open(start(world, &mut world.rng())).await.unwrap()
    }

    /// Creates the tables first.
    pub async fn install(world: &World) -> Self {
        let (link, keyspace) = start(world, &mut world.rng());
        keyspace.sync::<Person>().await.unwrap();
        keyspace.sync::<Post>().await.unwrap();
        Self::open((link, keyspace)).await.unwrap()
    }

    async fn write(&self, rng: &mut Rng, size: Size) -> Result<()> {
        let Self { people, posts, keyspace, .. } = self;
        let (post, other) = (Post::random(rng, size), Post::random(rng, size));
        let person = Person { id: rng.i32(0..size.people), name: (rng.u8(..8) > 0).then(|| rng.i32(0..3)), mood: 0 };
        match rng.u8(..16) {
            0..3 => posts.put(&post).await,
            3 => posts.insert(&post).await,
            4 => posts.delete(post.id).await,
            5..7 => posts.update(post.id, |old| old.author = post.author).await.map(drop),
            7 => posts.update(post.id, |old| old.likes = post.likes).await.map(drop),
            8 => posts.update(post.id, |old| old.views += 1).await.map(drop),
            9..11 => people.put(&person).await,
            11 => people.update(person.id, |old| old.name = person.name).await.map(drop),
            12 => people.update(person.id, |old| old.mood += 1).await.map(drop),
            13 => people.delete(person.id).await,
            14 => keyspace.batch().put(people, &person).put(posts, &post).await,
            _ => keyspace.batch().put(posts, &post).delete(posts, other.id).await,
        }
    }
}

#[test]
fn totals_and_copies_come_out_exact() {
    explore(100, scenario);
}

pub async fn scenario(world: Arc<World>) {
    let mut rng = world.rng();
    let is_busy = rng.u8(..4) == 0;
    let size = Size { people: rng.i32(1..4), posts: rng.i32(if is_busy { 3..10 } else { 1..4 }), is_busy };
    // Some writes then go in pieces too.
    if rng.u8(..4) == 0 {
        world.cluster.state().limits = Limits { batch_fail: rng.usize(300..900), ..Limits::default() };
    }
    let setup = Service::install(&world).await;
    for _ in 0..rng.u8(..6) {
        _ = setup.write(&mut rng, size).await;
    }
    setup.keyspace.close().await;
    drop(setup);
    check_follow_ups(&world).await;

    let weather = Weather::random(&mut rng);
    world.cluster.note(|| format!("{size:?} {weather:?}"));
    world.cluster.state().weather = weather;
    let writers: Vec<_> =
        (0..rng.u8(if is_busy { 1..3 } else { 2..5 })).map(|_| live(&world, rng.fork(), size)).collect();
    let survivors = join_all(writers).await;

    // Half the time, the batches that are held land only after the follow-ups.
    if rng.bool() {
        world.settle().await;
    }
    world.cluster.state().weather = Weather::default();
    let last = Service::start(&world).await;
    if rng.bool() {
        sleep(secs(90)).await;
    } else {
        // Its last renewal may have been on its way.
        world.cluster.quiet().await;
        last.keyspace.finish_follow_ups().await.unwrap();
    }
    check_follow_ups(&world).await;
    drop(survivors);
    check(&world).await;
}

/// One writer, started again after each crash. Gives its last life, unless that has ended.
async fn live(world: &World, mut rng: Rng, size: Size) -> Option<Service> {
    let (mut lives, mut survivor) = (rng.u8(1..4), None);
    while lives > 0 && survivor.is_none() {
        lives -= 1;
        let (link, keyspace) = start(world, &mut rng);
        let life = async {
            let Ok(service) = Service::open((link.clone(), keyspace)).await else { return };
            let callers = rng.u8(if size.is_busy { 4..9 } else { 1..3 });
            let callers: Vec<_> = (0..callers).map(|_| call(world, &service, rng.fork(), size)).collect();
            join_all(callers).await;
            match rng.u8(..4) {
                0 => service.keyspace.close().await,
                1 => {}
                _ => survivor = Some(service),
            }
        };
        until_crash(&link, life).await;
    }
    survivor
}

async fn call(world: &World, service: &Service, mut rng: Rng, size: Size) {
    for _ in 0..rng.u8(1..5) {
        let longest_pause = if size.is_busy { 1 } else { [10, 100, 3000][rng.usize(..3)] };
        sleep(ms(rng.u64(..longest_pause))).await;
        let dropped = world.cluster.state().weather.dropped_future;
        let patience = if chance(&mut rng, dropped) { ms(rng.u64(..60)) } else { secs(3600) };
        _ = timeout(patience, service.write(&mut rng, size)).await;
    }
}

/// Lands all that is held, and checks every table.
pub async fn check(world: &World) {
    world.settle().await;
    check_follow_ups(world).await;
    let with_key =
        |rows: BTreeSet<[Option<i32>; 2]>| BTreeSet::from_iter(rows.into_iter().filter(|row| row[0].is_some()));
    for (view, columns) in [("posts_by_author", ["author", "id"]), ("posts_by_name", ["author_name", "id"])] {
        assert_eq!(select(world, view, columns).await, with_key(select(world, "posts", columns).await), "{view}");
    }
}

/// Works out the copies and the totals from the base rows, with none of the library's code.
pub async fn check_follow_ups(world: &World) {
    let names: BTreeMap<_, _> =
        select(world, "people", ["id", "name"]).await.into_iter().map(|[id, name]| (id, name)).collect();
    let (mut per_author, mut per_name, mut tags) = (BTreeMap::new(), BTreeMap::new(), BTreeSet::new());
    for [id, author, name, likes, first, second] in
        select(world, "posts", ["id", "author", "author_name", "likes", "first_tag", "second_tag"]).await
    {
        assert_eq!(name, names.get(&author).copied().flatten(), "the copy in post {id:?}");
        if author.is_some() && likes != Some(0) {
            let (posts, sum) = per_author.entry(author).or_insert((0, 0));
            (*posts, *sum) = (*posts + 1, *sum + likes.unwrap());
        }
        if name.is_some() {
            *per_name.entry(name).or_insert(0) += 1;
        }
        tags.extend([first, second].into_iter().flatten().map(|tag| [likes, Some(tag)]));
    }
    let per_author =
        BTreeSet::from_iter(per_author.into_iter().map(|(author, (posts, sum))| [author, Some(posts), Some(sum)]));
    assert_eq!(select(world, "posts_per_author", ["author", "posts", "likes"]).await, per_author);
    let per_name = BTreeSet::from_iter(per_name.into_iter().map(|(name, posts)| [name, Some(posts)]));
    assert_eq!(select(world, "posts_per_name", ["author_name", "posts"]).await, per_name);
    assert_eq!(select(world, "posts_tags", ["likes", "tag"]).await, tags);
}
