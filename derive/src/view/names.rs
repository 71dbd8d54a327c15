//! The names of generated items, and the names that they must keep clear of.

use proc_macro2::{Span, TokenStream, TokenTree};
use syn::Ident;

pub use crate::syntax::{bare, folded};

/// What a handle can already do, itself or through `Table`.
const HANDLE_METHODS: &str = "adopt backfill create delete drop_view get get_many get_with_ttl insert load name \
    partition partitions put rebuild repair retire scan status try_update ttl update upkeep verify";

/// What a query of a view or of the base can already do.
const QUERY_METHODS: &str = "all base_rows consistency count delete first page rev stream update";

/// Methods of the standard traits that both have.
const STANDARD_METHODS: &str = "clone clone_from deref into to_owned try_into";

fn is_among(list: &str, name: &str) -> bool {
    list.split(' ').any(|word| word == name)
}

/// Whether it is a keyword that has no raw form.
pub fn is_unusable(name: &str) -> bool {
    is_among("_ crate self Self super", name)
}

/// The names that no view can have, with spaces between them.
pub fn handle_methods() -> String {
    format!("{HANDLE_METHODS} {STANDARD_METHODS}")
}

pub fn is_handle_method(name: &str) -> bool {
    is_among(&handle_methods(), name)
}

/// The method that restricts a clustering column. A column's name is often not the user's to
/// choose, so a clash gets a prefix instead of an error.
pub fn restriction_method(column: &Ident) -> Ident {
    let name = bare(column);
    let prefix = if is_among(QUERY_METHODS, &name) || is_among(STANDARD_METHODS, &name) { "where_" } else { "" };
    generated(&format!("{prefix}{name}"), column.span())
}

pub fn camel_case(ident: &Ident) -> String {
    let capitalized = |word: &str| {
        let mut letters = word.chars();
        letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect::<String>()
    };
    bare(ident).split('_').map(capitalized).collect()
}

/// A span that points at the user's tokens but counts as the macro's, so their lints pass over it.
pub fn near(span: Span) -> Span {
    Span::call_site().located_at(span)
}

/// The same tokens, for errors to be shown at `span`.
pub fn placed(tokens: TokenStream, span: Span) -> TokenStream {
    let place = |mut token: TokenTree| {
        token.set_span(token.span().located_at(span));
        token
    };
    tokens.into_iter().map(place).collect()
}

/// The name of a generated item, raw if it is a keyword.
pub fn generated(name: &str, at: Span) -> Ident {
    let is_keyword = name == "gen" || syn::parse_str::<Ident>(name).is_err();
    if is_keyword { Ident::new_raw(name, near(at)) } else { Ident::new(name, near(at)) }
}
