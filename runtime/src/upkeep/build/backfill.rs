//! Building the views that are declared or half built.

use std::sync::Arc;

use super::{
    copies,
    state::EarlierWriters,
    steps::{build, build_all},
};
use crate::{
    catalog::{ViewEntry, WriterEntry},
    error::{ErrorKind, Result},
    follow_up::FollowUps,
    model::Mutability,
    plan::ViewState,
    schema::{SchemaCache, SyncPlan, is_empty},
    upkeep::{
        control::Control,
        report::{BackfillReport, BuildReport},
        views::{chosen, chosen_copies, fitted, fitted_copy, projected, skip, skip_copy},
    },
};

/// Builds the views, totals and copies that are not ready, or the one that `control` names.
pub async fn backfill(follow_ups: &Arc<FollowUps>, control: &Control) -> Result<BackfillReport> {
    let cache = follow_ups.writer.cache();
    let layout = cache.refresh().await?;
    let mut report = BackfillReport::default();
    let (mut views, mut left_unbuilt) = (Vec::new(), None);
    for entry in chosen(&cache.definition(), control)? {
        match entry.state {
            ViewState::Ready => continue,
            ViewState::Retired | ViewState::Adopted if control.view.is_none() => continue,
            _ => {}
        }
        // Only a lack of code is no failure, as another program is meant to build that view.
        fitted(&layout, &entry)?;
        match projected(&layout, &entry) {
            Ok(_) => views.push(entry),
            Err(error) => report.skipped.push(skip(control, &entry, error)?),
        }
    }
    let ended = |entry: &ViewEntry, built: Result<BuildReport>| {
        match built {
            Ok(built) => report.views.push(built),
            Err(error) if stops_only(entry, error.kind()) => _ = left_unbuilt.get_or_insert(error),
            Err(error) => return Err(error),
        }
        Ok(())
    };
    build_all(follow_ups, control, &views, EarlierWriters::Possible, ended).await?;
    let (layout, definition) = (cache.layout(), cache.definition());
    for entry in chosen_copies(&definition, control).into_iter().filter(|copy| copy.state != ViewState::Ready) {
        fitted_copy(&layout, entry)?;
        match copies::check_can_fill(follow_ups, &layout, entry) {
            Ok(_) => match copies::fill(follow_ups, control, entry).await {
                Ok(filled) => report.views.push(filled),
                Err(error) if matches!(error.kind(), ErrorKind::Unreadable { .. } | ErrorKind::ViewState { .. }) => {
                    _ = left_unbuilt.get_or_insert(error)
                }
                Err(error) => return Err(error),
            },
            Err(error) => report.skipped.push(skip_copy(control, cache.table(), entry, error)?),
        }
    }
    left_unbuilt.map_or(Ok(report), Err)
}

/// Whether an error in the build of a view is no reason not to build the others. The rows of a total may have a TTL.
fn stops_only(view: &ViewEntry, error: &ErrorKind) -> bool {
    matches!(error, ErrorKind::Unreadable { .. } | ErrorKind::NotAdopted { .. })
        || view.def.is_total() && matches!(error, ErrorKind::ViewState { .. })
}

/// Makes ready the declared views and the copies of an empty base, as far as that works at once.
pub async fn build_if_empty(follow_ups: &Arc<FollowUps>, plan: &mut SyncPlan) -> Result<()> {
    let cache = follow_ups.writer.cache();
    let layout = cache.poll().await?;
    let context = cache.context();
    for entry in cache.definition().views.iter().filter(|entry| entry.state == ViewState::Declared) {
        let Ok((view, _)) = projected(&layout, entry) else { continue };
        if !is_empty(context, &layout.base).await {
            break;
        }
        let earlier_writers = match layout.mutability {
            Mutability::Mutable => EarlierWriters::Possible,
            Mutability::Immutable if is_unwritten(cache, entry).await? => EarlierWriters::None,
            // Its build would hold up the start of the program for `replay_time`.
            Mutability::Immutable => continue,
        };
        // A table with rows is someone's data, which is theirs to adopt or to give up.
        if is_empty(context, &view.table).await {
            match build(follow_ups, &Control::default(), entry, earlier_writers).await {
                Ok(_) => plan.note_built(&entry.def.name),
                Err(error) => tracing::warn!(view = entry.def.table, %error, "the view is left for `backfill`"),
            }
        }
    }
    let (layout, definition) = (cache.layout(), cache.definition());
    for entry in definition.copies.iter().filter(|copy| copy.state != ViewState::Ready) {
        if copies::check_can_fill(follow_ups, &layout, entry).is_ok()
            && is_empty(context, &layout.base).await
            && copies::is_quick(follow_ups, entry).await.unwrap_or(false)
        {
            match copies::fill(follow_ups, &Control::default(), entry).await {
                Ok(_) => plan.note_filled(&entry.def.column),
                Err(error) => tracing::warn!(column = entry.def.column, %error, "the copy is left for `backfill`"),
            }
        }
    }
    Ok(())
}

/// Whether the view came into the catalog with its table, and no process has begun to write that since.
async fn is_unwritten(cache: &SchemaCache, view: &ViewEntry) -> Result<bool> {
    const FIRST_EPOCH: u32 = 1;
    Ok(view.since == FIRST_EPOCH && WriterEntry::read_all(cache.context(), cache.table()).await?.is_empty())
}
