//! Reading, writing and deleting whole journals, which lie in the claims table.

use std::{collections::BTreeMap, ops::Bound, sync::Arc};

use futures::TryStreamExt;

use crate::{
    catalog::{JournalEntry, Journals, ListedJournal, journal_write_time},
    context::Context,
    error::{Error, Result},
    model::{Key, Mutation, TableDef, Timestamp},
    plan::Layout,
    protocol::{FollowUp, JournalPosition, Owed, delete_journal_page},
    store::{self, BatchLog, Detail, Limits, Packer, Read, Rows, Slice},
};

/// The most entries in a journal that is set aside, as whoever takes one up holds all of it.
pub const MOST_SET_ASIDE: usize = 10_000;

/// The entries from the watermark on.
pub async fn read(context: &Context, claims: &Arc<TableDef>, journal: &ListedJournal) -> Result<Vec<Owed>> {
    let (JournalEntry { watermark, last_page, .. }, mut entries) = (&journal.entry, Vec::new());
    for page in watermark.page..=*last_page {
        let mut prefix = JournalPosition { page, ..*watermark }.key(journal.id);
        let lower = Bound::Included(prefix.split_off(1));
        let slice = Slice { prefix, lower, upper: Bound::Unbounded, reversed: false, page_size: 500 };
        let read = Read::new(claims.clone(), Rows::Slice(slice), Detail::Cells);
        for row in store::pages(&*context.store, read, context.deadline()).try_concat().await? {
            entries.push(Owed::decode(&row.cells)?);
        }
    }
    Ok(entries)
}

/// Writes entries into new journals that any process may finish, and gives their ids.
pub async fn set_aside(
    context: &Context,
    layout: &Layout,
    entries: &[Owed],
    problem: Option<&Error>,
) -> Result<Vec<u64>> {
    let entry = JournalEntry::new(JournalPosition::default(), 0);
    let entry = JournalEntry { problem: problem.map(|error| error.kind().to_string()), ..entry };
    let mut ids = Vec::new();
    for entries in entries.chunks(MOST_SET_ASIDE) {
        let (id, now) = (new_id(context), context.cluster_time().await?);
        let place = |(number, owed): (u64, &Owed)| {
            JournalPosition { page: 0, number }.place(layout, id, owed.encode(), journal_write_time(now))
        };
        write(context, (0..).zip(entries).map(place)).await?;
        Journals::of(context, layout.base.name()).list_unowned(id, &entry, now).await?;
        ids.push(id);
    }
    Ok(ids)
}

/// The same work with each follow-up once, at its greatest age.
pub fn merge(entries: impl IntoIterator<Item = Owed>) -> Vec<Owed> {
    let mut merged: BTreeMap<(Option<Key>, Vec<FollowUp>), Timestamp> = BTreeMap::new();
    for Owed { since, unfenced, follow_ups } in entries {
        let parts = match unfenced {
            Some(_) => vec![follow_ups],
            None => follow_ups.into_iter().map(|follow_up| vec![follow_up]).collect(),
        };
        for part in parts {
            let oldest = merged.entry((unfenced.clone(), part)).or_insert(since);
            *oldest = since.min(*oldest);
        }
    }
    merged.into_iter().map(|((unfenced, follow_ups), since)| Owed { since, unfenced, follow_ups }).collect()
}

/// Deletes a finished journal, which has these pages left.
pub async fn remove(context: &Context, layout: &Layout, id: u64, pages: impl IntoIterator<Item = u32>) -> Result<()> {
    let now = context.cluster_time().await?;
    delete_pages(context, layout, id, pages, now).await?;
    Journals::of(context, layout.base.name()).remove(id, now).await
}

pub(super) async fn delete_pages(
    context: &Context,
    layout: &Layout,
    id: u64,
    pages: impl IntoIterator<Item = u32>,
    now: Timestamp,
) -> Result<()> {
    write(context, pages.into_iter().map(|page| delete_journal_page(layout, id, page, now))).await
}

/// A caller who seeds `fastrand` alike in two processes must not get equal ids.
pub(super) fn new_id(context: &Context) -> u64 {
    fastrand::u64(..) ^ context.process
}

pub(super) fn write<'a, I: Iterator<Item = Mutation>>(
    context: &'a Context,
    mutations: I,
) -> impl Future<Output = Result<()>> + use<'a, I> {
    let mut packer = Packer::new(Limits::default());
    for mutation in mutations {
        let (size, partition) = (mutation.size(), mutation.partition());
        packer.add([mutation], size, Some(partition));
    }
    async move {
        for batch in packer.into_batches() {
            let batch: Vec<_> = batch.iter().collect();
            store::retry(context.deadline(), || context.store.write(&batch, BatchLog::Unlogged)).await?;
        }
        Ok(())
    }
}
