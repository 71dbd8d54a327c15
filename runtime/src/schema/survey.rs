//! The keyspace as it stands against a declaration, and the order in which `sync` closes the gap.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    declaration::Declaration,
    diff::{Diff, diff},
    follow_ups,
    live::{apply_change, is_empty, live_schema, live_schema_of, live_table, mismatch, tables_of, tables_of_view},
    new_copies::NewCopies,
    ownership::{self, Origin},
    sync_plan::{SyncPlan, SyncWarning},
    user_types::UserTypes,
    wanted,
};
use crate::{
    catalog::{
        CATALOG, Definition, TableMode, ViewEntry, WriterEntry, await_writers, create_catalog, format_for, refusal,
    },
    context::Context,
    error::Result,
    model::{ColumnDef, Mutability, TableDef, ViewDef},
    plan::ViewState,
    store::{LiveSchema, LiveTable, SchemaChange},
};

pub struct Survey<'a> {
    base: &'a str,
    declaration: &'a Declaration,
    pub has_catalog: bool,
    definition: Option<Definition>,
    diff: Diff,
    /// The mode to leave the table in.
    mode: TableMode,
    /// Whether the base has no rows and cannot have writers, so that a new table is a complete view.
    is_fresh: bool,
    /// Views that were never built, and are now declared otherwise.
    redeclared: Vec<ViewEntry>,
    /// The tables of the views that answer no reads, where they exist, by view.
    found: BTreeMap<&'a str, Found>,
    /// The declared views that will answer no reads yet.
    unbuilt: Vec<&'a ViewDef>,
    new_copies: NewCopies,
}

/// A view's table that is already there.
#[derive(Clone, Copy, PartialEq)]
enum Found {
    /// `sync` created it, and nothing has written it.
    Unused,
    /// A build may fill it.
    Fillable,
    /// It may hold someone's data.
    Foreign,
}

impl<'a> Survey<'a> {
    pub async fn take(context: &Context, declaration: &'a Declaration) -> Result<Self> {
        let base = &*declaration.table;
        let mut tables = tables_of(base, None);
        tables.extend(declaration.views.iter().flat_map(|(view, _)| tables_of_view(view)));
        tables.extend(declaration.copies.iter().map(|copy| copy.parent.clone()));
        let mut schema = live_schema_of(context, &tables).await?;
        let has_catalog = schema.tables.contains_key(CATALOG);
        let definition = if has_catalog { Definition::read(context, base).await? } else { None };
        let listed = tables_of(base, definition.as_ref());
        if !listed.is_subset(&tables) {
            schema = live_schema_of(context, &(&tables | &listed)).await?;
        }
        let is_fresh = match schema.tables.get(base) {
            _ if definition.is_some() => false,
            Some(live) => is_empty(context, &live.def).await,
            None => true,
        };
        let (redeclared, found, unbuilt, new_copies) = Default::default();
        let mut survey = Self {
            base,
            declaration,
            mode: TableMode::Mutable,
            has_catalog,
            definition,
            diff: Diff::default(),
            is_fresh,
            redeclared,
            found,
            unbuilt,
            new_copies,
        };
        for (view, _) in &declaration.views {
            survey.look_at(context, &schema, view).await?;
        }
        let mut remaining = survey.definition.clone().unwrap_or_default();
        remaining.views.retain(|view| !survey.redeclared.contains(view));
        survey.check_tables_are_free(context, &schema, declaration, &remaining).await?;

        let misfits = survey.unused_misfits(&schema, declaration, &remaining);
        schema.tables.retain(|name, _| !misfits.contains(name));
        survey.diff = diff(declaration, &schema, &remaining, context.settings.max_views)?;
        survey.diff.changes.splice(..0, misfits.into_iter().map(|table| SchemaChange::DropTable { table }));
        for (view, _) in &declaration.views {
            let state = match survey.diff.new_views.iter().any(|(new, _)| new.name == view.name) {
                true => Some(survey.first_state(view)),
                false => remaining.view(&view.name).map(|listed| listed.state),
            };
            survey.unbuilt.extend(matches!(state, Some(ViewState::Declared | ViewState::Building)).then_some(view));
        }
        if let Some(table) = &survey.diff.base {
            let listed = remaining.views.iter().filter(|view| view.state != ViewState::Retired).map(|view| &view.def);
            let views: Vec<_> = listed.chain(survey.diff.new_views.iter().map(|(view, _)| view)).collect();
            if let Some(problem) = follow_ups::expiry_problem(table, views.iter().copied(), &remaining) {
                return Err(mismatch(base, vec![problem]));
            }
            survey.new_copies = NewCopies::survey(context, &schema, declaration, table, &remaining, &views).await?;
        }
        survey.look_at_writers(context).await?;
        Ok(survey)
    }

    /// Chooses the table's mode, and refuses a view that would shut a live writer out.
    async fn look_at_writers(&mut self, context: &Context) -> Result<()> {
        let is_immutable = self.declaration.mutability == Mutability::Immutable;
        self.mode = if is_immutable { TableMode::Immutable } else { TableMode::Mutable };
        let Some(definition) = &self.definition else { return Ok(()) };
        let formats = self.diff.new_views.iter().map(|(view, _)| (format_for(view, &self.declaration.key), &view.name));
        let raises_format = formats.max().filter(|(format, _)| *format > Some(definition.format()));
        let becomes_immutable = is_immutable && definition.mode != TableMode::Immutable;
        if raises_format.is_none() && !becomes_immutable {
            return Ok(());
        }
        for (_, writer) in WriterEntry::read_all(context, self.base).await? {
            let program = writer.program.escape_debug().to_string();
            if let Some((_, view)) = raises_format.filter(|(format, _)| writer.reads_format < *format) {
                let problem = format!(
                    "the writer `{program}` has a release of viewkeep that cannot keep view `{view}`; \
                     upgrade every writer first, and add the view in the next deploy"
                );
                return Err(mismatch(self.base, vec![problem]));
            }
            if becomes_immutable && !writer.changes_no_rows && self.mode == TableMode::Immutable {
                self.mode = TableMode::BecomingImmutable;
                self.diff.warnings.push(SyncWarning::NotYetImmutable { table: self.base.into(), writer: program });
            }
        }
        Ok(())
    }

    pub fn is_listed(&self) -> bool {
        self.definition.is_some()
    }

    /// Finds out whether a view that answers no reads may still change, and whose its table is.
    async fn look_at(&mut self, context: &Context, schema: &LiveSchema, view: &'a ViewDef) -> Result<()> {
        let definition = self.definition.clone().unwrap_or_default();
        let mut listed = definition.view(&view.name);
        if listed.is_some_and(|listed| listed.state.is_readable() || listed.state == ViewState::Retired) {
            return Ok(());
        }
        let mut origin = None;
        if let Some(entry) = listed {
            if let Some(table) = schema.tables.get(&entry.def.table) {
                origin = ownership::origin(context, table, entry).await?;
            }
            let was_never_built = entry.state == ViewState::Declared && (!entry.dirty || origin.is_none());
            if was_never_built && entry.merge(view, &definition.shape).is_err() {
                self.redeclared.push(entry.clone());
                listed = listed.filter(|_| entry.def.table == view.table);
            }
        }
        let Some(table) = schema.tables.get(&view.table) else { return Ok(()) };
        let is_unused = match listed {
            Some(entry) => !entry.dirty && origin == Some(Origin::Created) && is_empty(context, &table.def).await,
            None => self.has_catalog && ownership::is_left_by_sync(context, table).await?,
        };
        let is_fillable = match schema.tables.get(self.base) {
            _ if is_unused || (origin.is_some() && listed.is_some_and(|entry| !self.redeclared.contains(entry))) => {
                true
            }
            Some(base) => ownership::is_as_new(context, base, table, view).await,
            None => is_empty(context, &table.def).await,
        };
        let found = if is_fillable { Found::Fillable } else { Found::Foreign };
        self.found.insert(&view.name, if is_unused { Found::Unused } else { found });
        Ok(())
    }

    /// Refuses to list a table that has another use, or that viewkeep cannot keep.
    async fn check_tables_are_free(
        &self,
        context: &Context,
        schema: &LiveSchema,
        declaration: &Declaration,
        remaining: &Definition,
    ) -> Result<()> {
        let views = declaration.views.iter().map(|(view, _)| view).filter(|view| remaining.view(&view.name).is_none());
        let mut tables: Vec<_> = views.map(|view| &*view.table).collect();
        tables.extend((!self.is_listed()).then_some(self.base));
        if tables.is_empty() {
            return Ok(());
        }
        let mut definitions = Definition::read_all(context, &live_schema(context).await?).await?;
        if self.is_listed() {
            definitions.insert(self.base.into(), remaining.clone());
        } else {
            // Another instance may have listed it since we looked. The survey under the lock will see that.
            definitions.remove(self.base);
        }
        let mut seen = BTreeSet::new();
        for table in tables {
            let as_base = || definitions.contains_key(table).then(|| format!("belongs to the base `{table}`"));
            let problem = match ownership::other_use(&definitions, table, |_, _| true).or_else(as_base) {
                Some(usage) => {
                    format!("table `{table}` {usage}; choose another name, or `forget` that if it is a mistake")
                }
                None if !seen.insert(table) => format!("table `{table}` is declared twice; choose another name"),
                None if schema.tables.get(table).is_some_and(|live| live.is_compact) => format!(
                    "`{table}` has `COMPACT STORAGE`, where a row cannot be without values; \
                     run `ALTER TABLE .. DROP COMPACT STORAGE` first"
                ),
                None => continue,
            };
            return Err(mismatch(self.base, vec![problem]));
        }
        Ok(())
    }

    /// The empty tables that `sync` made for earlier declarations, and must make again.
    fn unused_misfits(&self, schema: &LiveSchema, declaration: &Declaration, remaining: &Definition) -> Vec<String> {
        let fits = |view: &ViewDef, live: &LiveTable, base: &LiveTable| {
            let wanted = wanted::view_table(&base.def, view, &UserTypes::new(&schema.types));
            let holds = |wanted: &TableDef, column: &ColumnDef| wanted.columns().contains(column);
            live.def.key_def() == view.key
                && wanted.is_ok_and(|wanted| live.def.columns().iter().all(|column| holds(&wanted, column)))
        };
        let is_misfit = |view: &&ViewDef| {
            let tables = schema.tables.get(&view.table).zip(schema.tables.get(self.base));
            remaining.view(&view.name).is_none()
                && self.found.get(&*view.name) == Some(&Found::Unused)
                && tables.is_some_and(|(live, base)| !fits(view, live, base))
        };
        declaration.views.iter().map(|(view, _)| view).filter(is_misfit).map(|view| view.table.clone()).collect()
    }

    /// Whether the view's table is `sync`'s own work, and has never held a row.
    fn is_new(&self, view: &ViewDef) -> bool {
        let is_created = self.diff.new_views.iter().any(|(new, existed)| new.name == view.name && !existed);
        is_created || self.found.get(&*view.name) == Some(&Found::Unused)
    }

    fn first_state(&self, view: &ViewDef) -> ViewState {
        if self.is_fresh && self.is_new(view) { ViewState::Ready } else { ViewState::Declared }
    }

    fn is_reshaped(&self) -> bool {
        let lost_columns = |view: &ViewEntry| {
            self.diff.view_columns.get(&view.def.table).is_some_and(|columns| !view.columns.is_subset(columns))
        };
        let is_reshaped = |old: &Definition| {
            old.shape != self.diff.shape || old.views.iter().any(|view| view.state.is_kept() && lost_columns(view))
        };
        self.definition.as_ref().is_some_and(is_reshaped)
    }

    pub fn plan(&self, context: &Context) -> SyncPlan {
        let keyspace = context.store.keyspace();
        let catalog = (!self.has_catalog).then(|| create_catalog(keyspace));
        let statements = catalog.iter().chain(&self.diff.changes).map(|change| change.to_cql(keyspace)).collect();
        let mut plan = SyncPlan { statements, catalog_changes: Vec::new(), warnings: self.diff.warnings.clone() };
        if !self.is_listed() {
            plan.catalog_changes.push(format!("list table `{}`", self.base));
        } else if self.is_reshaped() {
            plan.catalog_changes.push(format!("tell the writers of `{}` its columns and options", self.base));
        }
        if self.definition.as_ref().is_some_and(|old| old.mode != self.mode) {
            let change = match self.mode {
                TableMode::Mutable => "let the rows of `{}` change",
                TableMode::BecomingImmutable => "make `{}` immutable once no writer changes its rows",
                TableMode::Immutable => "make `{}` immutable",
            };
            plan.catalog_changes.push(change.replace("{}", self.base));
        }
        for (view, _) in &self.diff.new_views {
            let name = &view.name;
            let old = self.redeclared.iter().find(|old| old.def.name == *name).map(|old| &old.def.table);
            let kind = if view.is_total() { "total" } else { "view" };
            plan.catalog_changes.push(format!("{} {kind} `{name}`", if old.is_some() { "redeclare" } else { "list" }));
            let left = old.filter(|old| **old != view.table);
            plan.warnings.extend(left.map(|old| SyncWarning::TableLeft { view: name.clone(), table: old.clone() }));
        }
        self.new_copies.plan(&mut plan);
        plan.catalog_changes.extend(self.diff.altered_views.iter().map(|view| format!("update view `{}`", view.name)));
        for ViewDef { name, table, .. } in &self.unbuilt {
            let found = self.found.get(&**name).copied();
            let is_first_seen = self.diff.new_views.iter().any(|(view, _)| view.name == *name);
            plan.warnings.extend((found != Some(Found::Foreign)).then(|| SyncWarning::Unbuilt { view: name.clone() }));
            if found == Some(Found::Foreign) || (is_first_seen && found == Some(Found::Fillable)) {
                plan.warnings.push(SyncWarning::TableExists { view: name.clone(), table: table.clone() });
            }
        }
        plan
    }

    pub async fn apply(&self, context: &Context) -> Result<()> {
        let diff = &self.diff;
        self.unlist_stale_views(context).await?;
        let new_tables: Vec<_> = diff.new_views.iter().map(|(view, _)| view).filter(|view| self.is_new(view)).collect();
        for view in &new_tables {
            ownership::announce(context, &view.table).await?;
        }
        for change in &diff.changes {
            apply_change(context, change).await?;
        }
        if !new_tables.is_empty() {
            let schema = live_schema_of(context, &new_tables.iter().map(|view| view.table.clone()).collect()).await?;
            for view in new_tables {
                ownership::record(context, live_table(&schema, &view.table)?, Origin::Created).await?;
            }
        }

        // A writer that has not seen a new column would move view rows without it. So all must read the
        // schema again before the catalog lets any struct use the column.
        if self.is_listed() && (self.is_reshaped() || diff.changes.iter().any(adds_to_rows)) {
            let epoch = Definition::touch(context, self.base).await?;
            await_writers(context, self.base, epoch).await?;
        }
        let list = |definition: &mut Definition| {
            self.list(definition);
            Ok(())
        };
        Definition::update(context, self.base, list).await?;
        self.new_copies.list(context, self.base).await
    }

    /// A view whose table went missing must stop answering before an empty table takes its place.
    async fn unlist_stale_views(&self, context: &Context) -> Result<()> {
        let is_stale = |view: &&ViewEntry| {
            self.diff.forgotten.contains(&view.id)
                || self.diff.new_views.iter().any(|(new, _)| new.name == view.def.name)
        };
        let listed = self.definition.iter().flat_map(|definition| &definition.views);
        let stale: Vec<_> = listed.filter(is_stale).map(|view| view.id).collect();
        if stale.is_empty() {
            return Ok(());
        }
        let unlist = |definition: &mut Definition| {
            let has_moved = |old: &&ViewEntry| definition.view(&old.def.name).is_some_and(|now| now != *old);
            if let Some(view) = self.redeclared.iter().find(has_moved) {
                return Err(refusal(&view.def.name, "it was built or adopted while `sync` was about to change it"));
            }
            definition.views.retain(|view| !stale.contains(&view.id));
            Ok(())
        };
        Definition::update(context, self.base, unlist).await?;
        for old in self
            .redeclared
            .iter()
            .filter(|old| !self.diff.new_views.iter().any(|(new, _)| new.table == old.def.table && self.is_new(new)))
        {
            ownership::erase(context, &old.def.table).await?;
        }
        Ok(())
    }

    fn list(&self, definition: &mut Definition) {
        definition.shape = self.diff.shape.clone();
        // A table that was not listed has no writers to wait for.
        if self.is_listed() {
            definition.set_mode(self.mode)
        } else {
            definition.mode = self.mode
        }
        for (view, _) in &self.diff.new_views {
            // A batch for the table that went missing may yet land in its successor.
            let old = self.definition.as_ref().and_then(|old| old.view(&view.name));
            let was_in_use = old.is_some_and(|old| !self.redeclared.contains(old));
            if definition.view(&view.name).is_none() {
                let needs_format = format_for(view, &self.declaration.key);
                definition.list(view.clone(), needs_format, self.first_state(view), was_in_use || !self.is_new(view));
            }
        }
        for listed in definition.views.iter_mut().filter(|listed| listed.state != ViewState::Retired) {
            if let Some(view) = self.diff.altered_views.iter().find(|view| view.name == listed.def.name) {
                listed.def = view.clone();
            }
            listed.columns = self.diff.view_columns.get(&listed.def.table).cloned().unwrap_or_default();
        }
    }
}

fn adds_to_rows(change: &SchemaChange) -> bool {
    matches!(
        change,
        SchemaChange::AddColumn { .. } | SchemaChange::AddMaskedColumn { .. } | SchemaChange::AddField { .. }
    )
}
