//! One timed stretch of one kind of write to items, in this process.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    item::{Item, random_key},
    measure::{self, Sample},
    peers::Peer,
};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Work {
    Create,
    Put,
    Update,
    Delete,
    Load,
}

/// One write for each id.
#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub work: Work,
    #[serde(skip)]
    pub ids: Vec<Uuid>,
    pub views: usize,
    pub row_bytes: usize,
    pub in_flight: usize,
}

impl Job {
    /// Also gives the ids that `create` made.
    pub async fn run(self, peer: Arc<dyn Peer>) -> Result<(Sample, Vec<Uuid>)> {
        let items = || Vec::from_iter(self.ids.iter().map(|id| Item::random(*id, self.views, self.row_bytes)));
        let sample = match self.work {
            Work::Create => return create(peer, items(), self.in_flight).await,
            Work::Put => each(peer, items(), self.in_flight, |peer, item| async move { peer.put(item).await }).await,
            Work::Update => update(peer, self.ids.into_iter(), self.in_flight).await,
            Work::Delete => each(peer, self.ids, self.in_flight, |peer, id| async move { peer.delete(id).await }).await,
            Work::Load => {
                let items = items();
                measure::whole(async { peer.load(items, self.in_flight).await.map(|()| self.ids.len() as u64) }).await
            }
        };
        Ok((sample?, Vec::new()))
    }
}

/// [`measure::each`], with a handle of `shared` for each operation.
pub async fn each<S: Clone + Send + Sync + 'static, I: Send + 'static, F: Future<Output = Result<()>> + Send>(
    shared: S,
    inputs: impl IntoIterator<Item = I, IntoIter: Send + 'static>,
    in_flight: usize,
    operation: impl Fn(S, I) -> F + Send + Sync + 'static,
) -> Result<Sample> {
    measure::each(inputs.into_iter(), in_flight, move |input| operation(shared.clone(), input)).await
}

pub async fn update(
    peer: Arc<dyn Peer>,
    ids: impl Iterator<Item = Uuid> + Send + 'static,
    in_flight: usize,
) -> Result<Sample> {
    each(peer, ids, in_flight, |peer, id| async move { peer.update(id, random_key()).await }).await
}

/// Also gives the ids of the rows that were made, in the items' order.
pub async fn create(
    peer: Arc<dyn Peer>,
    items: impl IntoIterator<Item = Item, IntoIter: Send + 'static>,
    in_flight: usize,
) -> Result<(Sample, Vec<Uuid>)> {
    let made = Arc::new(Mutex::new(Vec::new()));
    let sample =
        each((peer, made.clone()), items.into_iter().enumerate(), in_flight, |(peer, made), (at, item)| async move {
            peer.create(item).await.map(|id| made.lock().unwrap_or_else(PoisonError::into_inner).push((at, id)))
        });
    let sample = sample.await?;
    let mut made = made.lock().unwrap_or_else(PoisonError::into_inner);
    made.sort_unstable();
    Ok((sample, made.iter().map(|(_, id)| *id).collect()))
}
