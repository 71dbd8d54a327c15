//! What lets a step of a busy group do without reading a member's base row.
//!
//! A step may take a row as a commit has left it, unless a later commit to that row has had its step already. Any later
//! commit was claimed after this one was noted. So it is enough to know that no step since then has had that member.

use std::{
    collections::{BTreeSet, VecDeque},
    time::Duration,
};

use tokio::time::Instant;

use crate::model::{Key, Value};

/// How long the members of a step are remembered. A commit that took longer has its row read.
const MEMORY: Duration = Duration::from_secs(1);

/// All the steps that one group has had since some instant, which were all this task's.
#[derive(Default)]
pub struct RecentSteps(Option<Run>);

struct Run {
    since: Instant,
    /// As the last step left it.
    head: Value,
    /// When each ended, and its members.
    steps: VecDeque<(Instant, BTreeSet<Key>)>,
}

impl RecentSteps {
    /// Whether a group whose head is this has surely had no step for `member` since `noted`.
    pub fn have_left_alone(&self, member: &Key, noted: Instant, head: Option<&Value>) -> bool {
        self.0.as_ref().is_some_and(|run| {
            let had_member = |(ended, members): &(Instant, BTreeSet<Key>)| *ended >= noted && members.contains(member);
            Some(&run.head) == head && run.since < noted && !run.steps.iter().any(had_member)
        })
    }

    /// Notes a step that has just changed the head from `old` to `new`.
    pub fn add(&mut self, old: Option<&Value>, new: Value, members: BTreeSet<Key>, now: Instant) {
        match self.0.as_mut().filter(|run| Some(&run.head) == old) {
            Some(run) => {
                run.head = new;
                run.steps.push_back((now, members));
                while let Some(&(ended, _)) = run.steps.front().filter(|(ended, _)| now - *ended > MEMORY) {
                    run.since = ended;
                    run.steps.pop_front();
                }
            }
            None => self.0 = Some(Run { since: now, head: new, steps: VecDeque::new() }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(byte: u8) -> Value {
        vec![byte].into()
    }

    /// Steps that leave the heads 1, 2 and 3 at 10, 20 and 30 ms. The second has member 7.
    fn three_steps(at: impl Fn(u64) -> Instant) -> RecentSteps {
        let mut steps = RecentSteps::default();
        steps.add(None, value(1), BTreeSet::new(), at(10));
        steps.add(Some(&value(1)), value(2), [vec![value(7)]].into(), at(20));
        steps.add(Some(&value(2)), value(3), BTreeSet::new(), at(30));
        steps
    }

    #[test]
    fn a_member_is_left_alone_only_if_every_step_since_is_known_and_lacked_it() {
        let start = Instant::now();
        let at = |millis| start + Duration::from_millis(millis);
        let is_left_alone = |steps: &RecentSteps, member, noted, head| {
            steps.have_left_alone(&vec![value(member)], at(noted), Some(&value(head)))
        };
        let mut steps = three_steps(at);
        assert!(is_left_alone(&steps, 8, 11, 3) && is_left_alone(&steps, 7, 21, 3));
        assert!(!is_left_alone(&steps, 7, 20, 3), "a step has had it");
        assert!(!is_left_alone(&steps, 8, 10, 3), "it was noted before the first step that is known");
        assert!(!is_left_alone(&steps, 8, 21, 4), "another process has changed the head");

        steps.add(Some(&value(3)), value(4), BTreeSet::new(), at(1025));
        assert!(!is_left_alone(&steps, 7, 15, 4) && is_left_alone(&steps, 7, 21, 4), "the second step is forgotten");

        let mut steps = three_steps(at);
        steps.add(Some(&value(9)), value(4), BTreeSet::new(), at(40));
        assert!(!is_left_alone(&steps, 8, 35, 4) && is_left_alone(&steps, 8, 41, 4), "another's step came between");
    }
}
