//! Gets a keyspace's rows into SSTables and tells their size, by CQL alone, as the nodes have no JMX.

use std::time::Duration;

use anyhow::{Result, ensure};
use scylla::{
    policies::load_balancing::{NodeIdentifier, SingleTargetLoadBalancingPolicy},
    value::CqlValue,
};
use tokio::time::sleep;

use crate::db::Db;

const FLUSH_PERIOD: Duration = Duration::from_secs(1);

/// Flushes every table and native view, and waits for the compactions that follow. Nothing may be writing meanwhile.
pub async fn flush(db: &Db) -> Result<()> {
    let mut targets = Vec::new();
    for (kind, listing) in [("TABLE", "table"), ("MATERIALIZED VIEW", "view")] {
        let cql = format!("SELECT {listing}_name FROM system_schema.{listing}s WHERE keyspace_name = ?");
        let names = db.select(&db.prepare(cql).await?, &[CqlValue::Text(db.keyspace.clone())]).await?;
        let names = names.into_iter().flatten().filter_map(CqlValue::into_string);
        targets.extend(names.filter(|name| name != "viewkeep_catalog").map(|name| format!("{kind} {name}")));
    }
    let set_period = async |period: Duration| {
        for target in &targets {
            db.run(format!("ALTER {target} WITH memtable_flush_period_in_ms = {}", period.as_millis())).await?;
        }
        anyhow::Ok(())
    };
    set_period(FLUSH_PERIOD).await?;
    sleep(2 * FLUSH_PERIOD).await;
    let pools = "'MemtableFlushWriter', 'MemtablePostFlush', 'CompactionExecutor'";
    let tasks = format!("SELECT active_tasks, pending_tasks FROM system_views.thread_pools WHERE name IN ({pools})");
    while sum_on_each_node(db, &tasks).await?.iter().any(|tasks| *tasks > 0) {
        sleep(Duration::from_millis(500)).await;
    }
    set_period(Duration::ZERO).await
}

/// What a table's SSTables take on all the nodes together. Each node rounds up. Fails if there are none.
pub async fn mebibytes(db: &Db, table: &str) -> Result<i64> {
    let row = format!("keyspace_name = '{}' AND table_name = '{table}'", db.keyspace);
    let sizes = sum_on_each_node(db, &format!("SELECT mebibytes FROM system_views.disk_usage WHERE {row}")).await?;
    ensure!(sizes.iter().all(|size| *size > 0), "a node has no SSTable of `{table}`");
    Ok(sizes.iter().sum())
}

/// The sum of the numbers that each node gives for a query of its own virtual tables.
async fn sum_on_each_node(db: &Db, cql: &str) -> Result<Vec<i64>> {
    let (mut statement, mut sums) = (db.prepare(cql.into()).await?, Vec::new());
    for node in db.session.get_cluster_state().get_nodes_info() {
        let policy = SingleTargetLoadBalancingPolicy::new(NodeIdentifier::Node(node.clone()), None);
        statement.set_load_balancing_policy(Some(policy));
        let cells = db.select(&statement, &[]).await?.into_iter().flatten();
        sums.push(cells.filter_map(|cell| cell.as_bigint().or(cell.as_int().map(i64::from))).sum());
    }
    Ok(sums)
}
