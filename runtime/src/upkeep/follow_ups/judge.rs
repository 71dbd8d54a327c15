//! Telling drift from follow-ups that are under way, and counting what is found.
//!
//! A write claims its row and notes its follow-ups before it commits. So a row is known to have drifted if nothing wrote
//! it between two looks, and the journals, read between those, did not speak of it.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use async_trait::async_trait;
use futures::{
    FutureExt, StreamExt, TryStreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep},
};

use crate::{
    context::Context,
    error::{Error, ErrorKind, Result},
    model::Timestamp,
    upkeep::{
        control::{Control, lock},
        report::{Drift, DriftKind, RowFailure, ViewReport},
        scan::{Unread, pass_over_unreadable, unread},
    },
};

/// The most suspects that wait for another look.
const WAITING: usize = 16_384;

/// The most wrong rows that are remembered so as to count each once. A further group may count for each member.
const REMEMBERED_ROWS: usize = 100_000;

/// The fewest looks that must show one symptom of a row that is never at rest.
const LOOKS: u32 = 5;

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

/// A total or a copy, as far as it is looked at by key.
#[async_trait]
pub trait Subject: Sync {
    type Suspect: Send + Sync;

    /// Reads what it holds and what it should.
    async fn look(&self, suspect: &Self::Suspect) -> Result<Option<Wrong>>;

    /// The time of the oldest entry of a journal that may put it right.
    async fn owed_since(&self, suspect: &Self::Suspect) -> Result<Option<Timestamp>>;

    /// Gives the reason if it stays wrong.
    async fn mend(&self, suspect: &Self::Suspect) -> Result<Option<String>>;
}

/// What one look found wrong.
pub struct Wrong {
    /// A digest of the key of the wrong row, which is counted once however many base rows show it.
    pub row: u64,
    pub drift: Drift,
    /// A digest of what is wrong, unless what was read is not of one moment.
    pub symptom: Option<u64>,
    /// It changes with every write that bears on the row, and is absent during one.
    pub rest: Option<(Timestamp, Timestamp)>,
}

/// What became of a wrong row. Of two, the greater stands.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Ending {
    Reported,
    Repaired,
    Unrepaired,
}

/// Decides about the suspects of one total or copy.
pub struct Judge<'a> {
    context: &'a Context,
    control: &'a Control,
    mends: bool,
    /// How many rows are looked up at once.
    width: usize,
    room: Semaphore,
    report: Mutex<ViewReport>,
    /// How each row is counted. It has no kind if it is unsettled.
    counted: Mutex<HashMap<u64, (Option<DriftKind>, Ending)>>,
}

/// What a scan makes of one row, once that has been looked up in another table.
pub type Sifting<'a, S> = BoxFuture<'a, Result<Vec<S>>>;

impl<'a> Judge<'a> {
    pub fn new(context: &'a Context, control: &'a Control, mends: bool, row_bytes: usize, report: ViewReport) -> Self {
        let (width, report) =
            (control.look_ups(row_bytes), Mutex::new(ViewReport { sample: control.sample, ..report }));
        Self { context, control, mends, width, room: Semaphore::new(width), report, counted: Mutex::default() }
    }

    pub fn with_report(&self, edit: impl FnOnce(&mut ViewReport)) {
        edit(&mut lock(&self.report));
    }

    /// Looks at each suspect, and again after pauses at those that seem wrong, until it can tell.
    pub async fn judge<'b, S: Subject>(
        &self,
        subject: &S,
        pages: BoxStream<'b, Result<Vec<Sifting<'b, S::Suspect>>>>,
    ) -> Result<()> {
        let unless_unread = |error: Error| pass_over_unreadable(Err(error)).map(|()| Vec::new());
        let rows = pages.map_ok(|rows| stream::iter(rows).map(Ok)).try_flatten().boxed();
        let mut sifted = rows.try_buffer_unordered(self.width).boxed();
        let suspects =
            stream::poll_fn(move |task| sifted.poll_next_unpin(task)).map(|found| found.or_else(unless_unread));
        let suspects = suspects.map_ok(|suspects| stream::iter(suspects).map(Ok)).try_flatten().boxed();
        let follow = |suspect| self.follow(subject, suspect).map(pass_over_unreadable);
        suspects.try_for_each_concurrent(WAITING, follow).boxed().await
    }

    async fn follow<S: Subject>(&self, subject: &S, suspect: S::Suspect) -> Result<()> {
        let Some(mut last) = self.in_turn(|| subject.look(&suspect)).await? else { return Ok(()) };
        let (began, replay_time, mut pause) = (Instant::now(), self.context.replay_time(), self.control.settle_time);
        // The run of looks with one symptom, and a time after every entry that was owed when that began.
        let (mut since, mut looks, mut owed_until) = (began, 1, None);
        let is_drift = loop {
            // At uneven times, so as not to meet regular writes in the same state each time.
            sleep(pause + SHORTEST_PAUSE.mul_f64(fastrand::f64())).await;
            pause = (2 * pause).clamp(SHORTEST_PAUSE, LONGEST_PAUSE).max(self.control.settle_time);
            let owed = subject.owed_since(&suspect).await?;
            let Some(wrong) = self.in_turn(|| subject.look(&suspect)).await? else { return Ok(()) };
            let is_at_rest = owed.is_none() && wrong.rest.is_some() && wrong.rest == last.rest;
            if wrong.symptom.is_none() || wrong.symptom != last.symptom {
                (since, looks) = (Instant::now(), 0);
            }
            (looks, last) = (looks + 1, wrong);
            if looks <= 2 && owed.is_some() {
                owed_until = Some(self.context.cluster_time().await?);
            }
            // A busy row is never at rest, but its follow-ups come and go while the symptom stays.
            let has_outlasted =
                looks >= LOOKS && since.elapsed() >= replay_time && (owed.is_none() || owed > owed_until);
            if is_at_rest || has_outlasted {
                break true;
            }
            // Mending is always safe.
            if self.mends || began.elapsed() >= replay_time + LOOKS * pause {
                break false;
            }
        };
        let (ending, reason) = match self.mends {
            true => match self.in_turn(|| subject.mend(&suspect)).await? {
                None => (Ending::Repaired, None),
                reason => (Ending::Unrepaired, reason),
            },
            false => (Ending::Reported, None),
        };
        self.count(last, is_drift, ending, reason);
        Ok(())
    }

    async fn in_turn<T, F: Future<Output = Result<T>>>(&self, work: impl FnOnce() -> F) -> Result<T> {
        let _room = self.room.acquire().await.map_err(|_| ErrorKind::Closed)?;
        work().await
    }

    /// Counts what is wrong whatever is under way, and what only the application can mend.
    pub fn count_beyond_repair(&self, row: u64, drift: Drift, reason: String) {
        let wrong = Wrong { row, drift, symptom: None, rest: None };
        match self.mends {
            true => self.count(wrong, true, Ending::Unrepaired, Some(reason)),
            false => self.count(wrong, true, Ending::Reported, None),
        }
    }

    fn count(&self, Wrong { row, drift, .. }: Wrong, is_drift: bool, ending: Ending, reason: Option<String>) {
        let (mut counted, report) = (lock(&self.counted), &mut *lock(&self.report));
        let before = counted.get(&row).copied();
        let (kind_before, ending_before) = before.unwrap_or((None, Ending::Reported));
        let (kind, ending) = (kind_before.or(is_drift.then_some(drift.kind)), ending.max(ending_before));
        if before.is_some() || counted.len() < REMEMBERED_ROWS {
            counted.insert(row, (kind, ending));
        }
        if let Some((kind, ending)) = before {
            counts(report, kind, ending).for_each(|count| *count -= 1);
        }
        counts(report, kind, ending).for_each(|count| *count += 1);
        if let Some(reason) =
            reason.filter(|_| ending != ending_before && report.unrepaired <= self.control.examples as u64)
        {
            let base_key = if drift.base_key.is_empty() { &drift.key } else { &drift.base_key };
            report.failures.push(RowFailure { base_key: base_key.clone(), reason });
        }
        let is_example = counts(report, kind, Ending::Reported).all(|count| *count <= self.control.examples as u64);
        report.examples.extend((kind != kind_before && is_example).then_some(drift));
    }

    pub fn finish(self, unread: &Unread) -> ViewReport {
        let mut report = std::mem::take(&mut *lock(&self.report));
        unread::report(unread.parts(), &mut report, self.control);
        report
    }
}

fn counts(report: &mut ViewReport, kind: Option<DriftKind>, ending: Ending) -> impl Iterator<Item = &mut u64> {
    let found = match kind {
        None => &mut report.unsettled,
        Some(DriftKind::Missing) => &mut report.missing,
        Some(DriftKind::Orphaned) => &mut report.orphaned,
        Some(DriftKind::Different) => &mut report.different,
    };
    let mended = match ending {
        Ending::Reported => None,
        Ending::Repaired => Some(&mut report.repaired),
        Ending::Unrepaired => Some(&mut report.unrepaired),
    };
    [found].into_iter().chain(mended)
}
