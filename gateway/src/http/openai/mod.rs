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
    error::Result,
};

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
    let Request { model, messages, stream } = body::json(body, &gateway.settings.get().limits).await?;
    let (prelude, text) = request::split(messages)?;
    let completion = Completion {
        gateway,
        id: format!("chatcmpl-{}", Uuid::new_v4().simple()),
        agent: model,
        created: UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
    };
    let answer = match stream {
        Some(true) => completion.streamed(prelude, text).await,
        _ => completion.whole(prelude, text).await,
    };
    // These clients repeat a request that fails with a 5xx, which would run the turn's tools again.
    Ok(answer.map_err(|error| ([("x-should-retry", "false")], error)).into_response())
}

impl Completion {
    async fn whole(self, prelude: Prelude, text: String) -> Result<Response> {
        let message =
            json!({"role": "assistant", "content": self.clone().run(prelude, text, None).await?.text});
        let choice = json!({"index": 0, "message": message, "finish_reason": "stop"});
        Ok(Json(self.wrap("chat.completion", choice)).into_response())
    }

    async fn streamed(self, prelude: Prelude, text: String) -> Result<Response> {
        let completion = self.clone();
        let news = streaming::follow(move |listener| completion.run(prelude, text, Some(listener))).await?;
        let opening = self.chunk(json!({"role": "assistant", "content": ""}), None);
        let chunks = news.map(move |news| match news {
            News::Delta(text) => self.chunk(json!({"content": text}), None),
            News::End(Ok(_)) => self.chunk(json!({}), Some("stop")),
            News::End(Err(error)) => errors::body_of(&error).to_string(),
        });
        let data = stream::iter([opening]).chain(chunks).chain(stream::iter(["[DONE]".to_owned()]));
        Ok(streaming::respond(data.map(|data| Event::default().data(data))))
    }

    async fn run(self, prelude: Prelude, text: String, listener: Option<OnProgress>) -> Result<Reply> {
        self.gateway.converse(&self.agent, (prelude, &text), Some(self.id), listener).await
    }

    fn chunk(&self, delta: Value, finish_reason: Option<&str>) -> String {
        let choice = json!({"index": 0, "delta": delta, "finish_reason": finish_reason});
        self.wrap("chat.completion.chunk", choice).to_string()
    }

    fn wrap(&self, object: &str, choice: Value) -> Value {
        json!({"id": self.id, "object": object, "created": self.created, "model": self.agent, "choices": [choice]})
    }
}
