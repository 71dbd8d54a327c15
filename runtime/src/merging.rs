//! Items with one key wait together, and one task serves them all.

use std::{hash::Hash, sync::Arc};

use dashmap::{DashMap, Entry};
use futures::future::BoxFuture;
use tokio::sync::oneshot;

use crate::error::{ErrorKind, Result};

/// How many tasks a request outlives before it fails.
const MOST_TASKS: usize = 8;

/// An item that is a request, with the way to its answer.
pub type Request<T, R> = (T, oneshot::Sender<Result<R>>);

/// Serves some of the items that wait for a key.
pub type Run<S, K, T> = for<'a> fn(&'a S, &'a Waiting<K, T>) -> BoxFuture<'a, ()>;

/// The items that wait for each key. A key is listed while it has a task.
pub struct Merging<K, T>(Arc<DashMap<K, Vec<T>>>);

/// The items of one key, as its task sees them.
pub struct Waiting<K: Eq + Hash, T> {
    all: Arc<DashMap<K, Vec<T>>>,
    pub key: K,
    is_listed: bool,
}

impl<K: Clone + Eq + Hash + Send + Sync + 'static, T: Send + Sync + 'static> Merging<K, T> {
    /// Adds an item. If the key has no task, it starts one that calls `run` while any wait.
    pub fn push<S: Send + Sync + 'static>(&self, key: K, item: T, state: &Arc<S>, run: Run<S, K, T>) {
        match self.0.entry(key.clone()) {
            Entry::Occupied(mut waiting) => return waiting.get_mut().push(item),
            Entry::Vacant(vacant) => drop(vacant.insert(vec![item])),
        }
        let (mut waiting, state) = (Waiting { all: self.0.clone(), key, is_listed: true }, state.clone());
        tokio::spawn(async move {
            while waiting.stays_listed() {
                run(&state, &waiting).await;
            }
        });
    }
}

impl<K: Clone + Eq + Hash + Send + Sync + 'static, T: Clone + Send + Sync + 'static, R: Send + 'static>
    Merging<K, Request<T, R>>
{
    /// Adds a request, and waits for the run that takes it up.
    pub async fn ask<S: Send + Sync + 'static>(
        &self,
        key: K,
        request: T,
        state: &Arc<S>,
        run: Run<S, K, Request<T, R>>,
    ) -> Result<R> {
        // The task may be on another caller's runtime, and go down with it.
        for _ in 0..MOST_TASKS {
            let (reply, answer) = oneshot::channel();
            self.push(key.clone(), (request.clone(), reply), state, run);
            if let Ok(answer) = answer.await {
                return answer;
            }
        }
        Err(ErrorKind::TimedOut { doing: "waiting for a task whose runtime has ended" }.into())
    }
}

impl<K: Eq + Hash, T> Default for Merging<K, T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K: Eq + Hash, T> Waiting<K, T> {
    /// Takes out the oldest items. Their run must begin its reads after this.
    pub fn take(&self, most: usize) -> Vec<T> {
        let Some(mut waiting) = self.all.get_mut(&self.key) else { return Vec::new() };
        let count = most.min(waiting.len());
        waiting.drain(..count).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.all.get(&self.key).is_none_or(|waiting| waiting.is_empty())
    }

    fn stays_listed(&mut self) -> bool {
        self.is_listed = self.all.remove_if(&self.key, |_, waiting| waiting.is_empty()).is_none();
        self.is_listed
    }
}

/// A task that goes down with its runtime must not leave the key looking served.
impl<K: Eq + Hash, T> Drop for Waiting<K, T> {
    fn drop(&mut self) {
        if self.is_listed {
            self.all.remove(&self.key);
        }
    }
}
