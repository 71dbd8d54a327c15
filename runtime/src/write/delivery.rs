//! Sending a batch, and saying honestly what became of it.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::permitted::PermittedTable;
use crate::{
    catalog,
    error::{Error, ErrorKind, Outcome, Result},
    model::{Mutability, Mutation, batch_size},
    plan::{self, MAX_PARTITION_BATCH},
    protocol,
    store::{Backoff, BatchLog, Fault, group::Mutations},
};

/// How much a batch needs the batch log, which the server keeps only for several partitions.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Logging {
    /// It changes one row of one table.
    Needless,
    /// It changes several rows of one table. Within a partition a replica takes all of them or none, and
    /// only read repair can part them.
    IfItFits,
    /// It changes several tables.
    Needed,
}

/// A batch that the server will take.
pub(super) struct CommitRequest {
    mutations: Mutations,
    spans_partitions: bool,
}

impl CommitRequest {
    pub fn new(table: &PermittedTable, mut mutations: Vec<Mutation>, logging: Logging) -> Result<Self> {
        let mut spans_partitions = plan::spans_partitions(&mutations) || table.cluster.limits.splits(&mutations);
        if logging != Logging::Needless && !spans_partitions {
            let filler = match table.layout.mutability {
                Mutability::Mutable => protocol::second_partition(&table.layout, &mutations[0]),
                Mutability::Immutable => catalog::second_partition(&mutations[0].partition()),
            };
            // A guardrail may refuse old timestamps.
            mutations.push(Mutation { timestamp: mutations[0].timestamp, ..filler });
            spans_partitions = logging == Logging::Needed || batch_size(&mutations) <= table.cluster.limits.batch_fail;
            mutations.pop_if(|_| !spans_partitions);
        }
        let limit = if spans_partitions { table.cluster.limits.batch_fail } else { MAX_PARTITION_BATCH };
        let mut request = Self { mutations: Mutations::new(mutations), spans_partitions };
        // The sum of their sizes is quicker to work out, and never less.
        if request.mutations.size > limit && batch_size(&*request.mutations.all) > limit {
            return Err(plan::too_large(&request.mutations.all, limit));
        }
        table.io.metrics.batch_bytes.record(request.mutations.size as f64);
        request.mutations.can_share = request.may_land_twice(table.io.context().replay_time());
        Ok(request)
    }

    /// At most how many bytes the server counts.
    pub fn size(&self) -> usize {
        self.mutations.size
    }

    /// Whether a second copy, up to `margin` after the first, does no harm. The server starts each copy's
    /// TTL afresh, so one that came after the row had expired would bring it back.
    fn may_land_twice(&self, margin: Duration) -> bool {
        self.mutations.all.iter().all(|mutation| match mutation.change.ttl() {
            ttl @ 1.. if Duration::from_secs(ttl.into()) <= margin => false,
            _ => mutation.is_idempotent(),
        })
    }

    /// Sends it until it is acknowledged. Once one attempt is in doubt, no later error can clear that.
    pub async fn send(&self, table: &PermittedTable, deadline: Instant) -> Result<()> {
        let io = &table.io;
        let group = if self.spans_partitions { &io.logged_writes } else { &io.partition_writes };
        let began = Instant::now();
        let mut attempt = timeout_at(deadline, group.send(self.mutations.clone(), table.cluster.limits)).await;
        let mut outcome = Outcome::NotApplied;
        let mut backoff = Backoff::default();
        loop {
            let error = match attempt {
                Ok(Ok(())) => return Ok(()),
                Ok(Err(error)) => error,
                Err(_) => {
                    let error = ErrorKind::TimedOut { doing: "waiting for the batch to be acknowledged" };
                    return Err(Error::from(error).with_outcome(Outcome::Unknown));
                }
            };
            if error.fault == Fault::Doubtful {
                outcome = Outcome::Unknown;
            }
            let margin = began.elapsed().saturating_add(io.context().replay_time());
            let may_repeat =
                error.fault != Fault::Refused && (outcome == Outcome::NotApplied || self.may_land_twice(margin));
            // An attempt that the deadline cuts short is in doubt, so none begins just before it.
            let last_start = deadline - io.context().settings.lease / 2;
            if !may_repeat || !backoff.wait(last_start).await {
                return Err(Error::from(error).with_outcome(outcome));
            }
            let mutations: Vec<&Mutation> = self.mutations.all.iter().collect();
            attempt = timeout_at(deadline, io.context().store.write(&mutations, BatchLog::Logged)).await;
        }
    }
}
