//! Reads by key, many to a request.

use std::sync::Arc;

use tokio::{
    sync::oneshot,
    time::{Instant, timeout_at},
};

use super::{Dispatcher, Job};
use crate::{
    error::{ErrorKind, Result},
    model::{Key, StoredRow, TableDef, Value, value},
    settings::ReadConsistency,
    store::{self, Detail, Read, Rows, Store},
};

/// The most keys in a group. Larger ones gain little, and all wait for the slowest replica.
const GROUP: usize = 32;

/// Groups the reads of one table.
pub struct Reads {
    detail: Detail,
    jobs: Dispatcher<Lookup>,
}

pub(super) struct Lookup {
    pub table: Arc<TableDef>,
    pub detail: Detail,
    pub consistency: ReadConsistency,
    pub key: Key,
    /// Dropped if the group fails.
    pub reply: oneshot::Sender<Option<StoredRow>>,
}

impl Reads {
    pub fn new(store: &Arc<dyn Store>, detail: Detail) -> Self {
        Self { detail, jobs: Dispatcher::new(store) }
    }

    /// The row at `key`. If its group fails it is read alone, so that one row's fault is not another's.
    pub async fn get(&self, table: &Arc<TableDef>, key: Key, deadline: Instant) -> Result<Option<StoredRow>> {
        self.get_at(table, key, ReadConsistency::Quorum, deadline).await
    }

    /// The same from these replicas.
    pub async fn get_at(
        &self,
        table: &Arc<TableDef>,
        key: Key,
        consistency: ReadConsistency,
        deadline: Instant,
    ) -> Result<Option<StoredRow>> {
        let (reply, row) = oneshot::channel();
        self.jobs.submit(Lookup { table: table.clone(), detail: self.detail, consistency, key: key.clone(), reply });
        match timeout_at(deadline, row).await {
            Ok(Ok(row)) => Ok(row),
            Ok(Err(_)) => {
                let read = Read::new(table.clone(), Rows::Keys(vec![key]), self.detail).at(consistency);
                Ok(Box::pin(store::retry(deadline, || self.jobs.store.read(&read))).await?.rows.pop())
            }
            Err(_) => Err(ErrorKind::TimedOut { doing: "waiting for the cluster" }.into()),
        }
    }
}

impl Job for Lookup {
    fn pack(waiting: &mut Vec<Self>, all: bool) -> Vec<Vec<Self>> {
        if waiting.is_empty() || (!all && waiting.len() < GROUP) {
            return Vec::new();
        }
        if waiting.len() == 1 {
            return vec![std::mem::take(waiting)];
        }
        // One request can name many rows of one partition, or rows that differ in one partition column.
        let (mut groups, mut loners) = (Vec::new(), Vec::new());
        waiting.sort_by(|a, b| a.partition().cmp(&b.partition()));
        while let Some(last) = waiting.last() {
            let first = waiting.partition_point(|lookup| lookup.partition() < last.partition());
            if waiting[first..].iter().any(|lookup| lookup.key != last.key) {
                groups.push(waiting.split_off(first.max(waiting.len().saturating_sub(GROUP))));
            } else {
                loners.extend(waiting.drain(first..));
            }
        }
        loners.sort_by(|a, b| a.all_but_one_column().cmp(&b.all_but_one_column()));
        while let Some(last) = loners.last() {
            let first = loners.partition_point(|lookup| lookup.all_but_one_column() < last.all_but_one_column());
            groups.push(loners.split_off(first.max(loners.len().saturating_sub(GROUP))));
        }
        groups
    }

    async fn send(store: Arc<dyn Store>, mut group: Vec<Self>) {
        group.retain(|lookup| !lookup.reply.is_closed());
        let Some(Lookup { table, detail, consistency, .. }) = group.first() else { return };
        let table = table.clone();
        let keys = group.iter().map(|lookup| lookup.key.clone()).collect();
        let Ok(mut page) = store.read(&Read::new(table.clone(), Rows::Keys(keys), *detail).at(*consistency)).await
        else {
            return;
        };
        if group.len() == 1 {
            let _ = group.remove(0).reply.send(page.rows.pop());
            return;
        }
        for row in page.rows {
            let (key, split) = (table.key_of(&row.cells), table.partition_len());
            let names_row = |lookup: &mut Lookup| {
                lookup.key[..split] == key[..split] && table.compare_clustering(&lookup.key, &key).is_eq()
            };
            let mut askers = group.extract_if(.., names_row);
            let Some(first) = askers.next() else { continue };
            askers.for_each(|other| _ = other.reply.send(Some(row.clone())));
            _ = first.reply.send(Some(row));
        }
        group.into_iter().for_each(|lookup| _ = lookup.reply.send(None));
    }
}

/// What the look-ups in one request have in common: a table, a consistency, and parts of a key.
type Likeness<'a> = (u64, ReadConsistency, [&'a [Value]; 2]);

impl Lookup {
    fn partition(&self) -> Likeness<'_> {
        (self.table.fingerprint(), self.consistency, [&self.key[..self.table.partition_len()], &[]])
    }

    /// That is the partition key's last. The server encodes the values of an `IN` anew, which makes an unusual one
    /// another partition's key, so such a key is like no other.
    fn all_but_one_column(&self) -> Likeness<'_> {
        let last = self.table.partition_len() - 1;
        let is_usual = value::complete(&self.table.columns()[last].ty, &self.key[last]) == self.key[last];
        (
            self.table.fingerprint(),
            self.consistency,
            [&self.key[..last + usize::from(!is_usual)], &self.key[last + 1..]],
        )
    }
}
