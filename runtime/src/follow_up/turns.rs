//! Processes that meet on one group take turns, in the order in which they came.
//!
//! Without this the last winner would read the next version first, and win for ever. No promise rests on it.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::ledger::WAITING_COLUMN;
use crate::{
    catalog::Cluster,
    error::Result,
    model::{Change, CqlType, Key, Mutation, Row, Timestamp, value},
    plan::TotalTables,
    write::TableIo,
};

/// Processes share this many entries, so that those of the past leave few tombstones.
const SEATS: u64 = 251;

/// The seconds for which an entry holds others back, unless it is renewed.
const TTL: u32 = 3;

const RENEWAL: Duration = Duration::from_secs(1);

/// One step's place among those that wait for a group.
pub struct Turn<'a> {
    io: &'a TableIo,
    tables: &'a TotalTables,
    head: &'a Key,
    cluster: Cluster,
    /// When it came, on the cluster's clock, and its seat.
    rank: (Timestamp, i64),
    seated_at: Option<Instant>,
}

impl<'a> Turn<'a> {
    pub fn new(io: &'a TableIo, tables: &'a TotalTables, head: &'a Key, cluster: Cluster) -> Self {
        let rank = (cluster.now(), (io.context().process % SEATS) as i64);
        Self { io, tables, head, cluster, rank, seated_at: None }
    }

    /// Gives it a seat that no process has, so that this process's own steps wait for it too.
    pub fn apart_from_steps(self) -> Self {
        Self { rank: (self.rank.0, SEATS as i64), ..self }
    }

    /// Reads the group's head until nobody who came earlier is waiting there.
    pub async fn wait(&mut self, deadline: Instant) -> Result<Option<Row>> {
        loop {
            let asked = Instant::now();
            let head = self.io.read_cells(&self.tables.ledger, self.head.clone(), deadline).await?;
            let ahead = head.as_ref().map_or(0, |head| self.count_ahead(head));
            if ahead == 0 {
                return Ok(head);
            }
            // A step takes several times as long as a read.
            let pause = (asked.elapsed().max(Duration::from_millis(1)) * (2 * ahead - 1)).min(RENEWAL / 4);
            self.take_seat(deadline).await?;
            sleep(pause).await;
        }
    }

    /// Whether it has had to wait, or to try again.
    pub fn has_met_others(&self) -> bool {
        self.seated_at.is_some()
    }

    /// Has those who came later wait.
    pub async fn take_seat(&mut self, deadline: Instant) -> Result<()> {
        if self.seated_at.is_none_or(|at| at.elapsed() >= RENEWAL) {
            self.seated_at = Some(Instant::now());
            self.write_seat(Some(self.rank.0), deadline).await?;
        }
        Ok(())
    }

    /// A seat that is left behind lapses.
    pub async fn leave(self) {
        if self.seated_at.is_some() {
            _ = self.write_seat(None, Instant::now() + RENEWAL).await;
        }
    }

    fn count_ahead(&self, head: &Row) -> u32 {
        let ty: &CqlType = &self.tables.ledger.columns()[WAITING_COLUMN].ty;
        let seats = head[WAITING_COLUMN].iter().flat_map(|seats| value::entries(ty, seats).unwrap_or_default());
        let number = |bytes: &[u8]| Some(i64::from_be_bytes(bytes.try_into().ok()?));
        let ranks = seats.filter_map(|(seat, since)| Some((number(&since?)?, number(&seat)?)));
        ranks.filter(|rank| rank.1 != self.rank.1 && *rank < self.rank).count() as u32
    }

    async fn write_seat(&self, since: Option<Timestamp>, deadline: Instant) -> Result<()> {
        let bytes = |number: i64| number.to_be_bytes().to_vec().into();
        let change =
            Change::Entry { column: WAITING_COLUMN, key: bytes(self.rank.1), value: since.map(bytes), ttl: TTL };
        let (table, key, timestamp) = (self.tables.ledger.clone(), self.head.clone(), self.cluster.now());
        self.io.write_partition(vec![Mutation { table, key, timestamp, change }], self.cluster.limits, deadline).await
    }
}
