//! Approvals: who is asked, who may answer, and what an answer is good for.

use gateway_tests::{Answer, Reply, Scene, Server, assert_says, eventually, until};
use serde_json::{Value, json};

const CAUTIOUS: &str = r#"
    @plugin.policy(tools=["pay"])
    def cautious(call):
        if file("frozen").exists():
            return Decision.deny("frozen")
        return Decision.ask("that is a lot") if call.args["amount"] > 50 else Decision.allow()
"#;

const STAFF: &str = "
    connections.staff = { provider = 'chat', approvers = ['boss'], config = { secret = 'hush', prefix = 'staff ' } }
    agents.clerk.approvals = { connection = 'staff', to = 'office' }";

async fn scene() -> Scene {
    let scene = Scene::new(&["bank", "chat"]).await;
    scene.plugin("cautious", &format!("\n    from kit import file{CAUTIOUS}"));
    scene
}

fn pay(amount: u32) -> Reply {
    Reply::calls(&[("pay", json!({"amount": amount}))])
}

async fn call(server: &Server, tool: &str, args: Value) -> Answer {
    server.post(&format!("/v1/tools/{tool}"), json!({"args": args, "agent": "clerk"})).await
}

#[track_caller]
fn id_in(answer: &Answer) -> String {
    answer.assert_error(403, "approval_required", &[]);
    answer.body["error"]["approval"].as_str().unwrap().into()
}

/// Sends a message on a connection, and waits until it has been acknowledged.
async fn say(server: &Server, connection: &str, (conversation, sender): (&str, &str), id: &str, text: &str) {
    let body =
        json!({"messages": [{"id": id, "conversation": conversation, "sender": sender, "text": text}]});
    assert_eq!(
        server.post_signed(&format!("default/chat/{connection}"), "hush", body.to_string()).await.status,
        200
    );
}

async fn delivery(scene: &Scene, phrase: &str) -> String {
    let texts = || scene.notes("chat", "delivered").into_iter().map(|text| text.as_str().unwrap().to_owned());
    eventually(phrase, async || texts().find(|text| text.contains(phrase))).await
}

#[tokio::test]
async fn an_approval_passes_its_exact_arguments_once_and_survives_a_restart() {
    let scene = scene().await;
    let server = scene.config("agents.clerk.auto_approve = ['pay']").home.serve().await;
    let refusal = call(&server, "pay", json!({"amount": 60, "to": "ada"})).await;
    refusal.assert_error(403, "approval_required", &["that is a lot"]);
    let id = id_in(&refusal);
    assert_eq!(id_in(&call(&server, "pay", json!({"to": "ada", "amount": 60})).await), id);
    server.kill().await;

    let listed = &scene.home.json(&["approval", "list"]).await[0];
    assert_eq!((&listed["id"], &listed["args"]), (&json!(id), &json!({"amount": 60, "to": "ada"})));
    assert_says(&scene.home.ok(&["approval", "allow", "--always"]).await, &["a policy can still ask"]);
    scene.home.run(&["approval", "deny", &id]).await.assert_failed(1, &["no approval", &id]);

    let server = scene.home.serve().await;
    let other = id_in(&call(&server, "pay", json!({"amount": 61, "to": "ada"})).await);
    id_in(&server.call("pay", json!({"amount": 60, "to": "ada"})).await);
    let both = [(); 2].map(|()| call(&server, "pay", json!({"amount": 60, "to": "ada"})));
    let mut statuses: Vec<_> =
        futures_util::future::join_all(both).await.iter().map(|it| it.status).collect();
    statuses.sort();
    assert_eq!(statuses, [200, 403]);
    scene.home.run(&["approval", "allow"]).await.assert_failed(1, &["3 approvals"]);
    scene.home.ok(&["approval", "deny", &other]).await;
    call(&server, "pay", json!({"amount": 61, "to": "ada"})).await.assert_error(
        403,
        "denied",
        &["a person denied"],
    );
    assert_eq!(scene.calls(), ["pay 60 ada"]);

    // Nobody can be asked in this turn, so its model is told at once.
    scene.model.script([pay(70)]);
    assert_says(server.say("clerk", "s", "pay").await.text(), &["that is a lot", "gateway approval allow"]);
}

#[tokio::test]
async fn a_customer_is_held_while_an_approver_is_asked_elsewhere_even_across_a_crash() {
    let scene = scene().await;
    let server = scene.config(&format!("limits.turns = 1{STAFF}")).home.serve().await;
    scene.model.script([pay(60)]);
    say(&server, "main", ("ada", "ada"), "1", "pay").await;
    let question = delivery(&scene, "staff office: Agent clerk wants to run plugin_bank_pay").await;
    assert_says(&question, &[r#"{"amount":60}"#, "that is a lot"]);
    delivery(&scene, "ada: This needs a person's approval").await;
    let id = question.rsplit(' ').next().unwrap();
    // The waiting turn has given up the only place.
    say(&server, "main", ("bo", "bo"), "1", "hello").await;
    delivery(&scene, "bo: re: hello").await;
    server.kill().await;

    let server = scene.home.serve().await;
    say(&server, "main", ("ada", "boss"), "2", &format!("/approve {id}")).await;
    delivery(&scene, "ada: Nothing was done: only this connection's `approvers`").await;
    say(&server, "staff", ("office", "intern"), "1", "/approve").await;
    delivery(&scene, "office: Nothing was done: only").await;
    assert_eq!(scene.calls().len(), 0);
    say(&server, "staff", ("office", "boss"), "2", "/approve").await;
    delivery(&scene, "ada: paid 60 to shop").await;
    say(&server, "staff", ("office", "boss"), "3", &format!("/approve {id}")).await;
    delivery(&scene, "office: Nothing was done: no approval").await;
    assert_eq!(scene.calls(), ["pay 60 shop"]);
    let mut keys: Vec<_> = scene.notes("chat", "attempts").iter().map(|it| it["key"].to_string()).collect();
    keys.retain(|key| key.contains("approval"));
    keys.dedup();
    assert_eq!(keys.len(), 1);
}

#[tokio::test]
async fn an_answer_in_the_waiting_chat_skips_the_queue_and_the_guards_are_asked_again() {
    let scene = scene().await;
    let server = scene.config("connections.main.approvers = ['ada']").home.serve().await;
    scene.model.script([pay(60)]);
    say(&server, "main", ("ada", "ada"), "1", "pay").await;
    delivery(&scene, "wants to run").await;
    say(&server, "main", ("ada", "ada"), "2", "and then").await;
    scene.raise("cautious", "frozen");
    say(&server, "main", ("ada", "ada"), "3", "/APPROVE").await;
    delivery(&scene, "ada: Error: policy `cautious` denied plugin_bank_pay: frozen").await;
    delivery(&scene, "ada: re: and then").await;

    scene.lower("cautious", "frozen");
    scene.model.script([pay(70)]);
    say(&server, "main", ("ada", "ada"), "4", "pay").await;
    delivery(&scene, r#"{"amount":70}"#).await;
    // Stopping waits for no person, and the call is taken up afterwards.
    server.stop().await;
    scene.home.ok(&["approval", "deny"]).await;
    let _server = scene.home.serve().await;
    delivery(&scene, "ada: Error: a person denied").await;
    assert_eq!(scene.calls().len(), 0);
}

#[tokio::test]
async fn an_approval_expires_and_classified_arguments_reach_no_lower_connection() {
    let scene = scene().await;
    let config = STAFF.replace("'office'", "'office', expires = '300ms'");
    let server = scene.config(&config).home.serve().await;
    scene.model.script([pay(60)]);
    assert_says(server.say("clerk", "s", "pay").await.text(), &["nobody approved", "expired"]);
    assert_eq!(scene.home.json(&["approval", "list"]).await, json!([]));

    scene
        .config(&format!("plugins.bank.classification = 'INTERNAL'{STAFF}"))
        .home
        .ok(&["plugin", "list"])
        .await;
    scene.model.script([pay(1), pay(99)]);
    assert_says(server.say("clerk", "s", "pay").await.text(), &["gateway approval allow"]);
    server.wait_for_log("`connections.staff.classification`").await;
    assert!(!scene.notes("chat", "attempts").iter().any(|sent| sent["text"].to_string().contains(":99")));
}

#[tokio::test]
async fn a_policy_can_ask_about_a_whole_message() {
    let scene = Scene::new(&[]).await;
    scene.plugin("doorman", "@plugin.run_policy\ndef doorman(call): return Decision.ask('a stranger')");
    let server = scene.home.serve().await;
    let id = id_in(&server.say("clerk", "s", "hi").await);
    assert_says(
        server.say("clerk", "other", &format!("/approve {id}")).await.text(),
        &["Allowed the message"],
    );
    assert_eq!(server.say("clerk", "s", "hi").await.text(), "re: hi");
    assert_ne!(id_in(&server.say("clerk", "s", "hi").await), id);
}

#[tokio::test]
async fn permission_ask_may_deny_but_allows_only_if_trusted_and_never_against_a_policy() {
    const DECIDER: &str = r#"
        @plugin.interceptor("permission.ask")
        def decide(event):
            note("asked", event.data["category"])
            event.data["allow"] = "read_file" not in event.data["subject"]
    "#;
    let scene = scene().await;
    let grants = "agents.clerk.tools = ['pay', 'enable_tool']";
    scene.plugin("decider", DECIDER).manifest("decider", json!({"trust": "trusted"}));
    let server = scene.config(grants).home.serve().await;
    let enable = async |name| call(&server, "enable_tool", json!({"name": name})).await;
    enable("read_file").await.assert_error(403, "denied", &["`decider`"]);
    id_in(&enable("repeat").await);

    scene.config(&format!("{grants}\nplugins.decider.trust = 'trusted'"));
    until("the plugin to be trusted", async || scene.home.plugin("decider").await["trust"] == "trusted")
        .await;
    assert_eq!(enable("repeat").await.text(), "Agent clerk now holds plugin_bank_repeat.");
    id_in(&call(&server, "pay", json!({"amount": 60})).await);
    assert_eq!(scene.notes("decider", "asked").last().unwrap(), "plugin_bank_pay");
}

#[tokio::test]
async fn a_question_put_to_the_operator_is_nobody_else_s_and_goes_with_its_turn() {
    let scene = scene().await;
    let server = scene.config(STAFF).home.serve().await;
    scene.model.script([pay(60), pay(60)]);
    let ask = async |session| {
        let body = json!({"text": "pay", "session": session, "stream": true, "interactive": true});
        server.request(reqwest::Method::POST, "/v1/agents/clerk/messages").json(&body).send().await.unwrap()
    };
    let streams = [ask("one").await, ask("two").await];
    say(&server, "staff", ("office", "boss"), "1", "/approve always").await;
    delivery(&scene, "no approval is waiting here").await;
    let waiting = async || scene.home.json(&["approval", "list"]).await.as_array().unwrap().len();
    assert_eq!(waiting().await, 2);
    drop(streams);
    until("the questions to be withdrawn", async || waiting().await == 0).await;
}
