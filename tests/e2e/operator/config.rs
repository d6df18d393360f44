//! Reading `gateway.toml`, at the start and while serving.

use std::fs;

use gateway_tests::{Home, Scene, Unruly, assert_says, until};
use serde_json::json;

use super::furnished;

const SERVE: [&str; 3] = ["serve", "--listen", "127.0.0.1:0"];

#[tokio::test]
async fn a_config_saved_on_windows_loads_with_its_variables_resolved() {
    let home = Home::default().with_env("T", "s3cret");
    let plugin = Unruly::install(&home, "a");
    home.config("\u{feff}[plugins.a.config]\r\ntext = '''\r\n${T}\r\n$${T}'''\r\n");
    let server = home.serve().await;
    assert_eq!(plugin.call(&server, json!({"do": "config"})).await.text(), r#"{"text": "s3cret\n${T}"}"#);
}

#[tokio::test]
async fn a_faulty_config_stops_the_start_and_any_edit_with_file_line_and_suggestion() {
    let home = Home::default();
    for (config, fault) in [
        ("\n[polcy_scope.a]".as_bytes(), ["gateway.toml:2:", "did you mean `policy_scope`?"]),
        (b"[agents.support]\r\n[policy_scope.a]\r\nagents = ['suport']", ["gateway.toml:3:", "`support`?"]),
        (b"[plugins.a]\n\nenable = false", ["gateway.toml:3:", "did you mean `enabled`?"]),
        (b"[plugins.a]\ntimeout = 30", ["gateway.toml:2:", r#""30s""#]),
        (b"[plugins.a]\nconfig = { key = \"ab", ["gateway.toml:2:", "unclosed"]),
        (b"[agents.a]\n[agents.a]", ["gateway.toml:2:", "duplicate"]),
        (b"[server]\npublic_url = '${NOT_SET}'", ["gateway.toml:2:", "NOT_SET"]),
        (b"\xff\xfe#\0", ["gateway.toml", "save it as UTF-8"]),
    ] {
        home.write("gateway.toml", config);
        home.run(&SERVE).await.assert_failed(1, &fault);
        home.run(&["agent", "add", "b"]).await.assert_failed(1, &fault);
        assert_eq!(fs::read(home.path("gateway.toml")).unwrap(), config);
    }
}

#[tokio::test]
async fn the_built_in_api_may_be_written_in_any_case() {
    let home = Home::default();
    home.config("[models.m]\napi = 'OpenAI'\nmodel = 'm'\nbase_url = 'https://models.example/v1'");
    assert_eq!(home.json(&["model", "list"]).await[0]["api"], "openai");
}

#[tokio::test]
async fn a_half_saved_config_leaves_the_last_good_one_in_force() {
    let home = furnished();
    let server = home.config("[agents.a]\ntools = ['reverse']\n").serve().await;
    let call = async || server.post("/v1/tools/reverse", json!({"args": {"text": "ab"}, "agent": "a"})).await;
    fs::write(home.path("gateway.toml"), "[agents.a]\ntools = ['rev").unwrap();
    server.wait_for_log("the last good config stays in force").await;
    server.wait_for_log("gateway.toml:2:").await;
    assert_eq!(call().await.text(), "ba");
    let listed = home.run(&["agent", "list"]).await;
    assert_says(&listed.stdout, &["reverse"]);
    assert_says(&listed.stderr, &["warning: ", "gateway.toml:2:"]);
    home.run(&["agent", "add", "b"]).await.assert_failed(1, &["mend the config first", "gateway.toml:2:"]);

    home.config("[agents.a]\ntools = []\n");
    until("the mended config to apply", async || call().await.status == 403).await;
}

#[tokio::test]
async fn a_listing_does_not_put_in_force_a_config_that_an_editor_has_just_emptied() {
    let home = Home::default();
    let server = home.config("[agents.a]").serve().await;
    let rpc = async |method| server.post("/rpc", json!({"jsonrpc": "2.0", "id": 1, "method": method})).await;
    // An emptied file is believed after a second, which a busy machine can take over one attempt.
    for _ in 0..5 {
        fs::write(home.path("gateway.toml"), "").unwrap();
        rpc("warnings").await;
        if rpc("agent.list").await.body["result"][0]["name"] == "a" {
            return until("it to be believed", async || rpc("agent.list").await.body["result"] == json!([]))
                .await;
        }
        home.config("[agents.a]").ok(&["agent", "list"]).await;
    }
    panic!("the empty config was put in force at once");
}

#[tokio::test]
async fn an_unset_variable_turns_off_only_the_plugin_that_needs_it() {
    let home = furnished();
    let plugin = Unruly::install(&home, "needy");
    let server = home.config("[plugins.needy]\nconfig.key = '${NOT_SET}'").serve().await;
    plugin.call(&server, json!({})).await.assert_error(503, "plugin_unavailable", &["${NOT_SET}", "not set"]);
    assert_eq!(server.call("reverse", json!({"text": "ab"})).await.text(), "ba");
    server.wait_for_log("gateway.toml:2:").await;
}

#[tokio::test]
async fn a_home_has_one_server_and_an_address_one_listener() {
    let (home, other) = (Home::default(), Home::default());
    let server = home.serve().await;
    home.run(&SERVE).await.assert_failed(1, &["already serving"]);
    let address = server.url.trim_start_matches("http://");
    other.config(&format!("server.listen = '{address}'"));
    other.run(&["serve"]).await.assert_failed(1, &["cannot listen", address, "--listen"]);
    assert_eq!(home.json(&["plugin", "list"]).await, json!([]));
}

#[tokio::test]
async fn a_choice_is_read_in_any_case_and_a_wrong_one_is_told_the_right_ones() {
    let scene = Scene::new(&[]).await;
    let chatty = r#"
        line = {"jsonrpc": "2.0", "method": "host/log", "params": {"level": "Warning", "message": "low on ink"}}
        def answer(params):
            print(json.dumps(line), flush=True)
            return {"text": "done"}
    "#;
    let tool = json!({"name": "print", "description": "Print.", "input_schema": {"type": "object"}});
    scene.bare_plugin("chatty", json!({"tools": [tool]}), chatty);
    scene.config("plugins.chatty = { classification = 'inTernal', network = 'ENDPOINTS' }");
    let server = scene.home.serve().await;
    server.call("print", json!({})).await.text();
    let is_logged = || server.log().lines().any(|line| line.contains("WARN") && line.contains("low on ink"));
    until("the warning to be logged", async || is_logged()).await;
    server.stop().await;

    for (key, word, meant) in
        [("classification", "INTERNL", "`INTERNAL`"), ("network", "endpoint", "`endpoints`")]
    {
        scene.config(&format!("plugins.chatty.{key} = '{word}'"));
        scene.home.run(&SERVE).await.assert_failed(1, &[word, meant]);
    }
}
