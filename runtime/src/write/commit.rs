//! Sending a batch, and saying honestly what became of it.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::{
    draft::{Draft, Ground},
    group::Parcel,
    round::Round,
    stake::Stake,
};
use crate::{
    error::{Error, ErrorKind, Outcome, Result},
    model::{Change, Mutation},
    plan::{self, Claim, Claims, MAX_PARTITION_BATCH, Mark},
    store::{Backoff, BatchLog, Fault},
};

/// A batch that the server will take.
struct Batch {
    parcel: Parcel,
    spans_partitions: bool,
}

impl Batch {
    pub fn new(ground: &Ground, mut mutations: Vec<Mutation>, changes_views: bool) -> Result<Self> {
        let mut spans_partitions = plan::spans_partitions(&mutations);
        if changes_views && !spans_partitions {
            mutations.push(plan::second_partition(&ground.layout, &mutations[0]));
            spans_partitions = true;
        }
        let limit = if spans_partitions { ground.cluster.limits.batch_fail } else { MAX_PARTITION_BATCH };
        let mut batch = Self { parcel: Parcel::new(mutations), spans_partitions };
        if batch.parcel.size > limit {
            return Err(plan::too_large(&batch.parcel.mutations, limit));
        }
        ground.writer.metrics.batch_bytes.record(batch.parcel.size as f64);
        batch.parcel.can_share = batch.may_land_twice(ground.writer.context().settings.replay_time);
        Ok(batch)
    }

    /// Whether a second copy, up to `margin` after the first, does no harm. The server starts each copy's
    /// TTL afresh, so one that came after the row had expired would bring it back.
    fn may_land_twice(&self, margin: Duration) -> bool {
        self.parcel.mutations.iter().all(|mutation| match mutation.change {
            Change::Insert { ttl: ttl @ 1.., .. } if Duration::from_secs(ttl.into()) <= margin => false,
            _ => mutation.is_idempotent(),
        })
    }

    /// Sends it until it is acknowledged. Once one attempt is in doubt, no later error can clear that.
    pub async fn send(&self, ground: &Ground, deadline: Instant) -> Result<()> {
        let writer = &ground.writer;
        let group = if self.spans_partitions { &writer.logged_writes } else { &writer.partition_writes };
        let began = Instant::now();
        let mut attempt = timeout_at(deadline, group.send(self.parcel.clone(), ground.cluster.limits)).await;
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
            let margin = began.elapsed().saturating_add(writer.context().settings.replay_time);
            let may_repeat =
                error.fault != Fault::Refused && (outcome == Outcome::NotApplied || self.may_land_twice(margin));
            // An attempt that the deadline cuts short is in doubt, so none begins just before it.
            let last_start = deadline - writer.context().settings.lease / 2;
            if !may_repeat || !backoff.wait(last_start).await {
                return Err(Error::from(error).with_outcome(outcome));
            }
            let mutations: Vec<&Mutation> = self.parcel.mutations.iter().collect();
            attempt = timeout_at(deadline, writer.context().store.write(&mutations, BatchLog::Logged)).await;
        }
    }
}

impl Round<'_> {
    pub async fn commit(&mut self, drafts: &[Draft], slots: &[Claims], extra: Vec<Mutation>) -> Result<()> {
        let mut mutations = Vec::new();
        let mut counts = Vec::new();
        for (stake, claims) in self.stakes.iter().zip(slots) {
            let ground = &stake.ground;
            if stake.unique.is_some() {
                let mark = Mark::of(&stake.claim, ground.writer.doubts());
                mutations.push(mark.place(&ground.layout, &stake.slot, ground.now(), 0));
            } else {
                let mut planned = drafts[stake.target].plan(&self.targets[stake.target], &stake.claim, claims);
                mutations.append(&mut planned.mutations);
                counts.extend(planned.counts.into_iter().map(|count| (stake.target, count)));
            }
        }
        mutations.extend(extra);
        let ground = &drafts[0].ground;
        let batch = Batch::new(ground, mutations, !counts.is_empty())?;
        let deadline = self.deadline.max(Instant::now() + self.settings.lease);
        if let Err(error) = batch.send(ground, deadline).await {
            if error.is_unknown() {
                // The claims stay, for whoever comes next to clean up after the batch.
                self.stakes.drain(..).for_each(|stake| stake.ground.writer.doubt());
            } else if matches!(error.kind(), ErrorKind::Refused(_)) {
                let _ = Box::pin(self.refresh()).await;
            }
            return Err(error);
        }

        let stakes = std::mem::take(&mut self.stakes);
        for (target, (view, written, deleted)) in counts {
            let ground = &drafts[target].ground;
            if let Some(view) = ground.layout.views.iter().find(|other| other.id == view) {
                ground.writer.metrics.view_changed(&view.def.name, written, deleted);
            }
        }
        let has_died = |rival: &Claim| self.watch.is_dead(rival, None, Instant::now());
        if slots.iter().flat_map(|claims| &claims.pending).any(has_died) {
            ground.writer.metrics.takeovers.increment(1);
            tracing::info!(table = ground.layout.base.name(), "took a row over from a writer that outlasted its lease");
        }
        if self.has_outlasted_lease(ground) {
            let deadline = Instant::now() + self.settings.lease;
            Box::pin(check_not_overtaken(&stakes, deadline))
                .await
                .map_err(|error| error.with_outcome(Outcome::Unknown))?;
        }
        Ok(())
    }

    /// A monotonic clock stands still while a machine is suspended, so the wall clock is asked too.
    fn has_outlasted_lease(&self, ground: &Ground) -> bool {
        let on_the_wall = Duration::from_micros(ground.now().saturating_sub(self.claimed.1).try_into().unwrap_or(0));
        self.claimed.0.elapsed().max(on_the_wall) >= self.settings.lease.mul_f64(0.9)
    }
}

/// Anyone who took us for dead claimed above us first.
async fn check_not_overtaken(stakes: &[Stake], deadline: Instant) -> Result<()> {
    for stake in stakes {
        if stake.ground.claims(&stake.slot, deadline).await?.newest() > Some(stake.claim.timestamp) {
            return Err(ErrorKind::Overtaken.into());
        }
    }
    Ok(())
}
