//! Mutations of several writes in one batch, which stays under the server's warnings.

use std::{collections::BTreeMap, sync::Arc};

use futures::future::join_all;
use tokio::sync::oneshot;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Dispatcher, Job, shut_down};
use crate::{
    model::Mutation,
    store::{BatchLog, Fault, Limits, Packer, Store, StoreError},
};

/// Groups batches of one kind.
pub struct Writes {
    log: BatchLog,
    jobs: Dispatcher<Share>,
}

/// Mutations that are never split between requests.
#[derive(Clone)]
pub struct Mutations {
    pub all: Arc<[Mutation]>,
    pub size: usize,
    /// A group's failure is every member's, and would leave in doubt one that cannot be sent again.
    pub can_share: bool,
}

impl Mutations {
    pub fn new(mutations: impl Into<Arc<[Mutation]>>) -> Self {
        let all = mutations.into();
        Self { size: all.iter().map(Mutation::size).sum(), all, can_share: true }
    }
}

struct Share {
    mutations: Mutations,
    /// A hash for each table and partition that it changes.
    partitions: Vec<u64>,
    was_left_over: bool,
    log: BatchLog,
    limits: Limits,
    reply: oneshot::Sender<Result<(), StoreError>>,
}

impl Writes {
    /// Without the batch log, each member must keep to one partition, which lands whole by itself.
    pub fn new(store: &Arc<dyn Store>, log: BatchLog) -> Self {
        Self { log, jobs: Dispatcher::new(store) }
    }

    /// One attempt.
    pub async fn send(&self, mutations: Mutations, limits: Limits) -> Result<(), StoreError> {
        let (reply, result) = oneshot::channel();
        let hash = |Mutation { table, key, .. }: &Mutation| {
            key[..table.partition_len()].iter().fold(table.fingerprint(), |seed, part| xxh3_64_with_seed(part, seed))
        };
        let mut partitions: Vec<_> = mutations.all.iter().map(hash).collect();
        partitions.sort_unstable();
        partitions.dedup();
        self.jobs.submit(Share { mutations, partitions, was_left_over: false, log: self.log, limits, reply });
        result.await.unwrap_or_else(|_| Err(shut_down()))
    }
}

impl Share {
    fn goes_alone(&self) -> bool {
        !self.mutations.can_share || self.mutations.size > self.limits.batch_warn / 2
    }

    /// What it adds to a batch that has these partitions.
    fn size_beside(&self, partitions: &[u64]) -> usize {
        let new = self.partitions.iter().filter(|own| !partitions.contains(own)).count();
        self.mutations.size - (self.mutations.all.len() - new) * Mutation::PARTITION_SIZE
    }
}

/// Puts side by side the shares that have partitions in common, as a replica applies each partition of a batch at once.
fn sort_by_common_partitions(shares: &mut [Share]) {
    let mut all: Vec<u64> = shares.iter().flat_map(|share| share.partitions.iter().copied()).collect();
    all.sort_unstable();
    let runs = all.chunk_by(u64::eq).filter(|run| run.len() > 1);
    let common: BTreeMap<u64, usize> = runs.map(|run| (run[0], run.len())).collect();
    if !common.is_empty() {
        shares.sort_by_cached_key(|share| {
            let mut counted: Vec<_> =
                share.partitions.iter().filter_map(|own| Some((*common.get(own)?, *own))).collect();
            counted.sort_unstable_by(|a, b| b.cmp(a));
            counted
        });
    }
}

impl Job for Share {
    fn pack(waiting: &mut Vec<Self>, all: bool) -> Vec<Vec<Self>> {
        let Some(limits) = waiting.last().map(|share| share.limits) else { return Vec::new() };
        let mut groups: Vec<_> = waiting.extract_if(.., |share| share.goes_alone()).map(|share| vec![share]).collect();
        // Those that were left over go first, or they might be left over again and again.
        let left_over = waiting.iter().take_while(|share| share.was_left_over).count();
        sort_by_common_partitions(&mut waiting[left_over..]);
        let (mut packer, mut partitions, mut size) = (Packer::new(limits), Vec::new(), 0);
        for share in waiting.drain(..) {
            let counted = (share.log == BatchLog::Unlogged).then(|| share.mutations.all[0].partition());
            size = share.size_beside(&partitions);
            if !packer.fits(size, counted.as_ref()) {
                packer.close();
                partitions.clear();
                size = share.size_beside(&[]);
            }
            partitions.extend_from_slice(&share.partitions);
            packer.add([Self { was_left_over: true, ..share }], size, counted);
        }
        if all || !packer.has_room(size, true) {
            packer.close();
        }
        let (full, open) = packer.finish();
        *waiting = open;
        groups.extend(full);
        groups
    }

    async fn send(store: Arc<dyn Store>, group: Vec<Self>) {
        match write(&*store, &group).await {
            Err(error) if error.fault == Fault::Refused && group.len() > 1 => {
                let apart = group.into_iter().map(|share| async {
                    let result = write(&*store, std::slice::from_ref(&share)).await;
                    let _ = { share }.reply.send(result);
                });
                join_all(apart).await;
            }
            result => group.into_iter().for_each(|share| drop(share.reply.send(result.clone()))),
        }
    }
}

async fn write(store: &dyn Store, group: &[Share]) -> Result<(), StoreError> {
    let mutations: Vec<&Mutation> = group.iter().flat_map(|share| &*share.mutations.all).collect();
    // For one partition the server keeps no log, so asking for one costs nothing.
    let log = if let [_, second, ..] = group { second.log } else { BatchLog::Logged };
    store.write(&mutations, log).await
}
