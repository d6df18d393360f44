//! One plugin, connection or request at its worst is held to its share.

use gateway_tests::{Answer, Server, TestGateway, assert_contains, repository, until};
use reqwest::Method;
use serde_json::{Value, json};

async fn with_bad_plugin(config: &str) -> (TestGateway, Server) {
    let gateway = TestGateway::new(&["chat"]).await;
    gateway
        .config(config)
        .home
        .copy(repository().join("tests/fixtures/bench/neighbour.py"), "plugins/bad.py");
    let server = gateway.home.serve().await;
    (gateway, server)
}

async fn metrics(server: &Server) -> String {
    server.request(Method::GET, "/metrics").send().await.unwrap().text().await.unwrap()
}

#[tokio::test]
async fn a_connection_whose_deliveries_hang_leaves_places_for_the_others() {
    let config = "connections.stuck.provider = 'stuck'\nlimits.turns = 8\nlimits.channel = '10m'";
    let (gateway, server) = with_bad_plugin(config).await;
    let messages = (0..12).map(|number| json!({"id": "1", "conversation": number.to_string(), "text": "hi"}));
    assert_eq!(server.post("/webhooks/default/stuck/stuck", messages.collect()).await.status, 200);
    let held_back = r#"gateway_connection_share_reached_total{connection="stuck",share="deliveries"}"#;
    until("it to reach its share", async || metrics(&server).await.contains(held_back)).await;

    server.send_message("ada", "1", "hello").await;
    assert_eq!(gateway.delivered(1).await, ["ada: re: hello"]);
    until("its share to hang", async || server.log().matches("hanging").count() == 6).await;

    let stop = json!([{"id": "2", "conversation": "0", "text": "/stop"}]);
    assert_eq!(server.post("/webhooks/default/stuck/stuck", stop).await.status, 200);
    let with_its_reply = r#"mailbox="outbox",state="pending"} 13"#;
    until("/stop to be carried out", async || metrics(&server).await.contains(with_its_reply)).await;
    server.kill().await;
}

#[tokio::test]
async fn storage_requests_and_log_lines_are_held_to_a_share_that_shows() {
    let (gateway, server) = with_bad_plugin("").await;
    assert_eq!(server.call("store", json!({"count": 100})).await.text(), "100");
    until("the log to reach its share", async || {
        server.call("shout", json!({"seconds": 0.5})).await;
        gateway.home.plugin("bad").await["shares_reached"]["log"].is_u64()
    })
    .await;
    assert_contains(&gateway.home.ok(&["plugin", "info", "bad"]).await, &["held back", "log (", "storage ("]);
    assert_contains(
        &metrics(&server).await,
        &[r#"gateway_plugin_share_reached_total{plugin="bad",share="storage"}"#],
    );
}

#[tokio::test]
async fn a_plugin_whose_data_folder_outgrows_its_limit_runs_again_only_once_there_is_room() {
    let gateway = TestGateway::new(&[]).await;
    let code =
        "@plugin.tool\ndef fill(size: int): return open(f'{plugin.data_dir}/big', 'wb').write(b'x' * size)";
    let server = gateway
        .plugin("hoard", code)
        .config("plugins.hoard.disk = '1MiB'\nlimits.restart_max = '200ms'")
        .home
        .serve()
        .await;
    server.call("fill", json!({"size": 2 << 20})).await;
    server.wait_for_log("raise that, or delete files in").await;
    let info = gateway.home.plugin("hoard").await;
    assert_contains(&info["last_exit"].to_string(), &["in its data folder", "`plugins.hoard.disk`"]);
    assert!(info["shares_reached"]["disk"].as_u64() >= Some(1), "{info}");

    server.stop().await;
    let server = gateway.home.serve().await;
    server.wait_for_log("raise that, or delete files in").await;

    std::fs::remove_file(gateway.home.path("data/hoard/big")).unwrap();
    until("it to run", async || server.call("fill", json!({"size": 1})).await.status == 200).await;
}

#[tokio::test]
async fn arguments_that_are_costly_to_check_are_refused_with_their_first_faults() {
    let (_gateway, server) = with_bad_plugin("").await;
    let wrong = format!(r#"{{"args":{{"items":[{}1]}}}}"#, "1,".repeat(200_000));
    let refusal = Answer::to(server.request(Method::POST, "/v1/tools/strings").body(wrong)).await;
    refusal.assert_error(400, "invalid_args", &["args/items/0", "args/items/4", "string"]);
    let names = |name: String| json!({"items": vec![Value::from(name); 60]});
    server.call("names", names("a".repeat(40) + "!")).await.assert_error(
        400,
        "invalid_args",
        &["args/items/0"],
    );
    assert_eq!(server.call("names", names("Ada Lovelace".into())).await.text(), "60");
    assert_eq!(server.call("strings", json!({"items": vec!["a"; 50_000]})).await.text(), "50000");
}

#[tokio::test]
async fn editing_a_limit_restarts_only_the_plugins_that_were_started_with_it() {
    let gateway = TestGateway::new(&["bank"]).await;
    let server = gateway.home.serve().await;
    let pid = gateway.home.plugin("bank").await["pid"].clone();
    gateway.config("limits.steps = 3\nlimits.ping_interval = '1s'\nlimits.in_flight = 1\nlimits.waiting = 0\nagents.marker = {}");
    until("the edit", async || gateway.home.ok(&["agent", "list"]).await.contains("marker")).await;
    gateway.set_flag("bank", "hold");
    let hold = async || while server.call("wait", json!({"flag": "hold"})).await.status != 200 {};
    let find_it_busy = async {
        gateway.wait_for_notes("bank", "calls", 1).await;
        until("the new limit", async || server.call("pay", json!({"amount": 1})).await.status != 200).await;
        gateway.clear_flag("bank", "hold");
    };
    tokio::join!(hold(), find_it_busy);
    assert_eq!(gateway.home.plugin("bank").await["pid"], pid);

    gateway.config("limits.frame = '1MiB'");
    gateway.wait_for_notes("bank", "starts", 2).await;
}

#[tokio::test]
async fn a_backup_names_what_a_plugin_has_made_impossible_to_restore() {
    let gateway = TestGateway::new(&[]).await;
    let code = r#"
        import os
        @plugin.tool
        def litter():
            os.chdir(plugin.data_dir)
            open("kept", "w").write("kept")
            open("hollow", "w").truncate(1 << 40)
            for _ in range(300):
                os.mkdir("d" * 30)
                os.chdir("d" * 30)
    "#;
    let server = gateway.plugin("litter", code).home.serve().await;
    assert_eq!(server.call("litter", json!({})).await.status, 200);
    let (file, restored) =
        (gateway.home.outside("backup.tar.gz").display().to_string(), gateway_tests::Home::default());
    let made = gateway.home.run(&["backup", &file]).await;
    assert_contains(
        &(made.stdout + &made.stderr),
        &["data/litter/ddd", "nested too deeply", "data/litter/hollow, a sparse file"],
    );
    restored.ok(&["restore", &file]).await;
    assert_eq!(restored.read("data/litter/kept"), "kept");
}
