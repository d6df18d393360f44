//! `/stop` and `/inline`, which reach a turn under way.

use gateway_tests::{Reply, Scene, assert_says};
use serde_json::json;

const WATCHER: &str = r#"
    @plugin.observer("inline")
    def watch(seen):
        note("heard", seen.payload["text"])

    @plugin.interceptor("command.execute.before")
    def commands(event):
        note("commands", f"{event.data['command']} {event.data['command_args']}")

    @plugin.hook("inbound")
    def shout(call):
        return call.text.upper()
"#;

fn wait() -> Reply {
    Reply::calls(&[("wait", json!({"flag": "busy"}))])
}

#[tokio::test]
async fn stop_ends_the_turn_under_way_and_leaves_the_session_whole() {
    let scene = Scene::new(&["bank", "chat"]).await;
    let server = scene.raise("bank", "busy").home.serve().await;
    assert_eq!(server.say("clerk", "s", "/stop").await.text(), "There is nothing to stop.");
    scene.model.script([wait()]);
    let stop = async {
        scene.wait_for_notes("bank", "calls", 1).await;
        assert_eq!(server.say("clerk", "s", "/stop").await.text(), "Stopped.");
    };
    tokio::join!(server.say("clerk", "s", "work"), stop).0.assert_error(409, "stopped", &[]);
    assert_eq!(server.say("clerk", "s", "/stopper").await.text(), "re: /stopper");
    assert_says(&scene.model.last_request().transcript()[2], &["outcome is unknown"]);

    scene.model.script([wait()]);
    server.text_in("ada", "1", "work").await;
    server.text_in("ada", "2", "next").await;
    scene.wait_for_notes("bank", "calls", 2).await;
    server.text_in("ada", "3", " /stop").await;
    let mut delivered = scene.delivered(2).await;
    delivered.sort_by_key(ToString::to_string);
    assert_eq!(delivered, ["ada: Stopped.", "ada: re: next"]);

    scene.model.set_outage(Some(Reply::failure(500, "down")));
    server.text_in("ada", "4", "pay").await;
    server.wait_for_log("is tried again").await;
    server.text_in("ada", "5", "/stop now").await;
    assert_eq!(scene.delivered(3).await[2], "ada: Stopped.");
    scene.model.set_outage(None);
    server.text_in("ada", "6", "last").await;
    assert_eq!(scene.delivered(4).await[3], "ada: re: last");
    assert_eq!(scene.home.json(&["outbox", "list"]).await, json!([]));
}

#[tokio::test]
async fn an_inline_message_joins_the_turn_under_way_or_gets_its_own() {
    let scene = Scene::new(&["bank", "chat"]).await;
    scene.plugin("watcher", WATCHER).config("agents.clerk.hooks = ['shout']");
    let server = scene.raise("bank", "busy").home.serve().await;
    scene.model.script([wait()]);
    server.text_in("ada", "1", "work").await;
    scene.wait_for_notes("bank", "calls", 1).await;
    server.text_in("ada", "2", "/inline in euros").await;
    // Commands are answered in order, so this reply shows that the one before has been offered.
    server.text_in("ada", "3", "/deny").await;
    scene.delivered(1).await;
    scene.lower("bank", "busy");
    scene.delivered(2).await;
    server.text_in("ada", "4", "/inline alone").await;
    assert_eq!(scene.delivered(3).await[1..], ["ada: re: IN EUROS", "ada: re: ALONE"]);
    assert_eq!(scene.wait_for_notes("watcher", "heard", 1).await, ["IN EUROS"]);
    assert_eq!(scene.notes("watcher", "commands")[..2], ["inline in euros", "deny "]);
    assert_eq!(scene.model.requests().len(), 3);

    assert_eq!(server.say("clerk", "s", "/inline hi").await.text(), "re: HI");
}
