//! A declaration with its names resolved. Each part keeps its tokens, for errors to point at.

use std::rc::Rc;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Ident, LitStr, Path, Visibility, spanned::Spanned};

use super::names::{bare, camel_case, folded, generated, near, placed};

/// The struct, and the base table that it declares.
pub struct Table {
    pub ident: Ident,
    pub vis: Visibility,

    /// The path of the `viewkeep` crate.
    pub krate: Path,
    pub name: Name,
    pub key: Key,
    pub is_immutable: bool,
    pub options: Option<LitStr>,
    pub columns: Vec<Rc<Column>>,
    /// The fields with `#[column(skip)]`.
    pub skipped: Vec<(Ident, TokenStream)>,
    /// Its views, and then its totals.
    pub views: Vec<View>,
    pub copies: Vec<CopiedColumn>,
}

/// A field with `copy = Parent::field, by = ..`.
pub struct CopiedColumn {
    pub column: Rc<Column>,
    /// The path of the parent's struct, which is never `Self`.
    pub parent: TokenStream,
    pub field: Ident,
    pub by: Vec<Mention>,
    pub by_tokens: TokenStream,
    /// False if a mistake left columns out of `by`.
    pub is_whole: bool,
}

/// The exact name of a table or column, and where it was written.
#[derive(Clone)]
pub struct Name {
    pub exact: String,
    pub tokens: TokenStream,
}

/// A field of the struct, or a column that a view makes with `compute` or `each`, or a figure.
pub struct Column {
    pub ident: Ident,
    pub name: Name,
    pub ty: TokenStream,
    pub vis: Visibility,
    pub is_field: bool,
    pub is_sum: bool,
    pub cql: Option<LitStr>,
    pub json: Option<Ident>,
    pub unfrozen: Option<Ident>,
    pub is_static: Option<Ident>,
}

/// A place where an attribute names a column.
#[derive(Clone)]
pub struct Mention {
    pub at: Ident,
    pub column: Rc<Column>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Asc,
    Desc,
}

#[derive(Default)]
pub struct Key {
    pub tokens: TokenStream,
    pub partition: Vec<Mention>,
    pub clustering: Vec<(Mention, Order)>,
    /// False if a mistake left columns out, so that what it lacks proves nothing.
    pub is_whole: bool,
}

/// A view or a total.
pub struct View {
    pub ident: Ident,
    /// The name of its table.
    pub table: Name,
    pub key: Key,
    pub is_extended: bool,
    pub kind: Kind,
    /// `None` if it copies every column. That of a unique view ends with what it would lack of the base's key.
    pub select: Option<Vec<Mention>>,
    pub figures: Vec<Figure>,
    pub renames: Vec<Rename>,
    pub ttl: Option<Ttl>,
    pub filter: Vec<Test>,
    pub filter_function: Option<Path>,
    pub computed: Vec<Computed>,
    /// The fields that its functions read, if `reads(..)` says.
    pub reads: Option<Vec<Mention>>,
    pub each: Vec<Each>,
    pub version: u32,
    pub options: Option<LitStr>,
    pub derives: Vec<Path>,
    /// False if a mistake hid part of the attribute, so that what it lacks proves nothing.
    pub is_whole: bool,
}

/// How a view's rows relate to base rows, with the word that says so.
pub enum Kind {
    Plain,
    Unique {
        word: Ident,
        /// What `unique(..)` lists. `None` for the bare word.
        named: Option<Vec<Mention>>,
        /// How many of the key's first columns no two base rows share.
        length: usize,
    },
    Shared(Ident),
    Total,
}

/// A count, or the sum of `source`.
pub struct Figure {
    pub column: Rc<Column>,
    pub source: Option<Mention>,
}

/// `field as column`.
pub struct Rename {
    pub source: Mention,
    pub column: Name,
}

pub struct Ttl {
    pub seconds: u32,
    pub text: LitStr,
}

pub struct Computed {
    pub column: Rc<Column>,
    pub function: Path,
}

pub struct Each {
    pub source: Mention,
    pub element: Rc<Column>,
    pub value: Option<Rc<Column>>,
}

pub struct Test {
    pub subject: Mention,
    pub condition: Condition,
}

pub enum Condition {
    /// With the name of a variant of the runtime's `Comparison`.
    Compare(&'static str, Literal),
    In(Vec<Literal>),
    Contains(Literal),
}

pub struct Literal {
    pub value: Constant,
    pub span: Span,
}

pub enum Constant {
    Text(String),
    Number(String),
    Bool(bool),
}

impl Table {
    /// The module that holds all that generated code calls, with its path placed at `span`.
    pub fn support(&self, span: Span) -> TokenStream {
        let krate = placed(self.krate.to_token_stream(), span);
        quote_spanned!(near(span)=> #krate::codegen)
    }

    pub fn handle(&self) -> Ident {
        generated(&format!("{}Table", bare(&self.ident)), self.ident.span())
    }

    /// The type of the query that the handle's method `method` starts.
    pub fn query(&self, method: &Ident) -> Ident {
        generated(&format!("{}{}", self.handle(), camel_case(method)), method.span())
    }

    pub fn is_copy(&self, column: &Rc<Column>) -> bool {
        self.copies.iter().any(|copy| Rc::ptr_eq(&copy.column, column))
    }

    /// The struct of a total, or of a view with `select(..)`.
    pub fn view_struct(&self, view: &View) -> Option<Ident> {
        let name = format!("{}{}", bare(&self.ident), camel_case(&view.ident));
        view.select.as_ref().map(|_| generated(&name, view.ident.span()))
    }
}

impl Name {
    pub fn bare(ident: &Ident) -> Self {
        Self { exact: folded(ident), tokens: ident.to_token_stream() }
    }

    pub fn quoted(text: &LitStr) -> Self {
        Self { exact: text.value(), tokens: text.to_token_stream() }
    }
}

impl Column {
    /// A column that is no field.
    pub fn made(ident: Ident, ty: TokenStream) -> Self {
        Self {
            name: Name::bare(&ident),
            ident,
            ty,
            vis: syn::parse_quote!(pub),
            is_field: false,
            is_sum: false,
            cql: None,
            json: None,
            unfrozen: None,
            is_static: None,
        }
    }

    /// Its name in messages, which is the one that attributes use.
    pub fn shown(&self) -> String {
        bare(&self.ident)
    }

    /// Whether either name of the one is that of the other.
    pub fn is_namesake_of(&self, other: &Self) -> bool {
        self.name.exact == other.name.exact || self.shown() == other.shown()
    }

    /// The type whose `Column` impl describes it. A JSON column is text, whatever its field is.
    pub fn stored_type(&self, table: &Table) -> TokenStream {
        let support = table.support(self.ty.span());
        if self.json.is_some() { quote!(#support::String) } else { self.ty.clone() }
    }

    /// The path of an item of its `Column` impl.
    ///
    /// Every such path has the type's span, so the compiler reports an unsupported type once.
    pub fn item(&self, table: &Table, item: &str) -> TokenStream {
        let span = self.ty.span();
        let (support, ty) = (table.support(span), self.stored_type(table));
        let item = Ident::new(item, near(span));
        quote_spanned!(near(span)=> <#ty as #support::Column>::#item)
    }

    /// Its `Kind`, for a sum. A type in `cql = ".."` says more than one whose `Column` is written by hand.
    pub fn number_kind(&self, table: &Table) -> TokenStream {
        let support = table.support(Span::call_site());
        match self.cql_words().first().map(String::as_str) {
            None => self.item(table, "KIND"),
            Some("tinyint" | "smallint" | "int" | "bigint" | "varint") => quote!(#support::Kind::Integer),
            Some("decimal") => quote!(#support::Kind::Decimal),
            Some("float" | "double") => quote!(#support::Kind::Float),
            Some(_) => quote!(#support::Kind::Other),
        }
    }

    /// The words of `cql = ".."` outside quotes, in lower case: `map`, `text`, `int`.
    pub fn cql_words(&self) -> Vec<String> {
        let text = self.cql.as_ref().map(LitStr::value).unwrap_or_default().to_lowercase();
        let words = text.split('"').step_by(2).flat_map(|part| part.split(|c: char| !c.is_alphanumeric() && c != '_'));
        words.filter(|word| !word.is_empty()).map(String::from).collect()
    }
}

impl Mention {
    pub fn is(&self, column: &Rc<Column>) -> bool {
        Rc::ptr_eq(&self.column, column)
    }
}

/// The columns as a partition key is written: `a`, or `(a, b)`.
pub fn as_partition_key(columns: &[Mention]) -> String {
    let names: Vec<_> = columns.iter().map(|mention| mention.column.shown()).collect();
    if names.len() == 1 { names.concat() } else { format!("({})", names.join(", ")) }
}

impl Key {
    pub fn mentions(&self) -> impl Iterator<Item = &Mention> {
        self.partition.iter().chain(self.clustering.iter().map(|(mention, _)| mention))
    }

    pub fn holds(&self, column: &Rc<Column>) -> bool {
        self.mentions().any(|mention| mention.is(column))
    }

    /// The columns of another key that it does not hold.
    pub fn lacks_of<'a>(&self, other: &'a Key) -> Vec<&'a Mention> {
        other.mentions().filter(|mention| !self.holds(&mention.column)).collect()
    }
}

impl View {
    /// Whether no mistake hid any of its settings or of its key's columns.
    pub fn is_whole_with_key(&self) -> bool {
        self.is_whole && self.key.is_whole
    }

    /// The columns of its key that no two base rows share, if it is unique.
    pub fn unique_prefix(&self) -> Option<Vec<&Mention>> {
        let Kind::Unique { length, .. } = self.kind else { return None };
        Some(self.key.mentions().take(length).collect())
    }

    /// The columns that name at most one of its rows, if its method gives that row and not a query.
    pub fn lookup_key(&self) -> Option<Vec<&Mention>> {
        let is_one_row = self.is_total() && self.key.clustering.is_empty();
        self.unique_prefix().or_else(|| is_one_row.then(|| self.key.mentions().collect()))
    }

    pub fn is_total(&self) -> bool {
        matches!(self.kind, Kind::Total)
    }

    /// What messages call it.
    pub fn noun(&self) -> &'static str {
        if self.is_total() { "total" } else { "view" }
    }

    /// Whether its table has this column.
    pub fn stores(&self, column: &Rc<Column>) -> bool {
        let is_selected = self.select.as_ref().map(|select| select.iter().any(|mention| mention.is(column)));
        self.key.holds(column) || is_selected.unwrap_or(column.is_field)
    }

    /// The name that a column has in its table.
    pub fn stored_name<'a>(&'a self, column: &'a Rc<Column>) -> &'a Name {
        self.renames.iter().find(|rename| rename.source.is(column)).map_or(&column.name, |rename| &rename.column)
    }

    /// Whether each of its rows says which base row it came from.
    pub fn stores_base_key(&self, table: &Table) -> bool {
        match self.kind {
            Kind::Plain | Kind::Unique { .. } => true,
            Kind::Shared(_) => table.key.mentions().all(|base| self.stores(&base.column)),
            Kind::Total => false,
        }
    }

    pub fn name(&self) -> String {
        folded(&self.ident)
    }

    /// The selected columns that are not in its key.
    pub fn selected(&self) -> impl Iterator<Item = &Mention> {
        self.select.iter().flatten().filter(|mention| !self.key.holds(&mention.column))
    }

    /// The columns of `compute` and `each`.
    pub fn made(&self) -> impl Iterator<Item = &Rc<Column>> {
        self.computed.iter().map(|computed| &computed.column).chain(self.each.iter().flat_map(Each::columns))
    }

    /// Every place where it names a column.
    pub fn mentions(&self) -> impl Iterator<Item = &Mention> {
        let tested = self.filter.iter().map(|test| &test.subject);
        let spread = self.each.iter().map(|each| &each.source);
        self.key.mentions().chain(self.select.iter().flatten()).chain(self.summed()).chain(tested).chain(spread)
    }

    pub fn summed(&self) -> impl Iterator<Item = &Mention> {
        self.figures.iter().filter_map(|figure| figure.source.as_ref())
    }
}

impl Condition {
    pub fn literals(&self) -> &[Literal] {
        match self {
            Self::Compare(_, literal) | Self::Contains(literal) => std::slice::from_ref(literal),
            Self::In(literals) => literals,
        }
    }
}

impl Each {
    pub fn columns(&self) -> impl Iterator<Item = &Rc<Column>> {
        [&self.element].into_iter().chain(&self.value)
    }
}
