use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex},
    task::JoinHandle,
};

use super::*;
use crate::{
    Methods,
    messages::{Ping, Shutdown, ToolCall, ToolResult},
};

/// A peer with its far end in the test's hands.
struct Wire {
    peer: Peer,
    far: BufReader<DuplexStream>,
    running: JoinHandle<Ended>,
}

impl Wire {
    fn new(methods: Methods) -> Self {
        let (near, far) = duplex(4096);
        let peer = Peer::new(1024);
        let (runner, (input, output)) = (peer.clone(), tokio::io::split(near));
        let running = tokio::spawn(async move { runner.run(input, output, &methods, |_| {}).await });
        Self { peer, far: BufReader::new(far), running }
    }

    fn call(&self) -> JoinHandle<Result<ToolResult, CallError>> {
        let peer = self.peer.clone();
        tokio::spawn(async move { peer.request(&ToolCall::default()).await })
    }

    async fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.far.write_all(&[bytes.as_ref(), b"\n"].concat()).await.unwrap();
    }

    async fn receive(&mut self) -> Value {
        let mut line = String::new();
        self.far.read_line(&mut line).await.unwrap();
        serde_json::from_str(&line).unwrap()
    }
}

async fn reply_with(lines: &[&[u8]]) -> Result<String, CallError> {
    let mut wire = Wire::new(Methods::default());
    let call = wire.call();
    wire.receive().await;
    for line in lines {
        wire.send(line).await;
    }
    call.await.unwrap().map(|result| result.text)
}

#[tokio::test]
async fn lines_that_are_no_reply_to_the_call_leave_it_waiting() {
    for junk in [
        &b"hello"[..],
        b"",
        b"[1]",
        br#"{"id":1,"event":"a log record"}"#,
        br#"got {"jsonrpc":"2.0","id":1,"method":"tool/call"}"#,
        br#"{"jsonrpc":"2.0","id":9,"result":{"text":"for another"}}"#,
    ] {
        let reply = reply_with(&[junk, br#"{"jsonrpc":"2.0","id":1,"result":{"text":"ok"}}"#]).await;
        assert_eq!(reply.unwrap(), "ok", "after {}", String::from_utf8_lossy(junk));
    }
}

#[tokio::test]
async fn an_unreadable_reply_fails_its_call_at_once() {
    for line in [
        &br#"{"jsonrpc":"2.0","id":1,"result":{"text":NaN}}"#[..],
        br#"{"result":{"id":7,"text":"a \" }","n":Infinity}, "id" : 1}"#,
        br#"{"id":1,"result":{"text":"\ud83d"}}"#,
        br#"{"id":1,"result":{"text":"cut"#,
        br#"{"id":1,"error":"only a string"}"#,
        br#"hi{"id":1,"result":{"text":"ok"}}"#,
        br#"{"jsonrpc":"2.0","id":1}"#,
    ] {
        let reply = reply_with(&[line]).await;
        assert!(matches!(reply, Err(CallError::Malformed(_))), "{reply:?}");
    }
}

#[tokio::test]
async fn invalid_utf8_a_byte_order_mark_and_crlf_are_repaired() {
    let reply = reply_with(&[b"\xef\xbb\xbf{\"id\":1.0,\"result\":{\"text\":\"a\xffb\"}}\r"]).await;
    assert_eq!(reply.unwrap(), "a\u{fffd}b");
}

#[tokio::test]
async fn a_dropped_call_is_cancelled() {
    let mut wire = Wire::new(Methods::default());
    let call = wire.call();
    wire.receive().await;
    call.abort();
    assert_eq!(wire.receive().await, json!({"jsonrpc": "2.0", "method": "$/cancel", "params": {"id": 1}}));
    assert_eq!(wire.peer.oldest_waiting(), None);
}

#[tokio::test]
async fn closing_tells_delivered_calls_from_unread_ones() {
    let mut wire = Wire::new(Methods::default());
    let (first, second) = (wire.call(), wire.call());
    wire.receive().await;
    let unread = wire.receive().await.to_string().len() + 1;
    wire.peer.close("gone", unread as u64);
    assert!(matches!(first.await.unwrap(), Err(CallError::Closed { delivered: true, .. })));
    assert!(matches!(second.await.unwrap(), Err(CallError::Closed { delivered: false, .. })));
}

#[tokio::test]
async fn an_endless_line_ends_the_connection() {
    let mut wire = Wire::new(Methods::default());
    wire.far.write_all(&[b'x'; 1025]).await.unwrap();
    assert!(matches!(wire.running.await.unwrap(), Ended::LineTooLong(1024)));
}

#[tokio::test]
async fn every_request_is_answered_once_under_its_own_id() {
    let mut methods = Methods::default();
    methods
        .on(|_: Ping, _| std::future::pending())
        .on(|_: Shutdown, _| async { panic!("on purpose") })
        .on(|call: ToolCall, _| async move { Ok(ToolResult::text(call.name.repeat(2000))) });
    let mut wire = Wire::new(methods);
    wire.send(r#"{"id":"slow","method":"ping"}"#).await;
    for (request, id, code) in [
        (r#"{"id":-1.5,"method":"nothing"}"#, json!(-1.5), RpcError::METHOD_NOT_FOUND),
        (r#"{"id":2,"method":"tool/call","params":{"name":5}}"#, json!(2), RpcError::INVALID_PARAMS),
        (r#"{"id":3,"method":"tool/call","params":{"name":"x"}}"#, json!(3), RpcError::FAILED),
        (r#"{"id":4,"method":"shutdown"}"#, json!(4), RpcError::FAILED),
        (r#"{"method":"$/cancel","params":{"id":"slow"}}"#, json!("slow"), RpcError::CANCELLED),
    ] {
        wire.send(request).await;
        let reply = wire.receive().await;
        assert_eq!((&reply["id"], &reply["error"]["code"]), (&id, &json!(code)), "{reply}");
    }
}

#[tokio::test]
async fn open_requests_are_limited_by_their_size_in_all() {
    let mut methods = Methods::default();
    methods.on(async |Ping {}, _| std::future::pending().await);
    let mut wire = Wire::new(methods);
    wire.peer.limit_served_bytes(500);
    let ping =
        |id: u64| json!({"id": id, "method": Ping::METHOD, "params": {"pad": "x".repeat(200)}}).to_string();
    let cancel = |id: u64| json!({"method": Cancel::METHOD, "params": {"id": id}}).to_string();
    wire.send([ping(1), ping(2), ping(3)].join("\n")).await;
    let refusal = wire.receive().await;
    assert!(refusal["id"] == 3 && refusal["error"]["message"].to_string().contains("500 bytes"), "{refusal}");
    for (lines, id) in [(cancel(1), 1), ([ping(4), cancel(4)].join("\n"), 4)] {
        wire.send(lines).await;
        let reply = wire.receive().await;
        assert_eq!((&reply["id"], &reply["error"]["code"]), (&json!(id), &json!(RpcError::CANCELLED)));
    }
}
