//! Sync, the catalog, and the life of a view: on virtual time in memory, and on the real node.

mod builds;
mod catalog;
mod deploys;
mod models;
mod node;
mod node_audits;
mod node_builds;
mod node_sync;
mod repairs;
mod scale;
mod sync;
mod world;

/// Asserts that the operation failed with a message that holds `part`.
#[track_caller]
fn assert_fails<T>(result: viewkeep::Result<T>, part: &str) {
    let message = result.map(drop).expect_err("it should fail").to_string();
    assert!(message.contains(part), "`{message}` does not say `{part}`");
}
