//! The random scenario: a few processes race over a few rows, in bad weather and then in good.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicI32, Ordering::Relaxed},
    },
    task::Poll,
    time::Duration,
};

use fastrand::Rng;
use futures::future::{join_all, poll_fn};
use tokio::time::{sleep, timeout};
use uuid::Uuid;
use viewkeep::{ErrorKind, internals::model::SECOND};

use crate::{
    fate::{Weather, chance, ms, secs},
    process::{Action, Op, Process},
    row::{Edit, Item, RowId},
    tables::{TABLES, family},
    world::World,
};

/// What one run is made of. Each leaves some features out, so that the others meet more often.
#[derive(Debug)]
struct Mix {
    tables: Vec<&'static str>,
    rows: Mutex<Vec<RowId>>,
    processes: usize,
    /// How many callers each process has, and how many calls each makes.
    callers: usize,
    calls: usize,
    /// The most time between two calls.
    idle: Duration,
    skew: i64,
    /// In thousandths of the calls.
    ttl: u32,
    narrow: u32,
    batch: u32,
    /// The weights of get, put, insert, create, update and delete.
    actions: [u32; 6],
    revs: AtomicI32,
}

pub async fn scenario(world: Arc<World>) {
    let mut rng = world.rng();
    run(world, Mix::random(&mut rng), rng).await;
}

/// Fewer processes with many callers each, so that writes and batches wait for one row and share rounds.
pub async fn busy_scenario(world: Arc<World>) {
    let mut rng = world.rng();
    let (processes, callers, batch) = (rng.usize(1..=2), rng.usize(4..=7), [0, 500, 1000, 1000][rng.usize(..4)]);
    let mix = Mix { processes, callers, calls: rng.usize(1..=2), idle: ms(0), batch, ..Mix::random(&mut rng) };
    run(world, mix, rng).await;
}

async fn run(world: Arc<World>, mix: Mix, mut rng: Rng) {
    let mix = Arc::new(mix);
    let weather = Weather::random(&mut rng);
    world.cluster.note(|| format!("{mix:?}\n{weather:?}"));
    let mut processes = Vec::new();
    for _ in 0..mix.processes {
        processes.push(mix.start(&world, &mut rng).await.expect("the weather is still fine"));
    }
    let rows = mix.rows.lock().unwrap().clone();
    for row in rows {
        if rng.u8(..4) > 0 {
            _ = processes[0].put(row, Item::random(&mut rng, mix.revs.fetch_add(1, Relaxed))).await;
        }
    }
    // Whether those commits are still recent.
    if rng.bool() {
        world.cluster.skip(secs(600));
    }
    world.cluster.state().expects_trouble = !weather.is_fair();
    world.cluster.state().weather = weather;

    let lives = processes.into_iter().map(|process| tokio::spawn(live(mix.clone(), process, rng.fork())));
    let survivors: Vec<_> = join_all(lives.collect::<Vec<_>>()).await.into_iter().flatten().flatten().collect();
    // Half the time, what is held lands only after the writes below.
    if rng.bool() {
        world.settle().await;
    } else {
        world.cluster.state().weather = Weather::default();
    }
    if rng.bool() {
        write_every_row(&world, &mix, survivors, &mut rng).await;
    }
    world.conclude().await;
}

/// Runs a process's callers, starting it again after each crash, and gives its last life.
async fn live(mix: Arc<Mix>, first: Process, mut rng: Rng) -> Option<Process> {
    let world = first.world.clone();
    let left: Vec<_> = (0..mix.callers).map(|_| AtomicI32::new(mix.calls as i32)).collect();
    let mut process = first;
    loop {
        let callers: Vec<_> = left.iter().map(|left| call(&mix, &process, left, rng.fork())).collect();
        let has_crashed = tokio::select! {
            biased;
            () = process.link.crashed() => true,
            _ = join_all(callers) => false,
        };
        if !has_crashed {
            return Some(process);
        }
        process = mix.start(&world, &mut rng).await?;
    }
}

async fn call(mix: &Mix, process: &Process, left: &AtomicI32, mut rng: Rng) {
    while left.fetch_sub(1, Relaxed) > 0 {
        sleep(mix.idle.mul_f64(rng.f64().powi(3))).await;
        let ops = mix.ops(&mut rng);
        let created = matches!(ops[0].action, Action::Create(..)).then_some(ops[0].row);
        let mut run = Box::pin(process.run(ops));
        let dropped = process.world.cluster.state().weather.dropped_future;
        if !chance(&mut rng, dropped) {
            _ = run.await;
            mix.rows.lock().unwrap().extend(created);
        } else if rng.bool() {
            _ = timeout(ms(rng.u64(..60)), run).await;
        } else {
            // Polled a few times, then left unpolled for a while, then dropped or finished.
            let mut polls = rng.u8(1..4);
            let polled = poll_fn(|context| match run.as_mut().poll(context) {
                Poll::Pending if polls > 1 => {
                    polls -= 1;
                    Poll::Pending
                }
                poll => Poll::Ready(poll.is_ready()),
            });
            if !polled.await {
                sleep(ms(rng.u64(..400))).await;
                if rng.bool() {
                    _ = run.await;
                }
            }
        }
    }
}

/// Once the faults have stopped, every row can be written, and every unique key is either held or free.
async fn write_every_row(world: &Arc<World>, mix: &Mix, survivors: Vec<Process>, rng: &mut Rng) {
    world.cluster.quiet().await;
    let mut survivor = None;
    if rng.bool() {
        // A request of its own may still be meeting a fate that was drawn before.
        sleep(secs(45)).await;
        survivor = survivors.into_iter().find(|process| !process.link.has_crashed());
    }
    let process = match survivor {
        Some(survivor) => survivor,
        None => world.start(world.link(), &mix.tables, |builder| builder).await.unwrap(),
    };
    world.cluster.state().expects_trouble = false;
    for row in world.rows() {
        let rev = mix.revs.fetch_add(1, Relaxed);
        let item = Item::random(rng, rev);
        let wanted = item.email.as_deref().map(str::to_lowercase);
        let action = if rng.bool() { Action::Put(item, None) } else { Action::Update(Edit::Advance(rev)) };
        let holders =
            || family(row.0).emails(&world.cluster.store).into_iter().filter(|held| Some(held) == wanted.as_ref());
        let was_held = holders().count() > 0;
        let result = process.act(row, action).await;
        if result.is_err_and(|error| matches!(error.kind(), ErrorKind::NotUnique { .. }))
            && !was_held
            && holders().count() == 0
        {
            world.cluster.violation(format!("{row:?} was refused {wanted:?}, which no row holds"));
        }
    }
}

impl Mix {
    fn random(rng: &mut Rng) -> Self {
        let mut tables = vec![TABLES[rng.usize(..TABLES.len())]];
        if rng.u8(..6) == 0 {
            tables.extend(Some(TABLES[rng.usize(..TABLES.len())]).filter(|table| *table != tables[0]));
        }
        let mut rows = Vec::new();
        for &table in &tables {
            let count = if family(table).is_unique() { rng.u8(2..4) } else { [1, 1, 2, 3][rng.usize(..4)] };
            // No two tables share an id, by which the cluster tells whose batch has landed in part.
            let first = rows.len() as u8;
            rows.extend((first..first + count).map(|number| RowId::new(table, number)));
        }
        let mut rate = |most: u32| if rng.bool() { 0 } else { rng.u32(..=most) };
        let (ttl, narrow, batch) = (rate(600), rate(500), rate(500));
        let actions = [2 + rate(4), 2 + rate(6), rate(4), rate(1), 2 + rate(10), rate(4)];
        Self {
            tables,
            rows: Mutex::new(rows),
            processes: rng.usize(2..=4),
            callers: [1, 1, 2][rng.usize(..3)],
            calls: rng.usize(2..=5),
            idle: [ms(0), ms(20), ms(200), secs(5)][rng.usize(..4)],
            skew: [0, 0, 3000, SECOND, 40 * SECOND][rng.usize(..5)],
            ttl,
            narrow,
            batch,
            actions,
            revs: AtomicI32::new(1),
        }
    }

    /// Starts a process, unless the weather keeps it from starting.
    async fn start(&self, world: &Arc<World>, rng: &mut Rng) -> Option<Process> {
        let link = world.link();
        link.state().skew = rng.i64(-self.skew..=self.skew);
        let lease = [secs(1), secs(3), secs(3)][rng.usize(..3)];
        // Jumps add up, and a process that they have taken too far would refuse to write.
        let start = world.start(link.clone(), &self.tables, |builder| builder.lease(lease).max_clock_skew(secs(3600)));
        tokio::select! {
            biased;
            () = link.crashed() => None,
            process = start => process.ok(),
        }
    }

    /// One operation, or the members of a batch.
    fn ops(&self, rng: &mut Rng) -> Vec<Op> {
        let mut rows = self.rows.lock().unwrap().clone();
        rng.shuffle(&mut rows);
        if rows.len() == 1 || !chance(rng, self.batch) {
            return vec![self.op(rng, rows[0])];
        }
        rows.truncate(rng.usize(2..=3));
        let mut member = |row| loop {
            let op = self.op(rng, row);
            if !matches!(op.action, Action::Get | Action::Create(..)) {
                return op;
            }
        };
        rows.into_iter().map(&mut member).collect()
    }

    fn op(&self, rng: &mut Rng, mut row: RowId) -> Op {
        let rev = self.revs.fetch_add(1, Relaxed);
        let is_narrow = chance(rng, self.narrow);
        let item = Item::random(rng, rev);
        let item = if is_narrow { item.narrow() } else { item };
        let ttl = chance(rng, self.ttl).then(|| secs([1, 2, 5, 20, 300][rng.usize(..5)]));
        let mut ticket = rng.u32(..self.actions.iter().sum::<u32>());
        let kind =
            self.actions.iter().position(|&weight| ticket.checked_sub(weight).map(|left| ticket = left).is_none());
        let action = match kind {
            Some(0) => Action::Get,
            Some(1) => Action::Put(item, ttl),
            Some(2) => Action::Insert(item, ttl),
            Some(3) => {
                row.1 = Uuid::from_u128(0x1000 + rev as u128);
                Action::Create(item, ttl)
            }
            Some(4) => Action::Update(Edit::random(rng, rev)),
            _ => Action::Delete,
        };
        Op { row, action, is_narrow }
    }
}
