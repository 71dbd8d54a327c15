//! Doing what one entry of a journal owes, and following up this process's own commits.

use std::{
    collections::BTreeSet,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use futures::{FutureExt, StreamExt, stream};
use tokio::{
    sync::{Mutex, Semaphore, oneshot, watch},
    time::sleep,
};

use super::{
    copies::{self, CHILDREN_AT_ONCE},
    totals::{Counted, Totals},
};
use crate::{
    error::{Error, ErrorKind, Result},
    merging::{Merging, Request, Waiting},
    model::Key,
    plan::Image,
    protocol::{FollowUp, Owed, Repair},
    write::{
        Intent, Write, Writer,
        journal::{Committed, Follower, Note, Origin},
    },
};

/// How many follow-ups of one entry are under way at once.
const STEPS_AT_ONCE: usize = 128;

/// How many parents are being copied to their children at once, each with a page of keys.
const PARENTS_AT_ONCE: usize = 64;

/// The way from a parent to its children's table, and back.
#[async_trait]
pub trait OtherTables: Send + Sync {
    /// Those of a table that the catalog lists.
    async fn follow_ups(self: Arc<Self>, table: &str) -> Result<Arc<FollowUps>>;
}

/// The follow-ups of one table in one process.
pub struct FollowUps {
    /// The table's writer.
    pub writer: Arc<Writer>,
    /// Its totals.
    pub totals: Totals,
    other_tables: Weak<dyn OtherTables>,
    parents: Merging<Key, Request<(), ()>>,
    parent_turns: Semaphore,
    child_turns: Semaphore,
    /// It has a receiver for each of this process's commits that is being followed up.
    under_way: watch::Sender<()>,
    is_closing: AtomicBool,
    /// Held by the task that looks out for dead writers.
    pub(super) watcher: Arc<Mutex<()>>,
}

impl FollowUps {
    /// It takes over the notes of `writer`.
    pub fn new(writer: Arc<Writer>, other_tables: Weak<dyn OtherTables>) -> Arc<Self> {
        let follow_ups = Arc::new(Self {
            totals: Totals::new(writer.clone()),
            other_tables,
            parents: Merging::default(),
            parent_turns: Semaphore::new(PARENTS_AT_ONCE),
            child_turns: Semaphore::new(CHILDREN_AT_ONCE),
            under_way: watch::Sender::new(()),
            is_closing: AtomicBool::new(false),
            watcher: Arc::default(),
            writer,
        });
        follow_ups.writer.io().journal.set_follower(Arc::<Self>::downgrade(&follow_ups));
        follow_ups
    }

    /// Gives the copies in a row what their parents hold.
    pub async fn copy_from_parents(&self, key: Key) -> Result<()> {
        copies::copy_from_parents(&self.writer, key).await
    }

    /// Waits for the follow-ups of this process's commits. What fails from now on is left to other processes.
    pub async fn drain(&self) {
        self.is_closing.store(true, Ordering::SeqCst);
        self.under_way.closed().await;
    }

    pub(super) fn is_closing(&self) -> bool {
        self.is_closing.load(Ordering::SeqCst) || self.other_tables.strong_count() == 0
    }

    /// Those of a parent or a child.
    pub async fn of_table(&self, table: &str) -> Result<Arc<Self>> {
        self.other_tables.upgrade().ok_or(ErrorKind::Closed)?.follow_ups(table).await
    }

    /// Tries all that is owed once, and leaves in it what failed. `caller` is dropped before the children are seen to.
    pub(super) async fn work_off(
        self: &Arc<Self>,
        owed: &mut Owed,
        committed: Option<Committed>,
        caller: Option<oneshot::Sender<()>>,
    ) -> Result<()> {
        if let Some(key) = owed.unfenced.clone() {
            let memberships = Box::pin(self.fence(&key)).await?;
            let all: BTreeSet<_> = owed.follow_ups.drain(..).chain(memberships).collect();
            (owed.unfenced, owed.follow_ups) = (None, all.into_iter().collect());
        }
        let is_for_children = |follow_up: &FollowUp| matches!(follow_up, FollowUp::CopyToChildren(_));
        let (later, first): (Vec<_>, Vec<_>) = owed.follow_ups.iter().cloned().partition(is_for_children);
        let mut failed = self.run_all(first, &committed).await;
        drop((caller, committed));
        failed.extend(self.run_all(later, &None).await);
        let errors: Vec<Error>;
        (owed.follow_ups, errors) = failed.into_iter().unzip();
        errors.into_iter().max_by_key(may_pass).map_or(Ok(()), Err)
    }

    /// Shuts out every commit to the row that may still land, and writes its view rows. A step of another writer may
    /// have seen such a commit and so counted the row out of the groups where it now is, which this gives.
    async fn fence(&self, key: &Key) -> Result<Vec<FollowUp>> {
        let repair = Write::new(key.clone(), Intent::Repair(Repair::default()));
        self.writer.write(Write { origin: Origin::Fence, ..repair }).await?;
        let (layout, deadline) = (self.writer.cache().layout(), self.writer.context().deadline());
        if let Some(view) = layout.lacking().find(|view| view.total.is_some()) {
            return Err(ErrorKind::MissingCode { view: view.def.name.clone() }.into());
        }
        let mut memberships = Vec::new();
        if layout.totals().next().is_some()
            && let Some(row) = self.writer.io().read_cells(&layout.base, key.clone(), deadline).await?
        {
            for (view, projection) in layout.totals() {
                let count = |group| FollowUp::Count { total: view.id, group, member: Some(key.clone()) };
                memberships.extend(projection.project(&row).contributions.into_keys().map(count));
            }
        }
        Ok(memberships)
    }

    /// Gives what is left of those that failed.
    async fn run_all(self: &Arc<Self>, all: Vec<FollowUp>, committed: &Option<Committed>) -> Vec<(FollowUp, Error)> {
        let run = |mut follow_up| async move {
            self.run(&mut follow_up, committed).await.err().map(|error| (follow_up, error))
        };
        stream::iter(all).map(run).buffer_unordered(STEPS_AT_ONCE).filter_map(std::future::ready).collect().await
    }

    async fn run(self: &Arc<Self>, follow_up: &mut FollowUp, committed: &Option<Committed>) -> Result<()> {
        match follow_up {
            FollowUp::Count { total, group, member } => {
                match self.totals.count_commit(*total, group.clone(), member.clone(), committed.as_ref()).await? {
                    Counted::Shown => Ok(()),
                    Counted::Overflowed(error) => {
                        *member = None;
                        Err(error)
                    }
                }
            }
            FollowUp::CopyFromParents(key) => match committed {
                Some(Committed { layout, image: Image { row: Some(row), .. }, .. })
                    if !copies::has_stale_copy(self.writer.io(), layout, row).await? =>
                {
                    Ok(())
                }
                _ => Box::pin(self.copy_from_parents(key.clone())).await,
            },
            FollowUp::CopyToChildren(key) => {
                self.parents.ask(key.clone(), (), self, |this, waiting| this.serve_parent(waiting).boxed()).await
            }
        }
    }

    async fn serve_parent(&self, waiting: &Waiting<Key, Request<(), ()>>) {
        let _turn = self.parent_turns.acquire().await;
        let (requests, layout, mut result) = (waiting.take(usize::MAX), self.writer.cache().layout(), Ok(()));
        for child in layout.copied.iter().map(|copied| &copied.child).collect::<BTreeSet<_>>() {
            let copy = async {
                let child = self.of_table(child).await?;
                copies::copy_to_children(&child.writer, &child.child_turns, layout.base.name(), &waiting.key).await
            };
            result = result.and(copy.await);
        }
        requests.into_iter().for_each(|((), reply)| _ = reply.send(result.clone()));
    }
}

impl Follower for FollowUps {
    fn follow_up(self: Arc<Self>, mut note: Note, mut committed: Option<Committed>, caller: oneshot::Sender<()>) {
        let (under_way, mut caller) = (self.under_way.subscribe(), Some(caller));
        tokio::spawn(async move {
            let mut pause = Duration::from_millis(100);
            while let Err(error) = self.work_off(&mut note.owed, committed.take(), caller.take()).await {
                if !may_pass(&error) || self.is_closing() {
                    let table = self.writer.cache().table();
                    tracing::warn!(table, %error, "a follow-up is left for any process that can do it");
                    note.problem = Some(error);
                    break;
                }
                sleep(pause.mul_f64(1.0 + fastrand::f64())).await;
                pause = (2 * pause).min(Duration::from_secs(2));
            }
            drop(note);
            drop(under_way);
        });
    }
}

/// Whether the same process may succeed by trying again.
pub(super) fn may_pass(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::TimedOut { .. } | ErrorKind::Unavailable(_) | ErrorKind::Overtaken)
}
