//! An acknowledged message is answered: once, in order, whatever goes down meanwhile.
//!
//! A conversation keeps its order, so the reply to a later message shows that an earlier one got none.

use futures_util::future::join_all;
use gateway_tests::{Latch, Reply, Server, TestGateway, platforms::webhook, until};
use serde_json::json;

fn slow(latch: &Latch) -> Reply {
    Reply::stream().stall(latch).say("Finally.").finish("stop")
}

async fn take_over(server: &Server, conversation: &str) {
    assert_eq!(server.webhook(json!({"paused": [conversation]})).await.status, 200);
}

#[tokio::test]
async fn a_message_acknowledged_before_the_gateway_is_killed_is_answered_after() {
    let gateway = TestGateway::new(&["chat"]).await;
    gateway.model.set_outage(Some(slow(&Latch::default())));
    let server = gateway.home.serve().await;
    server.send_message("ada", "1", "hello").await;
    server.kill().await;

    gateway.model.set_outage(None);
    let _server = gateway.home.serve().await;
    assert_eq!(gateway.delivered(1).await, ["ada: re: hello"]);
}

#[tokio::test]
async fn a_turn_taken_up_after_a_kill_runs_no_tool_again() {
    let gateway = TestGateway::new(&["bank", "chat"]).await;
    let server = gateway.set_flag("bank", "ever").home.serve().await;
    let wait = json!({"id": "w", "function": {"name": "wait", "arguments": r#"{"flag": "ever"}"#}});
    gateway.model.script([
        Reply::calls(&[("pay", json!({"amount": 5}))]),
        Reply::stream().call(wait).finish("tool_calls"),
        Reply::text("Paid, I think."),
    ]);
    server.send_message("ada", "1", "pay").await;
    gateway.wait_for_notes("bank", "calls", 2).await;
    server.kill().await;

    let _server = gateway.home.serve().await;
    assert_eq!(gateway.delivered(1).await, ["ada: Paid, I think."]);
    assert_eq!(gateway.calls(), ["pay 5 shop", "wait ever"]);
    let mut transcript = gateway.model.last_request().transcript();
    assert!(transcript.pop().unwrap().contains("outcome is unknown"));
    assert_eq!(
        transcript,
        ["user: pay", "assistant: [call_0]", "tool call_0: paid 5 to shop", "assistant: [w]"]
    );
}

#[tokio::test]
async fn a_turn_under_way_is_finished_and_delivered_before_the_gateway_stops() {
    let (gateway, latch) = (TestGateway::new(&["chat"]).await, Latch::default());
    let mut server = gateway.home.serve().await;
    gateway.model.script([slow(&latch)]);
    server.send_message("ada", "1", "one").await;
    server.send_message("ada", "2", "two").await;
    gateway.model.wait_for_requests(1).await;
    gateway_tests::signal(server.pid, rustix::process::Signal::TERM);
    server.wait_for_log("stopping").await;
    latch.open();
    assert!(server.exited().await.success());
    assert_eq!(gateway.notes("chat", "delivered"), ["ada: Finally."]);

    let _server = gateway.home.serve().await;
    assert_eq!(gateway.delivered(2).await, ["ada: Finally.", "ada: re: two"]);
}

#[tokio::test]
async fn one_message_sent_five_times_at_once_and_again_after_a_restart_gets_one_reply() {
    let gateway = TestGateway::new(&["chat"]).await;
    let server = gateway.home.serve().await;
    join_all([(); 5].map(|()| server.send_message("ada", "1", "hello"))).await;
    gateway.delivered(1).await;
    server.stop().await;

    let server = gateway.home.serve().await;
    server.send_message("ada", "1", "hello").await;
    server.send_message("ada", "2", "hello").await;
    server.send_message("ada", "3", "bye").await;
    assert_eq!(gateway.delivered(3).await, ["ada: re: hello", "ada: re: hello", "ada: re: bye"]);
}

#[tokio::test]
async fn a_message_is_answered_once_its_model_is_back_and_its_tool_ran_once() {
    let gateway = TestGateway::new(&["bank", "chat"]).await;
    let server = gateway.home.serve().await;
    gateway.model.script([Reply::failure(503, "loading"), Reply::calls(&[("pay", json!({"amount": 5}))])]);
    gateway.model.set_outage(Some(Reply::failure(429, "slow down").header("retry-after", "0")));
    server.send_message("ada", "1", "pay").await;
    server.send_message("ada", "2", "thanks").await;
    gateway.model.wait_for_requests(5).await;
    gateway.model.set_outage(None);
    assert_eq!(gateway.delivered(2).await, ["ada: paid 5 to shop", "ada: re: thanks"]);
    assert_eq!(gateway.calls(), ["pay 5 shop"]);
    assert_eq!(gateway.model.last_request().messages().len(), 5);
}

#[tokio::test]
async fn a_message_is_answered_once_its_run_policy_and_its_closed_hook_are_back() {
    let gateway = TestGateway::new(&["chat"]).await;
    gateway.plugin("door", "@plugin.run_policy\ndef door(call): return Decision.allow()");
    gateway.plugin("shout", "@plugin.hook('outbound')\ndef shout(call): return call.text.upper()");
    gateway.config(
        "agents.clerk.hooks = ['shout']\nhooks.shout.on_error = 'closed'\nlimits.restart_max = '500ms'",
    );
    gateway.home.serve().await.kill().await;

    let server = gateway.set_flag("door", "broken").set_flag("shout", "broken").home.serve().await;
    server.send_message("ada", "1", "hello").await;
    server.wait_for_log("policy `door` could not be consulted").await;
    assert!(gateway.model.requests().is_empty());
    gateway.clear_flag("door", "broken");
    server.wait_for_log("hook `shout` failed at outbound").await;
    gateway.clear_flag("shout", "broken");
    assert_eq!(gateway.delivered(1).await, ["ada: RE: HELLO"]);
    assert_eq!(gateway.model.requests().len(), 1);
}

#[tokio::test]
async fn messages_are_answered_one_at_a_time_in_order_while_other_chats_go_on() {
    let (gateway, latch) = (TestGateway::new(&["chat"]).await, Latch::default());
    let server = gateway.home.serve().await;
    gateway.model.script([slow(&latch)]);
    for text in ["one", "two", "three"] {
        server.send_message("ada", text, text).await;
    }
    gateway.model.wait_for_requests(1).await;
    server.send_message("bob", "one", "hi").await;
    assert_eq!(gateway.delivered(1).await, ["bob: re: hi"]);
    assert_eq!(gateway.model.requests().len(), 2);

    latch.open();
    assert_eq!(gateway.delivered(4).await[1..], ["ada: Finally.", "ada: re: two", "ada: re: three"]);
    let transcript = ["user: one", "assistant: Finally.", "user: two", "assistant: re: two", "user: three"];
    assert_eq!(gateway.model.last_request().transcript(), transcript);
}

#[tokio::test]
async fn a_takeover_ends_the_turn_under_way_and_drops_those_that_wait() {
    let gateway = TestGateway::new(&["chat"]).await;
    let server = gateway.home.serve().await;
    gateway.model.script([slow(&Latch::default())]);
    server.send_message("ada", "1", "one").await;
    server.send_message("ada", "2", "two").await;
    gateway.model.wait_for_requests(1).await;
    take_over(&server, "ada").await;
    server.kill().await;

    let server = gateway.home.serve().await;
    gateway.model.script([slow(&Latch::default())]);
    server.send_message("ada", "2", "two").await;
    server.send_message("ada", "3", "three").await;
    gateway.model.wait_for_requests(2).await;
    assert_eq!(gateway.model.last_request().transcript(), ["user: three"]);
    take_over(&server, "ada").await;
    server.send_message("ada", "4", "handed back").await;
    assert_eq!(gateway.delivered(1).await, ["ada: re: handed back"]);
}

#[tokio::test]
async fn a_takeover_holds_even_when_it_comes_with_a_message_that_has_no_room() {
    let gateway = TestGateway::new(&["chat"]).await;
    let server = gateway.config("limits.backlog = 1").home.serve().await;
    gateway.model.script([slow(&Latch::default())]);
    server.send_message("ada", "1", "one").await;
    gateway.model.wait_for_requests(1).await;
    let messages = json!([{"id": "2", "conversation": "ada", "text": "two"}]);
    server.webhook(json!({"messages": messages})).await.assert_error(503, "unavailable", &["limits.backlog"]);

    assert_eq!(server.webhook(json!({"messages": messages, "paused": ["ada"]})).await.status, 200);
    server.send_message("ada", "3", "handed back").await;
    assert_eq!(gateway.delivered(1).await, ["ada: re: handed back"]);
    assert_eq!(gateway.model.requests().len(), 2);
}

#[tokio::test]
async fn a_takeover_drops_unsent_replies_and_dead_letters() {
    let gateway = TestGateway::new(&["chat"]).await;
    gateway.home.write("data/chat/refuse-ada", r#"{"permanent": true}"#);
    let server = gateway.home.serve().await;
    server.send_message("ada", "1", "dead").await;
    until("a dead letter", async || gateway.home.json(&["outbox", "list"]).await != json!([])).await;
    gateway.home.write("data/chat/refuse-ada", "{}");
    server.send_message("ada", "2", "unsent").await;
    server.wait_for_log("is tried again").await;

    take_over(&server, "ada").await;
    gateway.clear_flag("chat", "refuse-ada");
    gateway.home.ok(&["outbox", "retry"]).await;
    server.send_message("ada", "3", "handed back").await;
    assert_eq!(gateway.delivered(1).await, ["ada: re: handed back"]);
}

#[tokio::test]
async fn echoed_replies_make_no_loop() {
    let gateway = TestGateway::new(&["chat"]).await;
    let server = gateway.config("limits.turns_per_minute = 3").home.serve().await;
    server.send_message("ada", "0", "hi").await;
    for count in 1..=3 {
        let reply = gateway.delivered(count).await.pop().unwrap();
        // The channel recognises the first echo as its own reply. The second looks like a person's message.
        let echoes = json!([
            {"id": format!("own {count}"), "conversation": "ada", "sender": "bot", "text": reply},
            {"id": count, "conversation": "ada", "text": "echo"},
        ]);
        assert_eq!(server.webhook(json!({"messages": echoes})).await.status, 200);
    }
    server.send_message("bob", "1", "hi").await;
    assert_eq!(gateway.delivered(4).await, ["ada: re: hi", "ada: re: echo", "ada: re: echo", "bob: re: hi"]);
    server.stop().await;
    assert_eq!(gateway.model.requests().len(), 4);
}

#[tokio::test]
async fn raising_the_limit_on_turns_releases_the_messages_that_wait_for_it() {
    let gateway = TestGateway::new(&["chat"]).await;
    let server = gateway.config("limits.turns_per_minute = 1").home.serve().await;
    server.send_message("ada", "1", "first").await;
    server.send_message("ada", "2", "second").await;
    gateway.delivered(1).await;
    server.send_message("bob", "1", "hi").await;
    assert_eq!(gateway.delivered(2).await[1], "bob: re: hi");
    let released = gateway.config("limits.turns_per_minute = 2").delivered(3);
    let within_the_minute = tokio::time::timeout(std::time::Duration::from_secs(40), released);
    assert_eq!(within_the_minute.await.unwrap()[2], "ada: re: second");
}

#[tokio::test]
async fn two_connections_with_the_same_chat_and_message_ids_share_nothing() {
    let gateway = TestGateway::new(&["chat"]).await;
    gateway.config(
        "connections.second = { provider = 'chat', config = { secret = 'psst', prefix = 'second/' } }",
    );
    let server = gateway.home.serve().await;
    server.send_message("ada", "1", "one").await;
    gateway.delivered(1).await;
    let body = json!({"messages": [{"id": "1", "conversation": "ada", "text": "two"}]}).to_string();
    assert_eq!(server.post_signed("default/chat/second", "hush", body.clone()).await.status, 401);
    assert_eq!(server.post_signed("default/chat/second", "psst", body).await.status, 200);
    assert_eq!(gateway.delivered(2).await, ["ada: re: one", "second/ada: re: two"]);
    assert_eq!(gateway.model.last_request().transcript(), ["user: two"]);

    server.say("clerk", "main:ada", "three").await.text();
    assert_eq!(gateway.model.last_request().transcript(), ["user: three"]);
}

#[tokio::test]
async fn a_turn_that_is_tried_again_is_not_put_to_the_policies_again() {
    let quota = r#"
        asked = []
        @plugin.run_policy
        def quota(call):
            asked.append(call.message)
            return Decision.allow() if len(asked) == 1 else Decision.deny("one a day")
    "#;
    let gateway = TestGateway::new(&["bank", "chat"]).await;
    let server = gateway.plugin("quota", quota).home.serve().await;
    let down = || Reply::failure(503, "down");
    gateway.model.script([down(), Reply::calls(&[("pay", json!({"amount": 5}))]), down()]);
    server.send_message("ada", "1", "pay").await;
    assert_eq!(gateway.delivered(1).await, ["ada: paid 5 to shop"]);
}

#[tokio::test]
async fn a_result_waits_for_its_closed_hook_and_its_tool_does_not_run_again() {
    let censor = r#"
        from kit import file
        @plugin.hook("tool_result")
        def censor(call):
            note("asked", call.text)
            assert not file("down").exists()
            return call.text.replace("shop", "someone")
    "#;
    let gateway = TestGateway::new(&["bank", "chat"]).await;
    gateway
        .plugin("censor", censor)
        .config("agents.clerk.hooks = ['censor']\nhooks.censor.on_error = 'closed'");
    let server = gateway.set_flag("censor", "down").home.serve().await;
    gateway.model.script([Reply::calls(&[("pay", json!({"amount": 5}))])]);
    server.send_message("ada", "1", "pay").await;
    gateway.wait_for_notes("censor", "asked", 3).await;
    assert_eq!(gateway.model.requests().len(), 1);

    gateway.clear_flag("censor", "down");
    server.send_message("ada", "2", "thanks").await;
    assert_eq!(gateway.delivered(2).await, ["ada: paid 5 to someone", "ada: re: thanks"]);
    assert_eq!(gateway.calls(), ["pay 5 shop"]);
    assert!(!gateway.model.last_request().body["messages"].to_string().contains("shop"));
}

#[tokio::test]
async fn silence_after_a_tool_is_a_dead_letter_that_can_be_answered_later() {
    let gateway = TestGateway::new(&["bank", "chat"]).await;
    let server = gateway.home.serve().await;
    gateway.model.script([Reply::calls(&[("pay", json!({"amount": 5}))]), Reply::text("")]);
    server.send_message("ada", "1", "pay").await;
    until("a dead letter", async || gateway.home.json(&["outbox", "list"]).await != json!([])).await;
    gateway.home.ok(&["outbox", "retry"]).await;
    assert_eq!(gateway.delivered(2).await[1], "ada: paid 5 to shop");
    assert_eq!(gateway.calls(), ["pay 5 shop"]);
}

#[tokio::test]
async fn a_faulty_message_does_not_cost_its_neighbours_and_a_dropped_one_stays_dropped() {
    let gateway = TestGateway::new(&["chat"]).await;
    let server = gateway.home.serve().await;
    let message = |id: &str| json!({"id": id, "conversation": "ada", "text": id});
    assert_eq!(server.webhook(json!({"messages": [message("taken")], "paused": ["ada"]})).await.status, 200);
    let batch = [message("taken"), message(&"long".repeat(200)), message("good")];
    assert_eq!(server.webhook(json!({"messages": batch})).await.status, 503);
    assert_eq!(gateway.delivered(1).await, ["ada: re: good"]);
}

#[tokio::test]
async fn a_repeated_takeover_drops_nothing_newer_and_dropped_messages_are_no_turns() {
    let (gateway, callback, latch) = (TestGateway::new(&[]).await, webhook::start().await, Latch::default());
    let config = format!("limits.turns_per_minute = 1\n{}", webhook::config(&callback));
    let server = gateway.config(&config).home.serve().await;
    let takeover = json!({"paused": ["ada"], "messages": [{"id": "1", "from": "ada", "text": "dropped"}]});
    assert_eq!(webhook::send(&server, "first", takeover.clone()).await.status, 200);
    gateway.model.script([Reply::stream().stall(&latch).say("here").finish("stop")]);
    webhook::send(&server, "second", json!({"from": "ada", "text": "hello?"})).await;
    assert_eq!(webhook::send(&server, "first", takeover).await.status, 200);
    latch.open();
    assert_eq!(callback.delivered(1).await[0]["text"], "here");
}
