//! `adopt`, `backfill`, `rebuild`, `retire`, `drop` and `forget`, which move a view through its life.

use serde::Serialize;
use serde_json::json;
use viewkeep::{
    ErrorKind, Inventory, Keeper, ListedCopy, ListedView, Scope, Upkeep,
    upkeep::{AdoptionPreview, Backfill, BuildReport, ViewState},
};

use super::{Run, Skipped, aimed, kept_bases, kept_in, named_copy, state};
use crate::{
    Status,
    args::{Build, Consent, Removal, Target, set},
    error::{Error, Result, refuse},
};

#[derive(Default, Serialize)]
struct Builds {
    views: Vec<BuildReport>,
    skipped: Vec<Skipped>,
}

impl Run<'_> {
    pub(super) async fn adopt(&self, name: &str, consent: Consent) -> Result<Status> {
        let inventory = self.table_inventory(name).await?;
        let mut views = chosen(&inventory, |state| state == ViewState::Declared);
        if views.is_empty() {
            return refuse(format!(
                "no view of `{name}` waits to be adopted; declare the table as a view and `sync` it"
            ));
        }
        let status = self.keyspace.status().await?;
        let listed = || status.tables.iter().flat_map(|table| &table.views);
        let is_hand_kept = |view: &&ListedView| listed().any(|other| other.name == view.name && other.awaits_adoption);
        // A base may have new views beside those that were kept by hand.
        if views.iter().any(is_hand_kept) {
            views.retain(is_hand_kept);
        }
        let upkeep = self.upkeep(&inventory, &views[0].base).await?;
        let to_compare =
            views.iter().copied().filter(|view| is_hand_kept(view) && state(view) == Some(ViewState::Declared));
        let previews = self.preview_adoptions(&upkeep, to_compare.collect(), consent).await?;
        let mut states = Vec::new();
        for view in views {
            upkeep.adopt(declared_name(view)).await?;
            let state = state(view).filter(|state| *state != ViewState::Declared).unwrap_or(ViewState::Adopted);
            let next = match state {
                ViewState::Ready => "",
                ViewState::Retired => "; `rebuild` and `drop` may now empty its table",
                ViewState::Building => "; `backfill` may now finish it",
                _ => "; run `repair` once only viewkeep writes to it and to its base",
            };
            self.console.lines([format!("{}: {state}{next}", view.name)])?;
            states.push(json!({ "name": view.name, "state": state }));
        }
        self.console.json(&json!({ "views": states, "previews": previews }))?;
        Ok(Status::Ok)
    }

    /// Prints what a repair would do to each view, and asks unless all seem to be declared rightly.
    async fn preview_adoptions(
        &self,
        upkeep: &Upkeep,
        views: Vec<&ListedView>,
        consent: Consent,
    ) -> Result<Vec<AdoptionPreview>> {
        let (mut previews, mut doubts) = (Vec::new(), Vec::new());
        for view in views {
            let name = self.qualified(view);
            let needs_code = matches!(view.keeper, Keeper::Viewkeep { needs_code: true, .. });
            if needs_code && self.models.get(&view.base).is_none() {
                doubts.push(format!("{name} unchecked, as only the application has its functions"));
                continue;
            }
            let preview = upkeep.preview_adoption(declared_name(view)).await?;
            self.console.reports([&preview])?;
            let doubt = if preview.is_unchecked { " unchecked" } else { ", whose declaration is probably wrong" };
            doubts.extend(preview.is_suspicious().then(|| format!("{name}{doubt}")));
            previews.push(preview);
        }
        if !doubts.is_empty() {
            self.console.confirm(consent, &format!("adopts {}", doubts.join(", and "))).await?;
        }
        Ok(previews)
    }

    pub(super) async fn backfill(&self, Target { name }: Target, options: Build) -> Result<Status> {
        let inventory = self.kept_inventory(name.as_deref()).await?;
        let mut builds = Builds::default();
        for base in kept_bases(&inventory) {
            if kept_in(&inventory, base).iter().any(|(_, state)| *state != ViewState::Ready) {
                let job = self.upkeep(&inventory, base).await?.backfill();
                self.build(aimed(job, &inventory), base, options, &mut builds).await?;
            }
        }
        if builds.views.is_empty() && builds.skipped.is_empty() {
            self.console.lines(["no view needs a backfill"])?;
        }
        self.conclude_builds(&builds)
    }

    pub(super) async fn rebuild(&self, name: &str, consent: Consent, options: Build) -> Result<Status> {
        let inventory = self.table_inventory(name).await?;
        let views = chosen(&inventory, |state| state != ViewState::Retired);
        if views.is_empty() {
            return refuse(format!("every view of `{name}` is retired; name the one to bring back"));
        }
        let upkeep = self.upkeep(&inventory, &views[0].base).await?;
        let names: Vec<_> = views.iter().map(|view| self.qualified(view)).collect();
        let warning = format!("empties {}, and reads fail until the build ends", names.join(" and "));
        self.console.confirm(consent, &warning).await?;
        let mut builds = Builds::default();
        for view in views {
            self.build(upkeep.rebuild(declared_name(view)), &view.name, options, &mut builds).await?;
        }
        self.conclude_builds(&builds)
    }

    pub(super) async fn retire(&self, Removal { view, consent }: Removal) -> Result<Status> {
        if let Some(copy) = named_copy(&self.inventory(Some(&view)).await?) {
            return self.forget_copy(copy, consent).await;
        }
        let view = self.one_view(&view).await?;
        if state(&view) != Some(ViewState::Retired) {
            let warning = format!("stops all reads of {}, and only `rebuild` brings it back", self.qualified(&view));
            self.console.confirm(consent, &warning).await?;
        }
        self.keyspace.upkeep(&view.base).await?.retire(declared_name(&view)).await?;
        self.announce(&view.name, "retired")
    }

    pub(super) async fn drop_view(&self, Removal { view, consent }: Removal) -> Result<Status> {
        let view = self.one_view(&view).await?;
        if state(&view) != Some(ViewState::Retired) {
            return refuse(format!("`{}` is not retired; `retire` it first", view.name));
        }
        self.console.confirm(consent, &format!("drops the table {} with all its rows", self.qualified(&view))).await?;
        self.keyspace.upkeep(&view.base).await?.drop_view(declared_name(&view)).await?;
        self.announce(&view.name, "dropped")
    }

    pub(super) async fn forget(&self, name: &str, consent: Consent) -> Result<Status> {
        let inventory = self.inventory(Some(name)).await?;
        if let Some(copy) = named_copy(&inventory) {
            return self.forget_copy(copy, consent).await;
        }
        if inventory.scope() == Scope::View {
            let view = self.one_view(name).await?;
            let warning = format!("stops all reads and writes of {}, and leaves its rows", self.qualified(&view));
            self.console.confirm(consent, &warning).await?;
            self.keyspace.upkeep(&view.base).await?.forget_view(declared_name(&view)).await?;
            return self.announce(&view.name, "forgotten");
        }
        let keyspace = self.keyspace.name();
        let warning = format!("stops viewkeep from writing `{keyspace}.{name}` and its views, and leaves their rows");
        self.console.confirm(consent, &warning).await?;
        self.keyspace.forget_table(name).await?;
        let names = kept_in(&inventory, name).into_iter().map(|(name, _)| name);
        self.console.lines(names.clone().chain([name]).map(|name| format!("{name}: forgotten")))?;
        let views: Vec<_> = names.map(|name| json!({ "name": name, "state": "forgotten" })).collect();
        self.console.json(&json!({ "table": name, "views": views }))?;
        Ok(Status::Ok)
    }

    async fn forget_copy(&self, copy: &ListedCopy, consent: Consent) -> Result<Status> {
        let warning = format!("stops keeping the copy `{}.{}`, and leaves its values", self.keyspace.name(), copy.name);
        self.console.confirm(consent, &warning).await?;
        self.keyspace.upkeep(&copy.base).await?.forget_view(&copy.column).await?;
        self.announce(&copy.name, "forgotten")
    }

    /// A part of `subject` that the server will not read, or a table that waits for `adopt`, does not stop the other builds.
    async fn build(&self, job: Backfill, subject: &str, options: Build, builds: &mut Builds) -> Result<()> {
        let report = match self.job(set(job, options.max_latency, Backfill::max_latency), options.scan).await {
            Err(Error::Library(error))
                if matches!(error.kind(), ErrorKind::Unreadable { .. } | ErrorKind::NotAdopted { .. }) =>
            {
                builds.skipped.push(self.skip(subject, error.to_string()));
                return Ok(());
            }
            report => report?,
        };
        self.console.reports(&report.views)?;
        builds.views.extend(report.views);
        builds.skipped.extend(report.skipped.into_iter().map(|view| self.skip(&view.name, view.reason)));
        Ok(())
    }

    fn conclude_builds(&self, builds: &Builds) -> Result<Status> {
        self.console.json(builds)?;
        let lacks_rows = |build: &BuildReport| {
            build.unprojectable + build.repair.as_ref().map_or(0, |repair| repair.unprojectable + repair.unrepaired) > 0
        };
        let is_in_doubt = |build: &&BuildReport| build.repair.as_ref().is_some_and(|repair| !repair.is_conclusive());
        let in_doubt: Vec<_> = builds.views.iter().filter(is_in_doubt).collect();
        for BuildReport { name, .. } in &in_doubt {
            self.console.remark(format_args!("`{name}` has rows that could not be judged; `verify` names them"));
        }
        Ok(if builds.skipped.is_empty() && in_doubt.is_empty() {
            Status::found_if(builds.views.iter().any(lacks_rows))
        } else {
            Status::Failed
        })
    }

    async fn one_view(&self, name: &str) -> Result<ListedView> {
        let inventory = self.table_inventory(name).await?;
        match (inventory.scope(), inventory.views()) {
            (Scope::View, [view]) => Ok(view.clone()),
            _ => refuse(format!("`{name}` is a base table, which viewkeep never removes; name one of its views")),
        }
    }

    fn announce(&self, name: &str, state: &str) -> Result<Status> {
        self.console.lines([format!("{name}: {state}")])?;
        self.console.json(&json!({ "views": [{ "name": name, "state": state }] }))?;
        Ok(Status::Ok)
    }

    /// With the keyspace, so that whoever is asked sees which one the environment chose.
    fn qualified(&self, view: &ListedView) -> String {
        format!("`{}.{}`", self.keyspace.name(), view.name)
    }
}

/// Two views in a catalog of release 0.1 may share a table, so the table's name does not always tell which is meant.
fn declared_name(view: &ListedView) -> &str {
    view.view.as_ref().unwrap_or(&view.name)
}

/// The view that was named, or those of the named table that are in a `wanted` state.
fn chosen(inventory: &Inventory, wanted: impl Fn(ViewState) -> bool) -> Vec<&ListedView> {
    let is_named = inventory.scope() == Scope::View;
    inventory.views().iter().filter(|view| state(view).is_some_and(|state| is_named || wanted(state))).collect()
}
