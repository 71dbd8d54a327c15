//! Finishing the journals that no live process owns, and waiting until nothing is owed.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    sync::{Arc, Weak},
    time::Duration,
};

use futures::{FutureExt, StreamExt, future::join_all, stream};
use tokio::{
    sync::OwnedMutexGuard,
    task::JoinSet,
    time::{Instant, sleep},
};

use super::worker::{FollowUps, may_pass};
use crate::{
    catalog::{Journals, ListedJournal, POLL},
    error::{Error, Result},
    model::Timestamp,
    protocol::Owed,
    schema::Purpose,
    telemetry::{self, Debtor},
    write::journal::pages,
};

/// How many entries are worked off at once. Each of a dead writer's last ones waits a lease for its claim.
const ENTRIES_AT_ONCE: usize = 1024;

/// How often a process tries again what it could not do.
const RETRY: Duration = Duration::from_secs(30);

/// What a process could not finish of one journal.
struct Rest {
    journal: ListedJournal,
    entries: Vec<Owed>,
    is_unchanged: bool,
    problem: Error,
}

/// The journals that a process has tried and could not finish.
struct Stuck {
    ids: Vec<u64>,
    problem: Error,
}

/// Starts the task that finishes what dead writers of the table owed, unless it runs. It sends nothing while the
/// catalog says that the table has no journals.
pub fn watch_for_dead_writers(follow_ups: &Arc<FollowUps>) {
    if let Ok(watcher) = follow_ups.watcher.clone().try_lock_owned() {
        tokio::spawn(watch(Arc::downgrade(follow_ups), watcher));
    }
}

/// Waits until all that was owed for the table at this call is done, by any process. Fails if what nobody owns cannot be
/// done here.
pub async fn finish_all(follow_ups: &Arc<FollowUps>) -> Result<()> {
    let (cache, context) = (follow_ups.writer.cache(), follow_ups.writer.context());
    let layout = cache.poll().await?;
    let (mut horizon, mut pause) = (None, Duration::from_millis(5));
    while cache.snapshot().definition.has_journals() {
        follow_ups.writer.io().journal.flush().await?;
        let (mut unowned, mut times, mut unread) = (Vec::new(), Vec::new(), Ok(()));
        for journal in Journals::of(context, cache.table()).read_all().await? {
            match pages::read(context, &layout.claims, &journal).await {
                Ok(entries) => {
                    let all = || entries.iter().map(|owed| owed.since);
                    times.extend(all().min().into_iter().chain(all().max()));
                }
                Err(error) => unread = Err(error),
            }
            unowned.extend((!journal.is_live && !journal.is_locked).then_some(journal));
        }
        let horizon: Option<Timestamp> = *horizon.get_or_insert(times.iter().max().copied());
        if !unowned.is_empty() {
            take_over(follow_ups.clone(), unowned).await.map_err(|stuck| stuck.problem)?;
        } else if times.iter().any(|since| Some(*since) <= horizon) {
            sleep(pause).await;
            pause = (2 * pause).min(POLL / 4);
        } else {
            return unread;
        }
    }
    Ok(())
}

async fn watch(weak: Weak<FollowUps>, _watcher: OwnedMutexGuard<()>) {
    let (mut takeovers, mut lookout) = (JoinSet::new(), Lookout::default());
    loop {
        let Some(follow_ups) = weak.upgrade().filter(|follow_ups| !follow_ups.is_closing()) else { return };
        if !follow_ups.writer.cache().snapshot().definition.has_journals() {
            drop(follow_ups);
            sleep(POLL).await;
            continue;
        }
        while let Some(ended) = takeovers.try_join_next() {
            ended.into_iter().for_each(|result| lookout.note_end(follow_ups.writer.cache().table(), result));
        }
        match lookout.look(&follow_ups).await {
            Ok(due) if due.is_empty() => {}
            Ok(due) => _ = takeovers.spawn(take_over(follow_ups.clone(), due)),
            Err(error) => {
                tracing::debug!(table = follow_ups.writer.cache().table(), %error, "cannot list the journals")
            }
        }
        drop(follow_ups);
        sleep(POLL).await;
    }
}

/// What the watching task remembers between its looks.
#[derive(Default)]
struct Lookout {
    /// These are all tried again at once, so that what is left of them goes into one journal.
    stuck: BTreeSet<u64>,
    stuck_since: Option<Instant>,
    /// The number of entries and the time of the oldest, for each journal that nobody owns.
    sizes: BTreeMap<u64, (usize, Option<Timestamp>)>,
}

impl Lookout {
    /// The journals to take over now.
    async fn look(&mut self, follow_ups: &Arc<FollowUps>) -> Result<Vec<ListedJournal>> {
        let (cache, context) = (follow_ups.writer.cache(), follow_ups.writer.context());
        let layout = cache.layout();
        // The processes of a parent may all lack the code of its children's views, or be the only ones that write those.
        let parents = layout.copies.iter().map(|copy| &copy.def.parent);
        for table in parents.chain(layout.copied.iter().map(|copied| &copied.child)).collect::<Vec<_>>() {
            follow_ups.of_table(table).await.iter().for_each(watch_for_dead_writers);
        }
        let mut unowned = Journals::of(context, cache.table()).read_all().await?;
        unowned.retain(|journal| !journal.is_live);
        self.sizes.retain(|id, _| unowned.iter().any(|journal| journal.id == *id));
        let mut unread = 0;
        for journal in &unowned {
            let Entry::Vacant(size) = self.sizes.entry(journal.id) else { continue };
            // One that cannot be read counts as one entry, and its takeover says why.
            if let Ok(entries) = pages::read(context, &layout.claims, journal).await {
                size.insert((entries.len(), entries.iter().map(|owed| owed.since).min()));
            } else {
                unread += 1;
            }
        }
        let oldest = self.sizes.values().filter_map(|(_, oldest)| *oldest).min();
        let age = oldest.map_or(0, |oldest| context.clock.now().saturating_sub(oldest).max(0));
        let entries = unread + self.sizes.values().map(|(entries, _)| entries).sum::<usize>();
        telemetry::follow_ups_owed(cache.table(), Debtor::Anyone, entries, Duration::from_micros(age as u64));

        if self.stuck_since.take_if(|since| since.elapsed() >= RETRY).is_some() {
            self.stuck.clear();
        }
        unowned.retain(|journal| !journal.is_locked && !self.stuck.contains(&journal.id));
        Ok(unowned)
    }

    fn note_end(&mut self, table: &str, result: Result<(), Stuck>) {
        let Err(Stuck { ids, problem }) = result else { return };
        tracing::warn!(table, %problem, "cannot finish the follow-ups that another process left");
        if !may_pass(&problem) {
            self.stuck.extend(ids);
            self.stuck_since.get_or_insert_with(Instant::now);
        }
    }
}

/// Works off the journals that it can lock. What is left of them is put together.
async fn take_over(follow_ups: Arc<FollowUps>, journals: Vec<ListedJournal>) -> Result<(), Stuck> {
    let mut ids: Vec<_> = journals.iter().map(|journal| journal.id).collect();
    let (mut tried, untried): (Vec<_>, _) = journals.into_iter().partition(|journal| journal.entry.problem.is_some());
    let mut results = join_all(untried.into_iter().map(|journal| work_off_locked(&follow_ups, journal))).await;
    // What has failed before can grow for as long as its cause lasts, so a run that fails too ends early.
    fastrand::shuffle(&mut tried);
    let mut failed = 0;
    while let Some(journal) = tried.pop().filter(|_| failed < pages::MOST_SET_ASIDE) {
        let result = work_off_locked(&follow_ups, journal).await;
        failed += result.iter().flatten().map(|rest| rest.entries.len()).sum::<usize>();
        results.push(result);
    }
    let (mut rests, mut problem) = (Vec::new(), None);
    for result in results {
        match result {
            Ok(rest) => rests.extend(rest),
            Err(error) => problem = Some(error),
        }
    }
    let problem = problem.into_iter().chain(rests.iter().map(|rest| rest.problem.clone())).max_by_key(may_pass);
    let Some(problem) = problem else { return Ok(()) };
    let needed = rests.iter().map(|rest| rest.entries.len()).sum::<usize>().div_ceil(pages::MOST_SET_ASIDE);
    if rests.len() > needed || rests.iter().any(|rest| !rest.is_unchanged) {
        ids.extend(merge(&follow_ups, rests, &problem).await.unwrap_or_default());
    }
    Err(Stuck { ids, problem })
}

async fn merge(follow_ups: &FollowUps, mut rests: Vec<Rest>, problem: &Error) -> Result<Vec<u64>> {
    let entries = pages::merge(rests.iter_mut().flat_map(|rest| std::mem::take(&mut rest.entries)));
    let ids =
        pages::set_aside(follow_ups.writer.context(), &follow_ups.writer.cache().layout(), &entries, Some(problem))
            .await?;
    for rest in rests {
        remove(follow_ups, &rest.journal).await?;
    }
    Ok(ids)
}

async fn work_off_locked(follow_ups: &Arc<FollowUps>, journal: ListedJournal) -> Result<Option<Rest>> {
    let journals = Journals::of(follow_ups.writer.context(), follow_ups.writer.cache().table());
    let Some(lock) = journals.try_lock(journal.id).await? else { return Ok(None) };
    Ok(lock.hold(work_off(follow_ups, journal)).await?.flatten())
}

async fn work_off(follow_ups: &Arc<FollowUps>, journal: ListedJournal) -> Result<Option<Rest>> {
    let cache = follow_ups.writer.cache();
    let entries = pages::read(cache.context(), &cache.layout().claims, &journal).await?;
    // Its writer may have known totals and copies that are newer than our last look.
    cache.poll().await?;
    cache.check_can(Purpose::Repair)?;
    let work_off = |mut owed: Owed| async move {
        let before = owed.clone();
        let error = follow_ups.work_off(&mut owed, None, None).await.err()?;
        Some((owed == before, owed, error))
    };
    let (entries, program) = (pages::merge(entries), &journal.entry.program);
    let (count, works) = (entries.len(), stream::iter(entries).map(work_off).buffer_unordered(ENTRIES_AT_ONCE));
    let failed: Vec<_> = works.filter_map(std::future::ready).collect().boxed().await;
    let Some(problem) = failed.iter().map(|(.., error)| error).max_by_key(|error| may_pass(error)).cloned() else {
        tracing::info!(table = cache.table(), ?program, entries = count, "finished the journal of another process");
        return remove(follow_ups, &journal).await.map(|()| None);
    };
    let is_unchanged =
        journal.entry.problem.is_some() && failed.iter().filter(|(is_same, ..)| *is_same).count() == count;
    Ok(Some(Rest { journal, entries: failed.into_iter().map(|(_, owed, _)| owed).collect(), is_unchanged, problem }))
}

async fn remove(follow_ups: &FollowUps, ListedJournal { id, entry, .. }: &ListedJournal) -> Result<()> {
    let cache = follow_ups.writer.cache();
    pages::remove(cache.context(), &cache.layout(), *id, entry.watermark.page..=entry.last_page).await
}
