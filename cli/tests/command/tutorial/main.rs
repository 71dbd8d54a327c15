mod release_1;
mod release_2;
mod release_3;

use std::sync::Arc;

use viewkeep::{Keyspace, scylla::client::session::Session};
use viewkeep_testkit::Cassandra;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[tokio::main]
async fn main() -> Result<()> {
    // It finds the node in VIEWKEEP_NODES. A service builds its own `scylla` session instead.
    let cassandra = Cassandra::start().await?;
    let session = cassandra.session().await?;
    cassandra.create_keyspace(&session, "tutorial").await?;

    let args: Vec<String> = std::env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    println!("{}", run(session, "tutorial", &args, tokio::signal::ctrl_c()).await?);
    Ok(())
}

pub async fn run(session: Arc<Session>, name: &str, args: &[&str], stop: impl Future) -> Result<String> {
    let keyspace = Keyspace::new(session.clone(), name);
    let result = match args {
        ["fill"] => release_1::fill(&keyspace).await,
        ["serve"] => release_1::serve(&keyspace, stop).await,
        ["add-view"] => release_2::add_view(&keyspace).await,
        ["list", status] => release_2::list(&keyspace, status).await,
        ["add-total"] => release_3::add_total(&keyspace).await,
        ["buy"] => release_3::buy(&keyspace).await,
        ["cql", statement] => {
            session.use_keyspace(name, false).await?;
            session.query_unpaged(*statement, ()).await?;
            Ok("done".into())
        }
        _ => return Err("no such step".into()),
    };
    keyspace.close().await;
    Ok(result.unwrap_or_else(|error| format!("error: {error}")))
}
