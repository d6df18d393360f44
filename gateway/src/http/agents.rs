use std::sync::Arc;

use axum::{
    Json,
    body::Body,
    extract::{Path, State, rejection::PathRejection},
    response::{IntoResponse, Response, sse::Event},
};
use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::json;

use super::{
    body, errors,
    streaming::{self, News},
};
use crate::{admin::Gateway, agent::Prelude, error::Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Message {
    text: String,
    session: Option<String>,
    stream: Option<bool>,
}

pub async fn message(
    State(gateway): State<Arc<Gateway>>,
    agent: Result<Path<String>, PathRejection>,
    body: Body,
) -> Result<Response> {
    let Path(agent) = agent?;
    let Message { text, session, stream } = body::json(body, &gateway.settings.get().limits).await?;
    let turn = |listener| async move {
        gateway.converse(&agent, (Prelude::default(), &text), session, listener).await
    };
    match stream {
        Some(true) => {
            Ok(streaming::respond(streaming::follow(|listener| turn(Some(listener))).await?.map(event)))
        }
        _ => Ok(Json(turn(None).await?).into_response()),
    }
}

fn event(news: News) -> Event {
    let (name, data) = match news {
        News::Delta(text) => ("delta", json!({"text": text})),
        News::End(Ok(reply)) => ("done", json!(reply)),
        News::End(Err(error)) => ("error", errors::body_of(&error)),
    };
    Event::default().event(name).data(data.to_string())
}
