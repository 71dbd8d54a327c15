//! Giving the views their turns, and reporting on them.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};
use tracing::Instrument;

use super::{
    event::{PassCounts, WatchEvent},
    passes::{PassState, RangeState},
    views::{Selection, WatchedKeyspace, WatchedView},
};
use crate::{
    catalog::{CATALOG, Lock, Section},
    context::Context,
    error::{Error, Result},
    model::Timestamp,
    schema::{check_server, create_catalog_table, live_schema},
    telemetry::{self, UpkeepMetrics},
    upkeep::{
        control::{Control, lock},
        verify::{CheckedStretch, Stretch},
    },
};

const DEFAULT_RATE: u32 = 1000;

/// A stretch has the rows of this many seconds at the set rate, which is the most that a restart does again.
const STRETCH_SECONDS: usize = 10;
const MAX_STRETCH_ROWS: usize = 100_000;

/// The least time between two turns, each of which costs a few dozen requests whatever its rows.
const TICK: Duration = Duration::from_millis(100);

/// How long a view waits when others have all its ranges, and after a failure.
const BUSY_PAUSE: Duration = Duration::from_secs(2);
const FAILURE_PAUSE: Duration = Duration::from_secs(15);

/// How often it looks for new views, for follow-ups that are owed, and at the passes of those that are at rest.
const REFRESH: Duration = Duration::from_secs(60);

/// The caller's choices.
pub struct WatchSettings {
    pub selection: Selection,
    pub control: Control,
    /// The least time from the start of one pass over a view to that of the next.
    pub interval: Duration,
    pub observer: Box<dyn Fn(WatchEvent<'_>) + Send + Sync>,
}

impl Default for WatchSettings {
    fn default() -> Self {
        let mut control = Control::default();
        control.rate = Some(DEFAULT_RATE);
        Self { selection: Selection::default(), control, interval: Duration::from_secs(60), observer: Box::new(|_| ()) }
    }
}

/// Runs until the keyspace is closed. It fails only if it cannot start.
pub async fn watch(keyspace: &dyn WatchedKeyspace, settings: &WatchSettings) -> Result<()> {
    let context = keyspace.context();
    check_server(context).await?;
    let schema = live_schema(context).await?;
    settings.selection.check(&schema)?;
    if !schema.tables.contains_key(CATALOG) {
        create_catalog_table(context).await?;
    }
    // It changes nothing, and fails if the role could not keep checkpoints.
    Section::new(context, "", "lock").swap("watch", None, None, 0).await?;

    let watcher = Watcher { keyspace, context, settings, views: Mutex::default() };
    watcher.list_views().await?;
    tokio::select! {
        biased;
        () = watcher.report_until_closed() => Ok(()),
        never = watcher.follow_views() => never,
        never = watcher.finish_follow_ups() => never,
        never = watcher.give_turns() => never,
    }
}

struct Watcher<'a> {
    keyspace: &'a dyn WatchedKeyspace,
    context: &'a Context,
    settings: &'a WatchSettings,
    views: Mutex<Vec<Arc<TrackedView>>>,
}

/// A view, with what this process knows of it.
struct TrackedView {
    view: WatchedView,
    state: Mutex<Tracking>,
}

struct Tracking {
    next_turn: Instant,
    has_failed: bool,
    /// An instant, and the age of the oldest unchecked range at it.
    unchecked: (Instant, Duration),
    /// The number of the last pass whose end was told.
    announced: u64,
}

impl TrackedView {
    fn new(view: WatchedView) -> Self {
        let now = Instant::now();
        let state = Tracking { next_turn: now, has_failed: false, unchecked: (now, Duration::ZERO), announced: 0 };
        Self { view, state: Mutex::new(state) }
    }

    fn metrics(&self) -> UpkeepMetrics<'_> {
        UpkeepMetrics { table: &self.view.base, view: &self.view.name }
    }

    fn report_findings(&self, found: PassCounts, done: f64) {
        let kinds = [
            ("missing", found.missing),
            ("orphaned", found.orphaned),
            ("different", found.different),
            ("duplicate", found.duplicates),
        ];
        self.metrics().verified(None, &kinds, 0);
        self.metrics().watch_progress(done, found.unjudged);
    }
}

impl Watcher<'_> {
    /// The age goes on rising while the cluster does not answer.
    async fn report_until_closed(&self) {
        while !self.keyspace.is_closed().await {
            for tracked in lock(&self.views).iter() {
                let (at, age) = lock(&tracked.state).unchecked;
                tracked.metrics().unchecked_for(age.saturating_add(at.elapsed()));
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    async fn follow_views(&self) -> Result<()> {
        loop {
            sleep(REFRESH).await;
            if let Err(error) = self.list_views().await {
                self.fail(None, &error);
            }
        }
    }

    /// Open tables do this by themselves. Waiting for it shows what this process cannot do.
    async fn finish_follow_ups(&self) -> Result<()> {
        loop {
            if let Err(error) = self.keyspace.finish_follow_ups().await {
                self.fail(None, &error);
            }
            sleep(REFRESH).await;
        }
    }

    async fn list_views(&self) -> Result<()> {
        let listed = self.settings.selection.list(self.keyspace, |error| self.fail(None, error)).await?;
        let mut views = lock(&self.views);
        // A recorder keeps a gauge for ever.
        for gone in views.extract_if(.., |tracked| !listed.iter().any(|view| view.is_same(&tracked.view))) {
            gone.report_findings(PassCounts::default(), 0.0);
            gone.metrics().unchecked_for(Duration::ZERO);
        }
        for view in listed {
            if !views.iter().any(|tracked| tracked.view.is_same(&view)) {
                views.push(Arc::new(TrackedView::new(view)));
            }
        }
        telemetry::watched_views(views.len());
        Ok(())
    }

    async fn give_turns(&self) -> Result<()> {
        let (mut turns, mut ticks) = (FuturesUnordered::new(), interval(TICK));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                Some(()) = turns.next() => {}
                _ = ticks.tick(), if turns.len() < self.settings.control.parallelism => {
                    turns.extend(self.next_in_line().map(|tracked| self.take_turn(tracked)));
                }
            }
        }
    }

    /// The view that has waited longest. It goes to the end of the line, so that its other ranges need not wait for this one.
    fn next_in_line(&self) -> Option<Arc<TrackedView>> {
        let tracked = lock(&self.views).iter().min_by_key(|tracked| lock(&tracked.state).next_turn)?.clone();
        let (now, mut state) = (Instant::now(), lock(&tracked.state));
        let is_due = state.next_turn <= now;
        state.next_turn = state.next_turn.max(now);
        drop(state);
        is_due.then_some(tracked)
    }

    async fn take_turn(&self, tracked: Arc<TrackedView>) {
        let span = tracing::info_span!("viewkeep.watch", table = tracked.view.base, view = tracked.view.name);
        let pause = Box::pin(self.work_on(&tracked)).instrument(span).await;
        if let Err(error) = &pause {
            self.fail(Some(&tracked.view), error);
        }
        let mut state = lock(&tracked.state);
        state.has_failed = pause.is_err();
        state.next_turn = Instant::now() + pause.unwrap_or(FAILURE_PAUSE);
    }

    /// Checks one stretch if there is one to check, and gives the time until the view's next turn.
    async fn work_on(&self, tracked: &TrackedView) -> Result<Duration> {
        let section = tracked.view.section(self.context);
        let (mut state, mut now) = self.read_state(tracked, &section).await?;
        if state.as_ref().is_none_or(PassState::has_ended) {
            let rest = state.as_ref().map(|ended| self.settings.interval.saturating_sub(since(ended.began(), now)));
            if let Some(rest) = rest.filter(|rest| !rest.is_zero()) {
                return Ok(rest.min(REFRESH));
            }
            PassState::begin(&section, state.as_ref(), tracked.view.count_ranges(self.context).await?, now).await?;
            (state, now) = self.read_state(tracked, &section).await?;
        }
        let free = state.as_ref().map(PassState::free_ranges).unwrap_or_default();
        // One range that always fails must not keep the others from their check.
        let range = if lock(&tracked.state).has_failed { fastrand::choice(&free) } else { free.first() };
        let Some(range) = range else { return Ok(BUSY_PAUSE) };
        if let Some(held) = Lock::try_take(self.context, &section, range.lock_entry()).await? {
            held.hold(self.check_stretch(tracked, &section, range, now)).await?;
        }
        Ok(Duration::ZERO)
    }

    async fn check_stretch(
        &self,
        tracked: &TrackedView,
        section: &Section<'_>,
        range: &RangeState,
        began: Timestamp,
    ) -> Result<()> {
        if !range.is_current(section).await? {
            return Ok(());
        }
        let control = &self.settings.control;
        let rows =
            (control.rate.unwrap_or(DEFAULT_RATE) as usize).saturating_mul(STRETCH_SECONDS).min(MAX_STRETCH_ROWS);
        let stretch = Stretch { side: range.side, range: range.rest(), rows };
        let CheckedStretch { report, through } = tracked.view.check(self.keyspace, control, stretch).await?;
        let found = PassCounts::of(&report);
        tracked.metrics().watch_checked(found.rows + found.base_rows);
        tracked.metrics().verified(None, &[], found.repaired);
        if found.has_drift() || found.duplicates + found.unprojectable + found.unjudged > 0 {
            let PassCounts { missing, orphaned, different, duplicates, unjudged, repaired, .. } = found;
            tracing::warn!(
                table = report.base,
                view = report.view,
                missing,
                orphaned,
                different,
                duplicates,
                unjudged,
                repaired,
                "a watch found rows that are wrong, or could not judge them"
            );
            (self.settings.observer)(WatchEvent::Found(&report));
        }
        range.advance(section, through, found, began).await
    }

    /// Reads what all the processes have done, and reports it. Gives the cluster's time too.
    async fn read_state(&self, tracked: &TrackedView, section: &Section<'_>) -> Result<(Option<PassState>, Timestamp)> {
        let now = self.context.cluster_time().await?;
        let Some(state) = PassState::read(section, tracked.view.sides()).await? else { return Ok((None, now)) };
        // A turn may outlast its view's place in the list.
        if !lock(&self.views).iter().any(|listed| listed.view.is_same(&tracked.view)) {
            return Ok((Some(state), now));
        }
        tracked.report_findings(state.findings(), state.done());
        let mut tracking = lock(&tracked.state);
        tracking.unchecked = (Instant::now(), since(state.judged_since(), now));
        if let Some((number, counts)) = state.last_ended().filter(|(number, _)| *number > tracking.announced) {
            tracking.announced = number;
            drop(tracking);
            (self.settings.observer)(WatchEvent::PassEnded { name: &tracked.view.table, number, counts: &counts });
        }
        Ok((Some(state), now))
    }

    fn fail(&self, view: Option<&WatchedView>, error: &Error) {
        let (table, name) = view.map_or(("", ""), |view| (&view.base, &view.name));
        UpkeepMetrics { table, view: name }.watch_failed();
        tracing::warn!(table, view = name, "a step of a watch failed, and is tried again");
        (self.settings.observer)(WatchEvent::Failed { name: view.map(|view| &*view.table), error });
    }
}

fn since(earlier: Timestamp, now: Timestamp) -> Duration {
    Duration::from_micros(now.saturating_sub(earlier).max(0) as u64)
}
