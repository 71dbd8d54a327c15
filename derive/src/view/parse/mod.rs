//! From the struct and its attributes to the model. What cannot be read is reported and left out.

mod copy;
mod figures;
mod filter;
mod key;
mod kind;
mod rename;
mod scope;
mod settings;
mod ttl;
mod view;

use std::rc::Rc;

use quote::ToTokens;
use syn::{Attribute, Data, DeriveInput, Field, Fields, Ident};

use super::{
    mistakes::Mistakes,
    model::{Column, Key, Name, Table},
};
use crate::syntax::CratePath;
use scope::Scope;
use settings::{Grammar, Settings};

const TABLE: Grammar = Grammar {
    attribute: "table",
    is_named: true,
    forms: &["key(..)", "immutable", "name = \"..\"", "options = \"..\"", "crate = path"],
    repeatable: &[],
};

const COLUMN: Grammar = Grammar {
    attribute: "column",
    is_named: false,
    forms: &[
        "name = \"..\"",
        "cql = \"..\"",
        "json",
        "static",
        "unfrozen",
        "skip",
        "copy = Parent::field",
        "by = field",
    ],
    repeatable: &[],
};

/// `None` for an input that cannot be a table at all.
pub fn table(input: &DeriveInput, mistakes: &mut Mistakes) -> Option<Table> {
    let fields = mistakes.take(named_fields(input))?;
    let mut table = Table {
        ident: input.ident.clone(),
        vis: input.vis.clone(),

        krate: syn::parse_quote!(::viewkeep),
        name: Name { exact: "t".into(), tokens: input.ident.to_token_stream() },
        key: Key::default(),
        is_immutable: false,
        options: None,
        columns: Vec::new(),
        skipped: Vec::new(),
        views: Vec::new(),
        copies: Vec::new(),
    };
    let mut copies = Vec::new();
    for (field, ident) in fields.iter().filter_map(|field| Some((field, field.ident.as_ref()?))) {
        copies.extend(column(field, ident, &mut table, mistakes));
    }
    table.copies = copies.into_iter().map(|(column, copy)| copy.resolve(column, &table, mistakes)).collect();
    for attr in named(&input.attrs, "column") {
        mistakes.add(&attr.meta, "`#[column(..)]` belongs on a field");
    }

    let mut attrs = named(&input.attrs, "table");
    match attrs.next() {
        Some(attr) => table_settings(attr, &mut table, mistakes),
        None => {
            mistakes.add(&input.ident, format!("`{}` needs `#[table(table_name, key(..))]`", input.ident));
        }
    }
    for attr in attrs {
        mistakes
            .add(&attr.meta, "a struct declares one table; keep one `#[table(..)]`, and add views with `#[view(..)]`");
    }

    let attrs = named(&input.attrs, "view").chain(named(&input.attrs, "total"));
    table.views = attrs.filter_map(|attr| view::view(attr, &table, mistakes)).collect();
    Some(table)
}

fn named<'a>(attrs: &'a [Attribute], name: &'a str) -> impl Iterator<Item = &'a Attribute> {
    attrs.iter().filter(move |attr| attr.path().is_ident(name))
}

fn table_settings(attr: &Attribute, table: &mut Table, mistakes: &mut Mistakes) {
    let mut settings = Settings::read([attr], &TABLE, mistakes);
    let exact = settings.value("name", mistakes).as_ref().map(Name::quoted);
    match exact.or(settings.name.as_ref().map(Name::bare)) {
        Some(name) => table.name = name,
        None if settings.is_whole => {
            mistakes.add(&attr.meta, "a table needs a name; write it first, as in `#[table(orders, key(..))]`");
        }
        None => {}
    }
    table.is_immutable = settings.flag("immutable").is_some();
    table.options = settings.value("options", mistakes);
    if let Some(CratePath(krate)) = settings.value("crate", mistakes) {
        table.krate = krate;
    }
    table.key = key::key(attr, &mut settings, &mut Scope::new(table), mistakes);
}

fn named_fields(input: &DeriveInput) -> syn::Result<&Fields> {
    if !input.generics.params.is_empty() {
        let message = "a table has fixed column types; remove the generic parameters";
        return Err(syn::Error::new_spanned(&input.generics, message));
    }
    match &input.data {
        Data::Struct(data) if matches!(data.fields, Fields::Named(_)) => Ok(&data.fields),
        _ => {
            let message = "a table is a struct with named fields; for the type of one column, derive `Column`";
            Err(syn::Error::new_spanned(&input.ident, message))
        }
    }
}

/// Adds the field to the table, and gives what is left to resolve if it is a copy.
fn column(
    field: &Field,
    ident: &Ident,
    table: &mut Table,
    mistakes: &mut Mistakes,
) -> Option<(Rc<Column>, copy::Unresolved)> {
    for kind in ["table", "view", "total"] {
        for attr in named(&field.attrs, kind) {
            mistakes.add(&attr.meta, format!("`#[{kind}(..)]` belongs on the struct; a field takes `#[column(..)]`"));
        }
    }
    let mut settings = Settings::read(named(&field.attrs, "column"), &COLUMN, mistakes);
    let exact = settings.value("name", mistakes).as_ref().map(Name::quoted);
    let is_renamed = exact.is_some();
    let column = Column {
        ident: ident.clone(),
        name: exact.unwrap_or_else(|| Name::bare(ident)),
        ty: field.ty.to_token_stream(),
        vis: field.vis.clone(),
        is_field: true,
        is_sum: false,
        cql: settings.value("cql", mistakes),
        json: settings.flag("json"),
        unfrozen: settings.flag("unfrozen"),
        is_static: settings.flag("static"),
    };
    let copy = copy::copy(ident, &mut settings, mistakes);
    let Some(skip) = settings.flag("skip") else {
        let column = Rc::new(column);
        table.columns.push(column.clone());
        return Some((column, copy?));
    };
    let flag = column.json.or(column.unfrozen).or(column.is_static);
    if is_renamed || column.cql.is_some() || flag.is_some() || copy.is_some() {
        mistakes.add(skip, format!("`{ident}` is skipped, so its other settings do nothing; remove them or `skip`"));
    }
    table.skipped.push((column.ident, column.ty));
    None
}
