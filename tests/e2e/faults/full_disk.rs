//! A limit on the size of the gateway's files stands in for a full disk, as it needs no root.

use std::process::Stdio;

use gateway_tests::{Reply, Server, TestGateway, assert_contains, until};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use serde_json::json;
use tokio::{io::AsyncReadExt, process::Command};

/// The store's journal is longer than this from the start, and the log stays shorter.
const LARGEST_FILE: usize = 64 << 10;

/// With SIGXFSZ ignored, a write past the limit fails and does not kill.
async fn serve(gateway: &TestGateway) -> Server {
    let (command, mut shell) = (gateway.home.command().into_std(), Command::new("sh"));
    shell
        .args(["-c", r#"trap '' XFSZ; exec "$@""#, "sh"])
        .arg(command.get_program())
        .args(command.get_args());
    shell.env_remove("GATEWAY_LOG").env("NO_PROXY", "127.0.0.1").kill_on_drop(true);
    let server = Server::start(&gateway.home, shell).await;
    until("the gateway to be ready", async || server.get("/readyz").await.status == 200).await;
    server
}

fn fill_disk(server: &Server) {
    let limit = Rlimit { current: Some(LARGEST_FILE as u64), ..getrlimit(Resource::Fsize) };
    prlimit(Pid::from_raw(server.pid), Resource::Fsize, limit).unwrap();
}

fn free_disk(server: &Server) {
    prlimit(Pid::from_raw(server.pid), Resource::Fsize, getrlimit(Resource::Fsize)).unwrap();
}

#[tokio::test]
async fn webhooks_get_503_while_it_is_full_and_all_that_was_acknowledged_is_answered_afterwards() {
    let gateway = TestGateway::new(&["bank", "chat"]).await;
    let server = serve(&gateway).await;
    gateway.set_flag("bank", "hold").model.script([Reply::calls(&[("wait", json!({"flag": "hold"}))])]);
    server.send_message("ada", "1", "under way").await;
    server.send_message("ada", "2", "queued").await;
    gateway.wait_for_notes("bank", "calls", 1).await;

    fill_disk(&server);
    gateway.clear_flag("bank", "hold");
    server.wait_for_log("the store failed").await;
    for id in ["3", "4"] {
        let message = json!({"id": id, "conversation": "ada", "text": "refused"});
        server.webhook(json!({"messages": [message]})).await.assert_error(503, "unavailable", &["store"]);
    }
    assert_eq!(server.get("/healthz").await.status, 200);
    assert_eq!(server.get("/readyz").await.status, 503);
    assert!(gateway.notes("chat", "attempts").is_empty());

    free_disk(&server);
    server.until_ready().await;
    server.send_message("ada", "3", "sent again").await;
    let delivered = gateway.delivered(3).await;
    assert_contains(delivered[0].as_str().unwrap(), &["unknown"]);
    assert_eq!(delivered[1..], ["ada: re: queued", "ada: re: sent again"]);
    assert_eq!(gateway.calls(), ["wait hold"]);
    assert_eq!(gateway.home.json(&["outbox", "list"]).await, json!([]));
    server.stop().await;
}

#[tokio::test]
async fn a_plugin_that_found_no_room_loads_by_itself_once_there_is_some() {
    let gateway = TestGateway::new(&[]).await;
    let version =
        |text: &str| format!("@plugin.tool\ndef which(): return '{text}'\n{}", "#\n".repeat(LARGEST_FILE));
    let server = serve(gateway.plugin("old", &version("first")).config("limits.restart_max = '200ms'")).await;

    fill_disk(&server);
    gateway.plugin("old", &version("second")).plugin("new", &version("late"));
    for name in ["old", "new"] {
        until("its copy to fail", async || {
            gateway.home.plugin(name).await["error"].to_string().contains("cannot copy")
        })
        .await;
    }
    assert_eq!(server.call("plugin_old_which", json!({})).await.text(), "first");

    free_disk(&server);
    server.until_tool_returns("plugin_old_which", "second").await;
    server.until_tool_returns("plugin_new_which", "late").await;
    assert_eq!(gateway.home.plugin("new").await["error"], json!(null));
}

#[tokio::test]
async fn a_store_that_another_program_has_locked_counts_as_full() {
    let gateway = TestGateway::new(&["chat"]).await;
    let server = gateway.home.serve().await;
    let lock = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('BEGIN IMMEDIATE'); print(); input()";
    let mut locker = Command::new("python3");
    locker.args(["-uc", lock]).arg(gateway.home.path("gateway.db"));
    let mut locker = locker.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    locker.stdout.as_mut().unwrap().read_u8().await.unwrap();

    let message = json!({"id": "1", "conversation": "ada", "text": "refused"});
    assert_eq!(server.webhook(json!({"messages": [message]})).await.status, 503);
    assert_eq!(server.get("/readyz").await.status, 503);
    locker.kill().await.unwrap();
    server.until_ready().await;
}
