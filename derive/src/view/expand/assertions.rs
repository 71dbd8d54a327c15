//! The rules about types, as constants that the compiler evaluates. Each fails at the user's tokens.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Ident, spanned::Spanned};

use super::copies::of_parent;
use crate::view::{
    model::{Condition, Constant, CopiedColumn, Each, Literal, Mention, Table, Test},
    names::{bare, near, placed},
};

pub fn all(table: &Table) -> TokenStream {
    let mut out = Assertions { table, tokens: TokenStream::new() };
    out.unfrozen_has_parts();
    // A copy in the key has been told already.
    for mention in table.key.mentions().filter(|mention| !table.is_copy(&mention.column)) {
        out.fits_a_key(mention);
        out.is_never_null(mention);
    }
    for view in &table.views {
        for mention in view.key.mentions().filter(|mention| !table.key.holds(&mention.column)) {
            out.fits_a_key(mention);
        }
        for each in &view.each {
            out.has_entries(each);
        }
        for test in &view.filter {
            out.literals_fit(test);
            out.variants_exist(test);
        }
        for mention in view.summed() {
            out.has_exact_sum(mention);
        }
    }
    for copy in &table.copies {
        out.parent_can_be_followed(copy);
        out.has_type_of_source(copy);
        out.by_is_key_of_parent(copy);
    }
    out.tokens
}

struct Assertions<'a> {
    table: &'a Table,
    tokens: TokenStream,
}

impl Assertions<'_> {
    /// A constant of its own, since evaluation stops at the first failure.
    fn refuse(&mut self, at: Span, wrong: TokenStream, message: String) {
        let failure = quote_spanned!(at=> ::core::panic!("{}", #message));
        self.tokens.extend(quote!(const _: () = if #wrong { #failure };));
    }

    fn unfrozen_has_parts(&mut self) {
        for column in self.table.columns.iter().filter(|column| column.json.is_none()) {
            let Some(word) = &column.unfrozen else { continue };
            let (name, has_parts) = (column.shown(), column.item(self.table, "CAN_BE_UNFROZEN"));
            let message = format!("`{name}` is no list, set, map or user type; remove `unfrozen`");
            self.refuse(word.span(), quote!(!#has_parts), message);
        }
    }

    /// Durations have no order, and an unfrozen value is many cells.
    fn fits_a_key(&mut self, Mention { at, column }: &Mention) {
        let name = column.shown();
        let words = column.cql_words();
        let holds_duration = column.item(self.table, "HOLDS_DURATION");
        let message = format!("`{name}` holds a duration and cannot be in a key; store a number of seconds instead");
        self.refuse(at.span(), holds_duration, message);

        let is_one_cell = |word: &String| ["frozen", "tuple", "vector"].contains(&word.as_str());
        if column.cql.is_some() && column.unfrozen.is_none() && !words.first().is_some_and(is_one_cell) {
            let message = format!("`{name}` is unfrozen and cannot be in a key; write its `cql` type as `frozen<..>`");
            self.refuse(at.span(), column.item(self.table, "CAN_BE_UNFROZEN"), message);
        }
    }

    /// A row with a null in a view's key has no view row, but the base has no such way out.
    fn is_never_null(&mut self, Mention { at, column }: &Mention) {
        let name = column.shown();
        let message = format!("`{name}` is in the table's key and cannot be null; remove its `Option`");
        self.refuse(at.span(), column.item(self.table, "IS_OPTIONAL"), message);
    }

    fn has_entries(&mut self, Each { source, value, .. }: &Each) {
        let span = source.at.span();
        let support = self.table.support(span);
        // The compiler points at the type, which is therefore moved to where `each` names it.
        let ty = placed(source.column.stored_type(self.table), span);
        let check = if value.is_some() { quote!(is_map) } else { quote!(is_collection) };
        self.tokens.extend(quote!(const _: () = #support::#check::<#ty>();));
    }

    /// The sum of floats depends on their order, so taking a member out would not undo putting it in.
    fn has_exact_sum(&mut self, Mention { at, column }: &Mention) {
        let (name, kind) = (column.shown(), column.number_kind(self.table));
        let support = self.table.support(at.span());
        let is = |pattern: TokenStream| quote!(#support::matches!(#kind, #pattern));
        let message =
            format!("`{name}` is a float, which has no exact sum; use a decimal, or whole units such as cents");
        self.refuse(at.span(), is(quote!(#support::Kind::Float)), message);

        let remedy =
            if column.is_field { "say it, as in `#[column(cql = \"decimal\")]`" } else { "use a built-in type" };
        let message = format!("the `Column` of `{name}` is written by hand, so its CQL type is unknown here; {remedy}");
        self.refuse(at.span(), is(quote!(#support::Kind::Unknown)), message);

        let kinds = ["Integer", "Decimal", "Float", "Unknown"].map(|kind| Ident::new(kind, Span::call_site()));
        let is_number = is(quote!(#(#support::Kind::#kinds)|*));
        let message = format!("`{name}` is no integer or decimal, so it has no sum; `compute(..)` one from it");
        self.refuse(at.span(), quote!(!#is_number), message);
    }

    /// Only a write of the parent's own row, which reads that row first, can tell its children.
    fn parent_can_be_followed(&mut self, copy: &CopiedColumn) {
        let (name, field, at) = (copy.column.shown(), bare(&copy.field), copy.field.span());
        let support = self.table.support(at);
        // An immutable child, which may be its own parent, has been told already.
        if !self.table.is_immutable {
            let mutability = of_parent(self.table, copy, quote!(MUTABILITY));
            let message = format!(
                "the parent of `{name}` is `immutable`, so its writes are not followed up; remove `immutable` there"
            );
            self.refuse(
                copy.parent.span(),
                quote!(#support::matches!(#mutability, #support::Mutability::Immutable)),
                message,
            );
        }
        let other_encoding = match copy.column.json {
            Some(_) => (quote!(Regular), format!("is not stored as JSON; remove `json` from `{name}`")),
            None => (quote!(Json), format!("is stored as JSON; add `json` to `{name}`")),
        };
        let faults = [
            (quote!(Key), "is in the parent's key, so `by` holds it already; remove the copy".into()),
            (quote!(Static), "is static, and only a column of the parent's own row can be copied".into()),
            (quote!(Copy), "is itself a copy; copy from the table that it comes from".into()),
            (quote!(Skip), "is not a column; remove its `#[column(skip)]`".into()),
            other_encoding,
        ];
        let outline = of_parent(self.table, copy, quote!(OUTLINE));
        for (stored, fault) in faults {
            let wrong = quote!(#support::matches!(#outline.stored(#field), #support::Some(#support::Stored::#stored)));
            self.refuse(at, wrong, format!("`{field}` {fault}"));
        }
    }

    fn has_type_of_source(&mut self, CopiedColumn { column, parent, field, .. }: &CopiedColumn) {
        let (support, ty) = (self.table.support(Span::call_site()), &column.ty);
        let row = Ident::new("row", Span::mixed_site());
        self.tokens
            .extend(quote!(const _: fn(&#parent) = |#row| #support::Original(&#row.#field).is_copied_as::<#ty>();));
    }

    fn by_is_key_of_parent(&mut self, copy: &CopiedColumn) {
        if !copy.is_whole {
            return;
        }
        let span = copy.by_tokens.span();
        let (support, parent) = (self.table.support(span), &copy.parent);
        let types = copy.by.iter().map(|by| by.column.item(self.table, "Present"));
        let by = if copy.by.len() == 1 { quote!(#(#types)*) } else { quote!((#(#types),*)) };
        let (by, key) = (placed(by, span), of_parent(self.table, copy, quote!(Key)));
        self.tokens.extend(quote!(const _: () = #support::is_key_of::<#by, #parent, #key>();));
    }

    /// A misspelt variant would give a view that is silently empty.
    fn variants_exist(&mut self, Test { subject: Mention { column, .. }, condition }: &Test) {
        if let Condition::Compare("Lt" | "Le" | "Gt" | "Ge", _) = condition {
            return;
        }
        let (name, variants) = (column.shown(), column.item(self.table, "VARIANTS"));
        for Literal { value, span } in condition.literals() {
            let Constant::Text(text) = value else { continue };
            let support = self.table.support(*span);
            let message = format!("no variant of `{name}` is stored as {text:?}; check its spelling and its case");
            self.refuse(*span, quote!(!#support::can_be(#variants, #text)), message);
        }
    }

    /// Only the family of a literal is judged here. `sync` and `table` judge its value.
    fn literals_fit(&mut self, Test { subject: Mention { at, column }, condition }: &Test) {
        // The field's type does not say what a `cql = ".."` column takes.
        if column.cql.is_some() {
            return;
        }
        let name = column.shown();
        let kind = column.item(self.table, "KIND");
        let (kind, what) = match condition {
            Condition::Compare(..) | Condition::In(_) => (kind, format!("`{name}`")),
            Condition::Contains(_) => {
                let message = format!("`{name}` is no list, set or map; use `==`, or `filter = function`");
                self.refuse(at.span(), quote!(!#kind.has_elements()), message);
                (column.item(self.table, "ELEMENT_KIND"), format!("an element of `{name}`"))
            }
        };
        for Literal { value, span } in condition.literals() {
            let (test, family) = match value {
                Constant::Text(_) => ("takes_text", "a string"),
                Constant::Number(number) if number.contains(['.', 'e', 'E']) => ("takes_float", "a fraction"),
                Constant::Number(_) => ("takes_integer", "a number"),
                Constant::Bool(_) => ("takes_bool", "a boolean"),
            };
            let test = Ident::new(test, near(*span));
            let remedy = "write a literal of its type, or use `filter = function`";
            self.refuse(*span, quote!(!#kind.#test()), format!("{what} cannot be compared with {family}; {remedy}"));
        }
    }
}
