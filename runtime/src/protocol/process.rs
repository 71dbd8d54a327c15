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
        let is_acknowledged = mark.process == self.id && mark.doubts == self.doubts;
        !is_acknowledged && self.is_recent(mark)
    }

    /// The same for that batch or any before it.
    pub(super) fn may_lack_view_rows(&self, mark: &Mark) -> bool {
        self.may_be_landing(mark) || mark.detail.relies_on_earlier && self.is_recent(mark)
    }

    fn is_recent(&self, mark: &Mark) -> bool {
        Duration::from_micros(self.clock.saturating_sub(mark.timestamp).max(0) as u64) < self.replay_time
    }

    /// Whether `mark` may be of a commit that this process reported as unknown.
    pub(super) fn may_have_doubted(&self, mark: &Mark) -> bool {
        mark.process == self.id && self.may_be_landing(mark)
    }
}
