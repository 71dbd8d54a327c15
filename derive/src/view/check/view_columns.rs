//! Rules about the names of a view's columns: those that it makes, and those that it renames.

use super::columns::repeated;
use crate::view::{
    mistakes::Mistakes,
    model::{Each, Kind, Mention, Rename, Table, View},
    names::bare,
};

/// Only a computed column may take a name, and only that of a base column.
pub fn made_are_new(table: &Table, view: &View, mistakes: &mut Mistakes) {
    for (position, made) in view.made().enumerate() {
        let is_element = view.each.iter().flat_map(Each::columns).any(|element| std::rc::Rc::ptr_eq(element, made));
        let mut earlier = table.columns.iter().filter(|_| is_element).chain(view.made().take(position));
        if earlier.any(|other| other.is_namesake_of(made)) {
            let name = made.shown();
            mistakes.add(&made.ident, format!("there is already a column `{name}`; give this one a new name"));
        }
    }
}

/// A computed column hides the base column whose name it takes, so the view cannot copy or test that one.
pub fn hidden_are_not_needed(table: &Table, view: &View, mistakes: &mut Mistakes) {
    for computed in view.computed.iter().map(|computed| &computed.column) {
        let Some(hidden) = table.columns.iter().find(|column| column.is_namesake_of(computed)) else { continue };
        let (view_name, field) = (bare(&view.ident), hidden.shown());
        let is_key_copy = table.key.holds(hidden) && !matches!(view.kind, Kind::Shared(_) | Kind::Total);
        if is_key_copy || view.mentions().any(|mention| mention.is(hidden)) {
            let remedy = "give this one a new name, and name the columns of the view's table with `rename(..)`";
            mistakes.add(&computed.ident, format!("`{view_name}` needs the column of `{field}` too; {remedy}"));
        } else if view.select.is_none() && view.is_whole {
            let (owner, remedy) = (&table.ident, "add `select(..)`, or give this one a new name");
            let message =
                format!("`{view_name}` reads back as `{owner}`, whose `{field}` this would replace; {remedy}");
            mistakes.add(&computed.ident, message);
        }
    }
}

pub fn renames_are_of_stored_columns(view: &View, mistakes: &mut Mistakes) {
    let sources = || view.renames.iter().map(|rename| &rename.source);
    for Mention { at, column } in repeated(sources()) {
        mistakes.add(at, format!("`{}` is renamed twice; keep one", column.shown()));
    }
    for Mention { at, column } in sources().filter(|source| !view.stores(&source.column)) {
        if view.is_whole_with_key() {
            let places = if view.is_total() { "`key(..)`" } else { "`key(..)` or `select(..)`" };
            let (view, name) = (bare(&view.ident), column.shown());
            mistakes.add(at, format!("`{view}` has no column `{name}` to rename; add it to {places}"));
        }
    }
}

pub fn renames_give_names_of_their_own(table: &Table, view: &View, mistakes: &mut Mistakes) {
    for (position, Rename { source, column }) in view.renames.iter().enumerate() {
        // Of two renames that clash, the later is told.
        let is_told_later = |other| view.renames[position..].iter().any(|later| later.source.is(other));
        let mut others = table.columns.iter().chain(view.made()).filter(|other| !source.is(other));
        let owner = others.find(|other| {
            view.stores(other) && !is_told_later(*other) && view.stored_name(other).exact == column.exact
        });
        let field = source.column.shown();
        if column.exact.is_empty() {
            mistakes.add(&column.tokens, format!("the column of `{field}` has an empty name; give one"));
        } else if let Some(owner) = owner {
            let (owner, exact) = (owner.shown(), column.exact.escape_debug());
            mistakes.add(
                &column.tokens,
                format!("`{owner}` and `{field}` both have the column name `{exact}`; rename one"),
            );
        }
    }
}
