//! Nodes with guardrails on. They bind only ordinary roles, so the nodes have passwords.

use std::{sync::Arc, time::Duration};

use scylla::client::session::Session;
use tokio::time::{Instant, sleep};
use viewkeep::{Consistency, Keyspace, MaterializedView, upkeep::WatchEvent};
use viewkeep_testkit::Cassandra;

use super::{assert_refused, rows, run};
use crate::server::own_node;

#[derive(MaterializedView, Clone)]
#[table(users, key(id))]
#[view(by_team, key(team, id))]
#[view(in_partition, key(id, team))]
#[view(by_handle, key(handle), extended, unique, select())]
struct User {
    id: i32,
    team: String,
    handle: String,
}

#[derive(MaterializedView)]
#[table(spans, key(id), immutable)]
#[view(by_service, key(service, id))]
struct Span {
    id: i32,
    service: String,
}

#[derive(MaterializedView)]
#[table(orders, key(id))]
#[total(per_customer, key(customer), count(orders))]
struct Order {
    id: i32,
    customer: i32,
}

/// The node, with sessions of a superuser and of an ordinary role that may do anything in the keyspace `app`.
async fn start(settings: &[(&str, &str)]) -> (Cassandra, Arc<Session>, Arc<Session>) {
    let builder = own_node()
        .yaml("authenticator", "PasswordAuthenticator")
        .yaml("authorizer", "CassandraAuthorizer")
        .jvm_option("-Dcassandra.superuser_setup_delay_ms=0")
        .jvm_option("-Dcassandra.auth_bcrypt_gensalt_log2_rounds=4");
    let node = settings.iter().fold(builder, |builder, (key, value)| builder.yaml(*key, *value)).start().await.unwrap();
    let deadline = Instant::now() + Duration::from_secs(60);
    let login = async |role: &str| loop {
        match node.session_builder().user(role, role).build().await {
            // The node creates its first role in the background.
            Err(_) if Instant::now() < deadline => sleep(Duration::from_millis(200)).await,
            session => return Arc::new(session.unwrap()),
        }
    };
    let admin = login("cassandra").await;
    node.create_keyspace(&admin, "app").await.unwrap();
    admin.use_keyspace("app", false).await.unwrap();
    run(&admin, "CREATE ROLE app WITH LOGIN = true AND PASSWORD = 'app';\nGRANT ALL ON KEYSPACE app TO app").await;
    let app = login("app").await;
    (node, admin, app)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "starts a node of its own"]
async fn it_builds_writes_reads_and_repairs_under_guardrails() {
    let (node, admin, app) = start(&[
        ("partition_keys_in_select_fail_threshold", "2"),
        ("in_select_cartesian_product_fail_threshold", "2"),
        ("page_size_fail_threshold", "40"),
        ("minimum_timestamp_fail_threshold", "1h"),
        ("maximum_timestamp_fail_threshold", "1h"),
        ("table_properties_disallowed", "[gc_grace_seconds]"),
        ("read_consistency_levels_disallowed", "[ALL, TWO]"),
        ("write_consistency_levels_disallowed", "[ALL, ANY, ONE]"),
        ("read_before_write_list_operations_enabled", "false"),
        ("allow_filtering_enabled", "false"),
    ])
    .await;
    let tables = "CREATE TABLE users (id int PRIMARY KEY, team text, handle text);
        CREATE TABLE spans (id int PRIMARY KEY, service text)";
    run(&admin, tables).await;
    for id in 0..100 {
        let old = format!(
            "INSERT INTO users (id, team, handle) VALUES ({id}, 'team {}', 'h{id}') USING TIMESTAMP 1000;
            INSERT INTO spans (id, service) VALUES ({id}, 's{id}') USING TIMESTAMP 1000",
            id / 98
        );
        run(&admin, &old).await;
    }
    for (cql, guardrail) in [
        ("SELECT id FROM app.users WHERE id IN (1, 2, 3)", "Guardrail"),
        ("DELETE FROM app.users USING TIMESTAMP 5 WHERE id = 1", "minimum_timestamp"),
    ] {
        let error = app.query_unpaged(cql, ()).await.unwrap_err().to_string();
        assert!(error.contains(guardrail), "{error}");
    }

    let brief = Duration::from_secs(2);
    let keyspace = Keyspace::builder(app, "app").replay_time(brief).max_clock_skew(brief).build();
    keyspace.sync::<User>().await.unwrap();
    keyspace.sync::<Span>().await.unwrap();
    assert!(keyspace.plan_sync::<User>().await.unwrap().is_empty());
    let (users, spans) = (keyspace.table::<User>().await.unwrap(), keyspace.table::<Span>().await.unwrap());
    assert_eq!(users.backfill().await.unwrap().views.len(), 3);
    assert_eq!(spans.backfill().await.unwrap().views.len(), 1);
    assert_eq!(rows(&admin, "SELECT id, service FROM spans_by_service").await.len(), 100);

    let moves = (0..100).map(|id| users.update(id, |user| user.team = "all".into()).into_future());
    futures::future::try_join_all(moves).await.unwrap();
    users.update(0, |user| user.handle = "zero".into()).await.unwrap();
    users.delete(1).await.unwrap();
    assert_eq!(users.by_team("all").all().await.unwrap().len(), 99);
    assert_eq!(users.get_many(0..100).await.unwrap().into_iter().flatten().count(), 99);
    run(&admin, "UPDATE users SET team = 'other' WHERE id = 7").await;
    assert!(users.repair().await.unwrap().has_drift());
    assert!(users.verify().await.unwrap().is_clean());
    for (view, columns) in
        [("by_team", "id, team, handle"), ("in_partition", "id, team, handle"), ("by_handle", "id, handle")]
    {
        let base = rows(&admin, &format!("SELECT {columns} FROM users")).await;
        assert_eq!(
            (base.len(), rows(&admin, &format!("SELECT {columns} FROM users_{view}")).await),
            (99, base),
            "{view}"
        );
    }

    keyspace.sync::<Order>().await.unwrap();
    let orders = keyspace.table::<Order>().await.unwrap();
    // Alone, its entry in the journal goes as a plain statement, which the guardrails look at more closely than a batch.
    orders.put(&Order { id: -1, customer: 7 }).await.unwrap();
    // By then the journal has had to delete its first page.
    sleep(Duration::from_secs(25)).await;
    let many: Vec<_> = (0..100).map(|id| Order { id, customer: 7 }).collect();
    futures::future::try_join_all(many.iter().map(|order| orders.put(order).into_future())).await.unwrap();
    keyspace.finish_follow_ups().await.unwrap();
    assert_eq!(
        rows(&admin, "SELECT orders FROM orders_per_customer").await,
        rows(&admin, "SELECT count(*) FROM orders").await
    );

    run(&admin, "DELETE FROM users WHERE id = 8").await;
    let (ended, mut passes) = tokio::sync::mpsc::unbounded_channel();
    let watch = keyspace.watch().only("users_by_team").repair().on_event(move |event| match event {
        WatchEvent::PassEnded { counts, .. } => _ = ended.send(counts.repaired),
        WatchEvent::Failed { error, .. } => panic!("{error}"),
        _ => {}
    });
    let watch = tokio::spawn(watch.into_future());
    assert_eq!((passes.recv().await, rows(&admin, "SELECT id FROM users_by_team").await.len()), (Some(1), 98));
    keyspace.close().await;
    watch.await.unwrap().unwrap();
    let journals = "SELECT entry FROM viewkeep_catalog WHERE base = 'orders' AND section = 'journals'";
    assert_eq!(rows(&admin, journals).await.len(), 0);
    node.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "starts a node of its own"]
async fn forbidden_timestamps_and_transient_replicas_are_refused_by_name() {
    let settings = [
        ("user_timestamps_enabled", "false"),
        ("transient_replication_enabled", "true"),
        ("num_tokens", "1"),
        ("initial_token", "0"),
    ];
    let (node, admin, app) = start(&settings).await;
    let superuser = Keyspace::new(admin.clone(), "app");
    superuser.sync::<User>().await.unwrap();
    let user = User { id: 1, team: "a".into(), handle: "h".into() };
    superuser.table::<User>().await.unwrap().put(&user).await.unwrap();
    let ordinary = Keyspace::new(app, "app");
    assert_refused(ordinary.sync::<User>().await, "`user_timestamps_enabled`");
    assert_refused(ordinary.table::<User>().await, "`user_timestamps_enabled`");

    run(&admin, "CREATE KEYSPACE thin WITH replication = {'class': 'SimpleStrategy', 'replication_factor': '3/1'}")
        .await;
    assert_refused(Keyspace::new(admin, "thin").sync::<User>().await, "transient replicas (3/1)");
    node.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "starts a node of its own"]
async fn a_forbidden_consistency_is_refused_by_name() {
    let (node, admin, app) = start(&[("write_consistency_levels_disallowed", "[QUORUM]")]).await;
    Keyspace::new(admin, "app").sync::<User>().await.unwrap();
    assert_refused(Keyspace::new(app.clone(), "app").table::<User>().await, "`write_consistency_levels_disallowed`");
    let local = Keyspace::builder(app, "app").consistency(Consistency::LocalQuorum).build();
    let user = User { id: 1, team: "a".into(), handle: "h".into() };
    local.table::<User>().await.unwrap().put(&user).await.unwrap();
    node.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "starts a node of its own"]
async fn forbidding_the_drivers_own_reads_is_refused_by_name() {
    let (node, _, app) = start(&[("read_consistency_levels_disallowed", "[ONE]")]).await;
    assert_refused(Keyspace::new(app, "app").sync::<User>().await, "read_consistency_levels");
    node.stop().await;
}
