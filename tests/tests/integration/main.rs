//! viewkeep against a real Cassandra.
mod codecs;
mod columns;
mod memory;
mod native_rules;
mod native_twin;
mod plain;
mod races;
mod reads;
mod recipes;
mod server;
mod stores;
mod upkeep;
mod values;
mod wire;
mod writes;
