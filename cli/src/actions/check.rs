//! `verify` and `repair`.

use serde::Serialize;
use viewkeep::{
    ErrorKind, Inventory, Keeper, ListedCopy, ListedView,
    terminal::counted,
    upkeep::{self, VerifyReport, ViewReport, ViewState},
};

use super::{Run, Skipped, aimed, kept_bases, kept_in, state};
use crate::{
    Status,
    args::{self, set},
    error::{Error, Result, refuse},
};

#[derive(Default, Serialize)]
struct Findings {
    views: Vec<ViewReport>,
    skipped: Vec<Skipped>,
    #[serde(skip)]
    has_several_jobs: bool,
}

impl Run<'_> {
    pub(super) async fn verify(&self, args::Verify { target, pair, sample, scan }: args::Verify) -> Result<Status> {
        let run = |job| self.job(set(job, sample, upkeep::Verify::sample), scan);
        let mut findings = Findings::default();
        if let (Some((base, mapping)), Some(table)) = (pair.base_and_mapping(), &target.name) {
            if base == *table {
                return refuse(format!("`{table}` is its own `--base`; name the table that it copies"));
            }
            self.record(run(self.keyspace.verify_pair_with(&base, table, mapping)).await?, &mut findings)?;
            return self.conclude(&findings, None, ViewReport::has_drift);
        }

        let inventory = self.inventory(target.name.as_deref()).await?;
        let bases = kept_bases(&inventory);
        let native: Vec<_> = inventory.views().iter().filter(|view| view.keeper == Keeper::Cassandra).collect();
        findings.has_several_jobs = bases.len() + native.len() > 1;
        for base in bases {
            let result = async { run(aimed(self.upkeep(&inventory, base).await?.verify(), &inventory)).await }.await;
            self.record_or_skip(result, &kept_names(&inventory, base), &mut findings)?;
        }
        for view in native {
            self.record_or_skip(run(self.keyspace.verify_native(&view.name)).await, &[&view.name], &mut findings)?;
        }
        // A scheduled check that is aimed at nothing must not pass.
        if findings.views.is_empty() && findings.skipped.is_empty() {
            let subject = self.subject(target.name.as_deref());
            return refuse(format!("{subject} has no view to verify; for a table kept by hand, give its `--base`"));
        }
        self.conclude(&findings, Some(&inventory), ViewReport::has_drift)
    }

    pub(super) async fn repair(&self, args::Repair { target, dry_run, prune, scan }: args::Repair) -> Result<Status> {
        let inventory = self.kept_inventory(target.name.as_deref()).await?;
        let bases = kept_bases(&inventory);
        let mut findings = Findings { has_several_jobs: bases.len() > 1, ..Findings::default() };
        for base in bases {
            let repair = async {
                let job = aimed(self.upkeep(&inventory, base).await?.repair(), &inventory);
                let job = if prune { job.prune() } else { job };
                self.job(if dry_run { job.dry_run() } else { job }, scan).await
            };
            self.record_or_skip(repair.await, &kept_names(&inventory, base), &mut findings)?;
        }
        self.conclude(&findings, Some(&inventory), |view| if dry_run { view.has_drift() } else { view.unrepaired > 0 })
    }

    fn record(&self, report: VerifyReport, findings: &mut Findings) -> Result<()> {
        self.console.reports(&report.views)?;
        for view in report.views.iter().filter(|view| !view.is_conclusive()) {
            self.console.remark(doubt(view));
        }
        findings.views.extend(report.views);
        findings.skipped.extend(report.skipped.into_iter().map(|view| self.skip(&view.name, view.reason)));
        Ok(())
    }

    /// One table that cannot be checked does not stop the check of the others, unless the cluster is at fault.
    fn record_or_skip(&self, result: Result<VerifyReport>, names: &[&str], findings: &mut Findings) -> Result<()> {
        let is_outage = |kind: &_| matches!(kind, ErrorKind::Unavailable(_) | ErrorKind::TimedOut { .. });
        match result {
            Err(Error::Library(error)) if findings.has_several_jobs && !is_outage(error.kind()) => {
                let reason = Error::Library(error).to_string();
                findings.skipped.extend(names.iter().map(|name| self.skip(name, reason.clone())));
                Ok(())
            }
            result => self.record(result?, findings),
        }
    }

    /// An unread partition outranks drift, as the counts fall short and no repair ends it. Drift outranks
    /// whatever else could not be judged, which outranks a view that is still to be built.
    fn conclude(
        &self,
        findings: &Findings,
        inventory: Option<&Inventory>,
        drifts: impl Fn(&ViewReport) -> bool,
    ) -> Result<Status> {
        self.console.json(findings)?;
        let is_unbuilt = |skipped: &Skipped| inventory.is_some_and(|inventory| is_unbuilt(inventory, &skipped.name));
        let is_found = |view: &ViewReport| drifts(view) || view.duplicates > 0 || view.unprojectable > view.uncomputed;
        Ok(if findings.views.iter().any(|view| view.unread_partitions > 0) {
            Status::Failed
        } else if findings.views.iter().any(is_found) {
            Status::Found
        } else if findings.views.iter().all(ViewReport::is_conclusive) && findings.skipped.iter().all(is_unbuilt) {
            Status::found_if(!findings.skipped.is_empty())
        } else {
            Status::Failed
        })
    }
}

fn kept_names<'a>(inventory: &'a Inventory, base: &str) -> Vec<&'a str> {
    kept_in(inventory, base).into_iter().map(|(name, _)| name).collect()
}

/// An adopted total has yet to have its ledger built.
fn is_unbuilt(inventory: &Inventory, name: &str) -> bool {
    let is_copy = |copy: &ListedCopy| copy.name == name && copy.state == ViewState::Building;
    let is_view = |view: &ListedView| match state(view).filter(|_| view.name == name) {
        Some(ViewState::Declared | ViewState::Building) => true,
        Some(ViewState::Adopted) => view.is_total,
        _ => false,
    };
    inventory.views().iter().any(is_view) || inventory.copied_columns().iter().any(is_copy)
}

/// Why a check of a view was not conclusive, and what to do about it.
fn doubt(view: &ViewReport) -> String {
    let why = if let Some(part) = view.unread.first() {
        format!("cannot read {part}")
    } else if view.uncomputed > 0 {
        format!("its function fails on {}; mend the function or the rows", counted(view.uncomputed, "base row"))
    } else if view.is_empty_sample() {
        "the sample held no row; take a larger `--sample`, or none".into()
    } else {
        format!("{} kept changing; check again, or `repair`", counted(view.unsettled, "row"))
    };
    format!("`{}` was not fully checked: {why}", view.name)
}
