//! One row's share of a commit, and whether a commit that was slow can be reported as a success.

use std::time::Duration;

use super::{
    claim::{Claim, ClaimKey},
    contents::{Freshness, SlotContents},
    lacked_views::check_lacked_views,
    mark::Mark,
    new_expiries::{expires_as_one, new_expiries},
    own_claim::OwnClaim,
    process::ThisProcess,
    transition::Transition,
    trust::{marker_against_rivals, trust},
    unique::KeyRights,
};
use crate::{
    error::Result,
    model::{Key, Mutation, SECOND},
    plan::{BaseWrite, Expiries, Expiry, Marker, Planned, RowChange, RowOwner, Trust, ViewCells, ViewId},
};

/// The most bytes of deleted view keys that a mark lists. More go in a claim, which counts against no batch.
const KEYS_IN_MARK: usize = 1024;

/// How far a batch goes beyond what it must hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fill {
    /// It has whole view rows and the deletes of a recent commit, so that the views are right at once.
    Thorough,
    /// It leaves those to the batch log, as it would else be too large.
    Least,
    /// It is too large even so. Its claim lists the keys that it deletes, as the base may change before they are gone.
    InPieces,
}

/// What a commit sends for one row.
#[derive(Debug)]
pub struct RowCommit {
    /// The changes to the base and the views.
    pub planned: Planned,
    /// The mark.
    pub mark: Mutation,
    /// A claim to place first, if the mark cannot list the deleted view keys itself.
    pub listing: Option<Claim>,
}

/// Every rival that `own` has seen is being passed.
pub fn plan_commit(
    row: &Transition,
    own: &OwnClaim,
    rights: &KeyRights,
    process: &ThisProcess,
    fill: Fill,
) -> Result<RowCommit> {
    let (layout, slot, change, now) = (&*row.layout, &own.seen, &row.change, process.cluster_time / SECOND);
    let freshness = row.old.freshness(slot, process.cluster_time);
    let trust = trust(row, slot, freshness, process);

    let mut old_expiries = row.old.expiries(slot, process.cluster_time);
    if layout.base.is_statics() {
        old_expiries.know(Expiry::Never);
    }
    let marker = if trust == Trust::Nothing { marker_against_rivals(row, slot, &old_expiries) } else { Marker::Left };
    let mut new_expiries = new_expiries(row, &old_expiries, marker, now)?;
    if trust == Trust::Nothing {
        // Where the table does not say that rows expire, the guess is the one that cannot lose an element.
        new_expiries.guess_unreadable(if new_expiries.is_guess && layout.default_ttl == 0 {
            Expiry::Never
        } else {
            new_expiries.row
        });
    }
    // A row that is known to expire as a whole is written as a whole, so that all its copies go in one instant.
    let is_written = row.old.image.digest != row.new.digest || trust < Trust::Everything && change.repair.is_none();
    let is_renewed = change.ttl.is_some() || is_written && expires_as_one(&new_expiries);

    // A view row that passes between base rows is deleted only under a claim on its key.
    let is_passed_on =
        |id| layout.kept().any(|(view, projection)| view.id == id && projection.row_owner() == RowOwner::InCells);
    let mut stale = stale_keys(row, slot, process, fill);
    stale.retain(|(view, _)| !is_passed_on(*view));
    stale.extend_from_slice(&rights.deletes);
    let had_whole_view_rows = slot.mark.as_ref().is_some_and(|mark| proves_whole_view_rows(mark, row, process));
    let view_cells = match fill {
        Fill::Least | Fill::InPieces => ViewCells::Changed,
        Fill::Thorough if had_whole_view_rows => ViewCells::ChangedIfLasting,
        Fill::Thorough => ViewCells::All,
    };
    let mut planned = RowChange {
        layout,
        key: &row.key,
        old: &row.old.image,
        old_expiries: &old_expiries,
        new: &row.new,
        new_expiries: &new_expiries,
        timestamp: own.claim.timestamp,
        now,
        replaces: change.replaces || is_renewed && !layout.base.is_statics(),
        marker,
        trust,
        view_cells,
        held_by_others: &rights.held_by_others,
        stale: &stale,
    }
    .plan();
    if planned.base != BaseWrite::Untouched {
        check_lacked_views(row, slot, freshness, trust, [&old_expiries, &new_expiries])?;
    }

    let (mut mark, mut listing) = (Mark::of(&own.claim, process.doubts), None);
    let life = mark.describe(layout, &row.new, &new_expiries, now);
    mark.detail.base = planned.base;
    let view_rows: usize = row.new.views.iter().map(|rows| rows.len()).sum();
    let written: usize = planned.counts.iter().map(|(_, written, _)| written).sum();
    mark.detail.has_whole_view_rows = (had_whole_view_rows || view_cells == ViewCells::All && written == view_rows)
        && new_expiries.agrees_with(&Expiries::LASTING)
        && rights.held_by_others.is_empty()
        && layout.lacking().next().is_none();
    match std::mem::take(&mut planned.deleted) {
        deleted if deleted.size() <= KEYS_IN_MARK && fill != Fill::InPieces => mark.deleted = deleted,
        deleted => listing = Some(own.claim.listing_deletes(deleted)),
    }
    Ok(RowCommit { planned, mark: mark.place(layout, &own.slot, process.clock, life), listing })
}

/// Whether each view is known to have all that the old row gives it. Some cells of a row that is not there would make
/// one that the base never called for.
fn proves_whole_view_rows(mark: &Mark, row: &Transition, process: &ThisProcess) -> bool {
    mark.detail.has_whole_view_rows
        && process.has_seen_acknowledged(mark)
        && (mark.epoch, mark.digest) == (row.layout.epoch, row.old.image.digest)
}

/// Whether a commit can write just the difference. If not, a repair of the row would let the next one.
pub fn is_fully_trusted(row: &Transition, own: &OwnClaim, process: &ThisProcess) -> bool {
    trust(row, &own.seen, row.old.freshness(&own.seen, process.cluster_time), process) == Trust::Everything
}

/// The view keys that may hold a row and are not the old row's.
pub fn stale_keys(row: &Transition, slot: &SlotContents, process: &ThisProcess, fill: Fill) -> Vec<(ViewId, Key)> {
    let freshness = row.old.freshness(slot, process.cluster_time);
    let is_missed = !matches!(freshness, Freshness::Current | Freshness::Aged) || row.old.image.fault.is_some();
    let missed = slot.committed.iter().filter(|_| is_missed);
    // A retry of a write that timed out, and a delete, finish what that write began.
    let repeated = slot.mark.as_ref().filter(|mark| {
        let is_repeat = row.change.replaces && (row.new.row.is_none() || mark.digest == row.new.digest);
        fill == Fill::Thorough && (process.may_have_doubted(mark) || is_repeat && process.may_be_landing(mark))
    });
    let listed = slot.pending.iter().chain(missed).map(|claim| &claim.keys).chain(repeated.map(|mark| &mark.deleted));
    let strays = row.change.repair.iter().flat_map(|repair| repair.strays.iter().cloned());
    listed.flat_map(|keys| keys.unpack(&row.key)).chain(strays).collect()
}

/// Whether others may have taken a writer for dead by the time that its commit is acknowledged. A monotonic clock
/// stands still while a machine is suspended, so the age of its claims is measured on the wall clock too.
pub fn has_outlasted_lease(monotonic_age: Duration, wall_age: Duration, lease: Duration) -> bool {
    monotonic_age.max(wall_age) >= lease.mul_f64(0.9)
}

/// Whether one of them may have gone on without seeing its commit. Any that did claimed above it first.
pub fn is_overtaken(claim: ClaimKey, slot: &SlotContents) -> bool {
    slot.newest() > Some(claim.timestamp)
}
