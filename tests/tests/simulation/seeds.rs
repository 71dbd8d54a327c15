//! Runs a scenario over many seeds, and replays the first that fails.

use std::{
    ops::Range,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
};

use crate::{
    follow_ups, random,
    world::{self, World},
};

fn number(variable: &str) -> Option<u64> {
    let text = std::env::var(variable).ok().filter(|text| !text.is_empty())?;
    Some(text.parse().unwrap_or_else(|_| panic!("`{variable}` is not a number")))
}

/// The seeds that the environment asks for, or else the first `usual`.
fn seeds(usual: u64) -> Range<u64> {
    let first = number("VIEWKEEP_SEED");
    let count = number("VIEWKEEP_SEEDS").unwrap_or(if first.is_some() { 1 } else { usual });
    first.unwrap_or(0)..first.unwrap_or(0) + count
}

/// Runs `scenario` on every core, until the seeds run out or a few have failed.
pub fn explore(usual: u64, scenario: impl AsyncFn(Arc<World>) + Sync) {
    const MOST_FAILURES: usize = 10;
    let seeds = seeds(usual);
    let (next, failures) = (AtomicU64::new(seeds.start), Mutex::new(Vec::new()));
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                let unclaimed = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
                for seed in
                    unclaimed.take_while(|seed| *seed < seeds.end && failures.lock().unwrap().len() < MOST_FAILURES)
                {
                    let violation = world::run(seed, false, &scenario).violations.into_iter().next();
                    failures.lock().unwrap().extend(violation.map(|violation| (seed, violation)));
                }
            });
        }
    });
    let mut failures = failures.into_inner().unwrap();
    failures.sort();
    let Some(&(first, _)) = failures.first() else { return };
    println!("{}\n", world::run(first, true, &scenario).trace.join("\n"));
    for (seed, violation) in &failures {
        println!("seed {seed}: {}", violation.lines().next().unwrap_or_default());
    }
    panic!("a check failed; the trace is above, and `VIEWKEEP_SEED={first}` replays it");
}

#[test]
fn racing_writers_keep_every_promise() {
    explore(1000, random::scenario);
}

#[test]
fn writes_that_share_rounds_keep_every_promise() {
    explore(300, random::busy_scenario);
}

#[test]
fn a_seed_replays_exactly() {
    check_replays(random::scenario);
    check_replays(follow_ups::scenario);
}

fn check_replays(scenario: impl AsyncFn(Arc<World>)) {
    for seed in seeds(25) {
        let [first, second] = [(); 2].map(|()| world::run(seed, true, &scenario).trace);
        assert!(first.len() > 10);
        let difference = first.iter().zip(&second).find(|(first, second)| first != second);
        assert_eq!((difference, first.len()), (None, second.len()), "seed {seed} ran differently the second time");
    }
}
