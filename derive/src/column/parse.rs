//! Reads a type that derives `Column`, and finds all its mistakes.

use std::collections::BTreeSet;

use heck::{ToKebabCase, ToLowerCamelCase, ToShoutyKebabCase, ToShoutySnakeCase, ToSnakeCase};
use quote::ToTokens;
use syn::{
    Attribute, Data, DataEnum, DeriveInput, Error, Fields, Ident, LitStr, Member, Path, Result, Type, parse_quote,
};

use crate::syntax::{CratePath, alternatives, bare, folded};

pub struct Input {
    /// The path to `viewkeep`.
    pub krate: Path,
    /// Whether the user implements the driver's traits for values.
    pub has_own_driver_traits: bool,
    pub shape: Result<Shape>,
}

/// How the type is stored.
pub enum Shape {
    /// As its one field is.
    Newtype { inner: Box<Field>, skipped: Vec<(Member, Type)> },
    /// As the name of its variant.
    Text(Vec<Variant>),
    /// As a user type.
    User { name: String, fields: Vec<Field>, skipped: Vec<(Member, Type)> },
}

pub struct Field {
    pub member: Member,
    pub ty: Type,
    /// Its exact name in the user type.
    pub name: String,
    pub json: bool,
}

pub struct Variant {
    pub ident: Ident,
    /// The stored text.
    pub name: String,
}

impl Input {
    pub fn from_syn(input: &DeriveInput) -> Self {
        let mut parser = Parser::default();
        let allowed: &[_] = match &input.data {
            Data::Enum(_) => &["rename_all", "own_driver_traits", "crate"],
            Data::Struct(data) if matches!(data.fields, Fields::Named(_)) => &["name", "own_driver_traits", "crate"],
            _ => &["own_driver_traits", "crate"],
        };
        let options = parser.options(&input.attrs, allowed);
        let shape = match &input.data {
            Data::Enum(data) => Ok(parser.text(input, data, options.rename_all)),
            Data::Struct(data) if matches!(data.fields, Fields::Named(_)) => {
                Ok(parser.user_type(input, &data.fields, options.name))
            }
            Data::Struct(data) => parser.newtype(input, &data.fields),
            Data::Union(_) => {
                Err(Error::new_spanned(&input.ident, "a union cannot be a column; use a struct or an enum"))
            }
        };
        let shape = parser.errors.into_iter().fold(shape, |shape, mut error| {
            error.extend(shape.err());
            Err(error)
        });
        let krate = options.krate.unwrap_or_else(|| parse_quote!(::viewkeep));
        Self { krate, has_own_driver_traits: options.own_driver_traits, shape }
    }
}

/// What `#[column(..)]` says.
#[derive(Default)]
struct Options {
    name: Option<LitStr>,
    rename_all: Option<Case>,
    krate: Option<Path>,
    json: bool,
    skip: bool,
    own_driver_traits: bool,
}

type Case = fn(&str) -> String;

const CASES: [(&str, Case); 7] = [
    ("lowercase", str::to_lowercase),
    ("UPPERCASE", str::to_uppercase),
    ("camelCase", str::to_lower_camel_case),
    ("snake_case", str::to_snake_case),
    ("SCREAMING_SNAKE_CASE", str::to_shouty_snake_case),
    ("kebab-case", str::to_kebab_case),
    ("SCREAMING-KEBAB-CASE", str::to_shouty_kebab_case),
];

#[derive(Default)]
struct Parser {
    errors: Vec<Error>,
}

impl Parser {
    fn refuse(&mut self, tokens: impl ToTokens, message: impl std::fmt::Display) {
        self.errors.push(Error::new_spanned(tokens, message));
    }

    fn options(&mut self, attrs: &[Attribute], allowed: &[&str]) -> Options {
        let mut options = Options::default();
        let mut seen = BTreeSet::new();
        for attr in attrs.iter().filter(|attr| attr.path().is_ident("column")) {
            let parsed = attr.parse_nested_meta(|meta| {
                let word = meta.path.to_token_stream().to_string();
                if !allowed.contains(&word.as_str()) {
                    let allowed = alternatives(allowed);
                    return Err(meta.error(format!("`{word}` is not an option here; expected {allowed}")));
                }
                if !seen.insert(word.clone()) {
                    return Err(meta.error(format!("`{word}` is given twice")));
                }
                match word.as_str() {
                    "name" => options.name = Some(meta.value()?.parse()?),
                    "rename_all" => options.rename_all = Some(case(&meta.value()?.parse()?)?),
                    "crate" => options.krate = Some(meta.value()?.parse::<CratePath>()?.0),
                    "own_driver_traits" => options.own_driver_traits = true,
                    "json" => options.json = true,
                    _ => options.skip = true,
                }
                Ok(())
            });
            self.errors.extend(parsed.err());
        }
        options
    }

    fn text(&mut self, input: &DeriveInput, data: &DataEnum, case: Option<Case>) -> Shape {
        if data.variants.is_empty() {
            self.refuse(&input.ident, "an enum with no variants has no value to store");
        }
        let mut names = BTreeSet::new();
        let mut variants = Vec::new();
        for variant in &data.variants {
            let ident = variant.ident.clone();
            if !variant.fields.is_empty() {
                let remedy = "derive serde's traits in place of `Column`, and mark the field `#[column(json)]`";
                self.refuse(
                    &variant.fields,
                    format!("`{ident}` holds data, and only its name can be stored; {remedy}"),
                );
            }
            let given = self.options(&variant.attrs, &["name"]).name.map(|name| name.value());
            let name = given.unwrap_or_else(|| case.unwrap_or(str::to_owned)(&bare(&ident)));
            if !names.insert(name.clone()) {
                self.refuse(&ident, format!("two variants are stored as `{name}`; give one another `name = \"..\"`"));
            }
            variants.push(Variant { ident, name });
        }
        Shape::Text(variants)
    }

    fn newtype(&mut self, input: &DeriveInput, fields: &Fields) -> Result<Shape> {
        let (stored, skipped) = self.fields(fields, &["json", "skip"]);
        let message = "a newtype stores exactly one field; name the fields to store a user type, or wrap a tuple";
        let [inner] = <[Field; 1]>::try_from(stored).map_err(|_| Error::new_spanned(&input.ident, message))?;
        Ok(Shape::Newtype { inner: inner.into(), skipped })
    }

    fn user_type(&mut self, input: &DeriveInput, fields: &Fields, name: Option<LitStr>) -> Shape {
        if !input.generics.params.is_empty() {
            self.refuse(&input.generics, "a user type has one definition, so it cannot be generic");
        }
        let (fields, skipped) = self.fields(fields, &["name", "json", "skip"]);
        if fields.is_empty() {
            self.refuse(&input.ident, "a user type needs at least one stored field");
        }
        let mut names = BTreeSet::new();
        for Field { member, name, .. } in &fields {
            if !names.insert(name) {
                self.refuse(member, format!("two fields are stored as `{name}`; give one another `name = \"..\"`"));
            }
        }
        let name = self.name(name).unwrap_or_else(|| bare(&input.ident).to_snake_case());
        Shape::User { name, fields, skipped }
    }

    /// The stored fields, and the skipped ones.
    fn fields(&mut self, fields: &Fields, allowed: &[&str]) -> (Vec<Field>, Vec<(Member, Type)>) {
        let (mut stored, mut skipped) = (Vec::new(), Vec::new());
        for (field, member) in fields.iter().zip(fields.members()) {
            let Options { name, json, skip, .. } = self.options(&field.attrs, allowed);
            let ty = field.ty.clone();
            if !skip {
                let usual = || field.ident.iter().map(folded).collect();
                stored.push(Field { member, ty, name: self.name(name).unwrap_or_else(usual), json });
                continue;
            }
            if json || name.is_some() {
                self.refuse(&ty, "a field with `skip` is not stored, so it takes no other option");
            }
            skipped.push((member, ty));
        }
        (stored, skipped)
    }

    fn name(&mut self, given: Option<LitStr>) -> Option<String> {
        let given = given?;
        if given.value().is_empty() {
            self.refuse(&given, "a name cannot be empty");
        }
        Some(given.value())
    }
}

fn case(name: &LitStr) -> Result<Case> {
    let known = CASES.into_iter().find(|(known, _)| *known == name.value());
    let unknown = || Error::new_spanned(name, format!("expected {}", alternatives(CASES.map(|(name, _)| name))));
    known.map(|(_, case)| case).ok_or_else(unknown)
}
