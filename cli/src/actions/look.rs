//! `status`, `describe`, `diagram` and `import`, which change nothing.

use serde_json::json;
use viewkeep::{
    Inventory,
    upkeep::{TableStatus, ViewState},
};

use super::Run;
use crate::{
    Status,
    args::{Sketch, Target},
    error::Result,
};

impl Run<'_> {
    pub(super) async fn status(&self, Target { name }: Target) -> Result<Status> {
        let mut status = self.keyspace.status().await?;
        if let Some(name) = &name {
            let inventory = self.keyspace.inventory_of(name).await?;
            let is_named = |name: &String| inventory.views().iter().any(|view| view.name == *name);
            status.tables.retain(|table| inventory.tables().contains(&table.table));
            for table in &mut status.tables {
                table.views.retain(|view| is_named(&view.name));
                table.copies.retain(|copy| inventory.copied_columns().iter().any(|named| named.name == copy.name));
            }
            status.native_views.retain(|view| is_named(&view.name));
        }
        if status.tables.is_empty() && status.native_views.is_empty() {
            self.console.lines([format!("{} has no views", self.subject(name.as_deref()))])?;
        }
        self.console.result(&status)?;
        Ok(Status::found_if(!status.problems.is_empty() || status.tables.iter().any(needs_attention)))
    }

    pub(super) async fn describe(&self, Target { name }: Target) -> Result<Status> {
        let inventory = self.inventory(name.as_deref()).await?;
        let cql = inventory.to_cql();
        self.console.document(&cql)?;
        self.console.json(&json!({ "cql": cql, "tables": inventory.tables(), "views": inventory.views() }))?;
        Ok(Status::Ok)
    }

    pub(super) async fn diagram(&self, sketch: Sketch) -> Result<Status> {
        let mermaid = self.sketch(sketch).await?.to_mermaid();
        self.console.document(&mermaid)?;
        self.console.json(&json!({ "mermaid": mermaid }))?;
        Ok(Status::Ok)
    }

    pub(super) async fn import(&self, sketch: Sketch) -> Result<Status> {
        let import = self.sketch(sketch).await?.to_rust();
        self.console.document(&import.source)?;
        self.console.json(&import)?;
        import.notes.iter().for_each(|note| self.console.remark(format_args!("note: {note}")));
        Ok(Status::Ok)
    }

    async fn sketch(&self, Sketch { target, hand_kept }: Sketch) -> Result<Inventory> {
        match target.name {
            Some(base) if !hand_kept.is_empty() => {
                Ok(self.keyspace.inventory_with_hand_kept(&base, &hand_kept).await?)
            }
            name => self.inventory(name.as_deref()).await,
        }
    }
}

fn needs_attention(table: &TableStatus) -> bool {
    let is_pending = table.views.iter().any(|view| !matches!(view.state, ViewState::Ready | ViewState::Retired));
    let is_unfilled = table.copies.iter().any(|copy| copy.state != ViewState::Ready);
    let is_stuck = table.owed.iter().any(|owed| owed.problem.is_some());
    is_pending || is_unfilled || is_stuck || !table.problems.is_empty()
}
