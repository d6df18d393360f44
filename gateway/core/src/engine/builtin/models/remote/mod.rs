//! A model behind an HTTP API: what the built-in clients share.
//!
//! Start with [`Remote`], below. `failure.rs` decides whether a failed request is retried.

mod failure;
mod history;
mod response;
pub mod schema;
mod server;
mod workaround;

use std::{
    collections::{HashMap, HashSet},
    marker::PhantomData,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use eventsource_stream::Event;
use gateway_protocol::{
    OnProgress,
    messages::{ModelChat, ModelReply},
};
use parking_lot::Mutex;
use reqwest::Method;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};
use url::Url;

use self::{failure::Failure, server::Clients};
pub use self::{
    history::{CallIds, PDF_NAME, ThinkingBlock, data_url, shorten_id},
    server::{Server, setting},
    workaround::Workaround,
};
use crate::{
    base::{
        backoff,
        config::{Settings, keys_in},
        error::{Error, ErrorKind, Result, Retry},
        secrets::HeldSecrets,
    },
    engine::{context::Caller, dispatch::Model},
};

/// The timeout for a request about a model, such as for its context window.
pub const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

pub type Workarounds = HashSet<Workaround>;

/// What differs between providers: the path, the headers, and the formats of request and response.
#[async_trait]
pub trait Api: Send + Sync {
    type Assembler: Assemble;

    /// The chat endpoint's path, in the form that [`Server::request`] takes.
    const PATH: &str;

    fn headers(base_url: &Url, key: Option<&str>) -> Vec<(&'static str, String)>;

    /// The request body, and the assembler for its response.
    fn request(
        chat: &ModelChat,
        workarounds: &Workarounds,
        on_text: Option<OnProgress>,
    ) -> (Value, Self::Assembler);

    async fn context_window(server: &Server<'_>) -> Option<u64>;
}

/// Puts a reply together from the events of a stream, or from one whole response.
pub trait Assemble: Send {
    /// The provider's name for a response, for error messages.
    const RESPONSE_NAME: &str;

    fn is_end(event: &Event) -> bool;

    fn add(&mut self, piece: Value) -> serde_json::Result<()>;

    /// `None` if the reply is not whole. `saw_end` says that the server marked the end, which a dropped
    /// connection does not.
    fn finish(self, saw_end: bool) -> Option<ModelReply>;
}

pub struct Remote<A> {
    api: PhantomData<A>,
    settings: Arc<Settings>,
    clients: Clients,
    /// The workarounds that have proved necessary, by base URL and model.
    workarounds: Mutex<HashMap<[String; 2], Workarounds>>,
}

#[async_trait]
impl<A: Api> Model for Remote<A> {
    async fn chat(&self, chat: ModelChat, on_text: Option<OnProgress>, _: &Caller) -> Result<ModelReply> {
        let (time_limit, keys) =
            (Duration::from_millis(chat.ctx.timeout_ms), HeldSecrets::of(keys_in(&chat.config)));
        let reply = timeout(time_limit, self.send_with_retries(&chat, on_text, time_limit, &keys)).await;
        reply.unwrap_or_else(|_| {
            let time_limit = humantime::format_duration(time_limit);
            Err(Error::new(
                ErrorKind::Timeout,
                format!("it did not finish within {time_limit} (`limits.model`)"),
            ))
        })
    }

    async fn context_window(&self, chat: &ModelChat) -> Option<u64> {
        A::context_window(&self.server(chat).ok()?).await
    }
}

impl<A: Api> Remote<A> {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { api: PhantomData, settings, clients: Clients::default(), workarounds: Mutex::default() }
    }

    fn server<'a>(&self, chat: &'a ModelChat) -> Result<Server<'a>> {
        Server::of(&chat.config, (&self.clients, self.settings.home().root()), A::headers)
    }

    async fn send_with_retries(
        &self,
        chat: &ModelChat,
        on_text: Option<OnProgress>,
        time_limit: Duration,
        keys: &HeldSecrets,
    ) -> Result<ModelReply> {
        let (began, server) = (Instant::now(), self.server(chat)?);
        let has_streamed = Arc::new(AtomicBool::new(false));
        let on_text = on_text.map(|on_text| track_streaming(has_streamed.clone(), on_text));

        let mut retries = 0;
        loop {
            let error = match self.send_with_workarounds(&server, chat, on_text.as_ref()).await {
                Ok(reply) => return Ok(reply),
                Err(Failure::Permanent(error) | Failure::Invalid(error)) => return Err(error.hiding(keys)),
                Err(Failure::Transient(error)) => error.hiding(keys),
            };
            let limits = self.settings.get().limits.clone();
            let wait = match error.retry {
                Retry::After(wait) => wait,
                _ => backoff::delay(retries, limits.queues.retry_min.0, limits.queues.retry_max.0),
            };
            // The agent's next model is better than a long wait for this one.
            let is_too_long =
                wait > limits.queues.retry_max.0 || wait >= time_limit.saturating_sub(began.elapsed());
            if retries >= limits.agents.model_retries || is_too_long || has_streamed.load(Ordering::Relaxed) {
                return Err(error);
            }
            tracing::warn!("asking a model again in {wait:.1?}, as {}", error.message);
            sleep(wait).await;
            retries += 1;
        }
    }

    /// Sends the request. If the server rejects it for a reason that has a workaround, applies that and resends at
    /// once.
    async fn send_with_workarounds(
        &self,
        server: &Server<'_>,
        chat: &ModelChat,
        on_text: Option<&OnProgress>,
    ) -> Result<ModelReply, Failure> {
        let model = ["base_url", "model"].map(|key| setting(&chat.config, key).to_owned());
        let mut workarounds = self.workarounds.lock().get(&model).cloned().unwrap_or_default();
        loop {
            let (body, assembler) = A::request(chat, &workarounds, on_text.cloned());
            let request = server.request(Method::POST, A::PATH).json(&body);
            // With images in it, it is too large to hold while the model thinks.
            drop(body);
            let response = request.send().await;
            match response::read(response.map_err(Failure::unreachable)?, assembler).await {
                Ok(reply) => {
                    workarounds.retain(|workaround| workaround.is_per_server());
                    if !workarounds.is_empty() {
                        self.workarounds.lock().insert(model, workarounds);
                    }
                    return Ok(reply);
                }
                Err(Failure::Invalid(refusal)) => {
                    let body = A::request(chat, &workarounds, None).0;
                    let changes_anything = |workaround: &Workaround| {
                        A::request(chat, &(&workarounds | &[*workaround].into()), None).0 != body
                    };
                    let suggested = Workaround::suggested_by(&refusal.message).find(changes_anything);
                    workarounds.insert(suggested.ok_or(Failure::Invalid(refusal))?);
                }
                Err(failure) => return Err(failure),
            }
        }
    }
}

fn track_streaming(has_streamed: Arc<AtomicBool>, on_text: OnProgress) -> OnProgress {
    Arc::new(move |text| {
        has_streamed.store(true, Ordering::Relaxed);
        on_text(text);
    })
}
