//! What each subcommand does. They choose views, call the library and print.

mod check;
mod home;
mod lifecycle;
mod look;
mod sync;
mod watch;

use serde::Serialize;
use viewkeep::{
    Inventory, Keeper, Keyspace, ListedCopy, ListedView, Scope, Upkeep,
    upkeep::{Job, ViewState},
};

use crate::{
    Models, Status,
    args::{Action, Scan, set},
    console::Console,
    error::{Result, refuse},
    progress,
};

/// One run of the command.
pub struct Run<'a> {
    pub keyspace: &'a Keyspace,
    pub models: &'a Models,
    pub console: &'a Console,
}

/// A view that a job had to leave out.
#[derive(Serialize)]
struct Skipped {
    name: String,
    reason: String,
}

impl Run<'_> {
    pub async fn action(&self, action: Action) -> Result<Status> {
        match action {
            Action::Status(target) => self.status(target).await,
            Action::Describe(target) => self.describe(target).await,
            Action::Diagram(sketch) => self.diagram(sketch).await,
            Action::Import(sketch) => self.import(sketch).await,
            Action::Sync(options) => self.sync(options).await,
            Action::Adopt { name, consent } => self.adopt(&name, consent).await,
            Action::Backfill { target, build } => self.backfill(target, build).await,
            Action::Verify(options) => self.verify(*options).await,
            Action::Repair(options) => self.repair(options).await,
            Action::Watch(options) => self.watch(*options).await,
            Action::Rebuild { name, consent, build } => self.rebuild(&name, consent, build).await,
            Action::Retire(removal) => self.retire(removal).await,
            Action::Drop(removal) => self.drop_view(removal).await,
            Action::Forget { name, consent } => self.forget(&name, consent).await,
            Action::Home(options) => self.home(options).await,
        }
    }

    async fn inventory(&self, name: Option<&str>) -> Result<Inventory> {
        Ok(match name {
            Some(name) => self.keyspace.inventory_of(name).await?,
            None => self.keyspace.inventory().await?,
        })
    }

    /// The inventory for a subcommand that writes, which fails unless it has a view that viewkeep keeps.
    async fn kept_inventory(&self, name: Option<&str>) -> Result<Inventory> {
        let inventory = self.inventory(name).await?;
        match (inventory.scope(), inventory.views()) {
            _ if !kept_bases(&inventory).is_empty() => Ok(inventory),
            (Scope::View, [view]) => refuse(format!(
                "`{}` is a native view, which only Cassandra can write; `import` it to replace it",
                view.name
            )),
            _ => refuse(format!("the catalog lists no view of {}; declare one and `sync` it", self.subject(name))),
        }
    }

    /// The same for a subcommand that works on a view's table.
    async fn table_inventory(&self, name: &str) -> Result<Inventory> {
        let inventory = self.kept_inventory(Some(name)).await?;
        match named_copy(&inventory) {
            Some(ListedCopy { name, .. }) => refuse(format!(
                "`{name}` is a copied column, with no table of its own; `repair` mends it, and `forget` ends it"
            )),
            None => Ok(inventory),
        }
    }

    /// What a subcommand was aimed at, for a message.
    fn subject(&self, name: Option<&str>) -> String {
        name.map_or_else(|| format!("keyspace `{}`", self.keyspace.name()), |name| format!("`{name}`"))
    }

    /// The upkeep of a base, with the functions of its computed views if this program has them.
    async fn upkeep(&self, inventory: &Inventory, base: &str) -> Result<Upkeep> {
        // Otherwise the catalog is enough, even where the struct is ahead of it.
        if let Some(model) = self.models.get(base).filter(|_| inventory.needs_code(base)) {
            (model.declare)(self.keyspace).await?;
        }
        Ok(self.keyspace.upkeep(base).await?)
    }

    async fn job<Report: Send + 'static, Kind>(&self, job: Job<Report, Kind>, scan: Scan) -> Result<Report> {
        Ok(progress::show(self.console, scan.apply(job)).await?)
    }

    fn skip(&self, name: &str, reason: String) -> Skipped {
        self.console.remark(format_args!("skipped `{name}`: {reason}"));
        Skipped { name: name.into(), reason }
    }
}

fn state(view: &ListedView) -> Option<ViewState> {
    match view.keeper {
        Keeper::Viewkeep { state, .. } => Some(state),
        Keeper::Cassandra | Keeper::Hand => None,
    }
}

/// The tables with a view or a copy that viewkeep keeps.
fn kept_bases(inventory: &Inventory) -> Vec<&str> {
    inventory.tables().iter().map(String::as_str).filter(|base| !kept_in(inventory, base).is_empty()).collect()
}

/// The names and states of a table's views and copies that viewkeep keeps.
fn kept_in<'a>(inventory: &'a Inventory, base: &str) -> Vec<(&'a str, ViewState)> {
    let views = inventory.views_of(base).iter().filter_map(|view| Some((&*view.name, state(view)?)));
    let copies = inventory.copied_columns().iter().filter(|copy| copy.base == base);
    views.chain(copies.map(|copy| (&*copy.name, copy.state))).collect()
}

/// The copy that the inventory was asked for, if it was.
fn named_copy(inventory: &Inventory) -> Option<&ListedCopy> {
    inventory.copied_columns().first().filter(|_| inventory.scope() == Scope::View)
}

/// The job on the one view or copy that was named, or else on all of its base.
fn aimed<Report, Kind>(job: Job<Report, Kind>, inventory: &Inventory) -> Job<Report, Kind> {
    let named = inventory.views().first().filter(|_| inventory.scope() == Scope::View);
    let name = named.map(|view| &view.name).or(named_copy(inventory).map(|copy| &copy.column));
    set(job, name.cloned(), Job::view)
}
