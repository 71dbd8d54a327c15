//! The passes of one build, in order.

use futures::FutureExt;
use tracing::Instrument;

use super::{
    copy::copy_range,
    late_batches::{self, Settling},
    passes::{Pass, Target, Work},
    state::{Build, EarlierWriters},
    totals::count_range,
    truncation,
};
use crate::{
    catalog::{self, BuildPass, ViewEntry},
    error::Result,
    follow_up::FollowUps,
    model::Mutability,
    plan::{RowOwner, ViewState},
    schema::{SchemaCache, lifecycle},
    upkeep::{
        control::{Control, lock},
        follow_ups::{Mode, check_total},
        repair::repair_view,
        report::{BuildReport, ViewReport},
        scan::{count_ranges, unread},
        views::projected,
    },
};

/// The most times that a build ends with a repair, while each finds something to mend.
const REPAIR_ROUNDS: usize = 2;

/// Takes a view to ready.
pub async fn build(
    follow_ups: &FollowUps,
    control: &Control,
    view: &ViewEntry,
    earlier_writers: EarlierWriters,
) -> Result<BuildReport> {
    let mut report = BuildReport::default();
    let keep = |_: &ViewEntry, built: Result<BuildReport>| built.map(|built| report = built);
    build_all(follow_ups, control, std::slice::from_ref(view), earlier_writers, keep).await?;
    Ok(report)
}

/// Takes views to ready, with one scan of the base for all that are copied from it. `ended` hears of each, and an error
/// of its own stops the rest. So it hears last of the views whose builds could not begin.
pub async fn build_all(
    follow_ups: &FollowUps,
    control: &Control,
    views: &[ViewEntry],
    earlier_writers: EarlierWriters,
    mut ended: impl FnMut(&ViewEntry, Result<BuildReport>) -> Result<()>,
) -> Result<()> {
    let cache = follow_ups.writer.cache();
    let (mut entries, mut builds, mut failed) = (Vec::new(), Vec::new(), Vec::new());
    for view in views {
        match lifecycle::start_build(cache.context(), cache.table(), &view.def.name).await {
            Ok(entry) if entry.state == ViewState::Ready => {
                ended(view, report(cache, &entry, Default::default()).await)?
            }
            Ok(entry) => entries.push(entry),
            Err(error) => failed.push((view, error)),
        }
    }
    for entry in &entries {
        match settle(follow_ups, control, entry, earlier_writers).await {
            Ok(build) => builds.push(build),
            Err(error) => failed.push((entry, error)),
        }
    }
    for (at, build) in builds.iter().enumerate() {
        ended(build.entry, complete(build, &builds[at + 1..]).await)?;
    }
    failed.into_iter().try_for_each(|(view, error)| ended(view, Err(error)))
}

/// All that comes before the first copy.
async fn settle<'a>(
    follow_ups: &'a FollowUps,
    control: &'a Control,
    entry: &'a ViewEntry,
    earlier_writers: EarlierWriters,
) -> Result<Build<'a>> {
    let build = Build::begin(follow_ups, control, entry, earlier_writers).await?;
    run_pass(&build, BuildPass::Settle).await?;
    if build.is_copied() {
        // A write that was not shut out can change a row after its copy.
        if !build.unread.is_empty() {
            truncation::ask_for_repair(&build).await?;
        }
        // Before the copy too, which may write an earlier run's first row again.
        truncation::check_first_copies(&build).await?;
    }
    Ok(build)
}

/// The rest of a build. Its scan serves the `later` ones too.
async fn complete<'a>(build: &'a Build<'a>, later: &'a [Build<'a>]) -> Result<BuildReport> {
    let (cache, entry) = (build.cache, build.entry);
    let (context, base) = (cache.context(), cache.table());
    if build.is_copied() {
        run_shared_pass(build, BuildPass::Copy, later).await?;
        truncation::check_first_copies(build).await?;
    } else if entry.def.is_total() {
        count_adopted(build).await?;
    }
    build.unread.check(context, &cache.layout(), "the view is not ready until a `backfill` has read it").await?;
    if entry.dirty || !build.is_copied() || !copy_is_enough(build).await? {
        run_pass(build, BuildPass::Repair).await?;
    }
    lifecycle::finish_build(context, base, entry).await?;
    let built = std::mem::take(&mut *lock(&build.report));
    report(cache, entry, built).await
}

async fn report(cache: &SchemaCache, entry: &ViewEntry, built: BuildReport) -> Result<BuildReport> {
    cache.poll().await?;
    Ok(BuildReport { name: entry.def.table.clone(), ..built })
}

/// Fills the ledger of an adopted total, and then has all writers publish it.
pub async fn count_adopted(build: &Build<'_>) -> Result<()> {
    let (context, base) = (build.cache.context(), build.cache.table());
    let check_read =
        async || build.unread.check(context, &build.cache.layout(), "the total's table is left as it was").await;
    check_read().await?;
    run_pass(build, BuildPass::Copy).await?;
    check_read().await?;
    let epoch = lifecycle::note_counted(context, base, build.entry).await?;
    build.cache.poll().await?;
    catalog::await_writers(context, base, epoch).await.map(drop)
}

/// Without claims a batch may have come later still. And where rows pass between base rows, the tombstone of one
/// hides the older copy of another.
async fn copy_is_enough(build: &Build<'_>) -> Result<bool> {
    let layout = build.cache.layout();
    Ok(layout.mutability == Mutability::Mutable
        && (build.entry.def.is_total() || projected(&layout, build.entry)?.1.row_owner() == RowOwner::InKey)
        && !truncation::needs_repair(build).await?)
}

pub async fn run_pass(build: &Build<'_>, kind: BuildPass) -> Result<()> {
    run_shared_pass(build, kind, &[]).await
}

async fn run_shared_pass<'a>(build: &'a Build<'a>, kind: BuildPass, later: &'a [Build<'a>]) -> Result<()> {
    let (context, layout) = (build.cache.context(), build.cache.layout());
    let ranges = match (kind, layout.claims_in_use()) {
        (BuildPass::Settle, Some(claims)) => count_ranges(context, claims).await?,
        (BuildPass::Copy, _) => count_ranges(context, &layout.base).await?,
        (BuildPass::Settle, None) | (BuildPass::Repair, _) => 1,
    };
    let pass_of = |build: &Build<'a>| Pass::new(build.cache, build.control, Target::View(build.entry), kind);
    let (pass, mut followers) = (pass_of(build), Vec::new());
    for other in later.iter().filter(|other| other.is_copied() && !other.entry.def.is_total()) {
        followers.extend(pass_of(other).following(ranges).await.ok().map(|pass| (other, pass)));
    }
    let work: &Work<'_> = &|range| match (kind, layout.mutability) {
        (BuildPass::Settle, Mutability::Mutable) => Settling::of(build).shut_out(range).boxed(),
        (BuildPass::Settle, Mutability::Immutable) => late_batches::wait_for_replay(build).boxed(),
        (BuildPass::Copy, _) if build.entry.def.is_total() => count_range(build, range).boxed(),
        (BuildPass::Copy, _) => copy_range(build, range, &followers).boxed(),
        (BuildPass::Repair, _) => repair(build).boxed(),
    };
    let (table, view) = (build.cache.table(), &build.entry.def.name);
    let span = tracing::info_span!("viewkeep.build", table, view, pass = kind.name());
    let progress = pass.run(ranges, work).instrument(span).await?;
    if kind == BuildPass::Copy {
        let mut report = lock(&build.report);
        (report.rows, report.unprojectable) = (progress.rows, progress.skipped);
    }
    Ok(())
}

async fn repair(build: &Build<'_>) -> Result<()> {
    // What one round writes is a copy like any other, which a `TRUNCATE` can overtake.
    for _ in 0..REPAIR_ROUNDS {
        let found = match build.entry.def.is_total() {
            true => Some(check_total(build.follow_ups, build.entry, Mode::Mend, build.control).await?),
            false => repair_view(build.writer, build.entry, build.control).await?.views.pop(),
        };
        let Some(found) = found else { break };
        check_mended(&found)?;
        let has_written = found.repaired > 0;
        let mut report = lock(&build.report);
        report.guessed_expiries = found.guessed_expiries;
        report.repair.get_or_insert(found);
        if !has_written {
            break;
        }
    }
    Ok(())
}

/// Fails if a repair left the view with rows that are wrong, or may be.
pub fn check_mended(found: &ViewReport) -> Result<()> {
    unread::refuse(&found.unread, found.unread_partitions, "the view is not ready until that is done")?;
    if found.unrepaired == 0 {
        return Ok(());
    }
    // Rows that could not be projected come first.
    let example = found.failures.last().map(|row| format!(", such as that of {}: {}", row.base_key, row.reason));
    let reason = format!("{} of its rows could not be repaired{}", found.unrepaired, example.unwrap_or_default());
    Err(catalog::refusal(&found.view, &format!("it is not ready, as {reason}")))
}
