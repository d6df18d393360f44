//! A stand-in for a model's server, on loopback. It records requests and follows a script.

use std::{collections::VecDeque, io, sync::Arc};

use axum::{
    Json, Router,
    body::Body,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, header},
    response::Response,
    routing::post,
};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::SetOnce, task::JoinHandle};

use crate::until;

/// Once its script has run out, it repeats the latest tool results, or else answers `re: TEXT`.
pub struct ModelServer {
    /// A model's `base_url`.
    pub url: String,
    ledger: Arc<Mutex<Ledger>>,
    task: JoinHandle<()>,
}

#[derive(Default)]
struct Ledger {
    script: VecDeque<Reply>,
    outage: Option<Reply>,
    requests: Vec<ModelRequest>,
}

#[derive(Debug, Clone)]
pub struct ModelRequest {
    pub headers: HeaderMap,
    pub body: Value,
}

/// One response. Each part of its body is written by itself.
#[derive(Clone)]
pub struct Reply {
    status: u16,
    headers: Vec<(&'static str, String)>,
    parts: Vec<Part>,
}

#[derive(Clone)]
enum Part {
    Bytes(Vec<u8>),
    Stall(Latch),
    HangUp,
}

/// Holds a [`Reply`] up until the test opens it.
#[derive(Clone, Default)]
pub struct Latch(Arc<SetOnce<()>>);

impl ModelServer {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, ledger) = (format!("http://{}/v1", listener.local_addr().unwrap()), Arc::default());
        let router =
            Router::new().route("/v1/chat/completions", post(answer)).route("/v1/messages", post(answer));
        let router = router.layer(DefaultBodyLimit::disable()).with_state(Arc::clone(&ledger));
        Self { url, ledger, task: tokio::spawn(async { axum::serve(listener, router).await.unwrap() }) }
    }

    /// Queues replies for the next requests.
    pub fn script(&self, replies: impl IntoIterator<Item = Reply>) {
        self.ledger.lock().script.extend(replies);
    }

    /// Gives every request beyond the script this reply, until it is set to `None`.
    pub fn set_outage(&self, reply: Option<Reply>) {
        self.ledger.lock().outage = reply;
    }

    pub fn requests(&self) -> Vec<ModelRequest> {
        self.ledger.lock().requests.clone()
    }

    #[track_caller]
    pub fn last_request(&self) -> ModelRequest {
        self.requests().pop().expect("the model was never asked")
    }

    pub async fn wait_for_requests(&self, count: usize) {
        until(&format!("{count} requests to the model"), async || self.requests().len() >= count).await;
    }
}

impl Drop for ModelServer {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn answer(
    State(ledger): State<Arc<Mutex<Ledger>>>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    let (request, mut ledger) = (ModelRequest { headers, body }, ledger.lock());
    let reply = ledger.script.pop_front().or(ledger.outage.clone()).unwrap_or_else(|| parrot(&request));
    ledger.requests.push(request);
    reply.into_response()
}

fn parrot(request: &ModelRequest) -> Reply {
    match request.results() {
        results if results.is_empty() => Reply::text(&format!("re: {}", text_of(request.messages().last()))),
        results => Reply::text(&results.join("\n")),
    }
}

fn text_of(message: Option<&Value>) -> &str {
    message.and_then(|message| message["content"].as_str()).unwrap_or_default()
}

impl ModelRequest {
    pub fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().unwrap()
    }

    /// A line for each message, such as `user: hi`, `assistant: [call_0]` or `tool call_0: done`.
    pub fn transcript(&self) -> Vec<String> {
        let line = |message: &Value| {
            let calls = message["tool_calls"].as_array().into_iter().flatten();
            let calls: String = calls.map(|call| format!("[{}]", call["id"].as_str().unwrap())).collect();
            let answered = message["tool_call_id"].as_str().map(|id| format!(" {id}")).unwrap_or_default();
            format!("{}{answered}: {}{calls}", message["role"].as_str().unwrap(), text_of(Some(message)))
        };
        self.messages().iter().map(line).collect()
    }

    /// The tool results that the conversation ends with.
    pub fn results(&self) -> Vec<String> {
        let results = self.messages().rsplit(|message| message["role"] != "tool").next().unwrap();
        results.iter().map(|result| text_of(Some(result)).into()).collect()
    }

    /// One field of each tool on offer, such as `name`.
    pub fn tools(&self, field: &str) -> Vec<Value> {
        let tools = self.body["tools"].as_array().into_iter().flatten();
        tools.map(|tool| tool["function"][field].clone()).collect()
    }
}

impl Reply {
    /// An event stream with nothing in it yet.
    pub fn stream() -> Self {
        let content_type = (header::CONTENT_TYPE.as_str(), "text/event-stream".into());
        Self { status: 200, headers: vec![content_type], parts: Vec::new() }
    }

    pub fn text(text: &str) -> Self {
        Self::stream().say(text).finish("stop")
    }

    /// Calls tools, with the ids `call_0`, `call_1` and so on.
    pub fn calls(calls: &[(&str, Value)]) -> Self {
        let calls = calls.iter().enumerate().fold(Self::stream(), |reply, (index, (name, args))| {
            let function = json!({"name": name, "arguments": args.to_string()});
            reply.call(json!({"index": index, "id": format!("call_{index}"), "function": function}))
        });
        calls.finish("tool_calls")
    }

    /// A response that is not streamed.
    pub fn whole(status: u16, body: Value) -> Self {
        Self { status, headers: Vec::new(), parts: Vec::new() }.raw(body.to_string())
    }

    pub fn failure(status: u16, message: &str) -> Self {
        Self::whole(status, json!({"error": {"message": message}}))
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn say(self, text: &str) -> Self {
        self.delta(json!({"content": text}))
    }

    /// A tool call, or a piece of one.
    pub fn call(self, call: Value) -> Self {
        self.delta(json!({"tool_calls": [call]}))
    }

    pub fn delta(self, delta: Value) -> Self {
        self.chunk(json!({"choices": [{"index": 0, "delta": delta}]}))
    }

    pub fn chunk(self, chunk: Value) -> Self {
        self.raw(format!("data: {chunk}\n\n"))
    }

    pub fn raw(self, bytes: impl Into<Vec<u8>>) -> Self {
        self.then(Part::Bytes(bytes.into()))
    }

    pub fn stall(self, latch: &Latch) -> Self {
        self.then(Part::Stall(latch.clone()))
    }

    /// Drops the connection in the middle of the body.
    pub fn hang_up(self) -> Self {
        self.then(Part::HangUp)
    }

    pub fn finish(self, reason: &str) -> Self {
        self.chunk(json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}))
            .raw("data: [DONE]\n\n")
    }

    fn then(mut self, part: Part) -> Self {
        self.parts.push(part);
        self
    }

    fn into_response(self) -> Response {
        let body = stream::iter(self.parts).then(|part| async {
            // Lets the server flush what came before.
            tokio::task::yield_now().await;
            match part {
                Part::Bytes(bytes) => Ok(bytes),
                Part::Stall(latch) => {
                    latch.0.wait().await;
                    Ok(Vec::new())
                }
                Part::HangUp => Err(io::Error::other("scripted")),
            }
        });
        let head = Response::builder().status(self.status);
        let head = self.headers.into_iter().fold(head, |head, (name, value)| head.header(name, value));
        head.body(Body::from_stream(body)).unwrap()
    }
}

impl Latch {
    pub fn open(&self) {
        _ = self.0.set(());
    }
}
