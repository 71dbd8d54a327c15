//! The command as its users meet it: the real binary, and the embedded one, on a real node.

mod audit;
mod datacenters;
mod existing;
mod follow_ups;
mod import;
mod import_follow_ups;
mod life;
mod lookups;
mod mapped;
mod moving;
mod secured;
mod support;
mod terminal;
mod timings;
mod tutorial;
mod usage;
mod watch;
