//! The real runtime on virtual time, over a cluster in memory that fails in every way that Cassandra can.
//! `docs/testing.md` says how to run it.

// The machinery.
mod cluster;
mod fate;
mod linearizable;
mod link;
mod process;
mod row;
mod tables;
mod trace;
mod views;
mod world;

// The scenarios.
mod builds;
mod bulk;
mod existing;
mod expiry;
mod follow_up_builds;
mod follow_up_traps;
mod follow_ups;
mod immutable;
mod lacked_views;
mod large_writes;
mod load;
mod lookups;
mod random;
mod rivals;
mod seeds;
mod shared_rounds;
mod traps;
mod unique;
