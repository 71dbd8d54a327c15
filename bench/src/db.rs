//! A keyspace for one run, and plain CQL on it.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use futures::TryStreamExt;
use scylla::{
    client::{execution_profile::ExecutionProfile, session::Session, session_builder::SessionBuilder},
    policies::timestamp_generator::MonotonicTimestampGenerator,
    statement::{Consistency, SerialConsistency, prepared::PreparedStatement},
    value::{CqlValue, Row},
};

/// A session on the run's keyspace, at QUORUM.
#[derive(Clone)]
pub struct Db {
    pub session: Arc<Session>,
    pub keyspace: String,
    nodes: Vec<String>,
}

impl Db {
    /// Runs `work` in a new keyspace, which is dropped afterwards.
    pub async fn with_keyspace(
        nodes: &[String],
        replicas: usize,
        work: impl AsyncFnOnce(&Self) -> Result<()>,
    ) -> Result<()> {
        let keyspace = format!("viewkeep_bench_{:08x}", fastrand::u32(..));
        let db = Self { session: builder().known_nodes(nodes).build().await?.into(), keyspace, nodes: nodes.to_vec() };
        let replication = format!("{{'class': 'SimpleStrategy', 'replication_factor': {replicas}}}");
        db.run(format!("CREATE KEYSPACE {} WITH replication = {replication}", db.keyspace)).await?;
        db.session.use_keyspace(&db.keyspace, false).await?;
        let result = work(&db).await;
        result.and(db.run(format!("DROP KEYSPACE {}", db.keyspace)).await)
    }

    /// Connects to a keyspace that exists.
    pub async fn open(nodes: &[String], keyspace: &str) -> Result<Self> {
        let session = builder().known_nodes(nodes).use_keyspace(keyspace, false).build().await?.into();
        Ok(Self { session, keyspace: keyspace.into(), nodes: nodes.to_vec() })
    }

    /// The same keyspace through proxies that hold back each reply for `delay`.
    pub async fn delayed(&self, delay: Duration) -> Result<Self> {
        let proxies = crate::delay::proxies(&self.nodes, delay).await?;
        let builder = builder().known_nodes_addr(proxies).use_keyspace(&self.keyspace, false);
        Ok(Self { session: builder.build().await?.into(), ..self.clone() })
    }

    /// The same keyspace over connections of its own, as another process has.
    pub async fn reconnect(&self) -> Result<Self> {
        Self::open(&self.nodes, &self.keyspace).await
    }

    pub fn nodes(&self) -> &[String] {
        &self.nodes
    }

    pub fn viewkeep(&self) -> viewkeep::Keyspace {
        viewkeep::Keyspace::new(self.session.clone(), &self.keyspace)
    }

    pub async fn run(&self, cql: String) -> Result<()> {
        self.session.query_unpaged(cql.as_str(), ()).await.map(drop).context(cql)
    }

    pub async fn prepare(&self, cql: String) -> Result<PreparedStatement> {
        let mut statement = self.session.prepare(cql.as_str()).await.context(cql)?;
        statement.set_use_cached_result_metadata(statement.get_statement().starts_with("SELECT"));
        Ok(statement)
    }

    /// The rows of a query, which has no null in it.
    pub async fn select(&self, statement: &PreparedStatement, values: &[CqlValue]) -> Result<Vec<Vec<CqlValue>>> {
        let rows = self.session.execute_unpaged(statement, values).await?.into_rows_result()?;
        rows.rows::<Row>()?.map(|row| Ok(row?.columns.into_iter().flatten().collect())).collect()
    }

    /// Calls `each` for every row of a table. Short token ranges keep tombstones under the server's limit.
    pub async fn scan(&self, table: &str, partition: &str, columns: &str, each: impl Fn(Row) + Sync) -> Result<()> {
        const RANGES: i128 = 32;
        let token = format!("token({partition})");
        let select = self.prepare(format!("SELECT {columns} FROM {table} WHERE {token} > ? AND {token} <= ?")).await?;
        let edge = |at: i128| (i128::from(i64::MIN) + i128::from(u64::MAX) * at / RANGES) as i64;
        let ranges = futures::stream::iter((0..RANGES).map(|at| anyhow::Ok((edge(at), edge(at + 1)))));
        let scan = |range| {
            let (select, each) = (select.clone(), &each);
            async move {
                let mut rows = self.session.execute_iter(select, range).await?.rows_stream::<Row>()?;
                while let Some(row) = rows.try_next().await? {
                    each(row);
                }
                Ok(())
            }
        };
        ranges.try_for_each_concurrent(8, scan).await
    }
}

/// The statement that creates a native view of all the base's columns. `key` lists columns, with commas.
pub fn native_view(view: &str, base: &str, key: &str) -> String {
    let select = format!("SELECT * FROM {base} WHERE {} IS NOT NULL", key.replace(',', " IS NOT NULL AND"));
    format!("CREATE MATERIALIZED VIEW IF NOT EXISTS {view} AS {select} PRIMARY KEY ({key})")
}

fn builder() -> SessionBuilder {
    let profile = ExecutionProfile::builder()
        .consistency(Consistency::Quorum)
        .serial_consistency(Some(SerialConsistency::Serial))
        .request_timeout(Some(Duration::from_secs(120)));
    SessionBuilder::new()
        .timestamp_generator(Arc::new(MonotonicTimestampGenerator::new()))
        .default_execution_profile_handle(profile.build().into_handle())
}
