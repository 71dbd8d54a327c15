//! Rules about copied columns that the child alone decides. Those about the parent are in `expand::assertions`.

use std::rc::Rc;

use super::columns::repeated;
use crate::view::{
    mistakes::Mistakes,
    model::{Column, CopiedColumn, Key, Kind, Mention, Table, View, as_partition_key},
    names::bare,
};

/// A parent's write rewrites the copy in each child.
pub fn copy_can_change(table: &Table, copy: &CopiedColumn, mistakes: &mut Mistakes) {
    let name = copy.column.shown();
    if table.is_immutable {
        let message = format!("the copy `{name}` changes with its parent; remove `copy` or `immutable`");
        mistakes.add(&copy.column.ident, message);
    } else if let Some(Mention { at, .. }) = table.key.mentions().find(|mention| mention.is(&copy.column)) {
        let remedy = "key a view by it instead";
        mistakes
            .add(at, format!("the copy `{name}` changes with its parent and cannot be in the table's key; {remedy}"));
    } else if let Some(word) = &copy.column.is_static {
        mistakes.add(word, format!("the copy `{name}` is kept row by row; remove `static`"));
    }
}

/// A row must name its parent by itself, with columns that only its own writes change.
pub fn by_names_own_columns(table: &Table, copy: &CopiedColumn, mistakes: &mut Mistakes) {
    for Mention { at, column } in &copy.by {
        let name = column.shown();
        if table.is_copy(column) {
            mistakes.add(at, format!("`{name}` is a copy, so it cannot name a parent; use a field that you write"));
        } else if column.is_static.is_some() {
            mistakes.add(at, format!("`{name}` is static, so it cannot name a parent; use a column of the row"));
        }
    }
    for Mention { at, column } in repeated(&copy.by) {
        mistakes.add(at, format!("`{}` is in `by` twice; keep one", column.shown()));
    }
}

/// A parent's write cannot be refused because it gives two children one value, or brings both into the view.
pub fn unique_needs_no_copy(table: &Table, view: &View, mistakes: &mut Mistakes) {
    let Kind::Unique { .. } = view.kind else { return };
    let (tested, spread) = (view.filter.iter().map(|test| &test.subject), view.each.iter().map(|each| &each.source));
    let mut deciding = view.key.mentions().chain(tested).chain(spread).chain(view.reads.iter().flatten());
    if let Some(Mention { at, column }) = deciding.find(|mention| table.is_copy(&mention.column)) {
        let (view, name) = (bare(&view.ident), column.shown());
        let reason = "and a parent's write cannot be refused for a duplicate; only `select(..)` it, or remove `unique`";
        mistakes.add(at, format!("the `unique` view `{view}` depends on the copy `{name}`, {reason}"));
    }
}

/// A parent's write must find every child in one run of rows. `sync` has the same rule for the live tables.
pub fn children_can_be_listed(table: &Table, copy: &CopiedColumn, mistakes: &mut Mistakes) {
    let is_unusable = |by: &Mention| table.is_copy(&by.column) || by.column.is_static.is_some();
    let is_told_otherwise = table.is_immutable || copy.by.iter().any(is_unusable) || !repeated(&copy.by).is_empty();
    let is_whole = table.views.iter().all(View::is_whole_with_key);
    if is_told_otherwise || !(is_whole && table.key.is_whole && copy.is_whole) {
        return;
    }
    if starts_with_parent(&table.key, copy) || table.views.iter().any(|view| lists_children(table, view, copy)) {
        return;
    }
    let by: Vec<_> = copy.by.iter().map(|by| by.column.shown()).collect();
    let partition = as_partition_key(&copy.by);
    let rest = table.key.mentions().filter(|part| !is_by(copy, &part.column));
    let rest: String = rest.map(|part| format!(", {}", part.column.shown())).collect();
    let added = copy.by.iter().filter(|by| !table.key.holds(&by.column)).count();
    let extended = if added > 1 { ", extended" } else { "" };
    let message = format!(
        "the copy `{}` needs a view with no filter that finds the children of a parent; \
         add `#[view(by_{}, key({partition}{rest}){extended}, select())]`",
        copy.column.shown(),
        by.join("_"),
    );
    mistakes.add(&copy.by_tokens, message);
}

fn lists_children(table: &Table, view: &View, copy: &CopiedColumn) -> bool {
    // A row with a null in its key is not in the view.
    let is_never_null = |part: &Mention| is_by(copy, &part.column) || table.key.holds(&part.column);
    matches!(view.kind, Kind::Plain | Kind::Unique { .. })
        && view.filter.is_empty()
        && view.filter_function.is_none()
        && view.each.is_empty()
        && view.key.lacks_of(&table.key).is_empty()
        && view.key.mentions().all(is_never_null)
        && starts_with_parent(&view.key, copy)
}

fn starts_with_parent(key: &Key, copy: &CopiedColumn) -> bool {
    let is_at_start = |by: &Mention| key.mentions().take(copy.by.len()).any(|part| part.is(&by.column));
    key.partition.len() <= copy.by.len() && copy.by.iter().all(is_at_start)
}

fn is_by(copy: &CopiedColumn, column: &Rc<Column>) -> bool {
    copy.by.iter().any(|by| by.is(column))
}
