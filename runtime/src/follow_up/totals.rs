//! The step that brings one group of a total up to date with some base rows.
//!
//! It reads the group's head and the rows' entries in the ledger, *then* the rows, and changes head and entries by one
//! compare-and-set. Every step raises the head's version, so one that read a row before a later step did can no longer
//! be applied. Each entry is a condition too, as a plain read can mix two versions.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{FutureExt, future::join_all, join};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep},
};

use super::{
    ledger::{self, FIGURES_COLUMN, Head},
    recent_steps::RecentSteps,
    turns::Turn,
};
use crate::{
    error::{Error, ErrorKind, Result},
    merging::{self, Merging, Waiting},
    model::{Key, Row, TableDef, Timestamp, Value},
    plan::{Figures, Projection, TotalTables, ViewId, ViewLayout},
    schema::Purpose,
    store::{Backoff, Exchange, Fault, Swap},
    write::{Permit, TableIo, Writer, journal::Committed},
};

/// The most requests that one step serves.
const MERGED: usize = 512;

/// A step with fewer members than this is mostly the cost of its transaction.
const FEW: usize = 64;

/// The longest that a busy group waits for more members between two steps.
const LONGEST_GATHERING: Duration = Duration::from_millis(100);

/// Keeps the totals of one table. All that waits for a group shares one step.
pub struct Totals {
    writer: Arc<Writer>,
    waiting: Merging<(ViewId, Key), merging::Request<Request, Counted>>,
}

/// How a step ended, if the ledger has taken it.
#[derive(Clone, Debug)]
pub enum Counted {
    /// The plain table shows it, or is not to be written.
    Shown,
    /// A sum is too large for its column, which is null until it fits again.
    Overflowed(Error),
}

#[derive(Clone)]
struct Request {
    member: Option<Key>,
    above: Timestamp,
    known: Option<Known>,
}

/// What a member adds to the group as one commit has left it.
#[derive(Clone)]
struct Known {
    adds: Option<Figures>,
    noted: Instant,
}

type Group = Waiting<(ViewId, Key), merging::Request<Request, Counted>>;
/// A member's key in the ledger, and what is stored there.
type Entry = (Key, Option<Value>);
type Replies = Vec<oneshot::Sender<Result<Counted>>>;

struct Step<'a> {
    io: &'a TableIo,
    permit: &'a Permit,
    view: &'a ViewLayout,
    projection: &'a Projection,
    tables: &'a TotalTables,
    group: &'a Key,
    /// The base, with the values that the total needs.
    base: Arc<TableDef>,
    deadline: Instant,
}

/// The requests that a step has taken up, by the identity of their members.
#[derive(Default)]
struct Taken {
    by_member: BTreeMap<Option<Key>, Replies>,
    /// For the members that have just one request.
    known: BTreeMap<Key, Known>,
    above: Timestamp,
}

impl Totals {
    /// It sends nothing until it is asked.
    pub fn new(writer: Arc<Writer>) -> Self {
        Self { writer, waiting: Merging::default() }
    }

    /// Makes a group count the base row `member` as that stands now, and shows the figures at a write time that is
    /// `above` this. A total that is no longer kept needs nothing.
    pub async fn count(&self, total: ViewId, group: Key, member: Option<Key>, above: Timestamp) -> Result<Counted> {
        self.ask(total, group, Request { member, above, known: None }).await
    }

    /// The same after a commit to `member`, which may be known to have left the row so.
    pub(super) async fn count_commit(
        &self,
        total: ViewId,
        group: Key,
        member: Option<Key>,
        committed: Option<&Committed>,
    ) -> Result<Counted> {
        let known = committed.and_then(|Committed { layout, image, noted }| {
            let (_, groups) = layout.totals().zip(&image.totals).find(|((view, _), _)| view.id == total)?;
            Some(Known { adds: groups.get(&group).cloned(), noted: *noted })
        });
        self.ask(total, group, Request { member, above: 0, known }).await
    }

    async fn ask(&self, total: ViewId, group: Key, request: Request) -> Result<Counted> {
        self.waiting.ask((total, group), request, &self.writer, |writer, group| serve(writer, group).boxed()).await
    }
}

async fn serve(writer: &Writer, waiting: &Group) {
    let mut recent = RecentSteps::default();
    while !waiting.is_empty() {
        serve_once(writer, waiting, &mut recent).await;
    }
}

async fn serve_once(writer: &Writer, waiting: &Group, recent: &mut RecentSteps) {
    let (mut taken, began) = (Taken::default(), Instant::now());
    let result = run_step(writer, waiting, &mut taken, recent).await;
    if taken.by_member.is_empty() && !matches!(result, Ok(Some(_))) {
        taken.by_member.insert(None, waiting.take(MERGED).into_iter().map(|(_, reply)| reply).collect());
    }
    let result = result.map(|counted| counted.unwrap_or(Counted::Shown));
    let members = taken.by_member.len();
    taken.by_member.into_values().flatten().for_each(|reply| _ = reply.send(result.clone()));
    // The group is busy, and a step that serves twice as many costs the servers little more.
    if (2..FEW).contains(&members) {
        sleep(began.elapsed().min(LONGEST_GATHERING)).await;
    }
}

/// Gives `None` if the total is not kept.
async fn run_step(
    writer: &Writer,
    waiting: &Group,
    taken: &mut Taken,
    recent: &mut RecentSteps,
) -> Result<Option<Counted>> {
    let (io, (total, group)) = (writer.io(), &waiting.key);
    let permit = &writer.permits().acquire(Purpose::Repair).await?;
    let layout = &permit.layout;
    let Some(view) = layout.views.iter().find(|view| view.id == *total && view.state.is_kept()) else {
        return Ok(None);
    };
    let (Some(projection), Some(tables)) = (&view.projection, &view.total) else {
        return Err(ErrorKind::MissingCode { view: view.def.name.clone() }.into());
    };
    let base = Arc::new(layout.base.with_values_of(|at| projection.needs(at)));
    let step = Step { io, permit, view, projection, tables, group, base, deadline: io.context().deadline() };

    let head_key = ledger::key(*total, group, None);
    let mut turn = Turn::new(io, tables, &head_key, permit.cluster);
    let head = step.swap_in_turn(&mut turn, waiting, taken, recent).await;
    let (counted, ()) = join!(async { step.publish(head?).await }, turn.leave());
    counted.map(Some)
}

impl Step<'_> {
    async fn swap_in_turn(
        &self,
        turn: &mut Turn<'_>,
        waiting: &Group,
        taken: &mut Taken,
        recent: &mut RecentSteps,
    ) -> Result<Head> {
        let mut backoff = Backoff::default();
        loop {
            self.take(waiting, taken);
            // The entries lie beside the head, so one request reads them all.
            let (head, mut entries) = join!(turn.wait(self.deadline), self.read_entries(taken));
            let stored = figures_of(head?);
            if turn.has_met_others() {
                self.take(waiting, taken);
                entries = self.read_entries(taken).await;
            }
            taken.known.retain(|member, known| recent.have_left_alone(member, known.noted, stored.as_ref()));
            let (head, swap) = self.plan(stored.clone(), entries, taken).await?;
            let error = match tokio::time::timeout_at(self.deadline, self.io.context().store.swap(&swap)).await {
                Ok(Ok(true)) => {
                    let members = taken.by_member.keys().flatten().cloned().collect();
                    recent.add(stored.as_ref(), ledger::encode(&head), members, Instant::now());
                    return Ok(head);
                }
                Ok(Err(error)) if error.fault == Fault::Refused => return Err(error.into()),
                Ok(Err(error)) => error.into(),
                Ok(Ok(false)) | Err(_) => ErrorKind::TimedOut { doing: "waiting for other writers of a total" }.into(),
            };
            turn.take_seat(self.deadline).await?;
            if !backoff.wait(self.deadline).await {
                return Err(error);
            }
        }
    }

    fn take(&self, waiting: &Group, taken: &mut Taken) {
        for (Request { member, above, known }, reply) in waiting.take(MERGED.saturating_sub(taken.by_member.len())) {
            taken.above = taken.above.max(above);
            let member = member.map(|key| self.base.identity(&key));
            let replies = taken.by_member.entry(member.clone()).or_default();
            replies.push(reply);
            match (member, known) {
                (Some(member), Some(known)) if replies.len() == 1 => _ = taken.known.insert(member, known),
                (Some(member), _) => _ = taken.known.remove(&member),
                (None, _) => {}
            }
        }
    }

    /// The entry of each member, in their order.
    async fn read_entries(&self, taken: &Taken) -> Vec<Result<Entry>> {
        let read = |member: &Key| {
            let key = ledger::key(self.view.id, self.group, Some(member));
            async move { Ok((key.clone(), figures_of(self.io.read_cells(&self.tables.ledger, key, self.deadline).await?))) }
        };
        join_all(taken.by_member.keys().flatten().map(read).collect::<Vec<_>>()).await
    }

    /// A member that cannot be read is answered here, so that it does not hold up the others.
    async fn plan(
        &self,
        stored: Option<Value>,
        entries: Vec<Result<Entry>>,
        taken: &mut Taken,
    ) -> Result<(Head, Swap)> {
        let mut head = Head::decode(stored.as_ref())?;
        let members: Vec<Key> = taken.by_member.keys().flatten().cloned().collect();
        let reads = join_all(
            members
                .iter()
                .zip(entries)
                .map(|(member, entry)| self.read_member(member, entry, taken.known.get(member)))
                .collect::<Vec<_>>(),
        )
        .await;
        self.io.cache.confirm_unmasked().await?;
        let mut exchanges = Vec::with_capacity(members.len() + 1);
        for (member, read) in members.into_iter().zip(reads) {
            match read {
                Ok((exchange, was, is)) => {
                    head.figures.subtract(&was);
                    head.figures.add(&is);
                    exchanges.push(exchange);
                }
                Err(error) => {
                    let replies = taken.by_member.remove(&Some(member)).into_iter().flatten();
                    replies.for_each(|reply| _ = reply.send(Err(error.clone())));
                }
            }
        }
        head.version = self.permit.cluster.now().max(head.version.max(taken.above).saturating_add(1));
        let key = ledger::key(self.view.id, self.group, None);
        exchanges.push(Exchange { key, expected: stored, new: Some(ledger::encode(&head)) });
        Ok((head, Swap { table: self.tables.ledger_figures.clone(), exchanges, ttl: 0 }))
    }

    /// The change to a member's entry, with what it added and what it adds now.
    async fn read_member(
        &self,
        member: &Key,
        entry: Result<Entry>,
        known: Option<&Known>,
    ) -> Result<(Exchange, Figures, Figures)> {
        let (key, expected) = entry?;
        let is = match known {
            Some(known) => known.adds.clone(),
            None => {
                let row = self.io.read_cells(&self.base, member.clone(), self.deadline).await?;
                row.and_then(|row| self.projection.project(&row).contributions.remove(self.group))
            }
        };
        let exchange = Exchange { key, expected, new: is.as_ref().map(ledger::encode) };
        let was = exchange.expected.as_ref().map_or(Ok(Figures::EMPTY), ledger::decode)?;
        Ok((exchange, was, is.unwrap_or(Figures::EMPTY)))
    }

    /// Even a step that changed nothing does this, as the one before it may have died first.
    async fn publish(&self, head: Head) -> Result<Counted> {
        if !self.tables.is_published {
            // If that is still so, the repair that ends the adoption has yet to read this head.
            let layout = self.io.cache.poll().await?;
            let now = layout.views.iter().find(|view| view.id == self.view.id && view.state.is_kept());
            if !now.and_then(|view| view.total.as_ref()).is_some_and(|tables| tables.is_published) {
                return Ok(Counted::Shown);
            }
        }
        let (plain, shown) = (&self.tables.plain, self.tables.publish(self.group, &head.figures, head.version));
        self.io.write_partition(vec![shown], self.permit.cluster.limits, self.io.context().deadline()).await?;
        let overflow =
            self.tables.cells(&head.figures).iter().position(Option::is_none).map(|at| ErrorKind::InvalidValue {
                table: plain.name().into(),
                column: plain.columns()[plain.key_len() + at].name.clone(),
                reason: "the sum of a group is too large for a `bigint`, and is null until it fits again".into(),
            });
        Ok(overflow.map_or(Counted::Shown, |overflow| Counted::Overflowed(overflow.into())))
    }
}

fn figures_of(row: Option<Row>) -> Option<Value> {
    row?.swap_remove(FIGURES_COLUMN)
}
