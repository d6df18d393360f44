//! A model behind an HTTP API: what the built-in clients share.

mod answer;
mod failure;
pub mod schema;

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use eventsource_stream::Event;
use gateway_protocol::{
    OnProgress,
    messages::{ModelChat, ModelReply, Object},
};
use reqwest::{Client, Request, RequestBuilder, redirect};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use self::failure::{Failure, transport_error};
use crate::{
    backoff,
    config::Settings,
    dispatch::{Caller, Model},
    error::{Code, Error, Result, Retry},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// How one provider is asked.
pub trait Api: Send + Sync {
    type Assembly: Assemble;

    fn request(&self, client: &Client, chat: ModelChat) -> RequestBuilder;
}

/// Puts a reply together from the events of a stream, or from one whole response.
pub trait Assemble: Send {
    /// What the provider calls its answer.
    const ANSWER: &str;

    fn new(on_text: Option<OnProgress>) -> Self;

    fn is_end(event: &Event) -> bool;

    fn add(&mut self, piece: Value) -> serde_json::Result<()>;

    /// `None` if the reply is not whole. `saw_end` says that the server marked the end, which a dropped
    /// connection does not.
    fn finish(self, saw_end: bool) -> Option<ModelReply>;
}

pub struct Remote<A> {
    api: A,
    settings: Arc<Settings>,
    /// Made on first use, as loading the system's certificates takes time and memory.
    client: OnceLock<Result<Client>>,
}

#[async_trait]
impl<A: Api> Model for Remote<A> {
    async fn chat(&self, chat: ModelChat, on_text: Option<OnProgress>, _: &Caller) -> Result<ModelReply> {
        let allowed = Duration::from_millis(chat.ctx.timeout_ms);
        timeout(allowed, self.ask_with_retries(chat, on_text, allowed)).await.unwrap_or_else(|_| {
            let allowed = humantime::format_duration(allowed);
            Err(Error::new(Code::Timeout, format!("it did not finish within {allowed} (`limits.model`)")))
        })
    }
}

impl<A: Api> Remote<A> {
    pub fn new(api: A, settings: Arc<Settings>) -> Self {
        Self { api, settings, client: OnceLock::new() }
    }

    async fn ask_with_retries(
        &self,
        chat: ModelChat,
        on_text: Option<OnProgress>,
        allowed: Duration,
    ) -> Result<ModelReply> {
        let (began, limits) = (Instant::now(), self.settings.get().limits.clone());
        let client = self.client.get_or_init(new_client).as_ref().map_err(Error::clone)?;
        let unfit = |error| transport_error(error).within("check its `base_url` and `api_key`");
        let request = self.api.request(client, chat).build().map_err(unfit)?;
        let has_streamed = Arc::new(AtomicBool::new(false));
        let on_text = on_text.map(|on_text| noting(has_streamed.clone(), on_text));

        let mut retries = 0;
        loop {
            let request = request.try_clone().expect("its body is in memory");
            let error = match Self::ask(client, request, on_text.clone()).await {
                Ok(reply) => return Ok(reply),
                Err(Failure::Lasting(error)) => return Err(error),
                Err(Failure::Passing(error)) => error,
            };
            let wait = match error.retry {
                Retry::After(wait) => wait,
                _ => backoff::delay(retries, limits.retry_min.0, limits.retry_max.0),
            };
            // The agent's next model is better than a long wait for this one.
            let is_too_long = wait > limits.retry_max.0 || wait >= allowed.saturating_sub(began.elapsed());
            if retries >= limits.model_retries || is_too_long || has_streamed.load(Ordering::Relaxed) {
                return Err(error);
            }
            tracing::warn!("asking a model again in {wait:.1?}, as {}", error.message);
            sleep(wait).await;
            retries += 1;
        }
    }

    async fn ask(
        client: &Client,
        request: Request,
        on_text: Option<OnProgress>,
    ) -> Result<ModelReply, Failure> {
        let unreachable =
            |error| transport_error(error).within("its server cannot be reached; check `base_url`");
        let response = client.execute(request).await.map_err(unreachable).map_err(Failure::Passing)?;
        answer::read(response, A::Assembly::new(on_text)).await
    }
}

/// One key of a model's table, or nothing.
pub fn setting<'a>(config: &'a Object, key: &str) -> &'a str {
    config.get(key).and_then(Value::as_str).unwrap_or_default()
}

fn new_client() -> Result<Client> {
    // A redirect would carry a key in a provider's own header to whichever host it names.
    let builder = Client::builder().redirect(redirect::Policy::none());
    builder.connect_timeout(CONNECT_TIMEOUT).build().map_err(transport_error)
}

fn noting(has_streamed: Arc<AtomicBool>, on_text: OnProgress) -> OnProgress {
    Arc::new(move |text| {
        has_streamed.store(true, Ordering::Relaxed);
        on_text(text);
    })
}
