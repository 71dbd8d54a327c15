//! Group commit: reads by key, and writes, that wait at the same time share one request.

mod reads;
mod routine;
mod writes;

use std::{sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use tokio::{
    runtime::{self, Handle},
    sync::mpsc,
    task::{JoinSet, yield_now},
    time::{Instant, sleep_until},
};

pub(crate) use reads::Reads;
pub use routine::RoutineRequests;
pub(crate) use writes::{Mutations, Writes};

use crate::store::{Fault, Store, StoreError};

/// With fewer requests than this under way, whatever waits is sent at once. So a lone write never
/// waits, and groups form only under load.
const LANES: usize = 2;

/// The longest that a group which is not full waits for a lane, which a slow node may be holding.
const LINGER: Duration = Duration::from_millis(5);

/// One write's share of a request.
trait Job: Sized + Send + 'static {
    /// If its jobs are in no hurry, they are sent only once no other has come for this long.
    const GATHERING: Option<Duration> = None;

    /// Takes out the groups that are full, or all of them.
    fn pack(waiting: &mut Vec<Self>, all: bool) -> Vec<Vec<Self>>;

    /// Sends a group and answers its members.
    fn send(store: Arc<dyn Store>, group: Vec<Self>) -> impl Future<Output = ()> + Send;
}

/// Hands each job to a task on its caller's runtime, so that no runtime depends on another, which may end first.
struct Dispatcher<J> {
    store: Arc<dyn Store>,
    tasks: ArcSwap<Vec<(runtime::Id, mpsc::UnboundedSender<J>)>>,
}

impl<J: Job> Dispatcher<J> {
    fn new(store: &Arc<dyn Store>) -> Self {
        Self { store: store.clone(), tasks: ArcSwap::default() }
    }

    /// The job is dropped if the runtime is shutting down.
    fn submit(&self, job: J) {
        let runtime = Handle::current().id();
        if let Some((_, task)) = self.tasks.load().iter().find(|(id, task)| *id == runtime && !task.is_closed()) {
            _ = task.send(job);
            return;
        }
        let task = spawn(self.store.clone());
        _ = task.send(job);
        self.tasks.rcu(|tasks| {
            let live = tasks.iter().filter(|(_, task)| !task.is_closed()).cloned();
            live.chain([(runtime, task.clone())]).collect::<Vec<_>>()
        });
    }
}

/// Starts a task that groups jobs until the sender is dropped. Admission bounds how many there are.
fn spawn<J: Job>(store: Arc<dyn Store>) -> mpsc::UnboundedSender<J> {
    let (sender, mut jobs) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        let mut waiting = Vec::new();
        let mut requests = JoinSet::new();
        let mut due = None;
        loop {
            let mut overdue = false;
            tokio::select! {
                biased;
                Some(_) = requests.join_next() => {}
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => overdue = true,
                received = jobs.recv_many(&mut waiting, usize::MAX) => if received == 0 {
                    return requests.detach_all();
                },
            }
            let has_lane = J::GATHERING.is_none() && requests.len() < LANES;
            if has_lane && !waiting.is_empty() {
                // One reply wakes many writes. The first of them would else take the lane alone.
                yield_now().await;
                waiting.extend(std::iter::from_fn(|| jobs.try_recv().ok()));
            }
            let groups = J::pack(&mut waiting, overdue || has_lane);
            // A job that goes alone takes none of those that have waited, so their time runs on.
            due = due.filter(|_| J::GATHERING.is_none() && groups.iter().all(|group| group.len() == 1));
            for group in groups {
                requests.spawn(J::send(store.clone(), group));
            }
            due = (!waiting.is_empty()).then(|| due.unwrap_or_else(|| Instant::now() + J::GATHERING.unwrap_or(LINGER)));
        }
    });
    sender
}

fn shut_down() -> StoreError {
    StoreError::new(Fault::Doubtful, "the runtime is shutting down")
}
