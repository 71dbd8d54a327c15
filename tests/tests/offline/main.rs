//! viewkeep with no server: declarations, values, and the store in memory.

#[path = "../support/mod.rs"]
mod support;

mod batches;
mod codecs;
mod compile_fail;
mod datacenters;
mod declarations;
mod follow_up_declarations;
mod group_commit;
mod manual;
mod many_tables;
mod memory_store;
mod refused_scans;
mod reports;
mod runtimes;
mod uneven_pages;
mod upkeep;
mod values;
