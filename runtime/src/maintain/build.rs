//! Taking a view to ready: by a backfill, by the repair of an adopted table, or again from nothing.

use std::sync::{Arc, Mutex};

use futures::FutureExt;
use tracing::Instrument;

use super::{
    BackfillReport, BuildReport, Control, RowFailure, Stage, VerifyReport,
    audit::{chosen, fitted, projected, skip, verify_kept, verify_views},
    control::lock,
    passes::{Pass, Work},
    ring,
};
use crate::{
    error::{Error, Result},
    model::{CqlType, TableDef, Value},
    plan::ViewState,
    schema::{BuildPass, Cluster, SyncPlan, Tracker, ViewEntry, is_empty, lifecycle, survey_cluster},
    write::Writer,
};

/// This process's part in one build.
pub(super) struct Build<'a> {
    pub tracker: &'a Tracker,
    pub writer: &'a Arc<Writer>,
    pub control: &'a Control,
    pub entry: &'a ViewEntry,
    pub cluster: Cluster,
    pub report: Mutex<BuildReport>,
}

/// Builds the views that are not ready, or the one that `control` names.
pub async fn backfill(writer: &Arc<Writer>, control: &Control) -> Result<BackfillReport> {
    let tracker = writer.tracker();
    let layout = tracker.refresh().await?;
    let mut report = BackfillReport::default();
    for entry in chosen(&tracker.definition(), control)? {
        match entry.state {
            ViewState::Ready => continue,
            ViewState::Retired | ViewState::Adopted if control.view.is_none() => continue,
            _ => {}
        }
        // Only a lack of code is no failure, as another program is meant to build that view.
        fitted(&layout, &entry)?;
        match projected(&layout, &entry) {
            Ok(_) => report.views.push(build(writer, control, &entry).await?),
            Err(error) => report.skipped.push(skip(control, &entry, error)?),
        }
    }
    Ok(report)
}

/// Empties a view and builds it again.
pub async fn rebuild(writer: &Arc<Writer>, view: &str, control: &Control) -> Result<BackfillReport> {
    let tracker = writer.tracker();
    let (context, base) = (tracker.context(), tracker.table());
    let layout = tracker.refresh().await?;
    let entry = tracker.definition().find(view)?.clone();
    // Nothing is emptied that this process could not fill again.
    projected(&layout, &entry)?;
    tracker.check_can_write()?;
    survey_cluster(context).await?;
    lifecycle::check_writers_have_code(context, base, &entry).await?;

    control.report(&entry.def.table, Stage::Waiting, 0.0, 0, None);
    lifecycle::retire(context, base, &entry.def.name).await?;
    lifecycle::reset_view(context, base, &entry.def.name).await?;
    Ok(BackfillReport { views: vec![build(writer, control, &entry).await?], skipped: Vec::new() })
}

/// Has every writer keep a table that was kept by hand.
pub async fn adopt(tracker: &Tracker, view: &str) -> Result<()> {
    let layout = tracker.refresh().await?;
    let entry = tracker.definition().find(view)?.clone();
    fitted(&layout, &entry)?;
    let entry = lifecycle::adopt(tracker.context(), tracker.table(), &entry.def.name).await?;
    tracker.poll().await?;
    lifecycle::await_writers(tracker.context(), tracker.table(), entry.since).await.map(drop)
}

/// Mends the views that answer reads, or the one that `control` names. Adopted ones are ready afterwards.
pub async fn repair(writer: &Arc<Writer>, control: &Control) -> Result<VerifyReport> {
    let tracker = writer.tracker();
    if control.dry_run {
        return verify_views(tracker, None, control).await;
    }
    let layout = tracker.refresh().await?;
    let mut adopted = chosen(&tracker.definition(), control)?;
    adopted.retain(|entry| entry.state == ViewState::Adopted && projected(&layout, entry).is_ok());
    for entry in &adopted {
        Build::begin(writer, control, entry).await?.pass(BuildPass::Settle).await?;
    }
    let report = verify_views(tracker, Some(writer), control).await?;
    for entry in &adopted {
        lifecycle::finish_build(tracker.context(), tracker.table(), entry).await?;
    }
    tracker.poll().await?;
    Ok(report)
}

/// Makes ready the declared views of an empty base, as far as that works at once.
pub async fn build_if_empty(writer: &Arc<Writer>, plan: &mut SyncPlan) -> Result<()> {
    let tracker = writer.tracker();
    let layout = tracker.poll().await?;
    let context = tracker.context();
    for entry in tracker.definition().views.iter().filter(|entry| entry.state == ViewState::Declared) {
        let Ok((view, _)) = projected(&layout, entry) else { continue };
        if !is_empty(context, &layout.base).await {
            break;
        }
        // A table with rows is someone's data, which is theirs to adopt or to give up.
        if is_empty(context, &view.table).await {
            match build(writer, &Control::default(), entry).await {
                Ok(_) => plan.note_built(&entry.def.name),
                Err(error) => tracing::warn!(view = entry.def.table, %error, "the view is left for `backfill`"),
            }
        }
    }
    Ok(())
}

async fn build(writer: &Arc<Writer>, control: &Control, view: &ViewEntry) -> Result<BuildReport> {
    let tracker = writer.tracker();
    let (context, base) = (tracker.context(), tracker.table());
    let entry = lifecycle::start_build(context, base, &view.def.name).await?;
    let mut report = BuildReport::default();
    if entry.state != ViewState::Ready {
        let build = Build::begin(writer, control, &entry).await?;
        build.pass(BuildPass::Settle).await?;
        if build.can_copy()? {
            build.pass(BuildPass::Copy).await?;
        }
        if entry.dirty || !build.can_copy()? {
            build.pass(BuildPass::Repair).await?;
        }
        lifecycle::finish_build(context, base, &entry).await?;
        report = std::mem::take(&mut lock(&build.report));
    }
    tracker.poll().await?;
    Ok(BuildReport { name: entry.def.table, ..report })
}

impl<'a> Build<'a> {
    /// Waits until every writer keeps the view.
    async fn begin(writer: &'a Arc<Writer>, control: &'a Control, entry: &'a ViewEntry) -> Result<Self> {
        let tracker = &**writer.tracker();
        control.report(&entry.def.table, Stage::Waiting, 0.0, 0, None);
        tracker.poll().await?;
        let cluster = survey_cluster(tracker.context()).await?;
        lifecycle::await_writers(tracker.context(), tracker.table(), entry.since).await?;
        Ok(Self { tracker, writer, control, entry, cluster, report: Mutex::default() })
    }

    /// An adopted table has most of its rows, and an unfrozen list that is written twice holds its elements twice.
    fn can_copy(&self) -> Result<bool> {
        let layout = self.tracker.layout();
        let mut columns = projected(&layout, self.entry)?.1.table().columns().iter();
        let has_list = columns.any(|column| column.unfrozen && matches!(column.ty, CqlType::List(_)));
        Ok(self.entry.state == ViewState::Building && !has_list)
    }

    async fn pass(&self, kind: BuildPass) -> Result<()> {
        let (context, layout) = (self.tracker.context(), self.tracker.layout());
        let ranges = match kind {
            BuildPass::Settle => ring::count_ranges(context, &layout.claims).await?,
            BuildPass::Copy => ring::count_ranges(context, &layout.base).await?,
            BuildPass::Repair => 1,
        };
        let pass = Pass::new(self.tracker, self.control, self.entry, kind);
        let work: &Work<'_> = &|shift| match kind {
            BuildPass::Settle => self.settle(shift).boxed(),
            BuildPass::Copy => self.copy(shift).boxed(),
            BuildPass::Repair => self.repair().boxed(),
        };
        let (table, view) = (self.tracker.table(), &self.entry.def.name);
        let span = tracing::info_span!("viewkeep.build", table, view, pass = kind.name());
        let progress = pass.run(ranges, work).instrument(span).await?;
        if kind == BuildPass::Copy {
            let mut report = lock(&self.report);
            (report.rows, report.unprojectable) = (progress.rows, progress.skipped);
        }
        Ok(())
    }

    async fn repair(&self) -> Result<()> {
        let layout = self.tracker.layout();
        let views = [projected(&layout, self.entry)?];
        let mut found = verify_kept(self.tracker, &layout, &views, Some(self.writer), self.control).await?;
        lock(&self.report).repair = found.views.pop();
        Ok(())
    }

    pub fn note_failure(&self, base: &TableDef, key: &[Value], error: &Error) {
        let failures = &mut lock(&self.report).failures;
        if failures.len() < self.control.examples {
            failures.push(RowFailure { base_key: base.display_key(key), reason: error.to_string() });
        }
    }
}
