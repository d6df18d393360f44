//! The example channel `telegram`.

use std::time::{Duration, Instant};

use gateway_tests::{
    Latch, Reply, Scene, Server,
    platforms::telegram::{TOKEN, Telegram, refusal},
};
use serde_json::{Value, json};

async fn serve(telegram: &Telegram, config: &str) -> (Scene, Server) {
    let scene = Scene::new(&[]).await;
    scene
        .home
        .copy("examples/plugins/telegram.ts", "plugins/telegram.ts")
        .write("workspace/clerk/a.txt", "Aa");
    let server = scene.config(&(telegram.config() + config)).home.serve().await;
    (scene, server)
}

fn texts(sent: &[Value]) -> Vec<&str> {
    sent.iter().map(|message| message["text"].as_str().unwrap()).collect()
}

fn slow(latch: &Latch, text: &str) -> Reply {
    Reply::stream().stall(latch).say(text).finish("stop")
}

#[tokio::test]
async fn a_kill_and_a_reload_lose_and_repeat_nothing_and_leave_one_poller() {
    let (telegram, latch) = (Telegram::start().await, Latch::default());
    let (scene, server) = serve(&telegram, "").await;
    scene.model.script([slow(&latch, "re: one")]);

    // Each process ends after a commit, and before Telegram has heard of it.
    telegram.change(|bot| bot.holds_offsets = true);
    telegram.say("one");
    telegram.until("the first commit", |bot| bot.offsets_held >= 1).await;
    telegram.say("two");
    scene.crash("telegram").await;
    telegram.until("a commit after the kill", |bot| bot.offsets_held >= 2).await;
    telegram.say("three");
    scene.home.ok(&["plugin", "reload", "telegram"]).await;
    telegram.until("a commit after the reload", |bot| bot.offsets_held >= 3).await;
    telegram.change(|bot| bot.holds_offsets = false);
    telegram.until("the confirmation", |bot| bot.unconfirmed.is_empty()).await;

    // This one ends with a poll open.
    scene.home.ok(&["plugin", "reload", "telegram"]).await;
    telegram.say("four");
    telegram.until("the last confirmation", |bot| bot.unconfirmed.is_empty()).await;
    latch.open();
    assert_eq!(texts(&telegram.api.delivered(4).await), ["re: one", "re: two", "re: three", "re: four"]);
    assert!(!server.log().contains("Conflict"));
}

#[tokio::test]
async fn refusals_at_either_end_are_waited_out_and_never_show_the_token() {
    let (telegram, latch) = (Telegram::start().await, Latch::default());
    let mut busy = refusal(429, "Too Many Requests");
    busy["parameters"] = json!({"retry_after": 1});
    let conflict = refusal(409, &format!("Conflict at /bot{TOKEN}/getUpdates"));
    telegram.change(|bot| bot.refusals = vec![("getUpdates", conflict), ("sendMessage", busy)]);
    let (scene, server) = serve(&telegram, "limits.backlog = 1").await;
    server.wait_for_log("Conflict at /bot1234:[token]/getUpdates. Stop the other program").await;

    scene.model.script([slow(&latch, "re: one")]);
    telegram.say("one");
    scene.model.wait_for_requests(1).await;
    telegram.say("two");
    let failures = || server.log().matches("listening for bot ended").count();
    gateway_tests::until("the full backlog to refuse it", async || failures() >= 2).await;
    telegram.until("it to stay with Telegram", |bot| bot.unconfirmed.len() == 1).await;

    let opened = Instant::now();
    latch.open();
    telegram.api.delivered(1).await;
    assert!(opened.elapsed() >= Duration::from_secs(1));
    assert_eq!(texts(&telegram.api.delivered(2).await), ["re: one", "re: two"]);
    assert!(!server.log().contains(TOKEN));
}

#[tokio::test]
async fn buttons_documents_long_texts_and_commands_keep_to_telegrams_rules() {
    let telegram = Telegram::start().await;
    let (scene, _server) = serve(&telegram, "agents.clerk.tools = ['send_presentation', 'send_file']").await;
    let ask = |value: &str| {
        let buttons = json!({"type": "buttons", "buttons": [{"label": "Yes", "value": value}]});
        ("send_presentation", json!({"blocks": [{"type": "text", "text": "*Tea*?"}, buttons]}))
    };
    let file = |caption: &str| ("send_file", json!({"path": "a.txt", "caption": caption}));
    let (fitting, over, caption) = ("é".repeat(32), "é".repeat(33), "c".repeat(1025));
    let calls = [ask(&fitting), ask(&over), file("Here"), file(&caption)];
    scene.model.script(calls.map(|call| Reply::calls(&[call])));
    scene.model.script([Reply::text(&"😀".repeat(5000))]);

    let chat = json!({"id": -70});
    telegram.push(json!({"message": {"chat": chat, "from": {"id": 6, "is_bot": true}, "text": "beep"}}));
    telegram.push(json!({"message": {"chat": chat, "from": {"id": 5, "is_bot": false}, "sticker": {}}}));
    telegram.say("/stop@other_bot");
    telegram.say("go");
    let sent = telegram.api.delivered(7).await;
    assert_eq!(scene.model.requests()[0].transcript(), ["user: go"]);
    let (keyboard, document) =
        (json!([[{"text": "Yes", "callback_data": fitting}]]), json!({"name": "a.txt", "text": "Aa"}));
    let expected = [
        json!({"chat_id": "-70", "text": "*Tea*?", "reply_markup": {"inline_keyboard": keyboard}}),
        json!({"chat_id": "-70", "text": format!("*Tea*?\n\n- Yes (reply: {over})")}),
        json!({"chat_id": "-70", "document": document, "caption": "Here"}),
        json!({"chat_id": "-70", "document": document}),
        json!({"chat_id": "-70", "text": caption}),
    ];
    assert_eq!(sent[..5], expected);
    assert_eq!(texts(&sent[5..]), ["😀".repeat(4096), "😀".repeat(904)]);

    scene.model.script([slow(&Latch::default(), "Never.")]);
    let click =
        json!({"id": "c1", "from": {"id": 5, "is_bot": false}, "data": "tea", "message": {"chat": chat}});
    telegram.push(json!({"callback_query": click}));
    scene.model.wait_for_requests(6).await;
    assert_eq!(scene.model.last_request().transcript().last().unwrap(), "user: tea");
    telegram.until("the click's answer", |bot| bot.unanswered.is_empty()).await;
    telegram.say("/stop@clerk_bot");
    telegram.say("next");
    telegram.api.delivered_through(|message| message["text"] == "re: next").await;
}
