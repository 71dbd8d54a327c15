//! Holds the store in memory to the real node, and the Cassandra store to plain CQL.

mod random;
mod rows;
mod schema;
mod sizes;

use std::sync::Arc;

use viewkeep::{
    Consistency, CqlType,
    internals::{
        Clock,
        model::{ColumnDef, Order, Role, TableDef, UserType, Value},
        store::{CassandraStore, MemoryStore, Options, SchemaChange, Store},
    },
};
use viewkeep_testkit::TestKeyspace;

/// The two stores, with one schema.
struct Twins {
    keyspace: TestKeyspace,
    real: CassandraStore,
    memory: MemoryStore,
}

impl Twins {
    async fn new(tables: &[&Arc<TableDef>]) -> Self {
        let keyspace = TestKeyspace::new().await;
        let real = CassandraStore::new(keyspace.session.clone(), &keyspace.name, Consistency::Quorum);
        let twins = Self { memory: MemoryStore::new(&keyspace.name, Clock::system()), real, keyspace };
        twins.alter(SchemaChange::CreateType(point())).await;
        for &table in tables {
            twins.alter(SchemaChange::CreateTable { table: table.clone(), options: Options::new(), id: None }).await;
        }
        twins
    }

    fn both(&self) -> [&dyn Store; 2] {
        [&self.real, &self.memory]
    }

    async fn alter(&self, change: SchemaChange) {
        for store in self.both() {
            store.alter(&change).await.unwrap_or_else(|error| panic!("{}: {error}", change.to_cql("ks")));
        }
    }
}

fn point() -> Arc<UserType> {
    Arc::new(UserType { name: "key".into(), fields: vec![("x".into(), CqlType::Int), ("Y y".into(), CqlType::Text)] })
}

/// Every kind of column, under names that need quotes.
fn wide() -> Arc<TableDef> {
    let unfrozen = |name, ty, role| ColumnDef { unfrozen: true, ..ColumnDef::new(name, ty, role) };
    let columns = vec![
        ColumnDef::new("json", CqlType::Int, Role::Partition),
        ColumnDef::new("P\"2", CqlType::Text, Role::Partition),
        ColumnDef::new("order", CqlType::Int, Role::Clustering(Order::Asc)),
        ColumnDef::new("c2", CqlType::Text, Role::Clustering(Order::Desc)),
        ColumnDef::new("c3", CqlType::Int, Role::Clustering(Order::Asc)),
        ColumnDef::new("ttl", CqlType::Int, Role::Regular),
        ColumnDef::new("note", CqlType::Text, Role::Regular),
        ColumnDef::new("frozen", CqlType::Set(CqlType::Int.into()), Role::Regular),
        unfrozen("list", CqlType::List(CqlType::Int.into()), Role::Regular),
        unfrozen("set", CqlType::Set(CqlType::Text.into()), Role::Regular),
        unfrozen("map", CqlType::Map(CqlType::Int.into(), CqlType::Text.into()), Role::Regular),
        unfrozen("point", CqlType::User(point()), Role::Regular),
        ColumnDef::new("shared", CqlType::Text, Role::Static),
        unfrozen("shared set", CqlType::Set(CqlType::Int.into()), Role::Static),
    ];
    Arc::new(TableDef::new("Wide", columns))
}

/// One row to a partition, and one cell to a row.
fn flat() -> Arc<TableDef> {
    let columns =
        vec![ColumnDef::new("id", CqlType::Text, Role::Partition), ColumnDef::new("v", CqlType::Text, Role::Regular)];
    Arc::new(TableDef::new("flat", columns))
}

/// Keys that the server sorts before it stores them, and no other column.
fn keys_only() -> Arc<TableDef> {
    let set = || CqlType::Set(CqlType::Int.into());
    let columns =
        vec![ColumnDef::new("p", set(), Role::Partition), ColumnDef::new("c", set(), Role::Clustering(Order::Desc))];
    Arc::new(TableDef::new("keys_only", columns))
}

fn int(number: i32) -> Value {
    number.to_be_bytes().to_vec().into()
}

fn text(text: &str) -> Value {
    text.to_owned().into()
}
