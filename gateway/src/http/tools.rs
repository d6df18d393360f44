use std::sync::Arc;

use axum::{
    Extension, Json,
    body::Body,
    extract::{Path, RawQuery, State, rejection::PathRejection},
    http::Uri,
};
use gateway_protocol::messages::Object;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{body, query::parameter};
use crate::{
    admin::{
        Bearer, Gateway,
        tools::{ResultView, views},
    },
    error::{Error, Result},
};

pub async fn list(
    State(gateway): State<Arc<Gateway>>,
    Extension(bearer): Extension<Bearer>,
    uri: Uri,
) -> Result<Json<Value>> {
    let agent = parameter(&uri, "agent");
    let agent = bearer.agent(agent.as_deref())?;
    Ok(Json(json!({"tools": views(&gateway.dispatcher.tables(), agent)?})))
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
    Extension(bearer): Extension<Bearer>,
    name: Result<Path<String>, PathRejection>,
    RawQuery(query): RawQuery,
    body: Body,
) -> Result<Json<ResultView>> {
    if query.is_some_and(|query| !query.is_empty()) {
        return Err(Error::invalid("this route takes no query; put `agent` and `session` in the body"));
    }
    call_named(&gateway, &bearer, &name?, body).await.map(Json)
}

pub async fn call_named(
    gateway: &Gateway,
    bearer: &Bearer,
    name: &str,
    body: impl body::Body,
) -> Result<ResultView> {
    let Call { args, agent, session } = body::json(body, &gateway.settings.get().limits).await?;
    let caller = gateway.caller(bearer, agent.as_deref(), session.as_deref()).await?;
    let outcome = gateway.dispatcher.call_tool(name, args.unwrap_or_default(), &caller).await;
    outcome.map(Into::into).map_err(|error| bearer.view_of(error))
}
