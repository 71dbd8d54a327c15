//! One state of a base row, with its view rows.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Contributions, Layout, ViewId, ViewKeys, ViewRows};
use crate::{
    error::{Error, ErrorKind, Result},
    model::{Key, Row, TableDef, Value},
};

/// A base row, or its absence, and what follows from it.
#[derive(Debug)]
pub struct Image {
    /// The row.
    pub row: Option<Row>,
    /// Its rows in each of [`Layout::kept`].
    pub views: Vec<ViewRows>,
    /// What it adds to each of [`Layout::totals`].
    pub totals: Vec<Contributions>,
    /// The keys under which an older release has some of those.
    pub incomplete_keys: Vec<(ViewId, Key)>,
    /// Equal for rows with equal regular cells, whichever null columns each process knows of.
    pub digest: u64,
    /// Why some view rows are missing, if any are.
    pub fault: Option<Error>,
}

impl Image {
    /// Projects `row` into every view that is kept.
    pub fn new(layout: &Layout, row: Option<Row>) -> Self {
        let (mut fault, mut incomplete_keys) = (None, Vec::new());
        let views = layout.kept().map(|(view, projection)| {
            let projected = row.as_ref().map(|row| projection.project(row)).unwrap_or_default();
            fault = fault.take().or(projected.fault);
            incomplete_keys.extend(projected.incomplete_keys.into_iter().map(|key| (view.id, key)));
            projected.rows
        });
        let views = views.collect();
        let totals = layout.totals().map(|(_, projection)| {
            let projected = row.as_ref().map(|row| projection.project(row)).unwrap_or_default();
            fault = fault.take().or(projected.fault);
            projected.contributions
        });
        Self {
            views,
            totals: totals.collect(),
            digest: digest(&layout.base, row.as_ref()),
            row,
            incomplete_keys,
            fault,
        }
    }

    /// Fails if the change from `old` shows that a view's functions read more than its `reads(..)` lists. Writers
    /// that lack those functions go by the list.
    pub fn check_declared_reads(&self, layout: &Layout, old: &Self) -> Result<()> {
        let (Some(was), Some(is), None) = (&old.row, &self.row, &old.fault) else { return Ok(()) };
        for (at, (view, _)) in layout.kept().enumerate().filter(|(_, (view, _))| view.has_known_inputs()) {
            if old.views[at] != self.views[at] && view.inputs(&layout.base).all(|input| was[input] == is[input]) {
                let changed = (0..is.len()).filter(|&column| was[column] != is[column]);
                let changed: Vec<_> =
                    changed.map(|column| format!("`{}`", layout.base.columns()[column].name)).collect();
                let reason = format!(
                    "a change to {} changes view `{}`, whose `reads(..)` lists no such column; add it, and run `sync` and `repair`",
                    changed.join(" and "),
                    view.def.name
                );
                return Err(ErrorKind::InvalidDeclaration { table: layout.base.name().into(), reason }.into());
            }
        }
        Ok(())
    }

    /// The keys of unique views that it holds, in order.
    pub fn unique_keys(&self, layout: &Layout) -> Vec<(ViewId, Key)> {
        let mut keys = Vec::new();
        for ((view, _), rows) in layout.kept().zip(&self.views) {
            keys.extend(rows.keys().filter_map(|key| Some((view.id, key[..view.def.unique_len()?].to_vec()))));
        }
        keys
    }

    /// The keys of its view rows, for a claim.
    pub fn view_keys(&self, layout: &Layout, base_key: &[Value]) -> ViewKeys {
        let mut keys = ViewKeys::default();
        for ((view, _), rows) in layout.kept().zip(&self.views) {
            keys.push(view.id, rows.keys().map(Vec::as_slice), &base_key[..layout.base.partition_len()]);
        }
        keys
    }
}

/// The digest that a mark holds of the row that it left.
pub fn digest(base: &TableDef, row: Option<&Row>) -> u64 {
    let Some(row) = row else { return 0 };
    let cells = base.regular().filter_map(|at| Some((&base.columns()[at].name, row[at].as_ref()?)));
    cells.fold(1, |sum, (name, cell)| sum.wrapping_add(xxh3_64_with_seed(cell, xxh3_64(name.as_bytes()))))
}
