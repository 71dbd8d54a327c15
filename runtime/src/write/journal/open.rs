//! One journal for as long as its process keeps it alive: its unfinished entries, and its watermark.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use super::pages;
use crate::{
    catalog::{Cluster, JournalEntry, Journals, LIFE_AS_OWNER_SEES_IT, RENEWAL, journal_write_time},
    clock::Moment,
    error::{Error, Result},
    model::{Mutation, Value},
    plan::Layout,
    protocol::{JournalPosition, Owed},
    schema::SchemaCache,
    telemetry::{self, Debtor},
};

/// How long entries go to one page. It is longer than a renewal lasts, so at most one page follows the last renewal's.
const PAGE: Duration = Duration::from_secs(20);

/// How often the watermark moves. What was finished since is done again if the process dies.
const TICK: Duration = Duration::from_millis(500);

/// The least time between two journals of what this process cannot do.
const SET_ASIDE_EVERY: Duration = Duration::from_secs(5);

pub(super) struct OpenJournal {
    id: u64,
    cache: Arc<SchemaCache>,
    cluster: Cluster,
    began: Instant,
    state: Mutex<State>,
    /// Held while the catalog is written, so that renewals go in order.
    listed: tokio::sync::Mutex<Listed>,
}

#[derive(Default)]
struct State {
    /// When the last renewal was sent that was acknowledged in time. There is none once it has lapsed.
    renewed: Option<Moment>,
    next_number: u64,
    /// By the number that each had first.
    unfinished: BTreeMap<u64, Unfinished>,
    used_pages: BTreeSet<u32>,
    given_up: Vec<GivenUp>,
    /// Why the last of those was.
    problem: Option<Error>,
}

struct Unfinished {
    position: JournalPosition,
    entry: Value,
    noted: Instant,
}

/// What is left of an entry that this process cannot finish.
type GivenUp = (u64, Owed);

#[derive(Default)]
struct Listed {
    renewals: i64,
    watermark: JournalPosition,
    set_aside_at: Option<Instant>,
}

impl OpenJournal {
    pub async fn start(cache: Arc<SchemaCache>, cluster: Cluster) -> Result<Arc<Self>> {
        let context = cache.context();
        let state = Mutex::new(State { renewed: Some(Moment::now(&context.clock)), ..State::default() });
        let (id, began) = (pages::new_id(context), Instant::now());
        let journal = Arc::new(Self { id, cache, cluster, began, state, listed: Default::default() });
        journal.renew(&mut *journal.listed.lock().await).await?;
        tokio::spawn(keep(Arc::downgrade(&journal)));
        Ok(journal)
    }

    /// Whether no other process can have begun to finish it.
    pub fn is_live(&self) -> bool {
        self.age_of_renewal(&mut self.state()).is_some()
    }

    pub fn add(&self, entry: Value) -> JournalPosition {
        let mut state = self.state();
        let position = self.next_position(&mut state);
        state.unfinished.insert(position.number, Unfinished { position, entry, noted: Instant::now() });
        position
    }

    pub fn place(&self, layout: &Layout, position: JournalPosition, entry: Value) -> Mutation {
        position.place(layout, self.id, entry, journal_write_time(self.cluster.now()))
    }

    pub fn finish(&self, number: u64) {
        self.state().unfinished.remove(&number);
    }

    /// The entry stays unfinished until `rest` is in a journal that is anyone's.
    pub fn give_up(&self, number: u64, rest: Owed, problem: Option<Error>) {
        let mut state = self.state();
        state.given_up.push((number, rest));
        state.problem = problem.or(state.problem.take());
    }

    pub async fn flush(&self) -> Result<()> {
        self.tend(Duration::ZERO).await
    }

    pub async fn close(&self) -> Result<()> {
        let mut listed = self.listed.lock().await;
        let set_aside = self.set_aside(&mut listed).await;
        let pages = {
            let mut state = self.state();
            state.renewed = None;
            state.unfinished.is_empty().then(|| std::mem::take(&mut state.used_pages))
        };
        self.report();
        match pages {
            Some(used) => pages::remove(self.cache.context(), &self.cache.layout(), self.id, used).await,
            None => set_aside,
        }
    }

    async fn tend(&self, set_aside_every: Duration) -> Result<()> {
        let mut listed = self.listed.lock().await;
        if listed.set_aside_at.is_none_or(|at| at.elapsed() >= set_aside_every) {
            self.set_aside(&mut listed).await?;
        }
        self.carry_slow_entries_forward().await?;
        let (watermark, age) = {
            let mut state = self.state();
            (self.watermark(&state), self.age_of_renewal(&mut state))
        };
        if age.is_some_and(|age| age >= RENEWAL || watermark.number != listed.watermark.number) {
            self.renew(&mut listed).await?;
        }
        Ok(())
    }

    async fn renew(&self, listed: &mut Listed) -> Result<()> {
        let (context, layout) = (self.cache.context(), self.cache.layout());
        let (watermark, finished): (_, Vec<_>) = {
            let state = self.state();
            let watermark = self.watermark(&state);
            (watermark, state.used_pages.range(..watermark.page).copied().collect())
        };
        // Before the watermark passes them, as afterwards nobody else would.
        pages::delete_pages(context, &layout, self.id, finished.clone(), self.cluster.now()).await?;
        listed.renewals += 1;
        let (sent, entry) = (Moment::now(&context.clock), JournalEntry::new(watermark, self.page() + 1));
        Journals::of(context, self.cache.table()).renew(self.id, &entry, listed.renewals, self.cluster.now()).await?;
        listed.watermark = watermark;
        let mut state = self.state();
        state.used_pages.retain(|page| !finished.contains(page));
        // One that is acknowledged late may have come after another process found the journal dead.
        state.renewed = self.age_of_renewal(&mut state).map(|_| sent);
        Ok(())
    }

    async fn set_aside(&self, listed: &mut Listed) -> Result<()> {
        let (given_up, problem) = {
            let state = self.state();
            (state.given_up.clone(), state.problem.clone())
        };
        if given_up.is_empty() {
            return Ok(());
        }
        let (numbers, rest): (Vec<_>, Vec<_>) = given_up.into_iter().unzip();
        pages::set_aside(self.cache.context(), &self.cache.layout(), &pages::merge(rest), problem.as_ref()).await?;
        listed.set_aside_at = Some(Instant::now());
        let mut state = self.state();
        state.given_up.drain(..numbers.len());
        numbers.iter().for_each(|number| drop(state.unfinished.remove(number)));
        Ok(())
    }

    /// Writes again the entries that keep many finished ones above the watermark, as that of a parent with many
    /// children does.
    async fn carry_slow_entries_forward(&self) -> Result<()> {
        const SLOW: Duration = Duration::from_secs(2);
        let moves: Vec<_> = {
            let mut state = self.state();
            let far_behind = state.next_number.saturating_sub(2 * state.unfinished.len() as u64 + 64);
            let is_slow = |slow: &Unfinished| slow.position.number < far_behind && slow.noted.elapsed() >= SLOW;
            let slow = state.unfinished.iter().filter(|(_, entry)| is_slow(entry));
            let slow: Vec<_> = slow.map(|(number, slow)| (*number, slow.entry.clone())).collect();
            slow.into_iter().map(|(number, entry)| (number, self.next_position(&mut state), entry)).collect()
        };
        let layout = self.cache.layout();
        let copies: Vec<_> = moves.iter().map(|(_, to, entry)| self.place(&layout, *to, entry.clone())).collect();
        pages::write(self.cache.context(), copies.into_iter()).await?;
        let mut state = self.state();
        for (number, to, _) in moves {
            state.unfinished.entry(number).and_modify(|entry| entry.position = to);
        }
        Ok(())
    }

    fn report(&self) {
        let state = self.state();
        let oldest = state.unfinished.values().next().map_or(Duration::ZERO, |entry| entry.noted.elapsed());
        telemetry::follow_ups_owed(self.cache.table(), Debtor::ThisProcess, state.unfinished.len(), oldest);
    }

    fn age_of_renewal(&self, state: &mut State) -> Option<Duration> {
        let age = state.renewed.map(|sent| sent.elapsed(&self.cache.context().clock));
        let age = age.filter(|age| *age < LIFE_AS_OWNER_SEES_IT);
        state.renewed = age.and(state.renewed);
        age
    }

    fn watermark(&self, state: &State) -> JournalPosition {
        let oldest = state.unfinished.values().map(|entry| entry.position).min();
        oldest.unwrap_or(JournalPosition { page: self.page(), number: state.next_number })
    }

    fn next_position(&self, state: &mut State) -> JournalPosition {
        let position = JournalPosition { page: self.page(), number: state.next_number };
        state.next_number += 1;
        state.used_pages.insert(position.page);
        position
    }

    fn page(&self) -> u32 {
        (self.began.elapsed().as_secs() / PAGE.as_secs()) as u32
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn keep(journal: Weak<OpenJournal>) {
    let mut failing = false;
    loop {
        sleep(TICK).await;
        let Some(journal) = journal.upgrade().filter(|journal| journal.is_live()) else { return };
        let result = journal.tend(SET_ASIDE_EVERY).await;
        if let (Err(error), false) = (&result, failing) {
            tracing::warn!(table = journal.cache.table(), %error, "cannot renew this process's journal");
        }
        failing = result.is_err();
        journal.report();
    }
}
