//! Taking batches through their rounds. Those that wait for the same row share a round, as single writes do.

use std::{collections::BTreeMap, sync::Arc};

use futures::FutureExt;
use tokio::{
    runtime::{self, Handle},
    time::Instant,
};

use super::{
    queue::{Queues, Turn},
    queued::{Admission, Answers, Atomicity, QueuedRow, answer_all},
    round::Round,
    unclaimed::UnclaimedWrite,
};
use crate::{
    error::Result,
    merging::{Merging, Waiting},
    protocol::Slot,
};

/// The most batches in one round. The size at which the server warns is usually reached first.
const MERGED: usize = 64;

/// The batches that wait for each busy row of one table. A round runs on its callers' runtime.
#[derive(Default)]
pub(super) struct WaitingBatches(Merging<(Slot, runtime::Id), QueuedBatch>);

/// A batch on its way.
pub(super) struct QueuedBatch {
    /// By table and then by slot. Every batch takes its rows in this order, so none waits for another in a circle.
    pub rows: Vec<(QueuedRow, RowAccess)>,
    pub unclaimed: Vec<UnclaimedWrite>,
    pub deadline: Instant,
}

/// What it takes to get the turn on a row.
#[derive(Clone)]
pub(super) struct RowAccess {
    pub queues: Arc<Queues>,
    pub waiting: Arc<WaitingBatches>,
    pub admission: Admission,
}

impl QueuedBatch {
    /// Runs its round, or leaves that to the task of the first row that it finds busy.
    pub async fn run(self) {
        let (can_share, mut turns) = (self.can_share(), Vec::new());
        for (row, access) in &self.rows {
            if can_share && access.queues.is_busy(&row.slot) {
                let (key, waiting) = ((row.slot.clone(), Handle::current().id()), access.waiting.clone());
                return waiting.0.push(key, self, &waiting, |_, batches| serve(batches).boxed());
            }
            match access.take_turn(&row.slot, self.deadline).await {
                Ok(turn) => turns.push(turn),
                Err(error) => return self.answer(Err(error)),
            }
        }
        let rows: Vec<_> = self.rows.into_iter().map(|(row, _)| row).collect();
        let result = Round::new(&rows, Atomicity::OneBatch).with_unclaimed(&self.unclaimed).run().await;
        answer_all(rows, result);
    }

    /// A round cannot take back what a failed batch did to static columns, or plan its unclaimed writes apart.
    fn can_share(&self) -> bool {
        self.unclaimed.is_empty() && self.rows.iter().all(|(row, _)| row.io.cache.layout().base.statics().is_empty())
    }

    fn answer(self, result: Result<Answers>) {
        answer_all(self.rows.into_iter().map(|(row, _)| row), result);
    }
}

impl RowAccess {
    async fn take_turn(&self, slot: &Slot, deadline: Instant) -> Result<Turn> {
        self.queues.clone().take_turn(slot.clone(), self.admission.clone(), deadline).await
    }
}

/// Each round takes as many batches as would have filled the commit of the one before.
async fn serve(waiting: &Waiting<(Slot, runtime::Id), QueuedBatch>) {
    let mut most = 1;
    loop {
        let mut groups = vec![waiting.take(most)];
        while let Some(mut batches) = groups.pop() {
            if batches.is_empty() {
                return;
            }
            let count = batches.len();
            match run_together(&mut batches).await {
                Some(fullness) => most = ((count as f64 / fullness) as usize).clamp(1, MERGED),
                None => groups.extend([batches.split_off(count / 2), batches]),
            }
        }
    }
}

/// Answers the batches, and says how full their commit was. If one of them may have failed the others, it gives `None`
/// and leaves them as they were.
async fn run_together(batches: &mut [QueuedBatch]) -> Option<f64> {
    let (mut rows, accesses): (Vec<_>, Vec<_>) = join(batches).into_iter().unzip();
    let deadline = batches.iter().map(|batch| batch.deadline).min()?;
    let atomicity = if batches.len() == 1 { Atomicity::OneBatch } else { Atomicity::SeveralBatches };
    let mut turns = Vec::new();
    let round = async {
        for (row, access) in rows.iter().zip(&accesses) {
            turns.push(access.take_turn(&row.slot, deadline).await?);
        }
        Round::new(&rows, atomicity).run().await
    };
    match round.await {
        Err(error) if !error.is_unknown() && atomicity == Atomicity::SeveralBatches => {
            part(&mut rows, batches);
            None
        }
        result => {
            let fullness = result.as_ref().ok().and_then(|answers| answers.fullness);
            answer_all(rows, result);
            Some(fullness.unwrap_or(1.0))
        }
    }
}

/// Moves the batches' writes into one list of rows, which is in the order for taking turns.
fn join(batches: &mut [QueuedBatch]) -> Vec<(QueuedRow, RowAccess)> {
    let mut joined = BTreeMap::new();
    for (number, batch) in batches.iter_mut().enumerate() {
        for (QueuedRow { io, slot, writes }, access) in &mut batch.rows {
            let empty = || (QueuedRow { io: io.clone(), slot: slot.clone(), writes: Vec::new() }, access.clone());
            let (row, _) = joined.entry((io.cache.table().to_owned(), slot.clone())).or_insert_with(empty);
            writes.iter_mut().for_each(|write| write.batch = number);
            row.writes.append(writes);
        }
    }
    joined.into_values().collect()
}

/// The reverse of [`join`].
fn part(joined: &mut [QueuedRow], batches: &mut [QueuedBatch]) {
    for (number, batch) in batches.iter_mut().enumerate() {
        for (row, _) in &mut batch.rows {
            let same = joined.iter_mut().find(|other| Arc::ptr_eq(&other.io, &row.io) && other.slot == row.slot);
            row.writes
                .extend(same.into_iter().flat_map(|same| same.writes.extract_if(.., |write| write.batch == number)));
        }
    }
}
