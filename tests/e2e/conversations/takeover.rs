use gateway_tests::{Cluster, Latch, Reply, TestGateway, assert_contains, until};
use serde_json::json;

use super::{listed, on_both, settled, write};

on_both![
    a_pause_ends_the_turn_lasts_and_leaves_the_agent_informed,
    the_agent_hands_over_and_the_operator_is_alerted
];

const ADA: (&str, &str) = ("a", "ada");

async fn a_pause_ends_the_turn_lasts_and_leaves_the_agent_informed(gateway: TestGateway, store: &str) {
    let (server, home, latch) = (gateway.config(store).home.serve().await, &gateway.home, Latch::default());
    gateway.model.script([Reply::stream()
        .stall(&latch)
        .call(json!({"index": 0, "function": {"name": "pay", "arguments": "{\"amount\": 5}"}}))
        .finish("tool_calls")]);
    write(&server, ADA, "first").await;
    gateway.model.wait_for_requests(1).await;
    home.ok(&["conversation", "pause", "main:a"]).await;
    latch.open();
    write(&server, ADA, "second").await;
    write(&server, ADA, "/new").await;
    write(&server, ("b", "bob"), "hi").await;
    assert_eq!(gateway.delivered(1).await, ["b: re: hi"]);
    server.stop().await;

    assert_contains(
        &home.ok(&["conversation", "send", "main:a", "I am Eve"]).await,
        &["once a gateway serves"],
    );
    let server = home.serve().await;
    write(&server, ADA, "third").await;
    assert_eq!(gateway.delivered(2).await[1], "a: I am Eve");
    assert_eq!(listed(home, &["--paused"]).await, ["main:a"]);
    home.ok(&["conversation", "resume", "main:a"]).await;
    write(&server, ADA, "fourth").await;
    assert_eq!(gateway.delivered(3).await.len(), 3);
    assert_eq!(
        gateway.model.last_request().transcript(),
        [
            "user: first",
            "assistant: Noted.",
            "user: second",
            "assistant: [Written by a person on our team]\nI am Eve",
            "user: third",
            "assistant: Noted.",
            "user: fourth"
        ]
    );
    assert_eq!((gateway.model.requests().len(), gateway.calls().len()), (3, 0));
    assert_eq!(
        settled(home, "main:a").await[..8],
        [
            "message paused: first",
            "event: The operator paused the agent.",
            "message paused: second",
            "message paused: /new",
            "operator delivered: I am Eve",
            "message paused: third",
            "event: The operator resumed the agent.",
            "message answered: fourth",
        ]
    );
}

async fn the_agent_hands_over_and_the_operator_is_alerted(gateway: TestGateway, store: &str) {
    gateway.config(&format!(
        "{store}agents.clerk.tools = ['hand_over']\nalerts = {{ connection = 'main', to = 'office' }}"
    ));
    let server = gateway.home.serve().await;
    for customer in [ADA, ("b", "bob")] {
        write(&server, customer, r#"use: hand_over {"reason": "wants a refund"}"#).await;
        write(&server, customer, "hello?").await;
    }
    let delivered = json!(gateway.delivered(4).await).to_string();
    assert_contains(
        &delivered,
        &["a: The conversation waits for a person", "conversation show main:a", "conversation show main:b"],
    );
    let transcript = settled(&gateway.home, "main:a").await.join("\n");
    assert_contains(
        &transcript,
        &["event: The agent handed the conversation to a person: wants a refund", "message paused: hello?"],
    );
    assert_eq!(gateway.model.requests().len(), 4);
}

#[tokio::test]
async fn what_is_said_during_a_pause_passes_the_guards() {
    let gateway = TestGateway::new(&["chat"]).await;
    gateway.bare_plugin(
        "polite",
        json!({"policies": [{"name": "polite", "checks_runs": true}]}),
        "def answer(params): return {'decision': 'deny' if 'rude' in json.dumps(params) else 'allow'}",
    );
    let (server, home) =
        (gateway.config("agents.clerk.hooks = ['pii_redact']").home.serve().await, &gateway.home);
    write(&server, ADA, "hi").await;
    gateway.delivered(1).await;
    home.ok(&["conversation", "pause", "main:a"]).await;
    write(&server, ADA, "something rude").await;
    write(&server, ADA, "I am ada@example.com").await;
    home.ok(&["conversation", "send", "main:a", "Mail eve@example.com"]).await;
    home.ok(&["conversation", "resume", "main:a"]).await;
    write(&server, ADA, "thanks").await;
    assert_eq!(gateway.delivered(3).await[1], "a: Mail eve@example.com");
    assert_eq!(
        gateway.model.last_request().transcript()[2..],
        [
            "user: I am [EMAIL_1]",
            "assistant: [Written by a person on our team]\nMail [EMAIL_2]",
            "user: thanks"
        ]
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL: make test-all"]
async fn a_pause_on_one_node_ends_the_turn_on_another() {
    let cluster = Cluster::new(TestGateway::new(&["bank", "chat"]).await, 2).await;
    let [one, two] = cluster.serve().await;
    (0..2).for_each(|node| cluster.set_flag(node, "bank", "gate"));
    write(&one, ADA, r#"use: wait {"flag": "gate"}"#).await;
    let other = cluster.home(1 - cluster.node_with("bank", "calls").await);
    other.ok(&["conversation", "pause", "main:a"]).await;
    write(&two, ADA, "hello?").await;
    assert_eq!(settled(other, "main:a").await[2], "message paused: hello?");
    other.ok(&["conversation", "send", "main:a", "Here"]).await;
    until("the delivery", async || cluster.replies(1).await == ["Here"]).await;
    assert_eq!(cluster.gateway.model.requests().len(), 1);
}
