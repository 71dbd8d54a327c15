//! Sharing a pass of a build among workers and processes, through the catalog.

use std::{collections::BTreeSet, sync::Mutex, time::Duration};

use futures::future::{BoxFuture, try_join_all};
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

use crate::{
    catalog::{
        self, BuildPass, BuildProgress, Checkpoint, CopyEntry, CopyStage, Lock, PassPlan, PassState, Section,
        ViewEntry, build_section, encode, read_passes,
    },
    error::Result,
    read::TokenRange,
    schema::{SchemaCache, copies, lifecycle},
    telemetry::UpkeepMetrics,
    upkeep::{
        control::{Control, Stage, lock},
        scan::ScanPage,
    },
};

/// How often a range saves its checkpoint, and an idle worker looks for a range that has come free.
const TICK: Duration = Duration::from_secs(1);

/// Does the rest of a range, noting how far it has got.
pub type Work<'a> = dyn for<'s> Fn(&'s mut LockedRange<'a>) -> BoxFuture<'s, Result<()>> + Sync + 'a;

/// What is being built.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    View(&'a ViewEntry),
    Copy(&'a CopyEntry, CopyStage),
}

/// One pass of one build.
pub struct Pass<'a> {
    cache: &'a SchemaCache,
    control: &'a Control,
    target: Target<'a>,
    pass: BuildPass,
    section: Section<'a>,
    /// The ranges that this process's workers have or are trying for, so that they do not contend.
    ours: Mutex<BTreeSet<u32>>,
    /// Those of them that were gone through, and stay unfinished for a partition that could not be read.
    blocked: Mutex<BTreeSet<u32>>,
    released: Notify,
    /// Whether it only goes along with another pass, which has the locks and reports the progress.
    is_following: bool,
}

/// A range that a worker has locked, and how far it has got.
pub struct LockedRange<'a> {
    pass: &'a Pass<'a>,
    index: u32,
    range: TokenRange,
    checkpoint: Checkpoint,
    /// Rows and skipped rows of a partition that is not finished, which a successor would do again.
    unfinished: (u64, u64),
    /// Whether it has passed a gap. The checkpoint stays before that, so the next run tries it again.
    is_blocked: bool,
    saved_at: Instant,
}

impl<'a> Pass<'a> {
    pub fn new(cache: &'a SchemaCache, control: &'a Control, target: Target<'a>, pass: BuildPass) -> Self {
        let section = match target {
            Target::View(view) => build_section(cache.context(), cache.table(), view),
            Target::Copy(copy, stage) => stage.section(cache.context(), cache.table(), copy),
        };
        let (ours, blocked, released) = Default::default();
        Self { cache, control, target, pass, section, ours, blocked, released, is_following: false }
    }

    /// The same as one that goes along with a pass over the same table, of so many ranges.
    pub async fn following(self, ranges: u32) -> Result<Self> {
        self.propose_ranges(ranges).await?;
        Ok(Self { is_following: true, ..self })
    }

    /// Its range with the same rows left as `leader`, if it has one. That needs no lock, as work that is done twice does
    /// no harm.
    pub async fn follow(&'a self, leader: &LockedRange<'_>) -> Result<Option<LockedRange<'a>>> {
        let state = self.state().await?;
        let Some((checkpoint, false)) = state.ranges.get(leader.index as usize) else { return Ok(None) };
        let range = self.range(leader.index, state.ranges.len() as u32, *checkpoint);
        Ok(range.filter(|range| range.rest() == leader.rest()))
    }

    /// Works until every range is finished, by anyone, or blocked. The first process to come chooses the number of ranges.
    pub async fn run(&'a self, ranges: u32, work: &Work<'a>) -> Result<BuildProgress> {
        self.propose_ranges(ranges).await?;
        let workers = self.control.parallelism.min(self.state().await?.ranges.len());
        try_join_all((0..workers).map(|_| self.worker(work))).await?;
        Ok(self.state().await?.progress(self.pass))
    }

    async fn propose_ranges(&self, ranges: u32) -> Result<()> {
        self.section.swap(&self.pass.plan_entry(), None, Some(encode(&PassPlan { ranges })), 0).await.map(drop)
    }

    async fn worker(&'a self, work: &Work<'a>) -> Result<()> {
        loop {
            let released = self.released.notified();
            let state = self.state().await?;
            let mut ranges = (0..).zip(&state.ranges);
            if ranges.all(|(index, (checkpoint, _))| checkpoint.is_finished() || lock(&self.blocked).contains(&index)) {
                return Ok(());
            }
            let Some(index) = self.choose(&state) else {
                _ = timeout(TICK, released).await;
                continue;
            };
            let entry = self.pass.lock_entry(index);
            if let Some(held) = Lock::try_take(self.cache.context(), &self.section, entry).await? {
                held.hold(self.work_on(index, state.ranges.len() as u32, work)).await?;
            }
            if !lock(&self.blocked).contains(&index) {
                lock(&self.ours).remove(&index);
            }
            self.released.notify_waiters();
        }
    }

    /// At random, so that processes seldom meet and the load spreads over the nodes.
    fn choose(&self, state: &PassState) -> Option<u32> {
        let mut ours = lock(&self.ours);
        let ranges = (0..).zip(&state.ranges);
        let free =
            ranges.filter(|(index, (checkpoint, held))| !checkpoint.is_finished() && !held && !ours.contains(index));
        fastrand::choice(free.map(|(index, _)| index).collect::<Vec<_>>()).inspect(|index| _ = ours.insert(*index))
    }

    async fn work_on(&'a self, index: u32, count: u32, work: &Work<'a>) -> Result<()> {
        let stored = self.section.get(&self.pass.checkpoint_entry(index)).await?;
        let checkpoint: Checkpoint = stored.map(|value| self.section.decode(&value)).transpose()?.unwrap_or_default();
        let Some(mut locked) = self.range(index, count, checkpoint) else { return Ok(()) };
        work(&mut locked).await?;
        locked.finish().await
    }

    /// A range from its checkpoint on, unless it is finished.
    fn range(&'a self, index: u32, count: u32, checkpoint: Checkpoint) -> Option<LockedRange<'a>> {
        let (range, saved_at, unfinished) = (TokenRange::part(index, count), Instant::now(), (0, 0));
        let locked = LockedRange { pass: self, index, range, checkpoint, unfinished, is_blocked: false, saved_at };
        (!locked.checkpoint.is_finished()).then_some(locked)
    }

    /// Reads and reports the checkpoints, and fails if the build has been called off.
    async fn state(&self) -> Result<PassState> {
        let definition = self.cache.definition();
        let (name, table) = match self.target {
            Target::View(view) => {
                lifecycle::check_build(view, definition.view(&view.def.name))?;
                (&view.def.name, view.def.table.clone())
            }
            Target::Copy(copy, _) => {
                copies::check_fill(copy, &definition)?;
                (&copy.def.column, copy.name(self.cache.table()))
            }
        };
        let state = read_passes(&self.section).await?.remove(&self.pass);
        let state = state.ok_or_else(|| catalog::refusal(name, "its checkpoints were removed"))?;
        let BuildProgress { done, rows, seconds_left, .. } = state.progress(self.pass);
        let metrics = UpkeepMetrics { table: self.cache.table(), view: name };
        metrics.build_progress(self.pass.name(), done, rows);
        let stage = match self.pass {
            BuildPass::Settle => Stage::Settling,
            BuildPass::Copy => Stage::Copying,
            // The process that has the repair reports on it more closely.
            BuildPass::Repair => Stage::Waiting,
        };
        if !self.is_following {
            self.control.report(&table, stage, done, rows, seconds_left);
        }
        Ok(state)
    }
}

impl LockedRange<'_> {
    /// What is left of the range.
    pub fn rest(&self) -> TokenRange {
        TokenRange { after: self.checkpoint.through.unwrap_or(self.range.after), ..self.range }
    }

    /// Leaves the range unfinished from where it stands.
    pub fn block(&mut self) {
        self.is_blocked = true;
    }

    /// Notes that a page is dealt with. `rows` says of each whether it lies in a finished partition, and
    /// whether it was skipped.
    pub async fn advance(&mut self, page: &ScanPage, rows: impl Iterator<Item = (bool, bool)>) -> Result<()> {
        self.is_blocked |= page.gap.is_some();
        if !self.is_blocked {
            self.move_checkpoint(page.through, rows);
        }
        if self.saved_at.elapsed() >= TICK {
            self.save().await?;
            self.pass.state().await?;
        }
        Ok(())
    }

    /// Notes that the rest of the range has been gone through.
    pub async fn finish(mut self) -> Result<()> {
        if self.is_blocked {
            lock(&self.pass.blocked).insert(self.index);
        } else {
            self.checkpoint.done = 1.0;
        }
        self.save().await
    }

    fn move_checkpoint(&mut self, through: i64, rows: impl Iterator<Item = (bool, bool)>) {
        let mut finished = if through > self.rest().after { std::mem::take(&mut self.unfinished) } else { (0, 0) };
        for (is_finished, is_skipped) in rows {
            let (rows, skipped) = if is_finished { &mut finished } else { &mut self.unfinished };
            *rows += 1;
            *skipped += u64::from(is_skipped);
        }
        self.checkpoint.rows += finished.0;
        self.checkpoint.skipped += finished.1;
        self.checkpoint.through = Some(through);
        self.checkpoint.done = self.range.share_through(through).min(0.999_999);
    }

    async fn save(&mut self) -> Result<()> {
        self.checkpoint.millis += std::mem::replace(&mut self.saved_at, Instant::now()).elapsed().as_millis() as u64;
        // Stamped with its progress, so that the furthest checkpoint wins whatever the clocks say.
        let timestamp = 1 + (self.checkpoint.done * 1e15) as i64;
        let entry = self.pass.pass.checkpoint_entry(self.index);
        self.pass.section.put_ranked(&entry, encode(&self.checkpoint), timestamp).await
    }
}
