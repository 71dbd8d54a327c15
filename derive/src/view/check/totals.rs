//! Rules about totals.

use crate::view::{
    mistakes::Mistakes,
    model::{Table, View},
    names::bare,
};

/// Its writes read nothing, so they cannot tell a new row from one written again.
pub fn immutable_has_none(table: &Table, total: &View, mistakes: &mut Mistakes) {
    if table.is_immutable {
        let remedy = "remove `immutable`, or for a distinct list use a `shared` view";
        mistakes.add(&total.ident, format!("an `immutable` table is written unread, so it has no total; {remedy}"));
    }
}

/// A figure is a field of the total's struct and a column of its table, beside those of the key.
pub fn figures_have_names_of_their_own(total: &View, mistakes: &mut Mistakes) {
    for (position, figure) in total.figures.iter().map(|figure| &figure.column).enumerate() {
        let in_key = total.key.mentions().map(|mention| &mention.column);
        let mut earlier = in_key.chain(total.figures[..position].iter().map(|earlier| &earlier.column));
        let (name, exact) = (figure.shown(), &figure.name.exact);
        if exact.is_empty() {
            mistakes.add(&figure.name.tokens, format!("the column of `{name}` has an empty name; give one"));
        } else if let Some(other) =
            earlier.find(|other| other.is_namesake_of(figure) || total.stored_name(other).exact == *exact)
        {
            let (at, taken) = match other.shown() == name {
                true => (&quote::ToTokens::to_token_stream(&figure.ident), &name),
                false => (&figure.name.tokens, exact),
            };
            let (total, taken) = (bare(&total.ident), taken.escape_debug());
            let remedy = "give each figure a name of its own, as in `count(rows), sum(field as other)`";
            mistakes.add(at, format!("`{total}` already has a column `{taken}`; {remedy}"));
        }
    }
}

/// A row is a member of a group once, so its elements matter only where the total names them.
pub fn each_is_used(total: &View, mistakes: &mut Mistakes) {
    for each in total.each.iter().filter(|_| total.is_whole_with_key()) {
        if !total.mentions().any(|mention| each.columns().any(|column| mention.is(column))) {
            let (element, remedy) = (each.element.shown(), "name it in `key(..)`, `sum(..)` or `filter(..)`");
            mistakes.add(&each.element.ident, format!("`{element}` is never used; {remedy}"));
        }
    }
}
