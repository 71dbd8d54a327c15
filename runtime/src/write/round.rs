//! A round: the attempts that take the writes to one row, or to the rows of a batch, to one commit.

use std::{sync::Arc, time::Duration};

use futures::future::{BoxFuture, try_join_all, try_join4};
use tokio::time::{Instant, sleep, timeout_at};

use super::{
    apply::{self, WorkingRow},
    commit::Commit,
    intent::{Intent, Write},
    journal::Origin,
    noting,
    permitted::PermittedTable,
    placed_claims::PlacedClaims,
    queued::{Answer, Answers, Atomicity, QueuedRow, QueuedWrite, cannot_share},
    row::{ClaimedRow, PlannedRow},
    statics::{Statics, StaticsLock},
    unclaimed::{self, UnclaimedWrite},
    unique_check::{self, KeyCheck},
    unique_claims::{self, FurtherKeys},
    validate,
};
use crate::{
    error::{Error, ErrorKind, Outcome, Result},
    model::{Key, Mutation},
    protocol::{self, Contention, KeyEnding, KeyRights, Look, NextStep, Past, ReadRow, Repair, Slot},
    schema::Purpose,
};

pub(super) struct Round<'a> {
    queued: &'a [QueuedRow],
    /// The writes of its batch to immutable tables.
    unclaimed: &'a [UnclaimedWrite],
    atomicity: Atomicity,
    deadline: Instant,
    contention: Contention,
    placed: PlacedClaims<'a>,
    statics_locks: Vec<StaticsLock>,
    further_keys: FurtherKeys,
    has_repaired: bool,
    /// The table of each queued row, as the latest attempt knew it.
    tables: Vec<PermittedTable>,
    /// The answer to each write, in the order of the rows, should the latest attempt succeed.
    answers: Vec<Answer>,
}

/// How an attempt ended.
enum Attempt {
    NothingToWrite,
    /// The rows are claimed and nobody is in their way.
    Validated(Vec<ClaimedRow>, Commit),
    Conflict,
}

impl<'a> Round<'a> {
    pub fn new(queued: &'a [QueuedRow], atomicity: Atomicity) -> Self {
        let (io, context) = (&queued[0].io, queued[0].io.context());
        let deadlines = queued.iter().flat_map(|row| &row.writes).map(|write| write.deadline);
        Self {
            queued,
            atomicity,
            deadline: deadlines.min().unwrap_or_else(Instant::now),
            contention: Contention::new(context.process, context.settings.lease, io.rival_leases()),
            placed: PlacedClaims::new(&context.clock),
            statics_locks: Vec::new(),
            further_keys: FurtherKeys::default(),
            unclaimed: &[],
            has_repaired: false,
            tables: Vec::new(),
            answers: Vec::new(),
        }
    }

    /// The same with writes that need no claims, which go in its commit.
    pub fn with_unclaimed(self, unclaimed: &'a [UnclaimedWrite]) -> Self {
        Self { unclaimed, ..self }
    }

    /// Runs to the end, and gives each write's answer. An error has its outcome, and speaks for every write.
    pub async fn run(mut self) -> Result<Answers> {
        let (mut follow_ups, mut fullness) = (Vec::new(), None);
        // Requests give up at the deadline with their own cause, so this only ends a wait for other writers.
        let result = match timeout_at(self.deadline + Duration::from_millis(20), self.attempt_until_deadline()).await {
            Ok(Ok(Attempt::Validated(mut rows, commit))) => {
                let result = self.commit(&mut rows, &commit).await;
                (follow_ups, fullness) = (noting::hand_over(rows, &result), Some(commit.fullness));
                result
            }
            Ok(Ok(Attempt::NothingToWrite)) => Ok(()),
            Ok(Ok(Attempt::Conflict)) | Err(_) => {
                Err(ErrorKind::TimedOut { doing: "waiting for other writers of the row" }.into())
            }
            Ok(Err(error)) => Err(error),
        };
        if result.is_err() {
            self.queued[0].io.keep_rival_leases(&self.contention.rival_leases);
        }
        if !self.placed.is_empty() {
            Box::pin(self.placed.abandon(Instant::now() + self.contention.lease / 2)).await;
        }
        result
            .map(|()| Answers { each: self.answers, follow_ups, fullness })
            .map_err(|error| error.with_outcome(Outcome::NotApplied))
    }

    async fn attempt_until_deadline(&mut self) -> Result<Attempt> {
        let mut has_refreshed = false;
        while Instant::now() < self.deadline {
            match self.attempt().await {
                Ok(Attempt::Conflict) => self.queued[0].io.metrics.conflicts.increment(1),
                // A column may have been dropped under our statements.
                Err(error) if matches!(error.kind(), ErrorKind::Refused(_)) && !has_refreshed => {
                    has_refreshed = true;
                    Box::pin(self.refresh_layouts()).await?.then_some(()).ok_or(error)?;
                }
                ended => return ended,
            }
            self.contention.try_again();
        }
        Ok(Attempt::Conflict)
    }

    async fn attempt(&mut self) -> Result<Attempt> {
        let Some(rows) = self.read().await? else { return Ok(Attempt::NothingToWrite) };
        let mut rows = self.claim(rows).await?;
        let Some(leftovers) = self.validate(&mut rows).await? else { return Ok(Attempt::Conflict) };
        let Some(commit) = self.plan_commit(&rows, &leftovers).await? else { return Ok(Attempt::Conflict) };
        let is_abandoned = self.queued.iter().flat_map(|row| &row.writes).all(QueuedWrite::is_abandoned);
        Ok(if is_abandoned { Attempt::NothingToWrite } else { Attempt::Validated(rows, commit) })
    }

    /// Step 1: reads the rows and applies their writes. Gives `None` if that leaves nothing to commit.
    async fn read(&mut self) -> Result<Option<Vec<PlannedRow>>> {
        let rows = loop {
            let (mut rows, statics) = self.read_and_apply().await?;
            if !self.answers.iter().any(Answer::went_through) {
                return Ok(None);
            }
            for PlannedRow { table, transition: row, .. } in &rows {
                if row.change.replaces || row.new.row != row.old.image.row {
                    table.check_storable(&row.key, &row.old.image, &row.new)?;
                }
            }
            if statics.is_empty() {
                break rows;
            }
            if let Some(statics) =
                Box::pin(statics.plan(&mut self.statics_locks, self.queued.len(), &self.placed, self.deadline)).await?
            {
                rows.extend(statics);
                break rows;
            }
        };
        let is_needless = self.unclaimed.is_empty()
            && rows.iter().all(|row| row.transition.is_idle())
            && Box::pin(self.are_at_rest(&rows)).await?;
        Ok((!is_needless).then_some(rows))
    }

    /// Step 2: places a claim on each row and on the unique keys that it takes, in the place of any earlier ones, and
    /// notes its follow-ups.
    async fn claim(&mut self, planned: Vec<PlannedRow>) -> Result<Vec<ClaimedRow>> {
        let rank = (planned[0].table.cluster.now(), fastrand::u16(..));
        // A caller who seeds `fastrand` alike in two processes must not get equal ids.
        let id = (fastrand::u64(..) ^ self.contention.process) as i64;
        let mut rows = Vec::with_capacity(planned.len());
        for PlannedRow { table, slot, transition } in planned {
            let own = self.contention.claim_row(id, rank, slot, &transition, table.clock())?;
            let (unique_keys, key_rights) = (Vec::new(), KeyRights::default());
            rows.push(ClaimedRow { table, transition, own, unique_keys, key_rights, note: None });
        }
        if self.tables.iter().any(|table| table.layout.has_follow_ups()) {
            Box::pin(noting::note_follow_ups(&mut rows, self.origin(), self.deadline)).await?;
        }
        if self.has_unique_views() {
            Box::pin(unique_claims::prepare(&mut rows, &self.further_keys, &self.contention, self.deadline)).await?;
        }
        // Rows that are replaced whole are read only now, beside their claims, which saves a round trip.
        let is_unread = |row: &ClaimedRow| row.transition.past == Past::Replaced;
        let reads: Vec<_> = rows
            .iter()
            .filter(|row| is_unread(row))
            .map(|row| row.table.read_row(&row.transition.key, self.deadline))
            .collect();
        let placing = self.placed.replace(rows.iter().flat_map(ClaimedRow::placings).collect(), self.deadline);
        let noting = noting::write_notes(&rows, self.deadline);
        let ((), (), read, found) =
            try_join4(placing, noting, try_join_all(reads), unique_claims::read_late(&rows, self.deadline)).await?;
        let keys = rows.iter_mut().flat_map(|row| &mut row.unique_keys).map(|claimed| &mut claimed.key);
        keys.filter(|key| unique_claims::is_read_late(key)).zip(found).for_each(|(key, found)| key.found = found);
        rows.iter_mut().filter(|row| is_unread(row)).zip(read).for_each(|(row, read)| row.transition.old = read);
        Ok(rows)
    }

    /// Step 3: makes sure that nobody is in the way. Gives the deletes that must go along with the commit, or
    /// `None` to start again.
    async fn validate(&mut self, rows: &mut [ClaimedRow]) -> Result<Option<Vec<Mutation>>> {
        match validate::validate(rows, &mut self.contention, &self.placed, self.deadline).await? {
            NextStep::Commit => {}
            NextStep::LookAgain | NextStep::StartAgain => return Ok(None),
            NextStep::WaitInLine => {
                Box::pin(validate::wait_in_line(rows, &mut self.contention, &mut self.placed, self.deadline)).await?;
                return Ok(None);
            }
            NextStep::ReadCatalog => {
                if !Box::pin(self.refresh_layouts()).await? {
                    sleep(Duration::from_millis(100)).await;
                }
                return Ok(None);
            }
        }
        let mut leftovers = Vec::new();
        if self.has_unique_views() {
            match Box::pin(unique_check::check(rows, &mut self.further_keys, &mut self.contention, self.deadline))
                .await?
            {
                KeyCheck::Passed(deletes) => leftovers = deletes,
                KeyCheck::StartAgain => return Ok(None),
                KeyCheck::MustFence(table, key) => return self.fence(&table, key).await.map(|()| None),
            }
        }
        // A mask may have come, or a grant gone, before our last read.
        for same_table in self.tables.chunk_by(|a, b| Arc::ptr_eq(&a.io, &b.io)) {
            same_table[0].io.cache.confirm_unmasked().await?;
        }
        let may_revive = |row: &ClaimedRow| row.transition.may_revive(&row.own.seen, &row.table.this_process());
        Ok((!rows.iter().any(may_revive)).then_some(leftovers))
    }

    /// Works out the batch, or gives `None` to start again.
    async fn plan_commit(&mut self, rows: &[ClaimedRow], leftovers: &[Mutation]) -> Result<Option<Commit>> {
        let mut unclaimed = Vec::new();
        if !self.unclaimed.is_empty() {
            unclaimed = Box::pin(unclaimed::plan_batch(self.unclaimed, self.deadline)).await?;
        }
        if !self.tables.iter().all(PermittedTable::may_commit) || !noting::are_current(rows) {
            return Ok(None);
        }
        match Commit::new(rows, leftovers, &unclaimed, self.atomicity) {
            Ok(commit)
                if commit.time_for_pieces().is_some() && !Box::pin(noting::announce_large_writes(&rows[0])).await? =>
            {
                Ok(None)
            }
            Ok(commit) if commit.fullness > 1.0 && self.atomicity == Atomicity::SeveralBatches => Err(cannot_share()),
            Ok(commit) => {
                self.contention.must_write_base |= commit.outreaches;
                Ok((!commit.outreaches).then_some(commit))
            }
            // A row may be too large to write whole in a `batch()`. Once repaired, it needs only the difference.
            Err(error) if matches!(error.kind(), ErrorKind::BatchTooLarge { .. }) && !self.has_repaired => {
                let is_doubtful = |row: &&ClaimedRow| {
                    !row.table.layout.base.is_statics()
                        && !row.transition.is_repair()
                        && !protocol::is_fully_trusted(&row.transition, &row.own, &row.table.this_process())
                };
                for row in rows.iter().filter(is_doubtful) {
                    self.has_repaired = true;
                    self.write_aside(
                        &row.table,
                        vec![row.transition.key.clone()],
                        Intent::Repair(Repair::default()),
                        self.contention.process,
                    )
                    .await?;
                }
                if self.has_repaired { Ok(None) } else { Err(error) }
            }
            Err(error) => Err(error),
        }
    }

    /// Step 4: sends the batch, and says honestly what became of it.
    async fn commit(&mut self, rows: &mut [ClaimedRow], commit: &Commit) -> Result<()> {
        let patience = self.contention.lease + 4 * commit.time_for_pieces().unwrap_or_default();
        let deadline = self.deadline.max(Instant::now() + patience);
        if commit.time_for_pieces().is_some() {
            Box::pin(noting::note_pieces(rows, self.origin(), deadline)).await?;
        }
        let listings = commit.listings(rows);
        if !listings.is_empty() {
            Box::pin(self.placed.add(listings, deadline)).await?;
            if !noting::are_current(rows) {
                return Err(ErrorKind::TimedOut { doing: "renewing this process's journal" }.into());
            }
        }
        noting::bind(rows);
        if let Err(error) = commit.send(rows, deadline).await {
            if error.is_unknown() {
                self.placed.leave_in_doubt();
            } else if matches!(error.kind(), ErrorKind::Refused(_)) {
                let _ = Box::pin(self.refresh_layouts()).await;
                // The schema may say more than the server did.
                self.queued.iter().try_for_each(|row| row.io.cache.check_can(Purpose::Repair))?;
            }
            return Err(error);
        }
        self.count_takeover(rows);
        // Only a mark prunes a dead claim, which would else cost each later write a lease.
        if rows.iter().flat_map(|row| &row.unique_keys).any(|claimed| claimed.key.ending != KeyEnding::Marked) {
            self.queued[0].io.keep_rival_leases(&self.contention.rival_leases);
        }
        self.placed.release(self.contention.lease).await.map_err(|error| error.with_outcome(Outcome::Unknown))?;
        self.statics_locks.iter().for_each(StaticsLock::note_commit);
        Ok(())
    }

    async fn read_and_apply(&mut self) -> Result<(Vec<PlannedRow>, Statics)> {
        self.tables.clear();
        for row in self.queued {
            self.tables.push(PermittedTable::new(&row.io, row.purpose()).await?);
        }
        let (rows, deadline) = (self.queued.iter().zip(&self.tables), self.deadline);
        // A row whose batch fails beside others must stay as it is, so it must be known.
        let are_replaced = self.atomicity != Atomicity::SeveralBatches
            && rows.clone().all(|(row, table)| apply::replaces_whole_row(&table.layout, &row.writes));
        let reads = rows.map(|(row, table)| async move {
            let past = if are_replaced {
                Past::Replaced
            } else if row.is_new() {
                Past::None
            } else {
                Past::Needed
            };
            let old = if past == Past::Needed {
                table.read_row(row.key(), deadline).await?
            } else {
                ReadRow::absent(&table.layout)
            };
            Ok::<_, Error>(WorkingRow::new(row, table.clone(), past, old))
        });
        let mut rows = try_join_all(reads.collect::<Vec<_>>()).await?;
        let mut statics = Statics::read(&self.statics_locks, &self.tables, deadline).await?;
        apply::apply_all(&mut rows, self.atomicity, &mut statics).await?;
        self.answers.clear();
        let rows = rows.into_iter().map(WorkingRow::finish).map(|(row, answers)| {
            self.answers.extend(answers);
            row
        });
        Ok((rows.collect(), statics))
    }

    async fn are_at_rest(&self, rows: &[PlannedRow]) -> Result<bool> {
        for PlannedRow { table, slot, transition } in rows {
            if !transition
                .is_at_rest(&self.placed.read_others(table, slot, self.deadline).await?, &table.this_process())
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The foremost of its writes'.
    fn origin(&self) -> Origin {
        self.queued.iter().flat_map(|row| &row.writes).map(|queued| queued.write.origin).fold(Origin::Fence, Ord::max)
    }

    fn has_unique_views(&self) -> bool {
        self.tables.iter().any(|table| table.layout.has_unique())
    }

    /// Fences another row that may yet take one of our unique keys.
    fn fence(&mut self, table: &PermittedTable, key: Key) -> BoxFuture<'_, Result<()>> {
        // If this round is itself a fence, that row's may be waiting for it. So they go together.
        let fences = self.queued.iter().filter(|row| matches!(row.writes[0].write.intent, Intent::Fence));
        let keys = fences.map(|row| row.key().clone()).chain([key]).collect();
        // That row's queue may be waiting for ours, so this goes round it, as another process would.
        let stranger = self.contention.process ^ fastrand::u64(1..);
        self.write_aside(table, keys, Intent::Fence, stranger)
    }

    /// Withdraws our claims, and runs a round of its own under the name `process`, with no turn in the rows' queues.
    fn write_aside(
        &mut self,
        table: &PermittedTable,
        keys: Vec<Key>,
        intent: Intent,
        process: u64,
    ) -> BoxFuture<'_, Result<()>> {
        let table = table.clone();
        Box::pin(async move {
            self.placed.replace(Vec::new(), self.deadline).await?;
            let (mut queued, mut waiting) = (Vec::new(), Vec::new());
            for key in keys {
                let slot = Slot::row(&table.layout.base, &key)?;
                let write = Write { origin: self.origin(), ..Write::new(key, intent.clone()) };
                let (write, answer) = QueuedWrite::new(write, self.deadline, None);
                queued.push(QueuedRow { io: table.io.clone(), slot, writes: vec![write] });
                waiting.push(answer);
            }
            let round =
                Round { contention: self.contention.on_behalf(process), ..Round::new(&queued, Atomicity::EachAlone) };
            // Whatever became of that write, ours has not been sent.
            round.run().await.map(drop).map_err(Error::without_outcome)
        })
    }

    /// Reads the layouts again, and says whether any is another than the latest attempt had.
    async fn refresh_layouts(&self) -> Result<bool> {
        let mut is_changed = false;
        for (at, QueuedRow { io, .. }) in self.queued.iter().enumerate() {
            if at == 0 || !Arc::ptr_eq(io, &self.queued[at - 1].io) {
                let used = self.tables.get(at).map_or_else(|| io.cache.layout(), |table| table.layout.clone());
                is_changed |= !Arc::ptr_eq(&used, &io.cache.refresh().await?);
            }
        }
        Ok(is_changed)
    }

    fn count_takeover(&mut self, rows: &[ClaimedRow]) {
        let mut passed = rows.iter().flat_map(ClaimedRow::claims).flat_map(|own| &own.seen.pending);
        let now = || Look { began: Instant::now(), ended: Instant::now() };
        if passed.any(|rival| self.contention.rival_leases.has_lapsed(rival, now())) {
            let io = &self.queued[0].io;
            io.metrics.takeovers.increment(1);
            tracing::info!(table = io.cache.table(), "took a row over from a writer that outlasted its lease");
        }
    }
}
