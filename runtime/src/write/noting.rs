//! Noting a round's follow-ups in the journal before its commit, and handing them over afterwards.

use futures::future::try_join_all;
use tokio::{sync::oneshot, time::Instant};

use super::{
    journal::{Committed, Note, Origin},
    row::ClaimedRow,
};
use crate::{
    error::{Outcome, Result},
    protocol::{self, FollowUp, Owed},
    schema::lifecycle,
};

/// Gives a note to each row whose change must be followed up.
pub(super) async fn note_follow_ups(rows: &mut [ClaimedRow], origin: Origin, deadline: Instant) -> Result<()> {
    for row in rows {
        let follow_ups = protocol::follow_ups(&row.transition);
        if !follow_ups.is_empty() {
            row.note = Some(note(row, follow_ups, origin, deadline).await?);
        }
    }
    Ok(())
}

/// Writes the notes that the rows have.
pub(super) async fn write_notes(rows: &[ClaimedRow], deadline: Instant) -> Result<()> {
    let writes = rows.iter().filter_map(|row| Some(write(row, row.note.as_ref()?, deadline)));
    try_join_all(writes.collect::<Vec<_>>()).await.map(drop)
}

/// Writes a note for each row that has none, so that a commit in pieces is finished if this process dies.
pub(super) async fn note_pieces(rows: &mut [ClaimedRow], origin: Origin, deadline: Instant) -> Result<()> {
    let lacks_note = |row: &&mut ClaimedRow| row.note.is_none() && !row.table.layout.base.is_statics();
    for row in rows.iter_mut().filter(lacks_note).filter(|_| origin != Origin::Fence) {
        let note = note(row, Vec::new(), origin, deadline).await?;
        write(row, &note, deadline).await?;
        row.note = Some(note);
    }
    Ok(())
}

/// Says whether other processes look out for this table's journals already. If not, has them do so.
pub(super) async fn announce_large_writes(row: &ClaimedRow) -> Result<bool> {
    let cache = &row.table.io.cache;
    if cache.snapshot().definition.has_large_writes {
        return Ok(true);
    }
    lifecycle::note_large_writes(cache.context(), cache.table()).await?;
    cache.poll().await.map(|_| false)
}

/// Whether every note is in a journal that is still live.
pub(super) fn are_current(rows: &[ClaimedRow]) -> bool {
    rows.iter().flat_map(|row| &row.note).all(Note::is_current)
}

pub(super) fn bind(rows: &mut [ClaimedRow]) {
    rows.iter_mut().flat_map(|row| &mut row.note).for_each(Note::bind);
}

/// Starts the follow-ups of a commit that ended so. Each answer ends when its row's write may return.
pub(super) fn hand_over(rows: Vec<ClaimedRow>, result: &Result<()>) -> Vec<oneshot::Receiver<()>> {
    let hand_over = |ClaimedRow { table, transition, note, .. }: ClaimedRow| {
        let mut note = note?;
        let mut committed = None;
        match result.as_ref().map_err(|error| error.outcome()) {
            Ok(()) => {
                note.owed.unfenced = None;
                // A row that is known to be gone has no copy to check.
                let has_row = transition.new.row.is_some();
                note.owed.follow_ups.retain(|follow_up| has_row || !matches!(follow_up, FollowUp::CopyFromParents(_)));
                committed = Some(Committed { layout: transition.layout, image: transition.new, noted: note.noted });
            }
            Err(Outcome::NotApplied) => {
                note.cancel();
                return None;
            }
            Err(Outcome::Unknown) => {}
        }
        note.owes_anything().then(|| table.io.journal.hand_over(note, committed))
    };
    rows.into_iter().filter_map(hand_over).collect()
}

async fn note(row: &ClaimedRow, follow_ups: Vec<FollowUp>, origin: Origin, deadline: Instant) -> Result<Note> {
    let owed = Owed { since: row.table.cluster.now(), unfenced: Some(row.transition.key.clone()), follow_ups };
    row.table.io.journal.note(owed, origin, row.table.cluster, deadline).await
}

async fn write(ClaimedRow { table, .. }: &ClaimedRow, note: &Note, deadline: Instant) -> Result<()> {
    table.io.write_partition(vec![note.place(&table.layout)], table.cluster.limits, deadline).await
}
