//! Rows whose slot holds the mark of an older release, or the claim of a writer that died.

use std::{collections::BTreeSet, time::Duration};

use serde_json::json;
use viewkeep::MaterializedView;

use super::ttls::ttl;
use crate::plain::Plain;

#[derive(MaterializedView, Debug)]
#[table(users, key(id))]
#[view(by_reset, key(reset, id))]
struct User {
    id: i32,
    name: Option<String>,
    reset: Option<String>,
}

/// Cuts a mark with no expiry, deleted keys or owner down to the fields that the release writes.
async fn make_mark_the_releases(plain: &Plain) {
    let row = plain.select("part, slot, mark, WRITETIME(mark) AS at FROM viewkeep_claims_users").await.remove(0);
    let [part, slot, mark] = ["part", "slot", "mark"].map(|column| row[column].as_str().unwrap());
    let varint = |at: usize| (at..).step_by(2).find(|&at| mark.as_bytes()[at] < b'8').unwrap() + 2;
    let end = varint(varint(varint(2 + 2 + 16) + 16)) + 16;
    assert_eq!(&mark[end..end + 6], "000000");
    let (at, mark) = (row["at"].as_i64().unwrap() + 1, &mark[..end + 6]);
    let key = format!("part = {part} AND slot = {slot}");
    plain.run(format!("UPDATE viewkeep_claims_users USING TIMESTAMP {at} SET mark = {mark} WHERE {key}")).await;
}

#[tokio::test]
async fn a_token_keeps_its_expiry_after_the_release_cleared_another_column() {
    let plain = Plain::new().await;
    let users = plain.deploy::<User>().await;
    plain.run("INSERT INTO users (id, name) VALUES (1, 'n')").await;
    plain.run("UPDATE users USING TTL 2000 SET reset = 'r' WHERE id = 1").await;
    // The release writes the same to the base: a lasting marker and one null.
    users.update(1, |user| user.name = None).await.unwrap();
    make_mark_the_releases(&plain).await;
    assert_eq!(ttl(&plain, "reset", "users").await, 2000);

    plain.deploy::<User>().await.update(1, |user| user.name = Some("m".into())).await.unwrap();
    assert_eq!(ttl(&plain, "reset", "users").await, 2000);
}

/// Leaves the claim of the last write to row 1 pending, as if its process had died before the mark.
async fn lose_mark(plain: &Plain, table: &str) {
    let claims = format!("viewkeep_claims_{table}");
    // The table may also hold pages of a journal, so the slot of row 1 is named.
    let slot = "part = intAsBlob(1) AND slot = 0x00";
    let row = plain.select(format!("WRITETIME(mark) AS at FROM {claims} WHERE {slot}")).await.remove(0);
    plain.run(format!("DELETE mark FROM {claims} USING TIMESTAMP {} WHERE {slot}", row["at"])).await;
}

#[derive(MaterializedView, Debug)]
#[table(documents, key(id))]
#[view(by_author, key(author, id))]
struct Document {
    id: i32,
    author: String,
    title: String,
    body: String,
    locked_by: Option<String>,
}

#[tokio::test]
async fn a_row_that_is_larger_than_a_batch_is_not_stuck() {
    let plain = Plain::new().await;
    let documents = plain.deploy::<Document>().await;
    let body = "x".repeat(200_000);
    plain.run(format!("INSERT INTO documents (id, author, title, body) VALUES (1, 'a', 't', '{body}')")).await;
    let retitle = async |title: &str| {
        documents.update(1, |document| document.title = title.into()).await.unwrap();
        for table in ["documents", "documents_by_author"] {
            let rows = plain.select(format!("title, body, locked_by FROM {table}")).await;
            let found = json!(rows).to_string().replace(&body, "the body");
            assert!(rows == [json!({"title": title, "body": body, "locked_by": null})], "{table}, {title}: {found}");
        }
    };
    documents.repair().settle_time(Duration::ZERO).await.unwrap();
    lose_mark(&plain, "documents").await;
    plain.run("TRUNCATE documents_by_author").await;
    retitle("after a repair that died").await;
    lose_mark(&plain, "documents").await;
    retitle("after an update that died").await;

    plain.run("UPDATE documents USING TTL 3 SET locked_by = 'l' WHERE id = 1").await;
    documents.update(1, |document| document.title = "locked".into()).await.unwrap();
    tokio::time::sleep(Duration::from_secs(5)).await;
    retitle("after a cell has expired").await;
}

#[derive(MaterializedView, Debug)]
#[table(phones, key(id))]
#[view(by_name, key(name, id), select())]
struct Phone {
    id: i32,
    name: Option<String>,
    #[column(unfrozen)]
    tags: BTreeSet<String>,
}

#[tokio::test]
async fn a_takeover_keeps_lasting_elements_and_a_tokens_expiry() {
    let plain = Plain::new().await;
    let phones = plain.deploy::<Phone>().await;
    plain.run("INSERT INTO phones (id, tags) VALUES (1, {'lasts'})").await;
    plain.run("UPDATE phones USING TTL 5 SET name = 'n' WHERE id = 1").await;
    let began = tokio::time::Instant::now();
    for name in ["m", "o"] {
        phones.update(1, |phone| phone.name = Some(name.into())).await.unwrap();
        lose_mark(&plain, "phones").await;
    }
    tokio::time::sleep_until(began + Duration::from_secs(8)).await;
    assert_eq!(plain.select("name, tags FROM phones").await, [json!({"name": null, "tags": ["lasts"]})]);
    assert!(plain.select("id FROM phones_by_name").await.is_empty());
}
