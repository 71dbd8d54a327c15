//! What both derives read and word in the same way.

use std::fmt::Display;

use syn::{
    Ident, LitStr, Path,
    ext::IdentExt,
    parse::{Parse, ParseStream},
};

/// The value of `crate = ..`: a path, bare or in quotes as serde has it.
pub struct CratePath(pub Path);

impl Parse for CratePath {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        if input.peek(LitStr) { input.parse::<LitStr>()?.parse() } else { input.parse() }.map(Self)
    }
}

/// An identifier without its `r#`.
pub fn bare(ident: &Ident) -> String {
    ident.unraw().to_string()
}

/// A bare name as CQL reads it.
pub fn folded(ident: &Ident) -> String {
    bare(ident).to_lowercase()
}

/// Words in backticks, as in "`a` or `b`".
pub fn alternatives(words: impl IntoIterator<Item = impl Display>) -> String {
    words.into_iter().map(|word| format!("`{word}`")).collect::<Vec<_>>().join(" or ")
}
