//! The ways in which a database is reached, and one that goes back in time.

use std::{net::TcpListener, process::Stdio};

use gateway_tests::{Cluster, Database, Home, assert_contains, until};
use serde_json::json;
use tokio::{net::TcpStream, process::Command};

use super::{post_until_acknowledged, test_gateway};

#[tokio::test]
#[ignore = "needs PostgreSQL: make test-all"]
async fn a_node_talks_to_its_database_over_tls_and_checks_its_certificate() {
    let (database, folder) = (Database::create().await, std::env::var("TEST_DATABASE_FOLDER").unwrap());
    let (gateway, url) = (test_gateway("").await, format!("{}?sslmode=verify-full", database.url));
    gateway.config(&format!("store.url = '{url}'"));
    gateway.home.run(&["outbox", "list"]).await.assert_failed(1, &["certificate"]);

    let server = gateway
        .config(&format!("store.url = '{url}&sslrootcert={folder}/certificate.pem'"))
        .home
        .serve()
        .await;
    post_until_acknowledged(&server, "hello").await;
    assert_eq!(gateway.delivered(1).await, ["ada: re: hello"]);
    let are_encrypted = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
        WHERE datname = current_database() AND backend_type = 'client backend'";
    assert_eq!(database.query(are_encrypted).await, "t");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: make test-all"]
async fn a_pooler_that_shares_sessions_is_named() {
    for ignored_parameters in ["", "extra_float_digits"] {
        let (database, home) = (Database::create().await, Home::default());
        let (mut url, port) =
            (database.url.clone(), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());
        let settings = format!(
            "[databases]\n* = host=127.0.0.1 port={} user=gateway password={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\n\
             ignore_startup_parameters = {ignored_parameters}\n",
            url.port().unwrap(),
            url.password().unwrap()
        );
        // It refuses to run as root, and reads its settings before it changes user.
        let as_other_user = if rustix::process::getuid().is_root() { &["--user", "nobody"][..] } else { &[] };
        std::fs::write(home.outside("pooler.ini"), settings).unwrap();
        let mut pooler = Command::new("pgbouncer");
        pooler.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
        pooler.args(as_other_user).arg(home.outside("pooler.ini")).stderr(Stdio::null()).kill_on_drop(true);
        let _pooler = pooler.spawn().expect("try: apt-get install pgbouncer");
        until("the pooler", async || TcpStream::connect(("127.0.0.1", port)).await.is_ok()).await;

        url.set_port(Some(port)).unwrap();
        let refusal =
            home.config(&format!("store.url = '{url}'")).run(&["serve", "--listen", "127.0.0.1:0"]).await;
        refusal.assert_failed(1, &["PgBouncer", "`store.url`"]);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: make test-all"]
async fn nodes_follow_a_database_that_is_restored_to_an_earlier_state() {
    let cluster = Cluster::new(test_gateway("").await, 2).await;
    let (servers, database) = (cluster.serve::<2>().await, &cluster.database);
    database
        .query("CREATE TABLE files_then AS TABLE shared_files; CREATE TABLE cluster_then AS TABLE cluster")
        .await;
    cluster.home(0).ok(&["agent", "add", "later"]).await;
    let token = cluster.home(0).ok(&["token", "add", "later"]).await;

    let restore = "DELETE FROM tokens; DELETE FROM shared_files; INSERT INTO shared_files TABLE files_then;
        UPDATE cluster SET revision = (SELECT revision FROM cluster_then)";
    database.query(restore).await;
    for (node, server) in servers.iter().enumerate() {
        until("the token to be forgotten", async || {
            super::post_as(&token, server, "/v1/tools/pay", json!({"args": {"amount": 1}})).await.status
                == 401
        })
        .await;
        until("the earlier config", async || !cluster.home(node).read("gateway.toml").contains("later"))
            .await;
    }
    cluster.home(1).ok(&["agent", "add", "after"]).await;
    assert_contains(&cluster.home(0).read("gateway.toml"), &["after"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: make test-all"]
async fn a_cluster_prunes_once_an_hour_however_often_its_nodes_start() {
    let cluster = Cluster::new(test_gateway("").await, 2).await;
    let pruned_at = "SELECT value FROM properties WHERE name = 'pruned_at'";
    let [first] = cluster.serve().await;
    until("the first pruning", async || !cluster.database.query(pruned_at).await.is_empty()).await;
    first.stop().await;

    // The hour ends while the next node runs.
    let age = "UPDATE properties SET value = value::bigint - 3595000 WHERE name = 'pruned_at'";
    cluster.database.query(age).await;
    let (earlier, _second) = (cluster.database.query(pruned_at).await, cluster.home(1).serve().await);
    until("the next pruning", async || cluster.database.query(pruned_at).await != earlier).await;
    let [earlier, later] =
        [earlier, cluster.database.query(pruned_at).await].map(|it| it.parse::<i64>().unwrap());
    assert!(later - earlier >= 3_600_000, "{earlier} and {later}");
}
