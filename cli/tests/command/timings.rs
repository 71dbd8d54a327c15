//! The figures in `docs/performance.md`.

use std::time::Instant;

use viewkeep_cli::Models;

use crate::support::{
    Site,
    users::{self, User},
};

#[tokio::test]
#[ignore = "a measurement that takes minutes"]
async fn each_subcommand_on_a_small_and_a_large_keyspace() {
    for (rows, tables) in [(1_000, 1), (100_000, 100)] {
        println!("{rows} rows, {tables} tables");
        let site = Site::new().await;
        users::create(&site, rows).await;
        let columns: String = (0..20).map(|column| format!(", c{column} text")).collect();
        for table in 1..tables {
            site.cql(&format!("CREATE TABLE t{table} (id int PRIMARY KEY{columns})")).await;
        }
        site.cql("CREATE TABLE users_by_email (email text, id int, name text, PRIMARY KEY (email, id))").await;
        let time = async |args: &str| {
            let start = Instant::now();
            let ran = match args {
                "sync" => site.embedded(&Models::new().with::<User>(), args).await,
                _ => site.viewkeep(args).await,
            };
            println!("  {args:24} {:6.2} s", start.elapsed().as_secs_f64());
            ran.exits(0);
        };
        // One row, so that there is a table to adopt.
        site.cql("INSERT INTO users_by_email (email, id, name) VALUES ('0@x', 0, 'n0')").await;
        for args in ["sync", "adopt by_email --yes", "retire by_email --yes", "drop by_email --yes", "sync", "backfill"]
        {
            time(args).await;
        }
        for args in ["status", "describe", "diagram", "import", "verify", "verify --sample 1%"] {
            time(args).await;
        }
        site.cql_for_each(0..rows / 100, |id| format!("DELETE FROM users_by_email WHERE email = '{id}@x'")).await;
        time("repair").await;
        time("rebuild by_email --yes").await;
        assert_eq!(site.same_rows("id, email, name", "users", "users_by_email").await, rows as usize);
    }
}
