//! Several writes in one round, which runs once it has the turn on all their rows.

use std::{collections::BTreeMap, sync::Arc};

use futures::future::join_all;
use tokio::{
    sync::{mpsc, oneshot},
    time::Instant,
};
use tracing::Instrument;

use super::{
    batch_rounds::{QueuedBatch, RowAccess},
    closure::{self, Closure, PATIENCE},
    intent::{Reply, Write},
    queued::{Answer, QueuedRow, QueuedWrite, ended},
    unclaimed::{self, UnclaimedWrite},
    writer::Writer,
};
use crate::{
    error::{ErrorKind, Result},
    model::{Row, TableDef},
    protocol::Slot,
    telemetry::Operation,
};

/// The most writes in one batch. The server's limit on its size is reached far sooner.
const MAX_WRITES: usize = 1000;

/// One write of a batch, with its table.
pub type Member = (Arc<Writer>, Write);

/// Applies the writes in one logged batch, or none of them. `change` runs the closure of the update at a position,
/// which aborts the batch with an `E`.
pub async fn batch<E: Send>(
    members: Vec<Member>,
    change: impl FnMut(usize, &Arc<TableDef>, Row) -> Result<Result<Row, E>> + Send,
) -> Result<Result<(), E>> {
    let (Some((first, _)), began) = (members.first(), Instant::now()) else { return Ok(Ok(())) };
    let result = run(&members, first.context().deadline(), change).instrument(first.span(Operation::Batch)).await;
    first.report(Operation::Batch, began, result)
}

async fn run<E: Send>(
    members: &[Member],
    deadline: Instant,
    mut change: impl FnMut(usize, &Arc<TableDef>, Row) -> Result<Result<Row, E>> + Send,
) -> Result<Result<(), E>> {
    if members.len() > MAX_WRITES {
        let reason =
            format!("the batch has {} writes and the limit is {MAX_WRITES}; use `load` for bulk", members.len());
        return Err(ErrorKind::InvalidArgument(reason).into());
    }
    if members.len() > 1 {
        members.iter().try_for_each(|(writer, _)| writer.cache().check_can_batch())?;
    }
    let (mut claimed, mut unclaimed) = (Vec::new(), Vec::new());
    let mut admissions = BTreeMap::new();
    for (index, (writer, write)) in members.iter().enumerate() {
        let slot = writer.slot_for(write)?;
        if unclaimed::permit(&writer.queues.io, write).await?.is_none() {
            claimed.push((index, slot));
            continue;
        }
        unclaimed.push((writer.queues.io.clone(), write.clone()));
        admissions.insert(writer.cache().table(), writer);
    }
    let mut admitted = Vec::new();
    for writer in admissions.into_values() {
        admitted.push(writer.admit(deadline).await?);
    }
    if claimed.is_empty() {
        return unclaimed::write_batch(&unclaimed, deadline).await.map(Ok);
    }
    let mut patience = PATIENCE;
    loop {
        let (questions, asked) = mpsc::channel(1);
        let answers = submit(members, &claimed, unclaimed.clone(), deadline, |index| Closure {
            questions: questions.clone(),
            index,
            patience,
        })
        .await?;
        // A round that other batches share may run the closures again after an abort.
        let mut aborts = BTreeMap::new();
        let answers = closure::serve(asked, join_all(answers), |index, base, row| {
            aborts.remove(&index);
            Ok(change(index, base, row)?.map_err(|abort| aborts.insert(index, abort)).ok())
        })
        .await;
        // If any member failed or gave way, all have that answer.
        if let Some(results) = answers.into_iter().map(ended).collect::<Option<Vec<_>>>() {
            let is_aborted = matches!(results.into_iter().next().transpose()?, Some(Reply::Aborted));
            return Ok(aborts.into_values().next().filter(|_| is_aborted).map_or(Ok(()), Err));
        }
        patience *= 2;
    }
}

/// Starts the batch's task, so that a caller that goes away leaves no claim behind. `claimed` has the position and
/// slot of each member that needs claims.
async fn submit(
    members: &[Member],
    claimed: &[(usize, Slot)],
    unclaimed: Vec<UnclaimedWrite>,
    deadline: Instant,
    closure: impl Fn(usize) -> Closure,
) -> Result<Vec<oneshot::Receiver<Answer>>> {
    let mut answers = Vec::new();
    let mut by_table = BTreeMap::new();
    for (index, slot) in claimed {
        let (writer, write) = &members[*index];
        let (_, rows) = by_table.entry(writer.cache().table()).or_insert((writer, BTreeMap::<_, Vec<_>>::new()));
        let writes = rows.entry(slot.clone()).or_default();
        let (write, answer) = QueuedWrite::new(write.clone(), deadline, Some(closure(*index)));
        writes.push(write);
        answers.push(answer);
    }
    let mut rows = Vec::new();
    for (writer, table_rows) in by_table.into_values() {
        let (queues, waiting) = (writer.queues.clone(), writer.waiting_batches.clone());
        let access = RowAccess { queues, waiting, admission: writer.admit(deadline).await? };
        for (slot, writes) in table_rows {
            rows.push((QueuedRow { io: writer.queues.io.clone(), slot, writes }, access.clone()));
        }
    }
    tokio::spawn(QueuedBatch { rows, unclaimed, deadline }.run().in_current_span());
    Ok(answers)
}
