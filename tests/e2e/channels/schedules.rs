//! Schedules and reminders.

use std::{
    collections::HashSet,
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    time::{Duration, SystemTime},
};

use gateway_tests::{
    Cluster, EntryPoint, Reply, TestClient, TestGateway, assert_contains, platforms::webhook, until,
};
use serde_json::json;

const EVERY_SECOND: &str =
    "schedules.tick = { every = '1s', text = 'Report', connection = 'main', to = 'boss' }";

#[tokio::test]
async fn a_good_one_shows_its_next_runs_and_a_bad_one_is_refused_with_its_cause() {
    let gateway = TestGateway::new(&["chat"]).await;
    let add = async |more: &[&str]| {
        gateway.home.run(&[&["schedule", "add", "daily", "--text", "Pay ${5}"], more].concat()).await
    };
    for (arguments, cause) in [
        (&["--cron", "61 * * * *"][..], "no cron pattern"),
        (&["--cron", "0 0 30 2 *"], "no such day"),
        (&["--every", "1h", "--timezone", "Mars/Olympus"], "Mars/Olympus"),
        (&["--every", "1h", "--agent", "clerc"], "clerk"),
        (&["--every", "1h", "--connection", "main"], "`to`"),
        (&["--every", "1h", "--connection", "mian", "--to", "1"], "main"),
        (&["--at", "2001-01-01T09:00"], "has passed"),
        (&[], "exactly one of"),
    ] {
        add(arguments).await.assert_failed(1, &[cause]);
    }
    let added =
        add(&["--cron", "30 8 * * *", "--timezone", "Asia/Tokyo", "--connection", "main", "--to", "-70"])
            .await;
    assert_eq!(added.stdout.matches("T08:30:00+09:00").count(), 3, "{added:?}");
    let listed = async |field: &str| gateway.home.json(&["schedule", "list"]).await[0][field].clone();
    assert_eq!([listed("agent").await, listed("conversation").await], [json!("clerk"), json!(null)]);

    assert_contains(&gateway.home.ok(&["schedule", "run", "daily"]).await, &["once a gateway serves"]);
    let _server = gateway.home.serve().await;
    assert_eq!(gateway.delivered(1).await[0], "-70: re: Pay ${5}");
    assert_eq!(listed("conversation").await, "main:-70");
    gateway.home.ok(&["schedule", "add", "daily", "--connection", ""]).await;
    assert_eq!([listed("connection").await, listed("to").await], [json!(null), json!(null)]);
    gateway.home.ok(&["schedule", "remove", "daily"]).await;
    assert_eq!(gateway.home.json(&["schedule", "list"]).await, json!([]));
}

#[tokio::test]
async fn runs_that_were_missed_collapse_into_one() {
    let gateway = TestGateway::new(&["chat"]).await;
    gateway.config(&EVERY_SECOND.replace("1s", "2s")).home.ok(&["schedule", "list"]).await;
    let stopped = SystemTime::now();
    until("three runs to be missed", async || stopped.elapsed().unwrap() > Duration::from_secs(6)).await;

    let started = SystemTime::now();
    let server = gateway.home.serve().await;
    gateway.delivered(1).await;
    server.stop().await;
    let due_since = started.elapsed().unwrap().as_secs() as usize / 2 + 1;
    assert!(gateway.model.requests().len() <= 1 + due_since);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: make test-all"]
async fn each_run_is_answered_once_while_three_nodes_are_killed_in_turn() {
    let (gateway, callback, answers) =
        (TestGateway::new(&[]).await, webhook::start().await, AtomicUsize::new(0));
    gateway.model.set_responder(move |_| Some(Reply::text(&answers.fetch_add(1, SeqCst).to_string())));
    gateway.config(
        &(webhook::config(&callback)
            + "limits.turns_per_minute = 1000\n"
            + &EVERY_SECOND.replace("main", "hook")),
    );
    let cluster = Cluster::new(gateway, 3).await;
    let mut servers = Vec::from(cluster.serve::<3>().await);
    for node in 0..3 {
        callback.delivered(callback.count() + 2).await;
        servers.remove(0).kill().await;
        servers.push(cluster.home(node).serve().await);
    }
    callback.delivered(callback.count() + 2).await;
    cluster.home(0).ok(&["schedule", "remove", "tick"]).await;

    let count = async |query: &str| cluster.database.query(query).await.parse::<usize>().unwrap();
    until("the queues to empty", async || {
        count("SELECT COUNT(*) FROM mail WHERE state <> 'done'").await == 0
    })
    .await;
    let runs = count("SELECT COUNT(DISTINCT key) FROM mail WHERE mailbox = 'inbox'").await;
    // A delivery that a kill has cut short is repeated under its key.
    let delivered = callback.delivered(0).await;
    let distinct = |field: &str| HashSet::<_>::from_iter(delivered.iter().map(|it| &it[field])).len();
    assert!(runs >= 6 && distinct("key") == runs && distinct("text") == runs, "{runs} runs: {delivered:?}");
}

#[tokio::test]
async fn a_reminder_goes_to_whoever_asked_even_after_a_restart_and_there_is_a_limit() {
    let gateway = TestGateway::new(&["chat"]).await;
    let server = gateway.config("agents.clerk.tools = ['remind']\nlimits.reminders = 2").home.serve().await;
    let ada = TestClient::new(&gateway.home, &server);
    let bob = TestClient { sender: "bob", ..ada.clone() };
    let remind = async |client: &TestClient<'_>, chat, when: &str| {
        client
            .call(EntryPoint::Webhook, chat, "remind", json!({"text": "Tea", "when": when, "to": "bob"}))
            .await
    };
    assert_contains(&remind(&ada, "ada", "2001-01-01T09:00").await, &["within the next year"]);
    assert_contains(&remind(&ada, "ada", "in 3 days").await, &["Reminder 1 is set"]);
    assert_contains(&remind(&ada, "ada", "1h").await, &["Reminder 2 is set"]);
    assert_contains(&remind(&ada, "ada", "1h").await, &["which is the limit"]);
    assert_contains(
        &bob.call(EntryPoint::Webhook, "bob", "cancel_reminder", json!({"id": 1})).await,
        &["no reminder"],
    );
    assert_eq!(bob.call(EntryPoint::Webhook, "bob", "list_reminders", json!({})).await, "There are none.");
    assert_eq!(ada.call(EntryPoint::Webhook, "ada", "cancel_reminder", json!({"id": 1})).await, "Cancelled.");
    assert_contains(
        &ada.call(EntryPoint::Message, "s", "remind", json!({"text": "a", "when": "1h"})).await,
        &["chat app"],
    );

    remind(&ada, "ada", "2s").await;
    server.stop().await;
    let _server = gateway.home.serve().await;
    assert_eq!(gateway.delivered(9).await[8], "ada: Tea");
}
