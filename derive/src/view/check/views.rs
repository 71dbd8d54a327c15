//! Rules about views: Cassandra's own, and those of what `extended` adds.

use super::columns::repeated;
use crate::view::{
    mistakes::{Mistakes, listed},
    model::{Kind, Mention, Table, View},
    names::bare,
};

/// Cassandra's limit, which comes from how it retires a view row.
pub fn key_adds_one_column(table: &Table, view: &View, mistakes: &mut Mistakes) {
    let mut added: Vec<&Mention> = Vec::new();
    for mention in view.key.mentions().filter(|mention| is_regular(table, mention)) {
        if !added.iter().any(|earlier| earlier.is(&mention.column)) {
            added.push(mention);
        }
    }
    if let [_, second, ..] = added[..] {
        let (name, added) = (bare(&view.ident), listed(added.iter().map(|mention| mention.column.shown())));
        let rule = "and Cassandra's rules allow one column; keep one, or add `extended`";
        mistakes.add(&second.at, format!("`{name}` adds {added} to the key of its base, {rule}"));
    }
}

/// Cassandra filters only on columns that cannot change.
pub fn filter_tests_base_key(table: &Table, view: &View, mistakes: &mut Mistakes) {
    for subject in view.filter.iter().map(|test| &test.subject).filter(|subject| is_regular(table, subject)) {
        let name = subject.column.shown();
        let rule = "so Cassandra's rules allow no filter on it; add `extended`";
        mistakes.add(&subject.at, format!("`{name}` is not in the key of the base, {rule}"));
    }
}

/// Whether it is certainly a field that is neither static nor in the base's key.
fn is_regular(table: &Table, Mention { column, .. }: &Mention) -> bool {
    table.key.is_whole && column.is_field && column.is_static.is_none() && !table.key.holds(column)
}

/// One word mends all of these, so only the first is told.
pub fn nothing_extended(view: &View, mistakes: &mut Mistakes) {
    let message = |what: &str| format!("{what} is beyond Cassandra's rules for a view; add `extended`");
    if let Some(computed) = view.computed.first() {
        mistakes.add(&computed.column.ident, message(&format!("computing `{}`", computed.column.shown())));
    } else if let Some(each) = view.each.first() {
        let what = format!("a row for each element of `{}`", each.source.column.shown());
        mistakes.add(&each.element.ident, message(&what));
    } else if let Some(function) = &view.filter_function {
        mistakes.add(function, message("a filter by function"));
    } else if let Kind::Unique { word, .. } | Kind::Shared(word) = &view.kind {
        mistakes.add(word, message(&format!("`{word}`")));
    } else if let Some(rename) = view.renames.first() {
        mistakes.add(&rename.source.at, message(&format!("renaming `{}`", rename.source.column.shown())));
    } else if let Some(ttl) = &view.ttl {
        mistakes.add(&ttl.text, message("a `ttl`"));
    }
}

/// One write to a static cell would change the view row of every row in its partition.
pub fn no_static(table: &Table, view: &View, mistakes: &mut Mistakes) {
    // A static column in the base's key is the base's mistake.
    let statics = table.columns.iter().filter(|column| column.is_static.is_some() && !table.key.holds(column));
    let statics: Vec<_> = statics.collect();
    let mentions = view.mentions().chain(view.reads.iter().flatten());
    let named: Vec<_> = mentions.filter(|mention| statics.iter().any(|column| mention.is(column))).collect();
    for Mention { at, column } in &named {
        let (name, noun) = (column.shown(), view.noun());
        mistakes.add(at, format!("`{name}` is static, and a {noun} cannot use a static column; leave it out"));
    }
    if view.select.is_none() && view.is_whole && named.is_empty() && !statics.is_empty() {
        let (name, statics) = (bare(&view.ident), listed(statics.iter().map(|column| column.shown())));
        let remedy = "list the others in `select(..)`";
        mistakes.add(&view.ident, format!("`{name}` copies every column, but cannot copy static {statics}; {remedy}"));
    }
}

pub fn select_names_each_once(view: &View, mistakes: &mut Mistakes) {
    for mention in repeated(view.select.iter().flatten()) {
        mistakes.add(&mention.at, format!("`{}` is selected twice; keep one", mention.column.shown()));
    }
}

/// The rows of a collection's elements need keys that differ. An element may get there through a later `each`.
pub fn each_reaches_the_key(view: &View, mistakes: &mut Mistakes) {
    for each in view.each.iter().filter(|_| view.is_whole_with_key()) {
        let is_spread = |column| view.each.iter().any(|later| later.source.is(column));
        if !each.columns().any(|column| view.key.holds(column) || is_spread(column)) {
            let (element, source) = (each.element.shown(), each.source.column.shown());
            let message = format!("the rows for the elements of `{source}` would share one key; add `{element}` to it");
            mistakes.add(&each.element.ident, message);
        }
    }
}

/// A computed column is stored only where the view names it.
pub fn computed_are_used(view: &View, mistakes: &mut Mistakes) {
    for computed in view.computed.iter().filter(|_| view.is_whole_with_key()) {
        let name = computed.column.shown();
        if !view.mentions().any(|mention| mention.column.shown() == name) {
            let stored = if view.is_total() { "sum" } else { "select" };
            let remedy = format!("name it in `key(..)`, `{stored}(..)`, `filter(..)` or `each(..)`");
            mistakes.add(&computed.column.ident, format!("`{name}` is computed but never used; {remedy}"));
        }
    }
}
