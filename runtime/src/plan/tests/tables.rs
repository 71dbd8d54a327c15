//! The tables and views that tests work on.

use std::sync::Arc;

use crate::{
    error::Result,
    model::{
        ColumnDef, Computed, Condition, CopyDef, CqlType, Each, Figure, Mutability, Order, Role, Row, TableDef, Test,
        UserType, Value, ViewDef, ViewKind,
    },
    plan::{CopyLayout, Layout, Projection, RowCode, TotalTables, ViewLayout, ViewState, claims_table},
};

/// A type, and whether it is unfrozen. A user type has an `int` field for each letter of its name, as `xy` has.
fn column_type(cql: &str) -> (CqlType, bool) {
    let user_type = |name: &str| {
        let fields = name.chars().map(|field| (field.into(), CqlType::Int)).collect();
        Some(Arc::new(UserType { name: name.into(), fields }))
    };
    CqlType::parse(cql, &user_type).unwrap()
}

pub fn cql_type(cql: &str) -> CqlType {
    column_type(cql).0
}

/// `columns` is `partition | clustering | regular | static`. Each is `name:type`, or the name of an `int`.
pub fn table(name: &str, columns: &str) -> Arc<TableDef> {
    let roles = [Role::Partition, Role::Clustering(Order::Asc), Role::Regular, Role::Static];
    let columns = columns.split('|').zip(roles).flat_map(|(columns, role)| {
        columns.split_whitespace().map(move |column| {
            let (name, cql) = column.split_once(':').unwrap_or((column, "int"));
            let (ty, unfrozen) = column_type(cql);
            ColumnDef { name: name.into(), ty, unfrozen, role }
        })
    });
    Arc::new(TableDef::new(name, columns.collect()))
}

/// A view that has yet to meet its base.
pub struct View {
    pub def: ViewDef,
    pub table: Arc<TableDef>,
    pub code: Option<RowCode>,
    pub state: ViewState,
}

impl View {
    /// A plain view that is ready, with `columns` as for [`table`].
    pub fn new(name: &str, columns: &str) -> Self {
        let table = table(name, columns);
        let def = ViewDef::plain(name, name, table.key_def());
        Self { def, table, code: None, state: ViewState::Ready }
    }

    /// `names` is that of the element, or `key,value`.
    pub fn each(mut self, names: &str, source: &str) -> Self {
        let mut names = names.split(',').map(String::from);
        self.def.each.push(Each { source: source.into(), element: names.next().unwrap(), value: names.next() });
        self
    }

    pub fn filter(mut self, column: &str, condition: Condition) -> Self {
        self.def.filter.push(Test { column: column.into(), condition });
        self
    }

    pub fn filter_by_code(mut self, accepts: fn(&Row) -> bool) -> Self {
        self.def.filtered_by_code = true;
        Self { code: Some(Arc::new(move |row| Ok(accepts(row).then(Row::new)))), ..self }
    }

    pub fn computed(mut self, name: &str, cql: &str, compute: fn(&Row) -> Option<Value>) -> Self {
        self.def.computed.push(Computed { name: name.into(), ty: cql_type(cql) });
        let earlier = self.code.take().unwrap_or(Arc::new(|_| Ok(Some(Row::new()))));
        let code = move |row: &Row| Ok(earlier(row)?.map(|cells| [cells, vec![compute(row)]].concat()));
        Self { code: Some(Arc::new(code)), ..self }
    }

    pub fn of_kind(mut self, kind: ViewKind) -> Self {
        self.def.kind = kind;
        self
    }

    pub fn unique(self) -> Self {
        self.of_kind(ViewKind::Unique { clustering: 0 })
    }

    /// Each of `figures` is the column of the count, or `column=source` for a sum.
    pub fn total(mut self, figures: &str) -> Self {
        let figure = |figure: &str| match figure.split_once('=') {
            Some((column, source)) => Figure::Sum { column: column.into(), source: source.into() },
            None => Figure::Count { column: figure.into() },
        };
        self.def.figures = figures.split_whitespace().map(figure).collect();
        self.of_kind(ViewKind::Total)
    }

    /// Says which columns its functions read.
    pub fn reads(mut self, columns: &str) -> Self {
        self.def.code_reads = Some(columns.split_whitespace().map(String::from).collect());
        self
    }

    pub fn rename(mut self, source: &str, column: &str) -> Self {
        self.def.renames.insert(column.into(), source.into());
        self
    }

    pub fn ttl(mut self, seconds: u32) -> Self {
        self.def.ttl = Some(seconds);
        self
    }

    pub fn in_state(self, state: ViewState) -> Self {
        Self { state, ..self }
    }

    pub fn resolve(&self, base: &TableDef) -> Result<Projection> {
        Projection::new(base, &self.def, &self.table, self.code.clone())
    }
}

/// The table `base` with these columns, and views whose ids count from 1.
pub fn layout_of<const N: usize>(columns: &str, views: [View; N]) -> Layout {
    let base = table("base", columns);
    let view = |(view, id): (View, _)| {
        let projection = Some(view.resolve(&base).unwrap());
        let total = view.def.is_total().then(|| TotalTables::new(&view.def, &view.table, true));
        ViewLayout { id, has_duplicates: false, def: view.def, state: view.state, table: view.table, projection, total }
    };
    let (views, claims) = (views.into_iter().zip(1..).map(view).collect(), Arc::new(claims_table("base")));
    Layout {
        epoch: 1,
        base,
        default_ttl: 0,
        gc_grace: 864_000,
        mutability: Mutability::Mutable,
        claims,
        views,
        copies: Vec::new(),
        copied: Vec::new(),
    }
}

pub fn by_a() -> View {
    View::new("by_a", "a | id | b")
}

/// The count of rows for each `a`, and their sum of `b`.
pub fn per_a() -> View {
    View::new("per_a", "a | | rows:bigint sum:bigint").total("rows sum=b")
}

/// A copy in the `column` of `child` of the `name` of `parent`, whose key is in the columns `by`.
pub fn copy_of_name(child: &TableDef, column: &str, by: &str, parent: &str) -> Result<CopyLayout, String> {
    let by = by.split_whitespace().map(String::from).collect();
    let def = CopyDef { column: column.into(), parent: "parent".into(), source: "name".into(), by };
    CopyLayout::new(&def, child, &table("parent", parent))
}

/// A unique view whose key lacks the base's, so that its rows pass from one base row to the next.
pub fn lookup() -> View {
    View::new("lookup", "a | | id b").unique()
}
