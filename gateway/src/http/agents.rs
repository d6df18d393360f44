use std::{convert::Infallible, sync::Arc};

use axum::{
    Json,
    body::Body,
    extract::{Path, State, rejection::PathRejection},
    response::{
        IntoResponse, Response, Sse,
        sse::{Event, KeepAlive},
    },
};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::{body, errors};
use crate::{
    admin::{Gateway, Reply},
    error::Result,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Message {
    text: String,
    session: Option<String>,
    stream: Option<bool>,
}

enum News {
    Delta(String),
    End(Result<Reply>),
}

pub async fn message(
    State(gateway): State<Arc<Gateway>>,
    agent: Result<Path<String>, PathRejection>,
    body: Body,
) -> Result<Response> {
    let Path(agent) = agent?;
    let Message { text, session, stream } = body::json(body, &gateway.settings.get().limits).await?;
    if stream != Some(true) {
        return Ok(Json(gateway.converse(&agent, &text, session, None).await?).into_response());
    }

    // The way out limits how much text a turn can put in this channel.
    let (sender, mut news) = mpsc::unbounded_channel();
    let turn = AbortOnDropHandle::new(tokio::spawn(async move {
        let deltas = sender.clone();
        let listener = Arc::new(move |delta: &str| _ = deltas.send(News::Delta(delta.into())));
        _ = sender.send(News::End(gateway.converse(&agent, &text, session, Some(listener)).await));
    }));
    // A turn that fails before its first word gets an ordinary error status.
    let first = match news.recv().await {
        Some(News::End(Err(error))) => return Err(error),
        first => first,
    };
    let rest = stream::poll_fn(move |context| {
        let _ends_with_the_stream = &turn;
        news.poll_recv(context)
    });
    let events = stream::iter(first).chain(rest).map(|news| Ok::<_, Infallible>(event(news)));
    Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response())
}

fn event(news: News) -> Event {
    let (name, data) = match news {
        News::Delta(text) => ("delta", json!({"text": text})),
        News::End(Ok(reply)) => ("done", json!(reply)),
        News::End(Err(error)) => ("error", errors::body_of(&error)),
    };
    Event::default().event(name).data(data.to_string())
}
