//! Applies the writes that wait for a row, in order, to the row that was read.

use std::collections::BTreeMap;

use super::{
    intent::{Fields, Intent, Reply, Write},
    permitted::PermittedTable,
    queued::{Answer, Atomicity, QueuedRow, QueuedWrite, cannot_share},
    row::PlannedRow,
    statics::{StaticWrite, Statics},
};
use crate::{
    error::{ErrorKind, Result},
    model::{Key, Mutability, Row, TableDef},
    plan::{Image, Layout, ViewId},
    protocol::{NetChange, Past, ReadRow, Transition},
};

/// A row with the writes that have been applied to it so far.
pub(super) struct WorkingRow<'a> {
    queued: &'a QueuedRow,
    table: PermittedTable,
    past: Past,
    old: ReadRow,
    row: Option<Row>,
    change: NetChange,
    /// For each write so far, its answer should the round succeed.
    answers: Vec<Answer>,
    /// The unique keys that it holds, once a write has changed them.
    new_unique_keys: Option<Vec<(ViewId, Key)>>,
}

/// Applies each row's writes. Those of a batch go in their caller's order, since rows share static columns.
pub(super) async fn apply_all(rows: &mut [WorkingRow<'_>], atomicity: Atomicity, statics: &mut Statics) -> Result<()> {
    if atomicity == Atomicity::EachAlone {
        for row in rows {
            for write in &row.queued.writes {
                let answer = row.apply_checked(write, statics).await;
                row.answers.push(answer.transpose().map_or(Answer::Stalled, Answer::Ended));
                if row.queued.writes.len() > 1 {
                    row.follow_unique_keys()?;
                }
            }
        }
        return Ok(());
    }
    let writes = rows.iter().enumerate().flat_map(|(at, row)| row.queued.writes.iter().map(move |write| (at, write)));
    let mut writes: Vec<_> = writes.collect();
    writes.sort_by_key(|(_, write)| (write.batch, write.closure.as_ref().map(|closure| closure.index)));
    for batch in writes.chunk_by(|(_, one), (_, next)| one.batch == next.batch).collect::<Vec<_>>() {
        Box::pin(apply_batch(rows, batch, statics)).await;
        if atomicity == Atomicity::SeveralBatches {
            batch.iter().try_for_each(|(at, _)| rows[*at].follow_unique_keys())?;
        }
    }
    Ok(())
}

/// Applies all the writes, each to the row at its position. If one fails, it leaves the rows as they were, and all have
/// that answer.
async fn apply_batch(rows: &mut [WorkingRow<'_>], writes: &[(usize, &QueuedWrite)], statics: &mut Statics) {
    let mut before = BTreeMap::new();
    for &(at, write) in writes {
        let row = &mut rows[at];
        before.entry(at).or_insert_with(|| (row.row.clone(), row.change.clone(), row.answers.len()));
        let answer = match row.apply_checked(write, statics).await {
            Ok(Some(Reply::Absent)) => {
                Err(ErrorKind::RowNotFound { table: row.table.layout.base.name().into() }.into())
            }
            answer => answer,
        };
        let answer = answer.transpose().map_or(Answer::Stalled, Answer::Ended);
        if answer.went_through() {
            row.answers.push(answer);
            continue;
        }
        for (at, (row, change, answers)) in before {
            (rows[at].row, rows[at].change) = (row, change);
            rows[at].answers.truncate(answers);
        }
        return writes.iter().for_each(|(at, _)| rows[*at].answers.push(answer.clone()));
    }
}

impl<'a> WorkingRow<'a> {
    pub fn new(queued: &'a QueuedRow, table: PermittedTable, past: Past, old: ReadRow) -> Self {
        let (change, answers, new_unique_keys) = Default::default();
        Self { queued, table, past, row: old.image.row.clone(), old, change, answers, new_unique_keys }
    }

    /// The row as its writes leave it, and their answers.
    pub fn finish(self) -> (PlannedRow, Vec<Answer>) {
        let Self { queued, table, past, old, row, change, answers, .. } = self;
        let (layout, key, new) = (table.layout.clone(), queued.key().clone(), Image::new(&table.layout, row));
        let transition = Transition { layout, key, past, old, new, change };
        (PlannedRow { table, slot: queued.slot.clone(), transition }, answers)
    }

    /// A round checks only the unique keys that it leaves. So writes may share one if they change those once at most.
    fn follow_unique_keys(&mut self) -> Result<()> {
        let layout = &self.table.layout;
        if !layout.has_unique() {
            return Ok(());
        }
        let held = Image::new(layout, self.row.clone()).unique_keys(layout);
        match &self.new_unique_keys {
            Some(new) if *new != held => return Err(cannot_share()),
            None if held != self.old.image.unique_keys(layout) => self.new_unique_keys = Some(held),
            _ => {}
        }
        Ok(())
    }

    /// The round checks the row that is left. This checks those on the way there, so that a write which would
    /// fail alone does not succeed because a later one covers it.
    async fn apply_checked(&mut self, write: &QueuedWrite, statics: &mut Statics) -> Result<Option<Reply>> {
        if let (Intent::Update, Some(row)) = (&write.write.intent, &mut self.row) {
            statics.show(&self.table, row);
        }
        let is_last = self.answers.len() + 1 == self.queued.writes.len();
        let change = &self.change;
        let before = (!is_last).then(|| (self.row.clone(), change.ttl, change.spared.clone(), change.replaces));
        let mut static_writes = Vec::new();
        let has_copies = !self.table.layout.copies.is_empty();
        let reply = match has_copies {
            true => Box::pin(self.apply_with_copies(write, &mut static_writes)).await?,
            false => self.apply(write, &mut static_writes).await?,
        };
        if let Some(before) = before.filter(|before| self.row.is_some() && before.0 != self.row) {
            let image = Image::new(&self.table.layout, self.row.clone());
            if let Err(fault) = self.table.check_storable(self.queued.key(), &self.old.image, &image) {
                (self.row, self.change.ttl, self.change.spared, self.change.replaces) = before;
                return Err(fault);
            }
            self.change.between.extend(image.row.filter(|_| self.old.read_expiries.first_cell().is_some()));
        }
        statics.write(&self.table, self.queued.key(), static_writes);
        Ok(reply)
    }

    /// The same where some columns hold what their parents do, whatever the write says. An update that keeps a parent
    /// keeps its copy, which that parent's own writes see to.
    async fn apply_with_copies(
        &mut self,
        queued: &QueuedWrite,
        statics: &mut Vec<StaticWrite>,
    ) -> Result<Option<Reply>> {
        let before = (self.row.clone(), self.change.clone());
        let reply = self.apply(queued, statics).await?;
        let (layout, intent) = (&self.table.layout, &queued.write.intent);
        let writes_row = !matches!(intent, Intent::Fence | Intent::Repair(_));
        let (Some(row), Some(Reply::Done), true) = (&mut self.row, &reply, writes_row) else { return Ok(reply) };
        for copy in &layout.copies {
            let parent = copy.parent_key(row);
            let kept =
                before.0.as_ref().filter(|old| matches!(intent, Intent::Update) && copy.parent_key(old) == parent);
            let value = match kept {
                Some(old) => Ok(old[copy.column].clone()),
                None => self.table.io.read_source(copy, parent, queued.deadline).await,
            };
            match value {
                Ok(value) => row[copy.column] = value,
                Err(error) => {
                    (self.row, self.change) = before;
                    return Err(error);
                }
            }
        }
        Ok(Some(Reply::DoneWithCopies(layout.base.clone(), row.clone())))
    }

    /// Gives `None` if the write's caller is gone or stalled.
    async fn apply(&mut self, queued: &QueuedWrite, statics: &mut Vec<StaticWrite>) -> Result<Option<Reply>> {
        let (base, change, ttl) = (&self.table.layout.base, &mut self.change, queued.write.ttl);
        change.has_unclaimed_rivals |= queued.write.mutability == Mutability::Immutable;
        check_may_expire(&self.table.layout, &queued.write)?;
        match &queued.write.intent {
            _ if queued.is_abandoned() => return Ok(None),
            // A tombstone would hide an unclaimed put in the base, and not in its views.
            Intent::Delete if self.row.is_none() && queued.write.mutability == Mutability::Immutable => {}
            Intent::Insert(_) if self.row.is_some() => {
                return Err(ErrorKind::AlreadyExists { table: base.name().into() }.into());
            }
            Intent::Insert(fields) | Intent::Put(fields) | Intent::Create(fields) => self.put(fields, ttl, statics)?,
            Intent::DeleteExisting if self.row.is_none() => return Ok(Some(Reply::Absent)),
            Intent::Delete | Intent::DeleteExisting => {
                (self.row, change.ttl, change.spared, change.replaces) = (None, None, Vec::new(), true);
            }
            Intent::Update => {
                let (Some(old), Some(closure)) = (&self.row, &queued.closure) else { return Ok(Some(Reply::Absent)) };
                let Some(answer) = closure.ask(base, old.clone()).await else { return Ok(None) };
                let Some(mut new) = answer? else { return Ok(Some(Reply::Aborted)) };
                keep_key(base, old, &mut new)?;
                let changed = base.statics().filter(|&at| old[at] != new[at]);
                statics.extend(changed.map(|at| static_write(base, &new, at, false)));
                change.spared.retain(|_| ttl.is_none());
                (self.row, change.ttl) = (Some(new), ttl.or(change.ttl));
            }
            Intent::Copy => {}
            Intent::Fence => change.fences = true,
            Intent::Repair(asked) => {
                let repair = change.repair.get_or_insert_default();
                repair.above = repair.above.max(asked.above);
                repair.strays.extend_from_slice(&asked.strays);
                change.fences = true;
            }
        }
        Ok(Some(Reply::Done))
    }

    fn put(&mut self, fields: &Fields, ttl: Option<u32>, statics: &mut Vec<StaticWrite>) -> Result<()> {
        let (layout, change) = (&self.table.layout, &mut self.change);
        let (base, binding) = (&layout.base, fields.binder.bind(&layout.base)?);
        let mut new = if self.row.is_some() {
            binding.merge(&fields.cells, self.row.as_ref())?
        } else {
            fields.new_row(layout)?
        };
        self.row.iter().try_for_each(|old| keep_key(base, old, &mut new))?;
        // A row that says nothing about its partition does not clear it.
        let given = base.statics().filter(|&at| binding.has_column(at) && new[at].is_some());
        statics.extend(given.map(|at| static_write(base, &new, at, true)));
        if let Some(old) = &self.row {
            base.statics().for_each(|at| new[at] = new[at].take().or_else(|| old[at].clone()));
        }
        let lacked = base.regular().filter(|&at| new[at].is_some() && !binding.has_column(at));
        change.spared = lacked.filter(|at| change.ttl.is_none() || change.spared.contains(at)).collect();
        (self.row, change.ttl, change.replaces) = (Some(new), Some(ttl.unwrap_or(layout.default_ttl)), true);
        Ok(())
    }
}

fn check_may_expire(layout: &Layout, write: &Write) -> Result<()> {
    let is_put = matches!(write.intent, Intent::Insert(_) | Intent::Put(_) | Intent::Create(_));
    let ttl = write.ttl.or(is_put.then_some(layout.default_ttl));
    let Some(reason) = ttl.filter(|ttl| *ttl > 0).and_then(|_| layout.refuses_expiry()) else { return Ok(()) };
    let table = layout.base.name();
    Err(ErrorKind::InvalidArgument(format!("a row of `{table}` cannot have a TTL: once it had expired, {reason}"))
        .into())
}

fn static_write(base: &TableDef, row: &Row, position: usize, is_put: bool) -> StaticWrite {
    StaticWrite { index: position - base.statics().start, value: row[position].clone(), is_put }
}

/// Gives `new` the key bytes of `old`, or fails if it has another key.
fn keep_key(base: &TableDef, old: &Row, new: &mut Row) -> Result<()> {
    let key = ..base.key_len();
    if old[key] != new[key] {
        let (was, is) = (base.identity(&base.key_of(old)), base.identity(&base.key_of(new)));
        if let Some(at) = was.iter().zip(&is).position(|(was, is)| was != is) {
            let (table, column) = (base.name().into(), base.columns()[at].name.clone());
            return Err(ErrorKind::KeyChanged { table, column }.into());
        }
        new[key].clone_from_slice(&old[key]);
    }
    Ok(())
}

/// Whether the writes leave the same row whatever was there, so that they can claim before they read.
pub(super) fn replaces_whole_row(layout: &Layout, writes: &[QueuedWrite]) -> bool {
    let replaces = |queued: &QueuedWrite| match &queued.write.intent {
        Intent::Put(fields) => fields.binder.bind(&layout.base).is_ok_and(|binding| binding.covers_row()),
        Intent::Delete => queued.write.mutability == Mutability::Mutable,
        Intent::Insert(_)
        | Intent::Create(_)
        | Intent::DeleteExisting
        | Intent::Update
        | Intent::Copy
        | Intent::Fence
        | Intent::Repair(_) => false,
    };
    // Every write is asked about, as the first may yet fail or lose its caller.
    writes.iter().all(replaces)
        && !layout.has_unique()
        && layout.lacking().next().is_none()
        && !layout.has_follow_ups()
        && layout.loose_key_columns().next().is_none()
}
