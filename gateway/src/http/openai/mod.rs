//! The routes that OpenAI's clients use. To them, each agent is a model.

mod request;

use std::{sync::Arc, time::UNIX_EPOCH};

use axum::{
    Json,
    body::Body,
    extract::State,
    response::{IntoResponse, Response, sse::Event},
};
use futures_util::{StreamExt, stream};
use gateway_protocol::OnProgress;
use serde_json::{Value, json};
use uuid::Uuid;

use self::request::Request;
use super::{
    body, errors,
    streaming::{self, News},
};
use crate::{
    admin::{Gateway, Reply},
    agent::Prelude,
    dispatch::TokenCount,
    error::Result,
};

const CHUNK: &str = "chat.completion.chunk";

/// One answer, in a session of its own that is named by its `id`.
#[derive(Clone)]
struct Completion {
    gateway: Arc<Gateway>,
    id: String,
    agent: String,
    created: u64,
}

pub async fn models(State(gateway): State<Arc<Gateway>>) -> Json<Value> {
    let model = |name| json!({"id": name, "object": "model", "created": 0, "owned_by": "gateway"});
    Json(
        json!({"object": "list", "data": gateway.settings.get().agents.keys().map(model).collect::<Value>()}),
    )
}

pub async fn complete(State(gateway): State<Arc<Gateway>>, body: Body) -> Result<Response> {
    let Request { model, messages, stream, stream_options } =
        body::json(body, &gateway.settings.get().limits).await?;
    let (prelude, text) = request::split(messages)?;
    let completion = Completion {
        gateway,
        id: format!("chatcmpl-{}", Uuid::new_v4().simple()),
        agent: model,
        created: UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
    };
    let includes_usage = stream_options.is_some_and(|options| options.include_usage == Some(true));
    let answer = match stream {
        Some(true) => completion.streamed(prelude, text, includes_usage).await,
        _ => completion.whole(prelude, text).await,
    };
    // These clients repeat a request that fails with a 5xx, which would run the turn's tools again.
    Ok(answer.map_err(|error| ([("x-should-retry", "false")], error)).into_response())
}

impl Completion {
    async fn whole(self, prelude: Prelude, text: String) -> Result<Response> {
        let Reply { text, usage, .. } = self.clone().run(prelude, text, None).await?;
        let message = json!({"role": "assistant", "content": text});
        let choice = json!({"index": 0, "message": message, "finish_reason": "stop"});
        Ok(Json(self.wrap("chat.completion", &[choice], Some(usage))).into_response())
    }

    async fn streamed(self, prelude: Prelude, text: String, includes_usage: bool) -> Result<Response> {
        let completion = self.clone();
        let news = streaming::follow(move |listener| completion.run(prelude, text, Some(listener))).await?;
        let opening = self.chunk(json!({"role": "assistant", "content": ""}), None);
        let chunks = news.map(move |news| match news {
            News::Delta(text) => vec![self.chunk(json!({"content": text}), None)],
            News::End(Ok(Reply { usage, .. })) => {
                let count = includes_usage.then(|| self.wrap(CHUNK, &[], Some(usage)));
                [self.chunk(json!({}), Some("stop"))].into_iter().chain(count).collect()
            }
            News::End(Err(error)) => vec![errors::body_of(&error)],
        });
        let chunks = stream::iter([opening]).chain(chunks.flat_map(stream::iter));
        let data = chunks.map(|chunk| chunk.to_string()).chain(stream::iter(["[DONE]".to_owned()]));
        Ok(streaming::respond(data.map(|data| Event::default().data(data))))
    }

    async fn run(self, prelude: Prelude, text: String, listener: Option<OnProgress>) -> Result<Reply> {
        self.gateway.converse(&self.agent, (prelude, &text), Some(self.id), listener).await
    }

    fn chunk(&self, delta: Value, finish_reason: Option<&str>) -> Value {
        self.wrap(CHUNK, &[json!({"index": 0, "delta": delta, "finish_reason": finish_reason})], None)
    }

    fn wrap(&self, object: &str, choices: &[Value], usage: Option<TokenCount>) -> Value {
        let usage = usage.map(|TokenCount { input_tokens, output_tokens }| {
            let total = input_tokens.saturating_add(output_tokens);
            json!({"prompt_tokens": input_tokens, "completion_tokens": output_tokens, "total_tokens": total})
        });
        json!({
            "id": self.id, "object": object, "created": self.created, "model": self.agent,
            "choices": choices, "usage": usage,
        })
    }
}
