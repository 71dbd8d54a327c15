//! What the server under test is.

use scylla::client::session::Session;

/// Cassandra 4.1 has no stamps for unfrozen columns, counts fewer bytes for a cell, and takes shorter keys.
pub async fn is_cassandra_5(session: &Session) -> bool {
    let result = session.query_unpaged("SELECT release_version FROM system.local", ()).await;
    result.unwrap().into_rows_result().unwrap().single_row::<(String,)>().unwrap().0.starts_with("5.")
}
