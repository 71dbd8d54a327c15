//! When a row and each of its cells expire.

use std::{borrow::Cow, collections::BTreeSet};

use super::parts;
use crate::model::{CellTtl, Row, StoredRow, TableDef};

/// When something expires.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Expiry {
    /// At the start of this second since 1970, on the cluster's clock.
    At(i64),
    /// It lasts.
    Never,
}

impl Expiry {
    /// That of a write in the second `now` with this TTL, of which 0 is for ever.
    pub fn after(now: i64, ttl: u32) -> Self {
        if ttl == 0 { Self::Never } else { Self::At(now + i64::from(ttl)) }
    }

    /// The TTL that gives it to a write in the second `now`. One that has passed gets the shortest.
    pub fn ttl(self, now: i64) -> u32 {
        self.second().map_or(0, |at| at.saturating_sub(now).clamp(1, u32::MAX.into()) as u32)
    }

    /// Its second, unless it never comes.
    pub fn second(self) -> Option<i64> {
        if let Self::At(second) = self { Some(second) } else { None }
    }
}

impl From<Option<i64>> for Expiry {
    fn from(second: Option<i64>) -> Self {
        second.map_or(Self::Never, Self::At)
    }
}

/// When a cell expires.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CellExpiry {
    /// All at once.
    Whole(Expiry),
    /// Each element or field at a time of its own. They are not all equal.
    Parts(Vec<Expiry>),
    /// The server does not tell. Where it must be written, it is taken to expire with its row.
    Unreadable,
}

impl CellExpiry {
    /// That of a cell whose parts have these.
    pub(super) fn of_parts(parts: Vec<Expiry>) -> Self {
        match parts.first() {
            Some(&first) if parts.iter().any(|part| *part != first) => Self::Parts(parts),
            first => Self::Whole(first.copied().unwrap_or(Expiry::Never)),
        }
    }

    /// Those that are known.
    pub fn readable(&self) -> &[Expiry] {
        match self {
            Self::Whole(expiry) => std::slice::from_ref(expiry),
            Self::Parts(parts) => parts,
            Self::Unreadable => &[],
        }
    }

    /// That of the part at `index`, if it is known.
    pub(super) fn part(&self, index: usize) -> Option<Expiry> {
        if let Self::Whole(expiry) = self { Some(*expiry) } else { self.readable().get(index).copied() }
    }

    /// The same, with nothing later than `latest`.
    pub(super) fn until(&self, latest: Expiry) -> Self {
        match self {
            Self::Unreadable if latest == Expiry::Never => Self::Unreadable,
            Self::Unreadable => Self::Whole(latest),
            _ => Self::of_parts(self.readable().iter().map(|&part| part.min(latest)).collect()),
        }
    }
}

/// When a row and each of its cells expire.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expiries {
    /// When the row is gone. No cell is later.
    pub row: Expiry,
    /// Whether that is a guess. A row lasts as long as its marker or any cell, and CQL cannot read the marker.
    pub is_guess: bool,
    /// By position in the table. A cell that has no entry is null or expires with the row.
    pub(super) cells: Vec<Option<CellExpiry>>,
}

impl Expiries {
    /// Those of a row that lasts, with all its cells.
    pub const LASTING: Self = Self::uniform(Expiry::Never);

    /// Those of a row that expires all at once.
    pub const fn uniform(row: Expiry) -> Self {
        Self { row, is_guess: false, cells: Vec::new() }
    }

    /// What a read with stamps in the second `now` tells. The row is guessed to end with its last cell, or,
    /// if it has none, to have the table's default TTL.
    pub fn read(table: &TableDef, row: &StoredRow, now: i64, default_ttl: u32) -> Self {
        if row.cell_ttls.is_empty() && row.stamp.is_some() {
            return Self::LASTING;
        }
        let expiry = |ttl: &Option<u32>| Expiry::from(ttl.map(|ttl| now + i64::from(ttl)));
        let cells = row.cell_ttls.iter().map(|ttl| match ttl.as_ref()? {
            CellTtl::Unreadable => Some(CellExpiry::Unreadable),
            ttl => Some(CellExpiry::of_parts(ttl.readable().iter().map(expiry).collect())),
        });
        let cells = std::iter::repeat_n(None, table.key_len()).chain(cells).collect();
        let mut read = Self { row: Expiry::Never, is_guess: true, cells };
        match read.last_cell() {
            Some(last) => (read.row, read.is_guess) = (last, last != Expiry::Never),
            None => read.row = Expiry::after(now, default_ttl),
        }
        read
    }

    /// That of the cell at `position`.
    pub fn cell(&self, position: usize) -> Cow<'_, CellExpiry> {
        let own = self.cells.get(position).and_then(Option::as_ref);
        own.map_or(Cow::Owned(CellExpiry::Whole(self.row)), Cow::Borrowed)
    }

    /// Whether every cell is known to expire with the row.
    pub fn is_uniform(&self) -> bool {
        self.cells.iter().flatten().all(|cell| *cell == CellExpiry::Whole(self.row))
    }

    /// Whether any cell has an entry of its own, so that these fit no other table's row.
    pub(super) fn has_own_cells(&self) -> bool {
        self.cells.iter().any(Option::is_some)
    }

    /// Whether the server keeps the expiry of any cell to itself.
    pub fn has_unreadable(&self) -> bool {
        self.cells.contains(&Some(CellExpiry::Unreadable))
    }

    /// Whether the row and each cell expire when those of `other` do.
    pub fn agrees_with(&self, other: &Self) -> bool {
        (self.row, self.is_guess) == (other.row, other.is_guess)
            && (0..self.cells.len().max(other.cells.len())).all(|at| self.cell(at) == other.cell(at))
    }

    /// The earliest expiry that was read from a cell.
    pub fn first_cell(&self) -> Option<Expiry> {
        self.cells.iter().flatten().flat_map(CellExpiry::readable).copied().min()
    }

    /// The latest.
    pub fn last_cell(&self) -> Option<Expiry> {
        self.cells.iter().flatten().flat_map(CellExpiry::readable).copied().max()
    }

    /// The seconds at which a cell, or a part of one, expires while the row may go on.
    pub fn seconds(&self) -> BTreeSet<i64> {
        let parts = self.cells.iter().flatten().flat_map(CellExpiry::readable);
        parts.filter(|&&part| self.is_guess || part < self.row).filter_map(|part| part.second()).collect()
    }

    /// What is left of `row` in this second, if the row goes on.
    pub fn row_at(&self, table: &TableDef, row: &Row, second: i64) -> Row {
        let is_left = |expiry: &Expiry| *expiry > Expiry::At(second);
        let cells = row.iter().zip(table.columns()).enumerate().map(|(at, (cell, column))| match self.cells.get(at) {
            Some(Some(CellExpiry::Whole(expiry))) if !is_left(expiry) => None,
            Some(Some(CellExpiry::Parts(expiries))) => {
                let parts = parts::split(&column.ty, cell.as_ref()?).into_iter().zip(expiries);
                let left: Vec<_> = parts.filter(|(_, expiry)| is_left(expiry)).map(|(part, _)| part).collect();
                (!left.is_empty()).then(|| parts::join(&column.ty, &left))
            }
            _ => cell.clone(),
        });
        cells.collect()
    }

    /// The same, with nothing later than `latest`.
    pub(super) fn until(&self, latest: Expiry) -> Self {
        let cells = self.cells.iter().map(|cell| Some(cell.as_ref()?.until(latest))).collect();
        Self { row: self.row.min(latest), is_guess: self.is_guess && self.row < latest, cells }
    }

    /// Takes the row to expire at `row`, which is no guess.
    pub fn know(&mut self, row: Expiry) {
        (self.row, self.is_guess) = (row, false);
    }

    /// Takes the cells whose expiry cannot be read to expire with the row.
    pub fn drop_unreadable(&mut self) {
        self.cells.iter_mut().for_each(|cell| _ = cell.take_if(|cell| *cell == CellExpiry::Unreadable));
    }

    /// Gives the cells whose expiry cannot be read this one, as they must be written again.
    pub fn guess_unreadable(&mut self, expiry: Expiry) {
        for cell in self.cells.iter_mut().flatten().filter(|cell| **cell == CellExpiry::Unreadable) {
            *cell = CellExpiry::Whole(expiry);
            self.row = self.row.max(expiry);
        }
    }

    /// Moves each expiry to the nearest of `known` that is within `slack` seconds. A TTL is rounded each time
    /// that it is read and written, so a cell that is rewritten without rest would else never expire.
    pub fn snap(&mut self, known: &[i64], slack: u64) {
        let snap = |expiry: &Expiry| {
            let nearest = |at: i64| known.iter().copied().min_by_key(|known| known.abs_diff(at));
            expiry.second().map(|at| nearest(at).filter(|known| known.abs_diff(at) <= slack).unwrap_or(at)).into()
        };
        for cell in self.cells.iter_mut().flatten().filter(|cell| **cell != CellExpiry::Unreadable) {
            *cell = CellExpiry::of_parts(cell.readable().iter().map(snap).collect());
        }
        self.row = self.last_cell().unwrap_or(self.row);
    }

    /// Gives the row and its cells a new expiry. Those at the positions `spared` keep any that is earlier.
    pub fn renew(&mut self, row: Expiry, spared: &[usize]) {
        let cells = std::mem::take(&mut self.cells).into_iter().enumerate();
        let cells = cells.map(|(at, cell)| Some(cell.filter(|_| spared.contains(&at))?.until(row)));
        *self = Self { cells: if spared.is_empty() { Vec::new() } else { cells.collect() }, ..Self::uniform(row) };
    }

    /// Follows a change of the row from `old` to `new`. A cell, element, key or field that was there keeps its
    /// expiry, and a new one gets the row's. Gives the positions of the columns that have such a new one.
    pub fn follow(&mut self, table: &TableDef, old: &Row, new: &Row) -> Vec<usize> {
        let mut gained = Vec::new();
        for at in table.regular().filter(|&at| old[at] != new[at]) {
            let column = &table.columns()[at];
            let expiry = match (&old[at], &new[at]) {
                (_, None) => None,
                (None, _) => {
                    gained.push(at);
                    None
                }
                (Some(_), Some(_)) if !column.unfrozen => continue,
                // What is known to expire all at once has nothing to keep apart.
                _ if self.cells.is_empty() && !self.is_guess => continue,
                (Some(old), Some(new)) => {
                    let was = self.cell(at);
                    let parts = parts::origins(&column.ty, old, new).into_iter().map(|origin| {
                        gained.extend(origin.is_none().then_some(at));
                        origin.and_then(|index| was.part(index)).unwrap_or(self.row)
                    });
                    let expiry = CellExpiry::of_parts(parts.collect());
                    let is_unreadable = *was == CellExpiry::Unreadable;
                    // What cannot be read cannot be kept, so a part that must be written again counts as new.
                    gained.extend((is_unreadable && parts::rewrites_any(&column.ty, old, new)).then_some(at));
                    Some(if is_unreadable { CellExpiry::Unreadable } else { expiry })
                }
            };
            if let Some(cell) = self.cells.get_mut(at) {
                *cell = expiry;
            }
        }
        gained
    }

    /// Whether a new cell can be given the row's expiry. Cells that all expire may be a session or the tokens of
    /// a lasting row, and a row with none may have had any TTL. The guess is safe where the table's default agrees.
    pub fn is_safe_for_new_cells(&self, default_ttl: u32) -> bool {
        !self.is_guess || self.last_cell().is_some() == (default_ttl > 0)
    }

    /// How surely the cells of `row` keep it for ever without a marker.
    pub fn keeps_alive(&self, table: &TableDef, row: &Row) -> KeepsAlive {
        let cells = table.regular().filter(|&at| row[at].is_some()).map(|at| match &*self.cell(at) {
            CellExpiry::Unreadable => KeepsAlive::Perhaps,
            cell if cell.readable().contains(&Expiry::Never) => KeepsAlive::Yes,
            _ => KeepsAlive::No,
        });
        cells.max().unwrap_or(KeepsAlive::No)
    }
}

/// Whether a row has a cell that lasts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum KeepsAlive {
    /// All that it has expire.
    No,
    /// It has one whose expiry cannot be read.
    Perhaps,
    /// It has.
    Yes,
}
