//! Times a number of operations with so many in flight.

use std::{
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures::{TryFutureExt, future::try_join_all};
use hdrhistogram::Histogram;
use rustix::time::{ClockId, clock_gettime};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::{
    Layer,
    filter::Targets,
    layer::{Context, SubscriberExt},
};

static WARNINGS: AtomicU64 = AtomicU64::new(0);

/// One timed stretch of one contender.
pub struct Sample {
    pub done: u64,
    pub failed: u64,
    pub took: Duration,
    pub cpu: Duration,
    pub warnings: u64,
    /// In microseconds.
    pub latency: Histogram<u64>,
}

impl Sample {
    pub fn rate(&self) -> f64 {
        self.done as f64 / self.took.as_secs_f64()
    }

    /// For work that only prepares a measurement, and must be whole.
    pub fn none_failed(&self) -> Result<()> {
        ensure!(self.failed == 0, "{} operations failed", self.failed);
        Ok(())
    }
}

/// Times `work`, which says how many rows it did.
pub async fn whole(work: impl Future<Output = Result<u64>>) -> Result<Sample> {
    let (began, cpu, warnings) = (Instant::now(), cpu_time()?, WARNINGS.load(Relaxed));
    let done = work.await?;
    let (took, cpu, warnings) = (began.elapsed(), cpu_time()? - cpu, WARNINGS.load(Relaxed) - warnings);
    Ok(Sample { done, failed: 0, took, cpu, warnings, latency: Histogram::new(3)? })
}

fn cpu_time() -> Result<Duration> {
    Ok(clock_gettime(ClockId::ProcessCPUTime).try_into()?)
}

/// Random picks among a few hot rows, for three seconds from now or until there have been `most`.
pub fn hot_picks<T: Copy>(rows: Vec<T>, most: usize) -> impl Iterator<Item = T> {
    let end = Instant::now() + Duration::from_secs(3);
    std::iter::from_fn(move || fastrand::choice(&rows).copied().filter(|_| Instant::now() < end)).take(most)
}

/// Runs `operation` on each input, from `in_flight` tasks.
pub async fn each<I, F>(
    inputs: impl Iterator<Item = I> + Send + 'static,
    in_flight: usize,
    operation: impl Fn(I) -> F + Send + Sync + 'static,
) -> Result<Sample>
where
    I: Send + 'static,
    F: Future<Output = Result<()>> + Send,
{
    let timed = move |input| {
        let began = Instant::now();
        operation(input).map_ok(move |()| began.elapsed())
    };
    each_timed(inputs, in_flight, timed).await
}

/// The same for an operation that gives its own latency.
pub async fn each_timed<I, F>(
    inputs: impl Iterator<Item = I> + Send + 'static,
    in_flight: usize,
    operation: impl Fn(I) -> F + Send + Sync + 'static,
) -> Result<Sample>
where
    I: Send + 'static,
    F: Future<Output = Result<Duration>> + Send,
{
    let (inputs, operation) = (Arc::new(Mutex::new(inputs)), Arc::new(operation));
    let task = |_| {
        let (inputs, operation) = (inputs.clone(), operation.clone());
        tokio::spawn(async move {
            let mut times = Vec::new();
            let next = || inputs.lock().unwrap_or_else(PoisonError::into_inner).next();
            while let Some(input) = next() {
                times.push(operation(input).await);
            }
            times
        })
    };
    let mut times = Vec::new();
    let mut sample = whole(async {
        times = try_join_all((0..in_flight).map(task)).await?;
        Ok(0)
    })
    .await?;
    for time in times.into_iter().flatten() {
        match time {
            Ok(time) => sample.latency.record(time.as_micros() as u64)?,
            Err(error) if sample.failed == 0 => {
                eprintln!("an operation failed: {error:#}");
                sample.failed = 1;
            }
            Err(_) => sample.failed += 1,
        }
    }
    sample.done = sample.latency.len();
    Ok(sample)
}

/// The driver logs each warning that the server attaches to a response.
pub fn count_server_warnings() {
    struct Counting;
    impl<S: Subscriber> Layer<S> for Counting {
        fn on_event(&self, _: &Event<'_>, _: Context<'_, S>) {
            WARNINGS.fetch_add(1, Relaxed);
        }
    }
    let warnings = Targets::new().with_target("scylla::network::connection", Level::WARN);
    let subscriber = tracing_subscriber::registry().with(Counting.with_filter(warnings));
    tracing::subscriber::set_global_default(subscriber).expect("it is the first");
}
