//! `docs/tutorial.md`, followed command by command. Each must print what the page shows, and plain CQL checks the tables.

#[path = "tutorial/main.rs"]
#[allow(dead_code, reason = "the test calls `run` in the place of `main`, with a keyspace of its own")]
mod program;

use std::{collections::VecDeque, future::pending, time::Duration};

use tokio::sync::oneshot;

use crate::support::Site;

const PAGE: &str = include_str!("../../../docs/tutorial.md");

const COLUMNS: &str = "id, customer, status, cents";

fn blocks(language: &str) -> Vec<&'static str> {
    PAGE.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split("```").next().unwrap()).collect()
}

/// Someone who types the page's commands in order.
struct Reader<'a> {
    site: &'a Site,
    /// The commands still to type, each with its output.
    commands: VecDeque<(&'static str, &'static str)>,
}

impl<'a> Reader<'a> {
    fn new(site: &'a Site) -> Self {
        let commands = blocks("console").into_iter().flat_map(|block| block.split("$ ").skip(1));
        Self { site, commands: commands.map(|text| text.split_once('\n').unwrap()).collect() }
    }

    /// Types commands, up to and including the next that starts with `last`.
    async fn follow_through(&mut self, last: &str) {
        loop {
            let (command, shown) = self.commands.pop_front().unwrap_or_else(|| panic!("the page has no `{last}`"));
            let printed = match command.split_once(' ') {
                Some(("viewkeep", args)) => self.site.viewkeep(args).await.out,
                _ => step(self.site, command, pending::<()>()).await,
            };
            assert_eq!(lines(&printed), lines(shown), "`{command}`");
            if command.starts_with(last) {
                return;
            }
        }
    }
}

async fn step(site: &Site, command: &str, stop: impl Future) -> String {
    let args = command.strip_prefix("cargo run -q -- ").unwrap_or_else(|| panic!("cannot run `{command}`"));
    let args: Vec<_> = args.splitn(2, ' ').map(|arg| arg.trim_matches('"')).collect();
    program::run(site.0.session.clone(), &site.0.name, &args, stop).await.unwrap()
}

async fn selects(site: &Site, what: &str, json: &[&str]) -> bool {
    let query = format!("SELECT JSON {what}");
    let rows = site.0.session.query_unpaged(query, ()).await.unwrap().into_rows_result().unwrap();
    rows.rows::<(&str,)>().unwrap().map(|row| row.unwrap().0).eq(json.iter().copied())
}

/// A writer's name has a process id and a host in it, and a check gives its examples in any order.
fn lines(output: &str) -> Vec<&str> {
    let mut lines: Vec<_> =
        output.lines().map(|line| if line.starts_with("  writer ") { "  writer" } else { line }).collect();
    lines.chunk_by_mut(|a, b| a.starts_with("  ") && b.starts_with("  ")).for_each(<[_]>::sort_unstable);
    lines
}

#[test]
fn the_page_shows_these_files() {
    let files = [
        include_str!("tutorial/release_1.rs"),
        include_str!("tutorial/release_2.rs"),
        include_str!("tutorial/release_3.rs"),
        include_str!("tutorial/main.rs"),
    ];
    assert_eq!(blocks("rust"), files, "copy the changed file into docs/tutorial.md");
}

#[tokio::test]
async fn every_command_prints_what_the_page_shows() {
    let site = Site::new().await;
    let mut reader = Reader::new(&site);
    reader.follow_through("cargo run -q -- fill").await;

    let (serve, _) = reader.commands.pop_front().unwrap();
    let (ctrl_c, stop) = oneshot::channel::<()>();
    let (served, ()) = tokio::join!(step(&site, serve, stop), async {
        while selects(&site, "status FROM orders WHERE id = 4", &[r#"{"status": "open"}"#]).await {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        reader.follow_through("viewkeep backfill").await;
        reader.follow_through("cargo run -q -- list open").await;
        drop(ctrl_c);
    });
    assert_eq!(served, "shipped order 4");
    assert!(selects(&site, "id FROM orders_by_status WHERE status = 'shipped'", &[r#"{"id": 4}"#]).await);
    assert_eq!(site.same_rows(COLUMNS, "orders", "orders_by_status").await, 4);

    reader.follow_through("viewkeep verify --replay-time").await;
    let stale = [r#"{"id": 1, "cents": 450}"#, r#"{"id": 2, "cents": 1200}"#, r#"{"id": 3, "cents": 1}"#];
    assert!(selects(&site, "id, cents FROM orders_by_status WHERE status = 'open'", &stale).await);
    reader.follow_through("viewkeep repair").await;
    assert_eq!(site.same_rows(COLUMNS, "orders", "orders_by_status").await, 4);

    reader.follow_through("viewkeep backfill").await;
    reader.follow_through("viewkeep verify").await;
    for (customer, figures) in [("ada", r#"{"orders": 3, "spent": 2000}"#), ("bob", r#"{"orders": 2, "spent": 1250}"#)]
    {
        let total = format!("orders, spent FROM orders_per_customer WHERE customer = '{customer}'");
        assert!(selects(&site, &total, &[figures]).await, "{customer}");
    }
    assert_eq!(site.same_rows(COLUMNS, "orders", "orders_by_status").await, 5);
    assert_eq!(reader.commands, []);
}
