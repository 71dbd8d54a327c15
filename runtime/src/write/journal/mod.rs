//! A process's journal for one table: what its commits leave to be done, noted before they are sent.
//!
//! Each module uses only those above it.

pub mod pages;

mod open;

mod note;

use std::sync::{Arc, OnceLock, Weak};

use arc_swap::ArcSwapOption;
use tokio::{
    sync::{Mutex, Semaphore, oneshot},
    time::{Instant, timeout_at},
};

pub use note::Note;

use self::open::OpenJournal;
use crate::{
    catalog::Cluster,
    error::{ErrorKind, Result},
    plan::{Image, Layout},
    protocol::Owed,
    schema::SchemaCache,
};

/// The most writes whose follow-ups may be unfinished. Further ones wait.
const BACKLOG: usize = 8192;

/// Who asks for a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// The follow-up of a commit in doubt. The entry that it serves stands for this write too.
    Fence,
    /// Another follow-up. It goes on while the keyspace closes, and never waits for the backlog that it works off.
    FollowUp,
    /// The program.
    Caller,
}

/// What a commit is known to have left.
pub struct Committed {
    /// The tables.
    pub layout: Arc<Layout>,
    /// The row.
    pub image: Image,
    /// An instant before it was validated.
    pub noted: Instant,
}

/// What takes a note over once its commit has been sent.
pub trait Follower: Send + Sync {
    /// `caller` is dropped when the write may return.
    fn follow_up(self: Arc<Self>, note: Note, committed: Option<Committed>, caller: oneshot::Sender<()>);
}

/// It sends nothing until the first note.
pub struct Journal {
    cache: Arc<SchemaCache>,
    current: ArcSwapOption<OpenJournal>,
    starting: Mutex<()>,
    backlog: Arc<Semaphore>,
    follower: OnceLock<Weak<dyn Follower>>,
}

impl Journal {
    pub(super) fn new(cache: Arc<SchemaCache>) -> Self {
        let (current, starting, follower) = Default::default();
        Self { cache, current, starting, backlog: Arc::new(Semaphore::new(BACKLOG)), follower }
    }

    /// Names who gets the notes.
    pub fn set_follower(&self, follower: Weak<dyn Follower>) {
        _ = self.follower.set(follower);
    }

    /// Gives an entry its place. It is not yet written.
    pub(super) async fn note(&self, owed: Owed, origin: Origin, cluster: Cluster, deadline: Instant) -> Result<Note> {
        let mut room = None;
        if origin == Origin::Caller {
            let waited = timeout_at(deadline, self.backlog.clone().acquire_owned()).await;
            room = waited.map_err(|_| ErrorKind::TimedOut { doing: "waiting for earlier writes' follow-ups" })?.ok();
        }
        let journal = match self.live() {
            Some(journal) => journal,
            None => Box::pin(self.start(cluster)).await?,
        };
        Ok(Note::new(journal, owed, room))
    }

    /// Gives a note to the follower. The answer ends when the write may return.
    pub(super) fn hand_over(&self, note: Note, committed: Option<Committed>) -> oneshot::Receiver<()> {
        let (caller, ended) = oneshot::channel();
        if let Some(follower) = self.follower.get().and_then(Weak::upgrade) {
            follower.follow_up(note, committed, caller);
        }
        ended
    }

    /// Brings the catalog up to date with what is finished.
    pub async fn flush(&self) -> Result<()> {
        match self.live() {
            Some(journal) => journal.flush().await,
            None => Ok(()),
        }
    }

    /// Removes the journal if it is finished, and else leaves it to lapse.
    pub async fn close(&self) {
        if let Some(journal) = self.current.swap(None)
            && let Err(error) = journal.close().await
        {
            tracing::warn!(table = self.cache.table(), %error, "this process's journal is left for another to finish");
        }
    }

    fn live(&self) -> Option<Arc<OpenJournal>> {
        self.current.load_full().filter(|journal| journal.is_live())
    }

    /// One that has lapsed may have been read by another process already, so it is never taken up again.
    async fn start(&self, cluster: Cluster) -> Result<Arc<OpenJournal>> {
        let _starting = self.starting.lock().await;
        if let Some(journal) = self.live() {
            return Ok(journal);
        }
        let journal = OpenJournal::start(self.cache.clone(), cluster).await?;
        self.current.store(Some(journal.clone()));
        Ok(journal)
    }
}
