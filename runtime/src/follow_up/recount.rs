//! Adding up a group's members, to check its head or to put that right.

use std::{ops::Bound, time::Duration};

use bigdecimal::BigDecimal;
use futures::{TryStreamExt, stream::BoxStream};
use tokio::time::Instant;

use super::{
    ledger::{self, FIGURES_COLUMN, Head},
    turns::Turn,
};
use crate::{
    context::Context,
    error::{ErrorKind, Result},
    model::{Key, StoredRow, Timestamp, Value},
    plan::{Figures, TotalTables, ViewId},
    schema::Purpose,
    store::{self, Backoff, Detail, Exchange, Read, Rows, Slice, Swap},
    write::Writer,
};

/// A group that fits in a page is read as of one moment.
const PAGE: u32 = 2000;

/// The longest that a recount has a group's other steps wait.
const LONGEST_TURN: Duration = Duration::from_secs(30);

/// The rows of a group's partition, added up as they are read.
pub struct Tally {
    /// The group's head. One that has none has no members.
    pub head: Head,
    /// The sum of the members that are no newer than the head.
    pub members: Figures,
    /// That of the others, which joined or changed while a large group was read. It takes a read with stamps.
    pub newer: Figures,
    head_stamp: Option<Timestamp>,
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            head: Head { version: 0, figures: Figures::EMPTY },
            members: Figures::EMPTY,
            newer: Figures::EMPTY,
            head_stamp: None,
        }
    }
}

impl Tally {
    /// Takes in the next row.
    pub fn add(&mut self, row: &StoredRow, is_head: bool) -> Result<()> {
        match &row.cells[FIGURES_COLUMN] {
            Some(cell) if is_head => (self.head, self.head_stamp) = (ledger::decode(cell)?, row.stamp),
            Some(cell) if self.head_stamp.is_none() || row.stamp <= self.head_stamp => {
                self.members.add(&ledger::decode(cell)?);
            }
            Some(cell) => self.newer.add(&ledger::decode(cell)?),
            None => {}
        }
        Ok(())
    }

    /// What the head has and its members do not, if anything.
    pub fn excess(&self) -> Option<Figures> {
        let mut excess = self.head.figures.clone();
        excess.subtract(&self.members);
        (excess.members != 0 || excess.sums.iter().any(|sum| *sum != BigDecimal::default())).then_some(excess)
    }
}

/// The pages of a group's partition, whose first row is at `head`.
pub fn group_pages<'a>(
    context: &'a Context,
    tables: &TotalTables,
    head: &Key,
    detail: Detail,
) -> BoxStream<'a, Result<Vec<StoredRow>>> {
    let (prefix, lower, upper) = (head[..1].to_vec(), Bound::Unbounded, Bound::Unbounded);
    let slice = Slice { prefix, lower, upper, reversed: false, page_size: PAGE };
    context.pages(Read::new(tables.ledger_figures.clone(), Rows::Slice(slice), detail))
}

/// Gives a group's head the sum of its members. It does not publish that.
pub async fn recount(writer: &Writer, total: ViewId, tables: &TotalTables, group: &Key) -> Result<()> {
    let (cluster, key) = (writer.permits().acquire(Purpose::Repair).await?.cluster, ledger::key(total, group, None));
    let mut turn = Turn::new(writer.io(), tables, &key, cluster).apart_from_steps();
    let (deadline, mut backoff) = (Instant::now() + LONGEST_TURN, Backoff::default());
    let too_slow = || ErrorKind::TimedOut { doing: "counting the members of a group" }.into();
    let recount = async {
        while !try_recount(writer, tables, &key, &mut turn).await? {
            if !backoff.wait(deadline).await {
                return Err(too_slow());
            }
        }
        Ok(())
    };
    let result = tokio::time::timeout_at(deadline, recount).await;
    turn.leave().await;
    result.unwrap_or_else(|_| Err(too_slow()))
}

/// Says whether no step came in between.
async fn try_recount(writer: &Writer, tables: &TotalTables, key: &Key, turn: &mut Turn<'_>) -> Result<bool> {
    let context = writer.context();
    let swap = |expected: Option<Value>, head: &Head| {
        let exchanges = vec![Exchange { key: key.clone(), expected, new: Some(ledger::encode(head)) }];
        let swap = Swap { table: tables.ledger_figures.clone(), exchanges, ttl: 0 };
        async move { store::retry(context.deadline(), || context.store.swap(&swap)).await }
    };
    turn.take_seat(context.deadline()).await?;
    let stored = turn.wait(context.deadline()).await?.and_then(|mut head| head.swap_remove(FIGURES_COLUMN));
    let mut head = Head::decode(stored.as_ref())?;
    // Only once this has been applied does a plain read show all of every earlier step.
    head.version = head.version.saturating_add(1);
    if !swap(stored, &head).await? {
        return Ok(false);
    }
    let (mut pages, mut tally) = (group_pages(context, tables, key, Detail::Cells), Tally::default());
    while let Some(page) = pages.try_next().await? {
        page.iter().try_for_each(|row| tally.add(row, row.cells[1].as_ref() == Some(&key[1])))?;
        turn.take_seat(context.deadline()).await?;
    }
    writer.cache().confirm_unmasked().await?;
    swap(Some(ledger::encode(&head)), &Head { version: head.version.saturating_add(1), figures: tally.members }).await
}
