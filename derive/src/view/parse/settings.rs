//! The comma-separated settings of one attribute. Each is read alone, so a mistake hides no other.

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use syn::{
    Attribute, Ident, Meta, Token,
    ext::IdentExt,
    parse::{Parse, ParseStream, Parser},
};

use crate::{
    syntax::alternatives,
    view::{
        mistakes::{Mistakes, closest, listed},
        names::is_unusable,
    },
};

/// What an attribute takes: each setting as a user writes it, such as `key(..)` or `name = ".."`.
pub struct Grammar {
    pub attribute: &'static str,
    /// Whether a bare name may come first.
    pub is_named: bool,
    pub forms: &'static [&'static str],
    pub repeatable: &'static [&'static str],
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Flag,
    Assigned,
    List,
}

struct Setting {
    form: &'static str,
    word: Ident,
    tokens: TokenStream,
}

pub struct Settings {
    pub name: Option<Ident>,
    found: Vec<Setting>,
    /// False if something could not be read.
    pub is_whole: bool,
}

impl Settings {
    pub fn read<'a>(
        attrs: impl IntoIterator<Item = &'a Attribute>,
        grammar: &Grammar,
        mistakes: &mut Mistakes,
    ) -> Self {
        let mut settings = Self { name: None, found: Vec::new(), is_whole: true };
        for attr in attrs {
            let Meta::List(list) = &attr.meta else {
                mistakes
                    .add(attr, format!("write `#[{}(..)]`, with its settings in the parentheses", grammar.attribute));
                settings.is_whole = false;
                continue;
            };
            let tokens: Vec<_> = list.tokens.clone().into_iter().flat_map(ungrouped).collect();
            let parts = tokens.split(|token| matches!(token, TokenTree::Punct(punct) if punct.as_char() == ','));
            for (position, part) in parts.filter(|part| !part.is_empty()).enumerate() {
                match part {
                    [TokenTree::Ident(word)] if position == 0 && grammar.is_named && !is_reserved(word, grammar) => {
                        settings.name = Some(word.clone());
                    }
                    _ => settings.is_whole &= settings.add(part, grammar, mistakes).is_some(),
                }
            }
        }
        settings
    }

    fn add(&mut self, part: &[TokenTree], grammar: &Grammar, mistakes: &mut Mistakes) -> Option<()> {
        let tokens: TokenStream = part.iter().cloned().collect();
        let Grammar { attribute, forms, .. } = grammar;
        let takes = || format!("`#[{attribute}(..)]` takes {}", listed(*forms));
        let [TokenTree::Ident(word), rest @ ..] = part else {
            mistakes.add(tokens, format!("expected a setting; {}", takes()));
            return None;
        };
        let typed = word.to_string();
        let Some(meant) = closest(&typed, forms.iter().map(|form| word_of(form))) else {
            mistakes.add(word, format!("unknown setting `{typed}`; {}", takes()));
            return None;
        };
        if meant != typed {
            mistakes.add(word, format!("unknown setting `{typed}`; did you mean `{meant}`?"));
        }
        let shape = match rest {
            [] => Some(Shape::Flag),
            [TokenTree::Punct(sign), _, ..] if sign.as_char() == '=' => Some(Shape::Assigned),
            [TokenTree::Group(group)] if group.delimiter() == Delimiter::Parenthesis => Some(Shape::List),
            _ => None,
        };
        let candidates = || forms.iter().filter(|form| word_of(form) == meant);
        let Some(form) = candidates().find(|form| Some(shape_of(form)) == shape) else {
            if meant == typed {
                mistakes.add(tokens, format!("write this as {}", alternatives(candidates())));
            }
            return None;
        };
        if self.get(meant, shape_of(form)).is_some() && !grammar.repeatable.contains(&meant) {
            mistakes.add(tokens, format!("`{meant}` is given twice; keep one"));
            return None;
        }
        self.found.push(Setting { form, word: word.clone(), tokens });
        Some(())
    }

    fn all(&self, word: &str, shape: Shape) -> impl Iterator<Item = &Setting> {
        self.found.iter().filter(move |setting| word_of(setting.form) == word && shape_of(setting.form) == shape)
    }

    fn get(&self, word: &str, shape: Shape) -> Option<&Setting> {
        self.all(word, shape).next()
    }

    pub fn flag(&self, word: &str) -> Option<Ident> {
        self.get(word, Shape::Flag).map(|setting| setting.word.clone())
    }

    /// The value of `word = value`.
    pub fn value<T: Parse>(&mut self, word: &str, mistakes: &mut Mistakes) -> Option<T> {
        let setting = self.get(word, Shape::Assigned)?;
        let parser = |input: ParseStream| {
            Ident::parse_any(input)?;
            input.parse::<Token![=]>()?;
            input.parse()
        };
        let value = parser.parse2(setting.tokens.clone()).ok();
        if value.is_none() {
            mistakes.add(&setting.tokens, format!("write this as `{}`", setting.form));
            self.is_whole = false;
        }
        value
    }

    /// Runs `parser` on the inside of each `word(..)`, and gives the results with the settings' tokens.
    pub fn lists<T>(
        &mut self,
        word: &str,
        parser: fn(ParseStream) -> syn::Result<T>,
        mistakes: &mut Mistakes,
    ) -> Vec<(T, TokenStream)> {
        let inside = |input: ParseStream| {
            let content;
            Ident::parse_any(input)?;
            syn::parenthesized!(content in input);
            parser(&content)
        };
        let results = self
            .all(word, Shape::List)
            .map(|setting| Some((mistakes.take(inside.parse2(setting.tokens.clone()))?, setting.tokens.clone())));
        let results: Vec<_> = results.collect();
        self.is_whole &= results.iter().all(Option::is_some);
        results.into_iter().flatten().collect()
    }

    /// The comma-separated items of each `word(..)`, or `None` if there is no such setting.
    pub fn items<T: Parse>(&mut self, word: &str, mistakes: &mut Mistakes) -> Option<Vec<T>> {
        self.get(word, Shape::List)?;
        let lists = self.lists(word, |input| input.parse_terminated(T::parse, Token![,]), mistakes);
        Some(lists.into_iter().flat_map(|(items, _)| items).collect())
    }

    /// The word of `word(..)`, to point at.
    pub fn list_word(&self, word: &str) -> Option<&Ident> {
        self.get(word, Shape::List).map(|setting| &setting.word)
    }
}

/// Gives a failure of `parser` a message that shows the right form.
pub fn in_form<T>(form: &str, parser: impl FnOnce() -> syn::Result<T>) -> syn::Result<T> {
    parser().map_err(|error| syn::Error::new(error.span(), format!("write this as {form}")))
}

/// Parses what must be followed by a comma or by nothing.
pub fn last_of_item<T: Parse>(input: ParseStream) -> syn::Result<T> {
    let parsed = input.parse()?;
    if input.is_empty() || input.peek(Token![,]) { Ok(parsed) } else { Err(input.error("expected a comma")) }
}

/// `shared` and `immutable` are likely enough as names, so in the name's place that is what they are.
fn is_reserved(word: &Ident, grammar: &Grammar) -> bool {
    let is_flag = grammar.forms.iter().any(|form| word == form);
    is_unusable(&word.to_string()) || (is_flag && word != "shared" && word != "immutable")
}

/// Opens the invisible groups that `macro_rules!` puts around its arguments.
fn ungrouped(token: TokenTree) -> Vec<TokenTree> {
    match token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::None => {
            group.stream().into_iter().flat_map(ungrouped).collect()
        }
        other => vec![other],
    }
}

fn word_of(form: &str) -> &str {
    form.split([' ', '(']).next().unwrap_or(form)
}

fn shape_of(form: &str) -> Shape {
    match form[word_of(form).len()..].chars().next() {
        None => Shape::Flag,
        Some('(') => Shape::List,
        Some(_) => Shape::Assigned,
    }
}
