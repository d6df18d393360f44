use super::*;
use crate::{
    LogLevel, NoArgs, Policy, Response,
    model::{ChatMessage, Role},
    slot::{Audio, HarnessReply, HarnessTurn, History, ModelChoice, ModelQuery, Transcript},
};

#[derive(serde::Deserialize)]
struct Config {
    step: u64,
}

async fn counter(config: &'static Config, host: &'static Host) -> Result<Plugin> {
    let first: u64 = host.storage().get("count").await?.unwrap_or_default();
    Ok(Plugin::new().tool("count", "", move |_: NoArgs, call| async move {
        call.storage().set("count", first + config.step).await?;
        call.storage().set("a", true).await?;
        call.storage().delete("old").await?;
        call.log_with(LogLevel::Warn, "counted", [("from", json!(first))]);
        fs::write(call.data_dir().join("note"), "hi")?;
        call.storage().list("").await
    }))
}

#[tokio::test]
async fn each_host_has_its_own_config_storage_log_and_folder() -> Result<()> {
    let (seeded, empty) = (TestHost::new(), TestHost::new());
    seeded.storage().extend([("count".into(), json!(40)), ("old".into(), json!(1))]);
    let seeded = seeded.start_with(counter, json!({"step": 2})).await?;
    let empty = empty.start_with(counter, json!({"step": 7})).await?;
    for (host, first, count) in [(seeded, 40, 42), (empty, 0, 7)] {
        assert_eq!(host.call_tool("count", json!({})).await?.text(), r#"["a","count"]"#);
        assert_eq!(host.storage()["count"], count);
        assert_eq!(
            json!(host.logs()),
            json!([{"level": "warn", "message": "counted", "fields": {"from": first}}])
        );
        let note = host.data_dir().join("note");
        assert!(note.exists());
        drop(host);
        assert!(!note.exists());
    }
    Ok(())
}

#[tokio::test]
async fn a_set_up_that_fails_fails_the_start() {
    let refusal = TestHost::new().start_with(counter, json!({})).await.err().unwrap();
    assert!(refusal.to_string().contains("missing field `step`"), "{refusal}");
}

#[tokio::test]
async fn hooks_policies_and_any_other_request_are_served() -> Result<()> {
    let policy = Policy::new().check(|check, _| async move { Ok(Verdict::ask(check.short_name)) });
    let plugin = Plugin::new()
        .hook("mask", [Stage::Inbound], |text, call| async move { Ok(call.conceal(&text, "WORD")) })
        .policy("careful", policy)
        .route("page", |_, _| async { Ok(Response::text("hi")) });
    let host = TestHost::new().start(plugin, json!({})).await?;
    assert_eq!(host.run_hook("mask", Stage::Inbound, "secret").await?, "[WORD_1]");
    assert_eq!(host.check_policy("careful", "pay", json!({})).await?, Verdict::ask("pay"));
    let page = host.request("route/call", json!({"prefix": "page", "method": "GET", "path": []})).await?;
    assert_eq!(page["body"], "aGk=");
    assert!(host.call_tool("absent", json!({})).await.unwrap_err().to_string().contains("absent"));
    Ok(())
}

#[tokio::test]
async fn scripts_answer_the_plugin_and_a_panic_in_one_is_not_swallowed() -> Result<()> {
    let plugin = Plugin::new().tool("research", "", |_: NoArgs, call| async move {
        let found = call.call_tool("search", json!({"query": "bees"})).await;
        let found = found.map_err(|error| Error::new(format!("{:?}: {error}", error.code())))?;
        Ok(call.ask_model([ChatMessage::new(Role::User, found.text())], []).await?.message.content)
    });
    let host = TestHost::new().start(plugin, json!({})).await?;
    let research = async || host.call_tool("research", json!({})).await;
    assert!(research().await?.text().contains("no answer to `host/tool`"));
    host.answer("host/tool", |_| Err(Error::new("not granted")));
    assert_eq!(research().await?, ToolResult::error(r#"Some("denied"): not granted"#));
    host.answer("host/tool", |call| Ok(json!({"text": call["args"]["query"]})));
    host.answer("host/model", |chat| Ok(json!({"message": chat["messages"][0]})));
    assert_eq!(research().await?.text(), "bees");
    host.answer("host/model", |_| panic!("a failed assertion"));
    assert!(research().await.is_err());
    Ok(())
}

#[tokio::test]
async fn calls_are_for_the_operator_until_another_person_is_chosen() -> Result<()> {
    let plugin =
        Plugin::new().tool("who", "", |_: NoArgs, call| async move { Ok(call.context().person.clone()) });
    let mut host = TestHost::new().start(plugin, json!({})).await?;
    assert_eq!(host.call_tool("who", json!({})).await?.text(), "operator");
    host.set_person("ada");
    assert_eq!(host.call_tool("who", json!({})).await?.text(), "ada");
    Ok(())
}

#[tokio::test]
async fn send_works_outside_a_call_and_a_key_is_sent_once() -> Result<()> {
    async fn setup(_: &'static Object, host: &'static Host) -> Result<Plugin> {
        host.send("team", 7, "Up.", None).await?;
        Ok(Plugin::new()
            .command("tell", "", |to, call| async move { call.send("team", to, "Hi.", Some("k")).await }))
    }
    let host = TestHost::new().start_with(setup, json!({})).await?;
    for to in ["a", "a", "b"] {
        _ = host.run_command("tell", to).await?;
    }
    let expected = json!([
        {"connection": "team", "to": "7", "text": "Up."},
        {"connection": "team", "to": "a", "text": "Hi.", "key": "k"},
        {"connection": "team", "to": "b", "text": "Hi.", "key": "k"},
    ]);
    assert_eq!(json!(host.sent()), expected);
    host.answer("host/send", |_| Err(Error::new("not granted")));
    assert_eq!(host.run_command("tell", "c").await?, ToolResult::error("not granted"));
    Ok(())
}

#[tokio::test]
async fn slots_see_audio_and_models_and_hand_attachments_back_unchanged() -> Result<()> {
    let plugin = Plugin::new()
        .slot("s", |audio: Audio, _| async move {
            Ok(Transcript { text: String::from_utf8(audio.data.0.into())? })
        })
        .slot("s", |query: ModelQuery, _| async move { Ok(ModelChoice { models: query.available }) })
        .slot("s", |history: History, _| async move { Ok(history) })
        .slot("s", |turn: HarnessTurn, call| async move {
            let reply = call.ask_model(turn.messages, []).await?;
            Ok(HarnessReply { text: reply.message.text().into() })
        });
    let host = TestHost::new().start(plugin, json!({})).await?;
    host.answer("host/model", |chat| {
        Ok(json!({"message": {"role": "assistant", "content": chat["messages"][0]["attachments"][0]["id"]}}))
    });
    let photo = json!({"id": "a1", "media_type": "image/png", "size": 2});
    let history = json!({"messages": [{"role": "user", "content": "Look", "attachments": [photo]}]});
    for (slot, input, output) in [
        ("transcription", json!({"media_type": "audio/ogg", "data": "aGk="}), json!({"text": "hi"})),
        (
            "model_select",
            json!({"message": "", "models": [], "available": ["big"]}),
            json!({"models": ["big"]}),
        ),
        ("harness", history.clone(), json!({"text": "a1"})),
        ("compaction", history.clone(), history),
    ] {
        let reply = host.request("slot/call", json!({"slot": slot, "name": "s", "input": input})).await?;
        assert_eq!(reply["output"], output, "{slot}");
    }
    Ok(())
}

#[tokio::test]
async fn erasing_deletes_what_is_named_for_the_person_and_runs_any_handler() -> Result<()> {
    let forgetful = Plugin::new()
        .on_erase(|erasure, host| async move { host.storage().delete(&erasure.sessions[0]).await });
    for (plugin, left) in [(forgetful, json!({"bob": 1})), (Plugin::new(), json!({"bob": 1, "chat": 1}))] {
        let host = TestHost::new().start(plugin, json!({})).await?;
        host.storage().extend(["notes/ann", "bob", "chat"].map(|key| (key.into(), json!(1))));
        let files = ["notes/ann.txt", "notes/bob.txt"].map(|name| host.data_dir().join(name));
        fs::create_dir(host.data_dir().join("notes"))?;
        files.iter().try_for_each(|file| fs::write(file, ""))?;
        host.erase(Some("ann"), &["chat"]).await?;
        assert_eq!(json!(*host.storage()), left);
        assert_eq!(files.map(|file| file.exists()), [false, true]);
    }
    Ok(())
}
