//! The documentation of generated items.

use std::rc::Rc;

use syn::Ident;

use crate::view::{
    mistakes::listed,
    model::{Column, Key, Kind, Name, Order, Table, View, as_partition_key},
    names::{bare, restriction_method},
};

pub fn handle(table: &Table) -> String {
    let (name, ident) = (&table.name.exact, &table.ident);
    let methods = if table.is_immutable {
        "`get`, `put`, `create`, `load` and `delete`. The table is immutable: never write one key with two different rows"
    } else {
        "`get`, `insert`, `put`, `update` and `delete`"
    };
    let mut doc = format!(
        "The table `{name}`, whose rows are [`{ident}`]. `Keyspace::table` opens it, and it is cheap to clone.\n\n\
         It dereferences to `Table<{ident}>`, which has {methods}.\n\n\
         | Method | Table | Key |\n|---|---|---|\n| `partition` | `{name}` | `{}` |",
        key(&table.key)
    );
    for view in &table.views {
        let kind = match view.kind {
            Kind::Plain => "",
            Kind::Unique { .. } => ", unique",
            Kind::Shared(_) => ", shared",
            Kind::Total => ", a total",
        };
        doc += &format!("\n| `{}` | `{}` | `{}`{kind} |", view.ident, view.table.exact, key(&view.key));
    }
    doc
}

fn key(key: &Key) -> String {
    let clustering = key.clustering.iter().map(|(mention, order)| match order {
        Order::Asc => format!(", {}", mention.column.shown()),
        Order::Desc => format!(", {} desc", mention.column.shown()),
    });
    format!("({}{})", as_partition_key(&key.partition), clustering.collect::<String>())
}

/// The table and the key of the view, or else of the base.
fn queried<'a>(table: &'a Table, view: Option<&'a View>) -> (&'a Name, &'a Key) {
    view.map_or((&table.name, &table.key), |view| (&view.table, &view.key))
}

pub fn one_partition(table: &Table, view: Option<&View>) -> String {
    let (name, key) = queried(table, view);
    let (name, partition) = (&name.exact, as_partition_key(&key.partition));
    let mut doc = if let Some(prefix) = view.and_then(View::unique_prefix) {
        let prefix = listed(prefix.iter().map(|mention| mention.column.shown()));
        format!("The row of the unique view `{name}` with this {prefix}, if there is one.")
    } else if view.is_some_and(|view| view.lookup_key().is_some()) {
        format!("The row of the total `{name}` for this `{partition}`, in one read, or `None` if no base row has it.")
    } else if key.clustering.is_empty() {
        format!("The row of `{name}` with this `{partition}`, as a query.")
    } else {
        let order = key.clustering.iter().map(|(mention, order)| match order {
            Order::Asc => format!("`{}`", mention.column.shown()),
            Order::Desc => format!("`{}` descending", mention.column.shown()),
        });
        let order = order.collect::<Vec<_>>().join(", then ");
        format!("The rows of `{name}` with this `{partition}`, ordered by {order}.")
    };
    let Some(view) = view else { return doc + "\n\nThe query can also update or delete them." };
    if let Kind::Shared(_) = view.kind {
        doc += "\n\nThe view is shared: many base rows may give one row, the last write wins, and no write deletes it.";
    }
    if view.is_total() && !key.clustering.is_empty() {
        doc += "\n\nIt is a total: the base rows that give one key are a group, and it has a row for each group.";
    }
    if let Some(ttl) = &view.ttl {
        doc += &format!("\n\nA row lives at most {} after its base row was written.", ttl.text.value());
    }
    for each in &view.each {
        let place = if view.is_total() { "in the group of" } else { "there once for" };
        doc += &format!("\n\nA base row is {place} each element of its `{}`.", each.source.column.shown());
    }
    let holds = if view.is_total() { "total takes in" } else { "view holds" };
    if !view.filter.is_empty() {
        let mut tested: Vec<_> = view.filter.iter().map(|test| test.subject.column.shown()).collect();
        tested.dedup();
        doc += &format!("\n\nThe {holds} only the rows that pass its filter on {}.", listed(tested));
    }
    if let Some(function) = view.filter_function.as_ref().and_then(|path| path.segments.last()) {
        doc += &format!("\n\nThe {holds} only the rows that `{}` accepts.", function.ident);
    }
    doc
}

pub fn several_partitions(view: Option<&View>, one: &Ident) -> String {
    if let Some(view) = view.filter(|view| view.lookup_key().is_some()) {
        let (name, partition) = (&view.table.exact, as_partition_key(&view.key.partition));
        return format!("The rows of `{name}` whose `{partition}` is among `keys`, merged in clustering order.");
    }
    format!("The rows that `{}` finds for each of `keys`, merged in clustering order.", bare(one))
}

pub fn query(table: &Table, view: Option<&View>, method: &Ident) -> String {
    let (name, key) = queried(table, view);
    let methods = listed(key.clustering.iter().map(|(mention, _)| restriction_method(&mention.column.ident)));
    format!(
        "A query of `{}`, from `{}::{method}`. It dereferences to one with `all`, `first`, `count`, `page` and \
         `stream`.\n\nNarrow it with {methods}, in key order. `RESTRICTED` counts the columns that have a value.",
        name.exact,
        table.handle()
    )
}

pub fn restriction(column: &Column, order: Order) -> String {
    let note = if order == Order::Desc { ", although the rows come in descending order" } else { "" };
    format!(
        "Only the rows whose `{}` is this value, or lies in this range.\n\nA range runs from low to high{note}. \
         No later column can be restricted after one.",
        column.shown()
    )
}

pub fn view_struct(table: &Table, view: &View) -> String {
    let rest = match (view.is_total(), view.figures.is_empty()) {
        (false, _) => "its key and the columns that it selects",
        (true, false) => "the key of a group, and its figures",
        (true, true) => "the key of a group that has a member",
    };
    format!("A row of `{}`, a {} of [`{}`]: {rest}.", view.table.exact, view.noun(), table.ident)
}

pub fn view_field(table: &Table, view: &View, column: &Rc<Column>) -> String {
    if let Some(figure) = view.figures.iter().find(|figure| Rc::ptr_eq(&figure.column, column)) {
        figure.source.as_ref().map_or("The number of base rows in the group.".into(), |source| {
            let name = source.column.shown();
            format!("The sum of `{name}` over the group: an `i64` for integers, and the field's own type for decimals.")
        })
    } else if column.is_field {
        format!("A copy of `{}::{}`.", table.ident, column.shown())
    } else {
        format!("The {}'s own column `{}`, worked out from the base row.", view.noun(), column.name.exact)
    }
}
