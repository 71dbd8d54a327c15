//! The requests of a commit: the changes of a round's rows with their marks.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    delivery::{CommitRequest, Logging},
    permitted::PermittedTable,
    pieces::Pieces,
    placed_claims::Placing,
    queued::Atomicity,
    row::ClaimedRow,
    unclaimed::UnclaimedRow,
};
use crate::{
    error::{ErrorKind, Result},
    model::{Mutability, Mutation},
    plan::{BaseWrite, ViewCounts},
    protocol::{self, Claim, Fill, Reach, RowCommit},
};

/// A commit that the server will take.
pub(super) struct Commit {
    /// Whether it writes a base row under a claim that says it will not.
    pub outreaches: bool,
    /// Its size as a share of that at which the server warns.
    pub fullness: f64,
    requests: Requests,
    /// The claims that list deleted keys for the marks.
    listings: Vec<(usize, Claim)>,
    /// For each row that changes views, how many rows of each it writes and deletes.
    counts: Vec<(PermittedTable, ViewCounts)>,
}

enum Requests {
    One(CommitRequest),
    Pieces(Pieces),
}

impl Commit {
    /// `leftovers` are deletes that go along, and `unclaimed` the rows of immutable tables.
    pub fn new(
        rows: &[ClaimedRow],
        leftovers: &[Mutation],
        unclaimed: &[UnclaimedRow],
        atomicity: Atomicity,
    ) -> Result<Self> {
        // Pieces that are cut short are finished row by row, and by a fence, which an immutable table cannot have.
        let is_mutable = |row: &ClaimedRow| row.table.layout.mutability == Mutability::Mutable;
        let may_be_cut = atomicity == Atomicity::EachAlone && rows.iter().all(is_mutable);
        let mut commit = Self::filled(rows, leftovers, unclaimed, Fill::Thorough);
        for fill in [Fill::Least].into_iter().chain(may_be_cut.then_some(Fill::InPieces)) {
            if commit.as_ref().is_err_and(|error| matches!(error.kind(), ErrorKind::BatchTooLarge { .. })) {
                commit = Self::filled(rows, leftovers, unclaimed, fill);
            }
        }
        commit
    }

    fn filled(rows: &[ClaimedRow], leftovers: &[Mutation], unclaimed: &[UnclaimedRow], fill: Fill) -> Result<Self> {
        let (mut changes, mut listings, mut counts) = (Vec::new(), Vec::new(), Vec::new());
        let (mut row_marks, mut key_marks, mut outreaches) = (Vec::new(), Vec::new(), false);
        for (at, row) in rows.iter().enumerate() {
            let process = row.table.this_process();
            let RowCommit { mut planned, mark, listing } =
                protocol::plan_commit(&row.transition, &row.own, &row.key_rights, &process, fill)?;
            if changes.is_empty() {
                changes = planned.mutations;
            } else {
                changes.append(&mut planned.mutations);
            }
            row_marks.push(mark);
            listings.extend(listing.map(|listing| (at, listing)));
            counts.extend((!planned.counts.is_empty()).then(|| (row.table.clone(), planned.counts)));
            outreaches |= row.own.claim.reach == Reach::Views && planned.base != BaseWrite::Untouched;
            for claimed in &row.unique_keys {
                let (mark, sweep) = claimed.key.plan_commit(&claimed.own, &process);
                key_marks.extend(mark);
                changes.extend(sweep);
            }
        }
        changes.extend_from_slice(leftovers);
        for UnclaimedRow { table, planned } in unclaimed {
            changes.extend_from_slice(&planned.mutations);
            counts.push((table.clone(), planned.counts.clone()));
        }

        let table = &rows[0].table;
        if fill == Fill::InPieces {
            let pieces = Pieces::new(table, changes, [key_marks, row_marks])?;
            listings.iter_mut().for_each(|(_, listing)| listing.lease_millis += pieces.extra_time.as_millis() as u32);
            return Ok(Self {
                outreaches,
                fullness: f64::INFINITY,
                requests: Requests::Pieces(pieces),
                listings,
                counts,
            });
        }
        let logging =
            if !counts.is_empty() || rows.iter().any(|row| row.table.layout.base.name() != table.layout.base.name()) {
                Logging::Needed
            } else if rows.iter().filter(|row| !row.table.layout.base.is_statics()).count() > 1 {
                Logging::IfItFits
            } else {
                Logging::Needless
            };
        changes.extend(row_marks.into_iter().chain(key_marks));
        let request = CommitRequest::new(table, changes, logging)?;
        let fullness = request.size() as f64 / table.cluster.limits.batch_warn as f64;
        Ok(Self { outreaches, fullness, requests: Requests::One(request), listings, counts })
    }

    /// If it goes in pieces, how much longer than a lease that may take.
    pub fn time_for_pieces(&self) -> Option<Duration> {
        if let Requests::Pieces(pieces) = &self.requests { Some(pieces.extra_time) } else { None }
    }

    /// The further claims that must stand before it is sent.
    pub fn listings<'a>(&'a self, rows: &'a [ClaimedRow]) -> Vec<Placing<'a>> {
        self.listings.iter().map(|(at, listing)| (&rows[*at].table, &rows[*at].own.slot, listing)).collect()
    }

    /// Sends the commit of these rows. An error has its outcome.
    pub async fn send(&self, rows: &[ClaimedRow], deadline: Instant) -> Result<()> {
        match &self.requests {
            Requests::One(request) => request.send(&rows[0].table, deadline).await?,
            Requests::Pieces(pieces) => Box::pin(pieces.send(&rows[0].table, deadline)).await?,
        }
        self.counts.iter().for_each(|(table, counts)| table.count_view_changes(counts));
        Ok(())
    }
}
