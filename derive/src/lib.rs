//! The derive macros of viewkeep. Use them through that crate.

mod column;
mod syntax;
mod view;

/// Lets a type of your own be a column.
///
/// - A tuple struct with one field is stored as that field is.
/// - An enum without data is stored as the name of its variant, in a `text` column.
/// - A struct with named fields is stored as a user type, named as the struct is but in snake case.
///
/// The type also gets the driver's `SerializeValue` and `DeserializeValue`, so it serves raw CQL too.
///
/// | `#[column(..)]` | On | Meaning |
/// |---|---|---|
/// | `name = ".."` | a struct, its field, or a variant | The exact name of the user type or field, or the stored text |
/// | `rename_all = "snake_case"` | an enum | The case of the stored text, named as in serde |
/// | `json` | a field | Stored as JSON text, through serde |
/// | `skip` | a field | Not stored; read as its `Default` |
/// | `own_driver_traits` | the type | Leaves the driver's two traits to you |
/// | `crate = "path"` | the type | The path to `viewkeep`, if it is renamed |
#[proc_macro_derive(Column, attributes(column))]
pub fn derive_column(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    column::expand(syn::parse_macro_input!(input)).into()
}

/// Declares a table, its views and its totals on the struct of its rows.
///
/// ```text
/// #[derive(MaterializedView)]
/// #[table(orders, key(order_id))]
/// #[view(by_customer, key(customer_id, order_id))]
/// #[view(by_product, key(product_id, created_at desc, order_id), extended, select(status))]
/// #[total(per_customer, key(customer_id), count(orders), sum(cents as spent))]
/// struct Order { .. }
/// ```
///
/// It generates the handle `OrderTable`, with a method for each view and total, and a struct such as
/// `OrderByProduct` for each total and each view with `select(..)`. A view that breaks one of Cassandra's
/// rules does not compile: its key holds the whole key of the table and at most one other column, and it
/// filters only on the table's key. `extended` lifts these. `docs/declaring.md` has every rule.
///
/// Clippy can take a column that is in two views for a repeated attribute. Allow
/// `clippy::duplicated_attributes` on the struct or in `Cargo.toml`.
///
/// | `#[table(name, ..)]` | Meaning |
/// |---|---|
/// | `key((a, b), c desc, d)` | The primary key, as in CQL |
/// | `immutable` | A key is never written with two different rows, so a write reads nothing |
/// | `name = ".."` | The exact name; a bare one is folded to lower case |
/// | `options = ".."` | Table options, as they follow `WITH` in CQL |
/// | `crate = path` | The path of `viewkeep`, if it is renamed |
///
/// | `#[view(name, ..)]` | Meaning |
/// |---|---|
/// | `key(..)`, `options = ".."` | As for the table. A column with no order has the one it has there |
/// | `name = ".."` | The exact name of the view's table, in place of `orders_by_customer` |
/// | `select(a, b)` | Copies only the key and these columns |
/// | `derive(..)` | Derives for the struct of `select(..)` |
/// | `filter(a > 1 && b in ["x", "y"] && c contains 2 && !d)` | Holds only the rows that pass |
/// | `extended` | Allows more key columns, any filter, and the settings below |
/// | `filter = function` | Holds only the rows that a `fn(&Order) -> bool` accepts |
/// | `compute(day: NaiveDate = function)` | A column that a `fn(&Order) -> NaiveDate` works out |
/// | `reads(a, b)` | All the fields that those functions read, so that a struct without the view can write others |
/// | `version = 2` | Raise it when one of those functions changes its results |
/// | `each(tag in tags)`, `each((key, value) in map)` | A view row for each element |
/// | `unique`, `unique(a, b)` | No two rows of the table have one value of the view's first key columns |
/// | `shared` | Many rows of an `immutable` table may give one view row |
/// | `ttl = "3d"` | The longest life of a view row, for an `immutable` table |
/// | `rename(id as user)` | A column's name in the view's table |
///
/// | `#[total(name, ..)]` | Meaning |
/// |---|---|
/// | `key(..)` | The rows that give one key are a group, and the total has a row for each group |
/// | `count(orders)` | A column with the number of rows in the group |
/// | `sum(cents)`, `sum(cents as spent)` | A column with the sum of an integer, as an `i64`, or of a decimal |
/// | `filter`, `compute`, `each`, `version`, `rename`, `derive`, `name`, `options` | As for an `extended` view |
///
/// | `#[column(..)]` | Meaning |
/// |---|---|
/// | `name = ".."` | The column's exact name |
/// | `cql = ".."` | The column's type, where it is not the field's usual one |
/// | `json` | Stored as JSON text, through serde |
/// | `static` | Shared by the rows of a partition |
/// | `unfrozen` | A collection or user type that is stored element by element |
/// | `skip` | No column; read as its `Default` |
/// | `copy = Customer::name, by = customer_id` | Kept equal to that field of the row whose key is `by`, or `by = (a, b)` |
#[proc_macro_derive(MaterializedView, attributes(table, view, total, column))]
pub fn derive_materialized_view(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    view::derive(&syn::parse_macro_input!(input)).into()
}

/// The names that no view can have, as a string with spaces between them, for the runtime's `import` to avoid.
#[doc(hidden)]
#[proc_macro]
pub fn handle_methods(_: proc_macro::TokenStream) -> proc_macro::TokenStream {
    proc_macro::TokenTree::from(proc_macro::Literal::string(&view::handle_methods())).into()
}
