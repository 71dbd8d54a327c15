//! From the old row, the new row and what is known of rivals, to mutations.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    CellExpiry, Expiries, Expiry, Image, Layout, Marker, Projected, Projection, RowOwner, RowWrite, ViewId, ViewKeys,
    ViewLayout, ViewState,
};
use crate::model::{Cell, Change, Key, Mutation, Row, TableDef, Timestamp, Value};

/// How far the tables can be taken to hold the row that was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trust {
    /// Another write may yet land on any of them, so every cell is written, nulls too.
    Nothing,
    /// The base holds it, but the write that left it may not have reached the views.
    Base,
    /// They all hold it, so only the difference is written.
    Everything,
}

/// What a commit does to its base row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum BaseWrite {
    /// Deletes it, or gives it a marker and all its cells with one expiry.
    #[default]
    Replaced,
    /// Writes its cells, changed or not, each with its own expiry.
    Rewritten,
    /// Writes the cells that differ from a row which is known to have landed.
    Changed,
    /// Nothing: it writes only view rows.
    Untouched,
}

/// Which of a view row's cells are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ViewCells {
    /// All, so that it is never seen in part while an earlier batch is still landing.
    All,
    /// It is known to be there, so those that changed. One that expires still gets all, which then go in one instant.
    ChangedIfLasting,
    /// Those that changed, as the batch would else be too large.
    Changed,
}

/// A change to one row.
#[derive(Clone, Copy, Debug)]
pub struct RowChange<'a> {
    /// The tables.
    pub layout: &'a Layout,
    /// The row's key.
    pub key: &'a [Value],
    /// The row as it was read.
    pub old: &'a Image,
    /// When it and its cells expire.
    pub old_expiries: &'a Expiries,
    /// The row to leave.
    pub new: &'a Image,
    /// When that and its cells expire.
    pub new_expiries: &'a Expiries,
    /// The write time, which is above that of everything that the change must win over.
    pub timestamp: Timestamp,
    /// The present second on the cluster's clock.
    pub now: i64,
    /// Whether the base row is written even where it is unchanged, as `put` and `delete` do.
    pub replaces: bool,
    /// Whether the base row gets a marker even if the change itself needs none.
    pub marker: Marker,
    /// How much of the old row is certain.
    pub trust: Trust,
    /// What a view row gets that keeps its key and changes.
    pub view_cells: ViewCells,
    /// Further view keys that may hold a row: those of rivals, and strays.
    pub stale: &'a [(ViewId, Key)],
    /// Keys of unique views that another base row holds. Nothing under them is written or deleted.
    pub held_by_others: &'a [(ViewId, Key)],
}

/// For each view that is changed, how many rows are written and how many are deleted.
pub type ViewCounts = Vec<(ViewId, usize, usize)>;

/// The mutations of a [`RowChange`].
#[derive(Debug, Default)]
pub struct Planned {
    /// The base's first, as they route the batch.
    pub mutations: Vec<Mutation>,
    /// What they do to the base row.
    pub base: BaseWrite,
    /// The view keys that they delete.
    pub deleted: ViewKeys,
    /// What they do to the views.
    pub counts: ViewCounts,
}

impl<'a> RowChange<'a> {
    /// The `put` of a lasting row over one that every table is known to hold.
    pub fn put(layout: &'a Layout, key: &'a [Value], old: &'a Image, new: &'a Image) -> Self {
        const LASTING: &Expiries = &Expiries::LASTING;
        Self {
            layout,
            key,
            old,
            old_expiries: LASTING,
            new,
            new_expiries: LASTING,
            timestamp: 1,
            now: 0,
            replaces: true,
            marker: Marker::Written,
            trust: Trust::Everything,
            view_cells: ViewCells::All,
            stale: &[],
            held_by_others: &[],
        }
    }

    /// Works out the mutations.
    pub fn plan(&self) -> Planned {
        let mut planned = Planned::default();
        // Room for a move in each view, and for the mark.
        planned.mutations.reserve_exact(2 + 2 * self.new.views.len());
        planned.base = self.plan_base(&mut planned.mutations);
        for (at, (view, projection)) in self.layout.kept().enumerate() {
            let written = self.plan_view_rows(at, view, projection, &mut planned.mutations);
            let gone = self.gone_keys(at, view.id, projection);
            planned.mutations.extend(gone.iter().map(|key| delete(projection.table(), key, self.timestamp)));
            if !gone.is_empty() {
                let partition = &self.key[..self.layout.base.partition_len()];
                planned.deleted.push(view.id, gone.iter().map(|key| key.as_slice()), partition);
            }
            if written + gone.len() > 0 {
                planned.counts.push((view.id, written, gone.len()));
            }
        }
        planned
    }

    /// Writes the rows of the view at position `at` among those that are kept, and says how many.
    fn plan_view_rows(&self, at: usize, view: &ViewLayout, projection: &Projection, out: &mut Vec<Mutation>) -> usize {
        // A view that is not ready may lack the old row, or hold anything under its key.
        let trusted =
            self.trust == Trust::Everything && view.state == ViewState::Ready && self.old.incomplete_keys.is_empty();
        let new_expiries = &*projection.cap_by_ttl(self.new_expiries, self.now);
        // Each request starts its TTLs afresh, so the copies of a row that gets one again do too.
        let is_renewed = self.replaces && new_expiries.row != Expiry::Never;
        let timed = [(self.old, self.old_expiries), (self.new, new_expiries)].map(|row| timed(projection, row));
        let mut written = 0;
        for (key, row) in self.new.views[at].iter().filter(|(key, _)| !self.is_held_by_another(view.id, key)) {
            let old = self.old.views[at].get(key);
            let old_expiries = timed[0].as_ref().map_or(self.old_expiries, |timed| timed.expiries(key));
            let expiries = timed[1].as_ref().map_or(new_expiries, |timed| timed.expiries(key));
            let write = self.write(projection.table(), row, expiries);
            let may_have_others_cells = match projection.row_owner() {
                RowOwner::InKey => false,
                RowOwner::InCells => old.is_none() || view.has_duplicates,
                RowOwner::Shared => true,
            };
            match old.filter(|_| !is_renewed && old_expiries.agrees_with(expiries)) {
                _ if !trusted || may_have_others_cells => write.overwrite(out),
                Some(old) if old == row => continue,
                Some(old) if self.view_cells == ViewCells::Changed => {
                    write.write(Marker::Left, |at| changed(old, row, at), out)
                }
                Some(old)
                    if self.view_cells == ViewCells::ChangedIfLasting && expiries.agrees_with(&Expiries::LASTING) =>
                {
                    write.write(Marker::Written, |at| changed(old, row, at), out)
                }
                _ => write.write(Marker::Written, |at| whole(old, row, at), out),
            }
            written += 1;
        }
        written
    }

    /// The keys to delete from that view.
    fn gone_keys(&self, at: usize, view: ViewId, projection: &Projection) -> BTreeSet<Key> {
        let incomplete_keys = match projection.row_owner() {
            RowOwner::InKey => &self.old.incomplete_keys[..],
            RowOwner::InCells => &[],
            RowOwner::Shared => return BTreeSet::new(),
        };
        let table = projection.table();
        let stale =
            self.stale.iter().chain(incomplete_keys).filter(|(id, key)| *id == view && key.len() == table.key_len());
        // A key that stays is not deleted: at one timestamp the delete would win.
        let goes = |key: &Key| !self.new.views[at].contains_key(key) && !self.is_held_by_another(view, key);
        let old = self.old.views[at].keys().filter(|key| goes(key)).cloned();
        old.chain(stale.map(|(_, key)| table.identity(key)).filter(goes)).collect()
    }

    fn is_held_by_another(&self, view: ViewId, key: &[Value]) -> bool {
        self.held_by_others.iter().any(|(id, held)| *id == view && key.starts_with(held))
    }

    fn plan_base(&self, out: &mut Vec<Mutation>) -> BaseWrite {
        let (base, old) = (&self.layout.base, self.old.row.as_ref());
        let trusted = self.trust > Trust::Nothing;
        let Some(new) = &self.new.row else {
            if old.is_none() && trusted && !self.replaces {
                return BaseWrite::Untouched;
            }
            out.push(delete(base, self.key, self.timestamp));
            return BaseWrite::Replaced;
        };
        let write = self.write(base, new, self.new_expiries);
        let marker = if self.replaces || self.loses_lasting_cell() { Marker::Written } else { self.marker };
        match old {
            None if trusted => write.insert(out),
            None => write.overwrite(out),
            // Cell by cell, since deleting the row would take columns that were added a moment ago.
            Some(_) if !trusted => write.write(marker, |at| new[at].clone().map_or(Cell::Null, Cell::Value), out),
            Some(old) => {
                self.plan_difference(&write, old, marker, out);
                if !self.replaces {
                    let is_changed = self.old.digest != self.new.digest;
                    let written = if is_changed { BaseWrite::Changed } else { BaseWrite::Rewritten };
                    return if out.is_empty() { BaseWrite::Untouched } else { written };
                }
            }
        }
        if marker == Marker::Written && self.new_expiries.is_uniform() {
            BaseWrite::Replaced
        } else {
            BaseWrite::Rewritten
        }
    }

    fn plan_difference(&self, write: &RowWrite<'_>, old: &Row, marker: Marker, out: &mut Vec<Mutation>) {
        let (mut cells, mut edits) = (vec![Cell::Unset; write.table.key_len()], Vec::new());
        for at in write.table.regular() {
            let (was, is) = (self.old_expiries.cell(at), self.new_expiries.cell(at));
            let has_parts = [&*was, &*is].iter().any(|cell| !matches!(cell, CellExpiry::Whole(_)));
            let is_replaced = self.replaces && *is == CellExpiry::Whole(self.new_expiries.row);
            let is_same = old[at] == write.row[at];
            let edit = old[at].as_ref().filter(|_| has_parts && !is_same && !self.replaces);
            cells.push(match edit.and_then(|old| write.edit(at, old)) {
                Some(parts) => {
                    edits.extend(parts);
                    Cell::Unset
                }
                None if is_same && was == is && !is_replaced => Cell::Unset,
                None => whole(Some(old), write.row, at),
            });
        }
        // If an element's expiry cannot be foreseen, only a readable write time will show that this commit has landed.
        let is_frozen = |at: &usize| !write.table.columns()[*at].unfrozen;
        let frozen = || write.table.regular().filter(is_frozen);
        if self.new_expiries.has_unreadable()
            && self.old.digest != self.new.digest
            && !frozen().any(|at| matches!(cells[at], Cell::Value(_)))
        {
            let size = |&at: &usize| {
                (
                    Reverse(self.new_expiries.cell(at).readable().first().copied()),
                    write.row[at].as_ref().map(Value::len),
                )
            };
            let witness = frozen().filter(|&at| write.row[at].is_some()).min_by_key(size);
            witness.into_iter().for_each(|at| cells[at] = whole(None, write.row, at));
        }
        write.write(marker, |at| cells[at].clone(), out);
        out.extend(edits);
    }

    /// Whether a row that lasts is losing the cell that shows it. It may have no marker, and would go too.
    fn loses_lasting_cell(&self) -> bool {
        let (base, Some(old), Some(new)) = (&self.layout.base, &self.old.row, &self.new.row) else { return false };
        self.new_expiries.row == Expiry::Never
            && !base.is_statics()
            && self.new_expiries.keeps_alive(base, new) < self.old_expiries.keeps_alive(base, old)
    }

    fn write<'b>(&self, table: &'b Arc<TableDef>, row: &'b Row, expiries: &'b Expiries) -> RowWrite<'b> {
        RowWrite { table, row, expiries, timestamp: self.timestamp, now: self.now }
    }
}

/// The expiries of a row's view rows, unless they are all just the row's.
fn timed(projection: &Projection, (image, expiries): (&Image, &Expiries)) -> Option<Projected> {
    let row = image.row.as_ref().filter(|_| expiries.has_own_cells())?;
    Some(projection.project_expiring(row, expiries))
}

/// The cell for a whole row. A column that was and stays null costs no tombstone.
fn whole(old: Option<&Row>, new: &Row, at: usize) -> Cell {
    match &new[at] {
        Some(value) => Cell::Value(value.clone()),
        None if old.is_some_and(|old| old[at].is_some()) => Cell::Null,
        None => Cell::Unset,
    }
}

fn changed(old: &Row, new: &Row, at: usize) -> Cell {
    if old[at] == new[at] { Cell::Unset } else { whole(Some(old), new, at) }
}

/// Deletes a row, or with a partition key its partition.
pub fn delete(table: &Arc<TableDef>, key: &[Value], timestamp: Timestamp) -> Mutation {
    Mutation { table: table.clone(), key: key.to_vec(), timestamp, change: Change::Delete }
}
