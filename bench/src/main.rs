//! Runs viewkeep and its peers side by side on real Cassandra. `docs/performance.md` has the method.

mod check;
mod db;
mod delay;
mod disk;
mod hot_batches;
mod immutable;
mod item;
mod lookups;
mod many_claims;
mod measure;
mod peers;
mod playlists;
mod processes;
mod reads;
mod report;
mod rows;
mod service;
mod sstables;
mod totals;
mod upkeep;
mod watch;
mod work;

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use anyhow::Result;
use clap::{Parser, ValueEnum};
use viewkeep_testkit::Cluster;

use crate::{db::Db, rows::Setup};

/// Measures viewkeep against hand-written batches, lightweight transactions, native views and indexes.
#[derive(Parser)]
struct Options {
    /// A few minutes: the main set-up only, with a short warm-up.
    #[arg(long)]
    quick: bool,
    /// Run only these parts [default: all but `journal` and `many-claims`]
    #[arg(long, value_delimiter = ',')]
    only: Vec<Part>,
    /// Run only these peers beside viewkeep, in the parts that write single rows.
    #[arg(long, value_delimiter = ',')]
    peers: Vec<peers::Kind>,
    /// Rounds for each figure [default: 5, or 3 with --quick]
    #[arg(long)]
    rounds: Option<NonZeroUsize>,
    /// Operations in each sample [default: each part's own]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    operations: Option<u32>,
    /// Rows that `upkeep`, `disk`, `service` and `many-claims` begin with [default: each part's own]
    #[arg(long, value_parser = clap::value_parser!(u32).range(10..=100_000_000))]
    rows: Option<u32>,
    /// How many views `upkeep` builds at once.
    #[arg(long, value_delimiter = ',', default_value = "one,three")]
    new_views: Vec<upkeep::NewViews>,
    /// A directory with the nodes' data under it, for `disk` to count bytes. The server itself tells only whole MiB.
    #[arg(long)]
    data_dir: Option<PathBuf>,
    /// The keyspace's replication factor.
    #[arg(long, default_value = "3")]
    replicas: NonZeroUsize,
    /// Seconds of warm-up [default: 180, or 45 with --quick]
    #[arg(long)]
    warm_up: Option<u64>,
    /// A running cluster of three nodes with native views on. By default one is started.
    #[arg(long, value_delimiter = ',', value_name = "HOST:PORT")]
    nodes: Vec<String>,
    /// Start the cluster with `paxos_variant: v2`, which makes the lightweight transactions of totals and peers cheaper.
    #[arg(long, conflicts_with = "nodes")]
    paxos_v2: bool,
    /// Only start a cluster, print its nodes and wait for Ctrl-C, so that runs can share its warm JVMs.
    #[arg(long, conflicts_with = "nodes")]
    serve: bool,
    /// Be one of the writers of the part `processes`, in this keyspace.
    #[arg(long, hide = true, requires = "nodes")]
    writer_in: Option<String>,
}

impl Options {
    fn operations_or(&self, default: usize) -> usize {
        self.operations.map_or(default, |operations| operations as usize)
    }

    fn rows_or(&self, default: usize) -> usize {
        self.rows.map_or(default, |rows| rows as usize)
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Main,
    Latency,
    Hot,
    HotBatches,
    Service,
    Playlists,
    Lookups,
    Immutable,
    Totals,
    Journal,
    Reads,
    Upkeep,
    Watch,
    Views,
    RowSize,
    InFlight,
    Processes,
    OldRows,
    OneReplica,
    Delay,
    ManyClaims,
    Disk,
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut options = Options::parse();
    measure::count_server_warnings();
    if let Some(keyspace) = &options.writer_in {
        return processes::serve(&Db::open(&options.nodes, keyspace).await?).await;
    }
    let mut cluster = None;
    if options.nodes.is_empty() {
        let mut builder = Cluster::builder(3).heap_mib(2048).yaml("commitlog_sync", "periodic");
        if options.paxos_v2 {
            builder = builder.yaml("paxos_variant", "v2");
        }
        options.nodes = cluster.insert(builder.start().await?).nodes().to_vec();
    }
    let result = if options.serve {
        println!("--nodes {}", options.nodes.join(","));
        Ok(tokio::signal::ctrl_c().await?)
    } else {
        run(&options).await
    };
    if let Some(cluster) = cluster {
        cluster.stop().await;
    }
    result
}

async fn run(options: &Options) -> Result<()> {
    let rounds = options.rounds.map_or(if options.quick { 3 } else { 5 }, NonZeroUsize::get);
    let is_default = |part: &Part| !matches!(part, Part::Journal | Part::ManyClaims);
    let parts = match (&options.only[..], options.quick) {
        ([], true) => vec![Part::Main, Part::Latency, Part::Hot, Part::Reads],
        ([], false) => Part::value_variants().iter().copied().filter(is_default).collect(),
        (only, _) => only.to_vec(),
    };
    let main = Setup::main(rounds, options.operations_or(4000), &options.peers);
    let warm_up = options.warm_up.unwrap_or(if options.quick { 45 } else { 180 });
    let measure = async |db: &Db| {
        rows::warm_up(db, &main, Duration::from_secs(warm_up)).await?;
        report::header();
        for part in parts {
            run_part(part, db, &main, options).await?;
        }
        Ok(())
    };
    Db::with_keyspace(&options.nodes, options.replicas.get(), measure).await
}

async fn run_part(part: Part, db: &Db, main: &Setup, options: &Options) -> Result<()> {
    let (operations, replicas) = (|default| options.operations_or(default), options.replicas.get());
    let variant = Setup { rounds: main.rounds.min(3), rows: operations(2000), ..main.clone() };
    match part {
        Part::Main => rows::run(db, "main", main).await,
        Part::Latency => {
            rows::run(db, "1 in flight", &Setup { in_flight: 1, rows: operations(300), ..main.clone() }).await
        }
        Part::Hot => rows::hot(db, main, operations(usize::MAX)).await,
        Part::HotBatches => {
            hot_batches::run(db, variant.rounds, operations(3000)).await?;
            hot_batches::unique(db, &variant, operations(usize::MAX)).await
        }
        Part::Service => {
            let run = async |db: &Db| service::run(db, &variant, options.rows_or(10_000)).await;
            Db::with_keyspace(db.nodes(), replicas, run).await
        }
        Part::Playlists => playlists::run(db, variant.rounds, operations(250) as i64).await,
        Part::Lookups => lookups::run(db, main.rounds, main.rows as i64).await,
        Part::Immutable => immutable::run(db, main.rounds, main.rows as i64).await,
        Part::Totals => totals::run(db, main.rounds, main.rows as i64).await,
        Part::Journal => totals::journal(db).await,
        Part::Reads => reads::run(db, main, operations(20_000)).await,
        Part::Upkeep => upkeep::run(db, variant.rounds, options.rows_or(100_000), &options.new_views).await,
        Part::Watch => watch::run(db, main.rounds).await,
        Part::Views => {
            rows::run(db, "1 view", &Setup { views: 1, ..variant.clone() }).await?;
            rows::run(db, "5 views", &Setup { views: 5, ..variant }).await
        }
        Part::RowSize => {
            rows::run(db, "4 kB rows", &Setup { row_bytes: 4000, rows: operations(1000), ..variant }).await
        }
        Part::InFlight => {
            rows::run(db, "16 in flight", &Setup { in_flight: 16, rows: operations(1000), ..variant }).await
        }
        Part::Processes => rows::run(db, "4 processes", &Setup { processes: 4, ..variant }).await,
        Part::OldRows => rows::run(db, "old rows", &Setup { old_rows: true, ..variant }).await,
        Part::Delay => {
            let db = db.delayed(Duration::from_millis(1)).await?;
            rows::run(&db, "1 ms away", &variant).await?;
            rows::run(&db, "1 ms away, 16 in flight", &Setup { in_flight: 16, rows: operations(1000), ..variant }).await
        }
        Part::OneReplica => {
            Db::with_keyspace(db.nodes(), 1, async |db| rows::run(db, "1 replica", &variant).await).await
        }
        Part::ManyClaims => {
            let run = async |db: &Db| {
                many_claims::run(db, &Setup { rounds: main.rounds, ..variant }, options.rows_or(1_000_000)).await
            };
            Db::with_keyspace(db.nodes(), replicas, run).await
        }
        Part::Disk => {
            let run = async |db: &Db| disk::run(db, main, options.rows_or(100_000), options.data_dir.as_deref()).await;
            Db::with_keyspace(db.nodes(), replicas, run).await
        }
    }
}
