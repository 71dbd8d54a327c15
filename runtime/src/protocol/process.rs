//! What a process can tell about a commit from its own record and clocks.

use std::time::Duration;

use super::mark::Mark;
use crate::model::Timestamp;

/// The process that decides, at the moment when it does.
#[derive(Clone, Copy, Debug)]
pub struct ThisProcess {
    /// Its name in claims and marks.
    pub id: u64,
    /// How many of its commits to the table have ended as unknown.
    pub doubts: u32,
    /// How long the cluster may take to replay a batch.
    pub replay_time: Duration,
    /// Its own clock, which gives write times.
    pub clock: Timestamp,
    /// The cluster's clock, which gives expiries.
    pub cluster_time: Timestamp,
}

impl ThisProcess {
    /// Whether the batch behind `mark` may still be on its way to some of the tables.
    pub(super) fn may_be_landing(&self, mark: &Mark) -> bool {
        let age = Duration::from_micros(self.clock.saturating_sub(mark.timestamp).max(0) as u64);
        !self.has_seen_acknowledged(mark) && age < self.replay_time
    }

    /// Whether that batch is known to be in every table. No age proves it, as a batch can stay in the log.
    pub(super) fn has_seen_acknowledged(&self, mark: &Mark) -> bool {
        mark.process == self.id && mark.doubts == self.doubts
    }

    /// Whether `mark` may be of a commit that this process reported as unknown.
    pub(super) fn may_have_doubted(&self, mark: &Mark) -> bool {
        mark.process == self.id && self.may_be_landing(mark)
    }
}
