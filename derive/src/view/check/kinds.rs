//! Rules about how a view's rows relate to base rows, and about `immutable` tables.

use crate::view::{
    mistakes::{Mistakes, listed},
    model::{Kind, Mention, Table, View},
    names::bare,
};

/// Two base rows could give one view row, and the view must say what happens then.
pub fn plain_key_holds_base_key(table: &Table, view: &View, mistakes: &mut Mistakes) {
    let mut missing: Vec<_> = view.key.lacks_of(&table.key).iter().map(|base| base.column.shown()).collect();
    missing.dedup();
    if matches!(view.kind, Kind::Plain) && view.key.is_whole && !missing.is_empty() {
        let (name, missing) = (bare(&view.ident), listed(missing));
        let extended = if view.is_extended { "" } else { "extended, " };
        let message = format!(
            "the key of `{name}` must hold the whole key of its base; add {missing} at its end, \
             or say `{extended}unique` if no two rows may have one key, \
             or `{extended}shared` if rows of an `immutable` table may overwrite each other there"
        );
        mistakes.add(&view.key.tokens, message);
    }
}

/// A write finds the holder of a value by reading one slice of one partition.
pub fn unique_is_a_prefix(view: &View, mistakes: &mut Mistakes) {
    let Kind::Unique { word, named: Some(named), length } = &view.kind else { return };
    let is_prefix = named.len() == *length && view.key.mentions().zip(named).all(|(part, name)| part.is(&name.column));
    if !is_prefix && view.is_whole_with_key() {
        let rule = "`unique(..)` lists the first columns of the view's key, in order, with all of its partition key";
        mistakes.add(word, format!("{rule}; write `{}`, or change the key", spelt(view.key.mentions().take(*length))));
    }
}

/// `key(owner, name, id), unique` reads as if each owner's names were unique, and would allow each owner one row.
pub fn bare_unique_is_no_surprise(table: &Table, view: &View, mistakes: &mut Mistakes) {
    let Kind::Unique { word, named: None, length } = &view.kind else { return };
    let parts: Vec<_> = view.key.mentions().collect();
    let last_added = parts.iter().rposition(|part| !table.key.holds(&part.column));
    if let Some(last) = last_added.filter(|last| last >= length && view.key.is_whole && table.key.is_whole) {
        let [short, long] = [&parts[..*length], &parts[..=last]].map(|prefix| {
            let each = listed(prefix.iter().map(|part| part.column.shown()));
            format!("`{}` for one row for each {each}", spelt(prefix.iter().copied()))
        });
        mistakes.add(word, format!("say what is unique in `{}`: write {long}, or {short}", bare(&view.ident)));
    }
}

fn spelt<'a>(prefix: impl Iterator<Item = &'a Mention>) -> String {
    format!("unique({})", prefix.map(|part| part.column.shown()).collect::<Vec<_>>().join(", "))
}

/// A change to a row could not tell whether others need its shared row, and would revive a view row that has expired.
pub fn mutable_has_no_shared_or_ttl(view: &View, mistakes: &mut Mistakes) {
    let remedy = "if its rows never change, add `immutable` to `#[table(..)]`";
    if let Kind::Shared(word) = &view.kind {
        mistakes.add(word, format!("only an `immutable` table can have a `shared` view; {remedy}"));
    } else if let Some(ttl) = &view.ttl {
        mistakes.add(&ttl.text, format!("only an `immutable` table can have a view with a `ttl`; {remedy}"));
    }
}

/// Its writes read nothing, so they cannot find that a value is taken.
pub fn immutable_has_no_unique(view: &View, mistakes: &mut Mistakes) {
    if let Kind::Unique { word, .. } = &view.kind {
        let remedy = "say `shared`, or remove `immutable`";
        mistakes.add(word, format!("an `immutable` table is written unread, so it has no `unique` view; {remedy}"));
    }
}

/// Writing one row would change the others of its partition.
pub fn immutable_has_no_static(table: &Table, mistakes: &mut Mistakes) {
    for column in table.columns.iter().filter(|column| table.is_immutable && column.is_static.is_some()) {
        let name = column.shown();
        let message = format!("each write of static `{name}` changes other rows; remove `static` or `immutable`");
        mistakes.add(&column.is_static, message);
    }
}
