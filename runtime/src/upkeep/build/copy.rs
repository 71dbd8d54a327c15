//! Copying base rows into a view at their own write times, so that every live write wins over the copy.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream::FuturesUnordered};
use tokio::time::{Instant, sleep};

use super::{
    passes::{LockedRange, Pass},
    state::Build,
    truncation,
};
use crate::{
    error::Result,
    model::{Key, SECOND, Timestamp, ViewDef},
    plan::{Layout, Projection, RowOwner, RowWrite},
    read::token,
    store::{Detail, Guardrail},
    upkeep::{
        control::lock,
        expected::{ExpectedRows, TimedRow},
        row_copy::{RowCopy, pack, write_group},
        scan::{Columns, ScanPage},
        views::projected,
    },
};

/// The most view rows that are held at once, where each base row has many.
const MAX_HELD: usize = 10_000;

/// By key. Where base rows give the same one, the copy that lasts longest stands for all.
type Copies = BTreeMap<Key, RowCopy>;

/// A build that shares the scan of another, with its own pass.
pub type Follower<'a> = (&'a Build<'a>, Pass<'a>);

/// Copies the rest of a range of the base into the view of `build`, and into those of the followers that have got as far.
/// A follower that fails is left behind. Its own pass does the rest, or gives the error.
pub async fn copy_range(build: &Build<'_>, range: &mut LockedRange<'_>, followers: &[Follower<'_>]) -> Result<()> {
    let layout = build.cache.layout();
    let (mut others, mut views) = (Vec::new(), vec![projected(&layout, build.entry)?]);
    for (other, pass) in followers {
        if let (Ok(Some(range)), Ok(view)) = (pass.follow(range).await, projected(&layout, other.entry)) {
            others.push((*other, range));
            views.push(view);
        }
    }
    let views: Vec<_> = views.into_iter().map(|(view, projection)| (&view.def, projection)).collect();
    let columns = Columns::for_views(build.cache.context(), &layout.base, &views).await?;
    let mut pages = columns.scan(build.cache.context(), range.rest(), Detail::Stamps, build.control.max_page_rows());
    while let Some(mut page) = pages.try_next().await? {
        let second = (build.cluster.now() - page.read_at.elapsed().as_micros() as Timestamp) / SECOND;
        build.cache.confirm_unmasked().await?;
        build.control.admit(page.rows.len()).await;
        if page.gap.is_some() && !others.is_empty() {
            // The server may read fewer columns of the same partition, so each view tries by itself.
            drop(pages);
            return Box::pin(copy_range(build, range, &[])).await;
        }
        let rows = std::mem::take(&mut page.rows).into_iter();
        let rows: Vec<_> = rows.map(|row| TimedRow::new(&layout.base, row, second, layout.default_ttl)).collect();
        copy_page(build, &layout, &page, &rows, range).await?;
        for (other, mut range) in std::mem::take(&mut others) {
            if copy_page(other, &layout, &page, &rows, &mut range).await.is_ok() {
                others.push((other, range));
            }
        }
    }
    for (_, range) in others {
        _ = range.finish().await;
    }
    Ok(())
}

async fn copy_page(
    build: &Build<'_>,
    layout: &Layout,
    page: &ScanPage,
    rows: &[TimedRow],
    range: &mut LockedRange<'_>,
) -> Result<()> {
    let (view, projection) = projected(layout, build.entry)?;
    page.gap.iter().for_each(|gap| build.unread.note(gap));
    let mut has_copied = false;
    let mut outcomes = Vec::with_capacity(rows.len());
    let mut copies = Copies::new();
    for base in rows {
        let is_whole = plan_row(build, layout, &view.def, projection, base, &mut copies);
        outcomes.push((token(&layout.base, &base.row.cells) <= page.through, !is_whole));
        if !has_copied && !copies.is_empty() {
            truncation::note_if_first(build, &layout.base, page, &base.row, send(build, copies.clone())).await?;
            has_copied = true;
        }
        if copies.len() >= MAX_HELD {
            send(build, std::mem::take(&mut copies)).await?;
        }
    }
    send(build, copies).await?;
    lock(&build.report).rows_here += outcomes.len() as u64;
    range.advance(page, outcomes.into_iter()).await
}

/// Adds the view rows of a base row, and says whether those are all that it should have.
fn plan_row(
    build: &Build<'_>,
    layout: &Layout,
    def: &ViewDef,
    projection: &Projection,
    base: &TimedRow,
    copies: &mut Copies,
) -> bool {
    let expected = ExpectedRows::new(def, projection, base);
    let (table, timestamp) = (projection.table(), base.row.stamp.unwrap_or(1));
    for (key, row) in expected.projected.rows.iter().filter(|(key, _)| expected.may_be_written(key)) {
        let write = RowWrite { table, row, expiries: expected.projected.expiries(key), timestamp, now: base.second };
        let copy = match projection.row_owner() {
            RowOwner::InKey => RowCopy::insert(write),
            // Another base row's cells may lie under the key.
            RowOwner::InCells | RowOwner::Shared => RowCopy::overwrite(write),
        };
        if copies.get(key).is_none_or(|other| copy.outlasts(other)) {
            copies.insert(key.clone(), copy);
        }
    }
    if expected.has_guessed_expiry() {
        lock(&build.report).guessed_expiries += 1;
    }
    let Some(error) = &expected.projected.fault else { return true };
    build.note_failure(&layout.base, &layout.base.key_of(&base.row.cells), error);
    false
}

async fn send(build: &Build<'_>, copies: Copies) -> Result<()> {
    let mut under_way = FuturesUnordered::new();
    for group in pack(copies.into_values().collect(), build.cluster.limits) {
        while under_way.len() >= build.control.width() {
            under_way.next().await.transpose()?;
        }
        under_way.push(write_at_pace(build, group));
    }
    under_way.try_collect().await
}

async fn write_at_pace(build: &Build<'_>, group: Vec<RowCopy>) -> Result<()> {
    let sent = Instant::now();
    match write_group(build.cache.context(), &build.cluster, &group).await {
        // A repair writes at the present time.
        Err(error) if Guardrail::MinimumTimestamp.caused(&error) => truncation::ask_for_repair(build).await?,
        written => written?,
    }
    if let Some(pause) = build.control.observe(sent) {
        sleep(pause).await;
    }
    Ok(())
}
