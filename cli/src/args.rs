//! The subcommands and their options.

use std::{net::SocketAddr, time::Duration};

use clap::{Args, Subcommand, builder::TypedValueParser, value_parser};
use viewkeep::upkeep::{Job, Mapping};

#[derive(Clone, Debug, Subcommand)]
pub enum Action {
    /// Show each view's state, the progress of builds, and the live writers
    Status(Target),
    /// Print the CQL of tables, types and views
    Describe(Target),
    /// Draw tables, views and keys as a Mermaid flowchart
    Diagram(Sketch),
    /// Print Rust structs for existing tables, types and native views
    Import(Sketch),
    /// Create what the application's structs declare and the keyspace lacks
    Sync(Sync),
    /// Compare a sample of a table that was kept by hand, and take it over
    Adopt {
        /// The view, or a table for all its views that are only declared
        #[arg(value_name = "TABLE_OR_VIEW")]
        name: String,
        #[command(flatten)]
        consent: Consent,
    },
    /// Fill new views from the base's rows, or go on with a build
    Backfill {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        build: Build,
    },
    /// Compare views with their bases, and change nothing
    Verify(Box<Verify>),
    /// Mend missing, orphaned and different view rows
    Repair(Repair),
    /// Verify without end, and serve Prometheus metrics
    Watch(Box<Watch>),
    /// Empty a view and build it again
    Rebuild {
        /// The view, or a table for all its views that are not retired
        #[arg(value_name = "TABLE_OR_VIEW")]
        name: String,
        #[command(flatten)]
        consent: Consent,
        #[command(flatten)]
        build: Build,
    },
    /// Stop all reads and writes of a view, and keep its table
    Retire(Removal),
    /// Drop the table of a retired view
    Drop(Removal),
    /// Take a view, a copy or a table out of the catalog, and leave its rows alone
    Forget {
        /// The view or copy, or a table with all of its own
        #[arg(value_name = "TABLE_OR_VIEW")]
        name: String,
        #[command(flatten)]
        consent: Consent,
    },
    /// Show or move the datacenter that the keyspace is written in
    Home(Home),
}

#[derive(Clone, Debug, Args)]
pub struct Home {
    /// Move the home here, under live writes. Every node must be up
    #[arg(value_name = "DATACENTER")]
    pub to: Option<String>,
    /// Move to having no home, so that writes go to a majority of all replicas
    #[arg(long, conflicts_with = "to")]
    pub none: bool,
    /// Move at once, because the home is lost. Stop its writers first
    #[arg(long, requires = "to", conflicts_with_all = ["none", "rate", "parallelism"])]
    pub force: bool,
    #[command(flatten)]
    pub consent: Consent,
    /// The most rows to read in a second [default: no limit]
    #[arg(long, value_name = "ROWS", value_parser = rate())]
    pub rate: Option<u32>,
    /// How many token ranges to read at once [default: 4]
    #[arg(long, value_name = "RANGES", value_parser = parallelism())]
    pub parallelism: Option<usize>,
}

#[derive(Clone, Debug, Args)]
pub struct Target {
    /// A table, a view or a copy, by its exact name [default: all]
    #[arg(value_name = "TABLE_OR_VIEW")]
    pub name: Option<String>,
}

#[derive(Clone, Debug, Args)]
pub struct Sketch {
    #[command(flatten)]
    pub target: Target,
    /// Guess, from a sample of rows, which view of the named table this one is
    #[arg(long, value_name = "TABLE", requires = "name", value_delimiter = ',')]
    pub hand_kept: Vec<String>,
}

#[derive(Clone, Debug, Args)]
pub struct Sync {
    /// The table of one struct [default: all]
    pub table: Option<String>,
    /// Print the CQL, and run none of it
    #[arg(long)]
    pub dry_run: bool,
    /// As --dry-run, but exit with 1 if the keyspace does not match the structs
    #[arg(long)]
    pub check: bool,
}

#[derive(Clone, Debug, Args)]
pub struct Verify {
    #[command(flatten)]
    pub target: Target,
    #[command(flatten)]
    pub pair: Pair,
    /// Check only this share of the partitions, such as 1% or 0.01
    #[arg(long, value_name = "SHARE", value_parser = share)]
    pub sample: Option<f64>,
    #[command(flatten)]
    pub scan: Scan,
}

/// The base of a table that is kept by hand, and how the table follows from it.
#[derive(Clone, Debug, Args)]
#[command(about = None, long_about = None)]
pub struct Pair {
    /// Compare the named table, which the application keeps by hand, with this base
    #[arg(long, value_name = "TABLE", requires = "name")]
    base: Option<String>,
    /// With --base: the table has this column of the base under another name. Repeatable
    #[arg(long, value_name = "BASE_COLUMN=COLUMN", requires = "base", value_delimiter = ',', value_parser = two_names)]
    rename: Vec<(String, String)>,
    /// With --base: the table has a row for each element of this collection, in this column
    #[arg(long, value_name = "COLUMN=COLLECTION", requires = "base", value_parser = two_names)]
    each: Vec<(String, String)>,
    /// With --base: count keys, or these first columns of them, that several base rows hold
    #[arg(long, value_name = "COLUMNS", requires = "base", num_args = 0..=1, require_equals = true, value_delimiter = ',')]
    unique: Option<Vec<String>>,
    /// With --base: many base rows may give one row, so check only that it is there
    #[arg(long, requires = "base", conflicts_with = "unique")]
    shared: bool,
    /// With --base: a row lives no longer than this after its base row was written
    #[arg(long, value_name = "TIME", requires = "base", value_parser = humantime::parse_duration)]
    ttl: Option<Duration>,
    /// With --base: only base rows that pass this WHERE clause have rows, such as "enabled = true"
    #[arg(long, value_name = "CQL", requires = "base")]
    filter: Option<String>,
}

impl Pair {
    /// `None` without `--base`.
    pub fn base_and_mapping(self) -> Option<(String, Mapping)> {
        let Self { base, rename, each, unique, shared, ttl, filter } = self;
        let mapping =
            rename.into_iter().fold(Mapping::new(), |mapping, (source, column)| mapping.rename(source, column));
        let mapping = each.into_iter().fold(mapping, |mapping, (column, collection)| mapping.each(column, collection));
        let mapping = if shared { mapping.shared() } else { mapping };
        Some((base?, set(set(set(mapping, unique, Mapping::unique), ttl, Mapping::ttl), filter, Mapping::filter)))
    }
}

#[derive(Clone, Debug, Args)]
pub struct Repair {
    #[command(flatten)]
    pub target: Target,
    /// Report what it would mend, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Also delete the rows of shared views that no base row needs
    #[arg(long)]
    pub prune: bool,
    #[command(flatten)]
    pub scan: Scan,
}

#[derive(Clone, Debug, Args)]
pub struct Watch {
    #[command(flatten)]
    pub target: Target,
    /// Also mend what it finds in the views that viewkeep keeps
    #[arg(long, conflicts_with = "base")]
    pub repair: bool,
    /// The most rows to check in a second [default: 1000]
    #[arg(long, value_name = "ROWS", value_parser = rate())]
    pub rate: Option<u32>,
    /// The least time from one pass over a view to the next [default: 1m]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub interval: Option<Duration>,
    /// Serve Prometheus metrics here, at /metrics, with no login
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:9842")]
    pub listen: SocketAddr,
    /// Serve no metrics
    #[arg(long, conflicts_with = "listen")]
    pub no_listen: bool,
    #[command(flatten)]
    pub pair: Pair,
    /// How many token ranges to work on at once [default: 4]
    #[arg(long, value_name = "RANGES", value_parser = parallelism())]
    pub parallelism: Option<usize>,
    /// How long a difference must last before it counts [default: 2s]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub settle_time: Option<Duration>,
    /// The most examples to show of each kind, for each stretch of rows [default: 10]
    #[arg(long, value_name = "COUNT")]
    pub examples: Option<usize>,
}

#[derive(Clone, Debug, Args)]
pub struct Removal {
    /// The view
    pub view: String,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Clone, Copy, Debug, Args)]
pub struct Consent {
    /// Do not ask first
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(Clone, Copy, Debug, Args)]
pub struct Build {
    /// Slow down while writes take longer than this [default: 100ms]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub max_latency: Option<Duration>,
    #[command(flatten)]
    pub scan: Scan,
}

/// What every job that scans a table takes. The defaults are the library's.
#[derive(Clone, Copy, Debug, Args)]
#[command(about = None, long_about = None)]
pub struct Scan {
    /// The most rows to scan in a second [default: no limit]
    #[arg(long, value_name = "ROWS", value_parser = rate())]
    rate: Option<u32>,
    /// How many token ranges to work on at once [default: 4]
    #[arg(long, value_name = "RANGES", value_parser = parallelism())]
    parallelism: Option<usize>,
    /// How long a difference must last before it counts [default: 2s]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    settle_time: Option<Duration>,
    /// The most examples to show, for each view and kind [default: 10]
    #[arg(long, value_name = "COUNT")]
    examples: Option<usize>,
}

impl Scan {
    pub fn apply<Report, Kind>(self, job: Job<Report, Kind>) -> Job<Report, Kind> {
        let job = set(job, self.rate, Job::rate);
        let job = set(job, self.parallelism, Job::parallelism);
        let job = set(job, self.settle_time, Job::settle_time);
        set(job, self.examples, Job::examples)
    }
}

/// Calls a builder's method if the option was given.
pub fn set<Builder, T>(builder: Builder, option: Option<T>, method: impl FnOnce(Builder, T) -> Builder) -> Builder {
    match option {
        Some(value) => method(builder, value),
        None => builder,
    }
}

fn rate() -> impl TypedValueParser<Value = u32> {
    value_parser!(u32).range(1..)
}

fn parallelism() -> impl TypedValueParser<Value = usize> {
    value_parser!(u16).range(1..=256).map(usize::from)
}

fn two_names(text: &str) -> Result<(String, String), &'static str> {
    let names = text.split_once('=').filter(|(left, right)| !left.is_empty() && !right.is_empty());
    names.map(|(left, right)| (left.into(), right.into())).ok_or("give two column names with `=` between them")
}

fn share(text: &str) -> Result<f64, &'static str> {
    let share = match text.strip_suffix('%') {
        Some(percent) => percent.parse().map(|percent: f64| percent / 100.0),
        None => text.parse(),
    };
    share.ok().filter(|share| *share > 0.0 && *share <= 1.0).ok_or("give a share above 0 and up to 1, or 100%")
}
