use std::sync::Arc;

use axum::{
    Json,
    body::Body,
    extract::{Path, State, rejection::PathRejection},
};
use gateway_protocol::messages::Object;
use serde::Deserialize;
use serde_json::{Value, json};

use super::body;
use crate::{
    admin::{
        Gateway,
        tools::{ResultView, views},
    },
    error::Result,
};

pub async fn list(State(gateway): State<Arc<Gateway>>) -> Result<Json<Value>> {
    Ok(Json(json!({"tools": views(&gateway.dispatcher.tables(), None)?})))
}

/// An unknown key is refused: a misspelt `agent` would skip that agent's grants and policies.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    args: Option<Object>,
    agent: Option<String>,
    session: Option<String>,
}

pub async fn call(
    State(gateway): State<Arc<Gateway>>,
    name: Result<Path<String>, PathRejection>,
    body: Body,
) -> Result<Json<ResultView>> {
    let Call { args, agent, session } = body::json(body, &gateway.settings.get().limits).await?;
    let caller = gateway.caller(agent.as_deref(), session.as_deref()).await?;
    Ok(Json(gateway.dispatcher.call_tool(&name?, args.unwrap_or_default(), &caller).await?.into()))
}
