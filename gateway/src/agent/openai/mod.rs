//! The client for OpenAI's chat API, and for the many servers that speak nearly the same.

mod assemble;
mod schema;

use std::{sync::OnceLock, time::Duration};

use async_trait::async_trait;
use eventsource_stream::Eventsource;
use futures_util::{Stream, StreamExt, TryStreamExt};
use gateway_protocol::{
    OnProgress,
    messages::{ModelChat, ModelReply},
};
use reqwest::{Client, Response, StatusCode, header};
use serde_json::{Value, json};

use self::assemble::Assembly;
use crate::{
    dispatch::Model,
    error::{Code, Error, Result, Retry, with_causes},
    text::clip,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Each streamed token comes wrapped in a few hundred bytes.
const MAX_RESPONSE_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct OpenAi {
    /// Made on first use, as loading the system's certificates takes time and memory.
    client: OnceLock<Result<Client>>,
}

#[async_trait]
impl Model for OpenAi {
    async fn chat(&self, request: ModelChat, on_text: Option<OnProgress>) -> Result<ModelReply> {
        let deadline = Duration::from_millis(request.ctx.timeout_ms);
        let exchange = async { read_reply(self.send(request).await?, on_text).await };
        tokio::time::timeout(deadline, exchange).await.unwrap_or_else(|_| {
            let deadline = humantime::format_duration(deadline);
            Err(Error::new(Code::Timeout, format!("it did not finish within {deadline} (`limits.model`)")))
        })
    }
}

impl OpenAi {
    async fn send(
        &self,
        ModelChat { config, messages, mut tools, params, .. }: ModelChat,
    ) -> Result<Response> {
        let setting = |key| config.get(key).and_then(Value::as_str).unwrap_or_default();
        let mut body = json!({"model": setting("model"), "messages": messages, "stream": true});
        params.into_iter().for_each(|(key, value)| body[key] = value);
        if body["stream"] == true && body.get("stream_options").is_none() {
            body["stream_options"] = json!({"include_usage": true});
        }
        if !tools.is_empty() {
            tools.iter_mut().for_each(|tool| schema::adapt(&mut tool.function.parameters));
            body["tools"] = json!(tools);
        }

        let build = || Client::builder().connect_timeout(CONNECT_TIMEOUT).build().map_err(transport_error);
        let client = self.client.get_or_init(build).as_ref().map_err(Error::clone)?;
        let mut post = client.post(format!("{}/chat/completions", setting("base_url").trim_end_matches('/')));
        if !setting("api_key").is_empty() {
            post = post.bearer_auth(setting("api_key"));
        }
        let unreachable =
            |error| transport_error(error).within("its server cannot be reached; check `base_url`");
        let response = post.json(&body).send().await.map_err(unreachable)?;
        if response.status().is_success() { Ok(response) } else { Err(refusal(response).await) }
    }
}

async fn read_reply(response: Response, on_text: Option<OnProgress>) -> Result<ModelReply> {
    let mut assembly = Assembly::new(on_text);
    let content_type = response.headers().get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    if !content_type.is_some_and(|content_type| content_type.starts_with("text/event-stream")) {
        assembly.add(&whole_body(response).await?)?;
        return assembly.finish(true);
    }
    let mut events = std::pin::pin!(bounded_body(response).eventsource());
    while let Some(event) = events.next().await {
        match event.map_err(|error| failed(format!("its stream broke off: {error}")))?.data.trim() {
            "[DONE]" => return assembly.finish(true),
            "" => {}
            chunk => assembly.add(chunk)?,
        }
    }
    assembly.finish(false)
}

fn bounded_body(response: Response) -> impl Stream<Item = Result<bytes::Bytes>> {
    let mut total = 0;
    response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(transport_error)?;
        total += chunk.len();
        if total > MAX_RESPONSE_BYTES { Err(failed("its response is over 64 MiB")) } else { Ok(chunk) }
    })
}

async fn whole_body(response: Response) -> Result<String> {
    let chunks: Vec<_> = bounded_body(response).try_collect().await?;
    Ok(String::from_utf8_lossy(&chunks.concat()).into_owned())
}

async fn refusal(response: Response) -> Error {
    let status = response.status();
    let wait =
        response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    // A wrong key or address is mended in the config, and then the same request will do.
    let retry = match status {
        StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE | StatusCode::UNPROCESSABLE_ENTITY => {
            Retry::Never
        }
        _ => wait.map_or(Retry::Later, |seconds| Retry::After(Duration::from_secs(seconds))),
    };
    let body = whole_body(response).await.unwrap_or_default();
    let said = serde_json::from_str(&body).ok().and_then(|json| error_in(&json)).unwrap_or(body);
    failed(format!("its server answered {status}: {}", clip(said.trim(), 500))).with_retry(retry)
}

/// Some servers wrap the error in an array, and some make it a bare string.
fn error_in(json: &Value) -> Option<String> {
    let error = json.get(0).unwrap_or(json).get("error").filter(|error| !error.is_null())?;
    Some(error["message"].as_str().or(error.as_str()).map_or_else(|| error.to_string(), Into::into))
}

/// The URL is left out, as it may hold a key.
fn transport_error(error: reqwest::Error) -> Error {
    failed(with_causes(&error.without_url()))
}

fn failed(message: impl std::fmt::Display) -> Error {
    Error::new(Code::ModelFailed, message)
}
