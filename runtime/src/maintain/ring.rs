//! Reading whole tables by token range, and many rows by key.

use std::sync::Arc;

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use scylla::routing::partitioner::{Murmur3Partitioner, Partitioner};
use tokio::{sync::mpsc, time::Instant};

use crate::{
    error::Result,
    model::{Key, Row, StoredRow, TableDef, Value},
    schema::Context,
    store::{self, Detail, Page, Read, Rows},
    write::Reads,
};

/// What a page should weigh in memory. A scan holds three.
const PAGE_BYTES: usize = 1 << 20;
const FIRST_PAGE_ROWS: u32 = 200;
const MAX_PAGE_ROWS: u32 = 5000;

/// A range should repay the transactions that sharing it out costs, and fill a few whole pages.
const RANGE_ROWS: f64 = 10_000.0;
const MAX_RANGES: u32 = 256;

/// The tokens in `(after, through]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TokenRange {
    pub after: i64,
    pub through: i64,
}

impl TokenRange {
    /// No key has the lowest token.
    pub const RING: Self = Self { after: i64::MIN, through: i64::MAX };

    /// One of `count` equal parts of the ring.
    pub fn part(index: u32, count: u32) -> Self {
        let edge = |index: u32| {
            i64::MIN.wrapping_add_unsigned((u128::from(u64::MAX) * u128::from(index) / u128::from(count)) as u64)
        };
        Self { after: edge(index), through: edge(index + 1) }
    }

    /// All of them.
    pub fn parts(count: u32) -> Vec<Self> {
        (0..count).map(|index| Self::part(index, count)).collect()
    }

    /// A stretch of it at a random place, with this share of its width.
    pub fn sample(self, share: f64) -> Self {
        let whole = self.through.abs_diff(self.after);
        let width = ((whole as f64 * share) as u64).min(whole);
        let after = self.after.wrapping_add_unsigned(fastrand::u64(..=whole - width));
        Self { after, through: after.wrapping_add_unsigned(width) }
    }

    /// The share of it that lies at or below `token`.
    pub fn share_through(self, token: i64) -> f64 {
        if token >= self.through {
            return 1.0;
        }
        token.max(self.after).abs_diff(self.after) as f64 / self.through.abs_diff(self.after) as f64
    }
}

/// The token of a row's partition.
pub fn token(table: &TableDef, row: &Row) -> i64 {
    token_of(&table.partition_bytes(&table.key_of(row)))
}

/// The token of a serialized partition key.
pub fn token_of(partition: &[u8]) -> i64 {
    Murmur3Partitioner.hash_one(partition).value()
}

/// Into how many ranges to cut the ring for this table, judging by how dense its first rows are.
pub async fn count_ranges(context: &Context, table: &TableDef) -> Result<u32> {
    let rows = Rows::Tokens { after: i64::MIN, through: i64::MAX, page_size: 1000 };
    let page = request(context, &Read::new(Arc::new(table.narrow(|_| false)), rows, Detail::Cells)).await?;
    let share = page.rows.last().map_or(0.0, |row| TokenRange::RING.share_through(token(table, &row.cells)));
    Ok(match page.resume {
        None => 1,
        Some(_) => ((page.rows.len().max(1) as f64 / share / RANGE_ROWS) as u32).clamp(2, MAX_RANGES),
    })
}

/// A page of a scan.
pub struct Batch {
    pub rows: Vec<StoredRow>,
    /// When it arrived, from which its rows' remaining lives count.
    pub read_at: Instant,
    /// Every partition up to this token is in this page or an earlier one.
    pub through: i64,
    /// The share of the range by which this page moves `through`.
    pub advance: f64,
    pub is_last: bool,
}

/// The rows of a range in pages of at most `max_rows`, read ahead by a task that ends with the stream.
pub fn scan(
    context: &Arc<Context>,
    table: &Arc<TableDef>,
    range: TokenRange,
    detail: Detail,
    max_rows: u32,
) -> BoxStream<'static, Result<Batch>> {
    let (context, table) = (context.clone(), table.clone());
    let (sender, mut receiver) = mpsc::channel(1);
    tokio::spawn(async move {
        let (mut page_size, mut resume, mut reached, mut covered) = (FIRST_PAGE_ROWS, None, range.after, 0.0);
        loop {
            let page_size_now = page_size.min(max_rows).max(1);
            let rows = Rows::Tokens { after: range.after, through: range.through, page_size: page_size_now };
            let read = Read { table: table.clone(), rows, detail, resume: resume.take() };
            let batch = request(&context, &read).await.map(|page| {
                if let Some(last) = page.rows.last() {
                    let bytes: usize = page.rows.iter().map(|row| weight(&row.cells)).sum();
                    page_size = (PAGE_BYTES * page.rows.len() / bytes).min(MAX_PAGE_ROWS as usize) as u32;
                    reached = token(&table, &last.cells).saturating_sub(1).max(reached);
                }
                resume = page.resume;
                let through = if resume.is_none() { range.through } else { reached };
                let before = std::mem::replace(&mut covered, range.share_through(through));
                let is_last = resume.is_none();
                Batch { rows: page.rows, read_at: Instant::now(), through, advance: covered - before, is_last }
            });
            if sender.send(batch).await.is_err() || resume.is_none() {
                return;
            }
        }
    });
    stream::poll_fn(move |task| receiver.poll_recv(task)).boxed()
}

fn weight(row: &Row) -> usize {
    row.iter().map(|cell| size_of::<Value>() + cell.as_ref().map_or(0, Value::len)).sum()
}

/// Reads rows by key. Those that are asked for together share requests.
pub struct LookUps<'a> {
    context: &'a Context,
    reads: Reads,
}

impl<'a> LookUps<'a> {
    pub fn new(context: &'a Context, detail: Detail) -> Self {
        Self { context, reads: Reads::new(&context.store, detail) }
    }

    /// The row at a key, which may be longer than the table's. One that no row can have finds none.
    pub async fn get(&self, table: &Arc<TableDef>, key: &[Value]) -> Result<Option<StoredRow>> {
        let key = &key[..table.key_len()];
        if table.check_key(key).is_err() {
            return Ok(None);
        }
        self.reads.get(table, key.to_vec(), patient_deadline(self.context)).await
    }
}

/// A copy that does not keep the key's whole page in memory.
pub fn detach(key: &[Value]) -> Key {
    key.iter().map(|part| Value::copy_from_slice(part)).collect()
}

async fn request(context: &Context, read: &Read) -> Result<Page> {
    store::retry(patient_deadline(context), || context.store.read(read)).await
}

/// Nobody waits on one request of a long job, and giving up is costly.
pub fn patient_deadline(context: &Context) -> Instant {
    Instant::now() + 4 * context.settings.timeout
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_cover_the_ring_once() {
        for count in [1, 2, 3, 7, MAX_RANGES] {
            let parts = TokenRange::parts(count);
            assert_eq!((parts[0].after, parts[count as usize - 1].through), (i64::MIN, i64::MAX));
            assert!(parts.windows(2).all(|pair| pair[0].through == pair[1].after && pair[0].after < pair[0].through));
        }
    }

    #[test]
    fn a_sample_lies_within_its_range() {
        assert_eq!(TokenRange::RING.sample(1.0), TokenRange::RING);
        let range = TokenRange::part(2, 3);
        let sample = range.sample(0.25);
        assert!((range.share_through(sample.through) - range.share_through(sample.after) - 0.25).abs() < 1e-9);
    }
}
