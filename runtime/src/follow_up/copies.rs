//! Bringing copied columns up to date: in one child after its own write, and in all children after their parent's.
//!
//! A child reads its parent again after its commit, and a parent lists its children after its own. So of two that
//! race, at least one sees the other.

use std::{ops::Bound, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream};
use tokio::{
    sync::{OnceCell, Semaphore},
    time::{Instant, sleep},
};

use crate::{
    error::{ErrorKind, Result},
    model::{Key, Row, TableDef, value},
    plan::{CopyLayout, Layout, ViewId, ViewLayout, ViewState},
    schema::{
        Purpose,
        follow_ups::{base_lists_children, view_lists_children},
    },
    store::{Detail, Read, Rows, Slice},
    write::{Intent, TableIo, Write, Writer, journal::Origin},
};

/// How many children are listed at a time.
const PAGE: u32 = 500;

/// How many children of one table are being updated at once, for all their parents together.
pub const CHILDREN_AT_ONCE: usize = 64;

/// Whether any copy in a child's row is not what its parent holds now.
pub async fn has_stale_copy(io: &TableIo, layout: &Layout, row: &Row) -> Result<bool> {
    for copy in &layout.copies {
        if io.read_source(copy, copy.parent_key(row), io.context().deadline()).await? != row[copy.column] {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Gives a row's copies what their parents hold. That write is journalled, and so checks itself in turn.
pub async fn copy_from_parents(child: &Arc<Writer>, key: Key) -> Result<()> {
    // A process that only follows up must not stop the build of a view whose code it lacks.
    if let Some(view) = child.cache().snapshot().build_in_the_way(Purpose::Write) {
        return Err(ErrorKind::MissingCode { view: view.into() }.into());
    }
    match child.write(Write { origin: Origin::FollowUp, ..Write::new(key, Intent::Copy) }).await {
        Err(error) if !error.is_unknown() => Err(error),
        _ => Ok(()),
    }
}

/// Updates each row of `child` that has a stale copy of the row `key` of the table `parent`.
pub async fn copy_to_children(child: &Arc<Writer>, pace: &Semaphore, parent: &str, key: &Key) -> Result<()> {
    // Only a new read shows a copy or a view that has come since the last. Whatever comes later is built later.
    let layout = child.cache().poll().await?;
    child.cache().check_can(Purpose::Repair)?;
    for copy in layout.copies.iter().filter(|copy| copy.def.parent == parent) {
        let Some(listing) = Listing::of(&layout, copy, key) else { continue };
        update_listed(child, pace, &layout, copy, key, &listing).await?;
        let is_kept = |id| child.cache().layout().kept().any(|(view, _)| view.id == id);
        if listing.view.is_some_and(|id| !is_kept(id)) {
            return Err(ErrorKind::TimedOut { doing: "listing children by a view that was retired meanwhile" }.into());
        }
    }
    Ok(())
}

async fn update_listed(
    child: &Arc<Writer>,
    pace: &Semaphore,
    layout: &Layout,
    copy: &CopyLayout,
    parent: &Key,
    listing: &Listing,
) -> Result<()> {
    let (io, context) = (child.io(), child.context());
    let source = OnceCell::new();
    let base = Arc::new(layout.base.with_values_of(|at| at == copy.column));
    let update = |key: Key| async {
        let _turn = pace.acquire().await;
        let source = source.get_or_try_init(|| io.read_source(copy, Some(parent.clone()), context.deadline())).await?;
        match io.read_cells(&base, key.clone(), context.deadline()).await? {
            Some(row) if row[copy.column] != *source => copy_from_parents(child, key).await,
            _ => Ok(()),
        }
    };
    let mut pages = context.pages(listing.read());
    let mut failure = None;
    while let Some(page) = pages.try_next().await? {
        let began = Instant::now();
        let keys: Vec<Key> = page.iter().map(|row| listing.base_key(&row.cells)).collect();
        let mut updates = stream::iter(keys).map(update).buffer_unordered(CHILDREN_AT_ONCE).boxed();
        while let Some(result) = updates.next().await {
            match result {
                Err(error) if concerns_all(error.kind()) => return Err(error),
                // One child that cannot be written does not keep the others stale.
                result => failure = failure.or(result.err()),
            }
        }
        if page.len() == PAGE as usize {
            // The slower the cluster answers, the longer it is left to the program's own writes.
            sleep(began.elapsed() / 4).await;
        }
    }
    failure.map_or(Ok(()), Err)
}

fn concerns_all(error: &ErrorKind) -> bool {
    matches!(error, ErrorKind::Closed | ErrorKind::MissingCode { .. } | ErrorKind::Unavailable(_))
}

/// The run of rows, in the child or in one of its views, that are one parent's children.
struct Listing {
    view: Option<ViewId>,
    keys: Arc<TableDef>,
    prefix: Key,
    /// For each column of the child's key, its position in `keys`.
    base_key: Vec<usize>,
}

impl Listing {
    /// There is none if no child can name that parent, or while no view answers. The copy is filled only after one does.
    fn of(layout: &Layout, copy: &CopyLayout, parent: &Key) -> Option<Self> {
        let lists =
            |view: &&ViewLayout| view.state.is_readable() && view_lists_children(&view.def, &layout.base, &copy.def);
        let view = match base_lists_children(&layout.base, &copy.def) {
            true => None,
            false => Some(layout.views.iter().filter(lists).max_by_key(|view| view.state == ViewState::Ready)?),
        };
        let keys = view.map_or(&layout.base, |view| &view.table).narrow(|_| false);
        let sources: Vec<_> = keys.columns().iter().map(|column| layout.base_position(view, &column.name)).collect();
        let part = |at: usize| {
            let of_parent = copy.def.by.iter().position(|by| layout.base.position(by) == sources[at])?;
            let part = value::as_stored(&keys.columns()[at].ty, false, parent[of_parent].clone()).ok()??;
            Some(if view.is_some() { value::complete(&keys.columns()[at].ty, &part) } else { part })
        };
        let prefix =
            (0..copy.def.by.len()).map(part).collect::<Option<Key>>().filter(|key| keys.check_key(key).is_ok())?;
        let base_key = (0..layout.base.key_len()).map(|at| sources.iter().position(|source| *source == Some(at)));
        Some(Self {
            view: view.map(|view| view.id),
            prefix,
            base_key: base_key.collect::<Option<_>>()?,
            keys: Arc::new(keys),
        })
    }

    fn read(&self) -> Read {
        let (prefix, lower, upper) = (self.prefix.clone(), Bound::Unbounded, Bound::Unbounded);
        let slice = Slice { prefix, lower, upper, reversed: false, page_size: PAGE };
        Read::new(self.keys.clone(), Rows::Slice(slice), Detail::Cells)
    }

    fn base_key(&self, row: &Row) -> Key {
        self.base_key.iter().map(|&at| row[at].clone().unwrap_or_default()).collect()
    }
}
