//! Each rule by itself, on one row of a table `(id, a, b)` with a view keyed by `a`.
//!
//! Rows and statements are written as [`notation`](crate::plan::tests::notation) says.

mod commits;
mod expiries;
mod follow_ups;
mod lacked_views;
mod lookups;
mod rules;
mod slots;
mod stored;
mod trust;
mod unique;
mod waiting;

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::*;
use crate::{
    model::{Cell, CellTtl, Change, Mutation, Row, SECOND, StoredRow, Timestamp, Value},
    plan::{
        BaseWrite, Expiry, Image, Layout, ViewKeys, digest,
        tests::{notation::*, tables::*},
    },
};

const THIS_SECOND: i64 = 1_800_000_000;
const NOW: Timestamp = THIS_SECOND * SECOND;
const LAST_COMMIT: Timestamp = NOW - SECOND;
const LEASE: Duration = Duration::from_secs(3);
const US: u64 = 1;
const THEM: u64 = 2;
const PROCESS: ThisProcess =
    ThisProcess { id: US, doubts: 0, replay_time: Duration::from_secs(60), clock: NOW, cluster_time: NOW };

fn layout() -> Layout {
    layout_of("id | | a b", [by_a()])
}

fn row(text: &str) -> Row {
    parse_row(&layout().base, text)
}

/// A row as it is stored, an hour after it was written. The expiries of its cells count from now, and that of the
/// row cannot be read.
fn stored_row(layout: &Layout, text: &str) -> Option<StoredRow> {
    let (row, expiries) = parse_expiring_row(&layout.base, text);
    let (row, ttl) = (row?, |expiry: &Expiry| expiry.second().map(|second| second as u32));
    let ttls = layout.base.regular().map(|at| {
        row[at].as_ref().map(|_| match expiries.cell(at).readable() {
            [] => CellTtl::Unreadable,
            [whole] => CellTtl::Whole(ttl(whole)),
            parts => CellTtl::Parts(parts.iter().map(ttl).collect()),
        })
    });
    let ttls = Vec::from_iter(ttls);
    let stamp = ttls.iter().flatten().any(|ttl| *ttl != CellTtl::Unreadable).then_some(NOW - 3600 * SECOND);
    Some(StoredRow::stamped(row, stamp, ttls))
}

fn update_in(layout: Layout, old: &str, new: &str) -> Transition {
    let old = ReadRow::new(&layout, stored_row(&layout, old), [NOW; 2]);
    let new = Image::new(&layout, parse_expiring_row(&layout.base, new).0);
    Transition { layout: Arc::new(layout), key: key(&[0]), past: Past::Needed, old, new, change: NetChange::default() }
}

fn update_of(old: &str, new: &str) -> Transition {
    update_in(layout(), old, new)
}

fn update() -> Transition {
    update_of("a=1 b=1", "a=2 b=1")
}

fn as_put(row: Transition) -> Transition {
    let change = NetChange { ttl: Some(0), replaces: true, ..NetChange::default() };
    Transition { past: Past::Replaced, change, ..row }
}

fn put() -> Transition {
    as_put(update())
}

fn repair_of(row: &str) -> Transition {
    let change = NetChange { fences: true, repair: Some(Repair::default()), ..NetChange::default() };
    Transition { change, ..update_of(row, row) }
}

fn contention() -> Contention {
    Contention::new(US, LEASE, RivalLeases::default())
}

/// Our claim at `NOW`, which has yet to look.
fn own(contention: &mut Contention, row: &Transition) -> OwnClaim {
    contention.claim_row(10, (NOW, 0), Slot::row(&row.layout.base, &row.key).unwrap(), row, NOW).unwrap()
}

/// Our claim after a look that shows it among `others`.
fn own_among(row: &Transition, mut others: SlotContents) -> OwnClaim {
    let mut own = own(&mut contention(), row);
    others.pending.push(own.claim.clone());
    own.look(others);
    own
}

/// Another process's claim to leave `a = 9`. Its timestamp and its rank are this far from ours.
fn rival(timestamp: Timestamp, rank: Timestamp) -> Claim {
    let theirs = update_of("a=1 b=1", "a=9 b=1");
    Claim {
        id: 20,
        process: THEM,
        timestamp: NOW + timestamp,
        rank: (NOW + rank, 0),
        ..own(&mut contention(), &theirs).claim
    }
}

fn pending(rival: Claim) -> SlotContents {
    SlotContents { pending: vec![rival], ..SlotContents::default() }
}

/// A slot whose last commit was another process's, a second ago, and left `left`.
fn committed(left: &str, base: BaseWrite) -> SlotContents {
    let claim = rival(-SECOND, -SECOND);
    let (digest, detail) = (
        digest(&layout().base, parse_expiring_row(&layout().base, left).0.as_ref()),
        MarkDetail { base, ..MarkDetail::default() },
    );
    SlotContents {
        mark: Some(Mark { digest, detail, ..Mark::of(&claim, 0) }),
        committed: Some(claim),
        ..SlotContents::default()
    }
}

fn with_mark(mut slot: SlotContents, change: impl FnOnce(&mut Mark)) -> SlotContents {
    change(slot.mark.as_mut().unwrap());
    slot
}

/// The same, if the last commit was one of ours that ended as unknown.
fn doubted(slot: SlotContents) -> SlotContents {
    with_mark(slot, |mark| (mark.process, mark.doubts) = (US, 7))
}

/// The same, if the last commit was one of ours that was acknowledged.
fn acknowledged(slot: SlotContents) -> SlotContents {
    with_mark(slot, |mark| mark.process = US)
}

/// The mark that a mutation writes.
fn written_mark(mutation: &Mutation) -> Mark {
    let Change::Update { cells, .. } = &mutation.change else { panic!("{mutation:?}") };
    let [Cell::Null, Cell::Value(mark)] = &cells[..] else { panic!("{cells:?}") };
    Mark::decode(mark).unwrap()
}

/// A look that is sent `after` the instant `start`, and takes a millisecond.
fn look(start: Instant, after: Duration) -> Look {
    Look { began: start + after, ended: start + after + MILLISECOND }
}

const MILLISECOND: Duration = Duration::from_millis(1);
