//! `/webhooks/…`: open to anyone, so the channel authenticates, and errors tell nothing of the inside.

use std::sync::Arc;

use axum::{
    body::Body,
    extract::{Path, Request, State, rejection::PathRejection},
    http::{HeaderName, HeaderValue, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use gateway_protocol::messages::{HttpResponse, Pairs};

use super::body;
use crate::{
    admin::Gateway,
    config::{Config, Connection},
    error::{Code, Error, Result, Retry},
    messaging::Webhook,
};

type Address = Result<Path<(String, String, String)>, PathRejection>;

pub async fn receive(
    State(gateway): State<Arc<Gateway>>,
    address: Address,
    request: Request,
) -> Result<Response> {
    let config = gateway.settings.get();
    let (name, connection) = connection_at(address, &config)?;
    let (request, body) = request.into_parts();
    let header = |(name, value): (&HeaderName, &HeaderValue)| {
        (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into())
    };
    let webhook = Webhook {
        headers: request.headers.iter().map(header).collect(),
        query: query_of(&request.uri),
        body: body::bytes(body, &config.limits).await?,
    };
    let response = gateway.messaging.receive(name, connection, webhook).await;
    let response =
        response.and_then(|response| response.map_or(Ok(StatusCode::OK.into_response()), from_channel));
    Ok(response.unwrap_or_else(|error| refusal(error, name, connection, &gateway)))
}

pub async fn verify(State(gateway): State<Arc<Gateway>>, address: Address, uri: Uri) -> Result<Response> {
    let config = gateway.settings.get();
    let (name, connection) = connection_at(address, &config)?;
    let challenge = gateway.messaging.verify(name, connection, query_of(&uri)).await;
    Ok(challenge
        .map_or_else(|error| refusal(error, name, connection, &gateway), |text| inert(text.into_response())))
}

fn connection_at(address: Address, config: &Config) -> Result<(&String, &Connection)> {
    let Path((project, provider, name)) = address?;
    let found = config.connections.get_key_value(&name);
    let found =
        found.filter(|(_, connection)| connection.project == project && connection.provider == provider);
    found.ok_or_else(|| {
        Error::not_found("no connection has this address; `gateway connection list` shows them")
    })
}

fn query_of(uri: &Uri) -> Pairs {
    form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect()
}

/// Whatever may pass is answered with the status that makes the platform send the webhook again.
fn refusal(error: Error, name: &str, connection: &Connection, gateway: &Gateway) -> Response {
    if error.retry == Retry::Never {
        tracing::info!(connection = %name, "a webhook was refused: {}", error.message);
        return Error { detail: None, ..error }.into_response();
    }
    tracing::warn!(connection = %name, "a webhook was not accepted: {}", error.message);
    let mut response = match error.code {
        Code::Unavailable => Error { detail: None, ..error },
        _ => Error::new(
            Code::PluginUnavailable,
            "the channel cannot take this now; send it again. The gateway's log says why",
        ),
    }
    .into_response();
    let chosen =
        gateway.dispatcher.tables().retry_status(&connection.provider).and_then(|code| code.try_into().ok());
    if let Some(status) =
        chosen.filter(|status: &StatusCode| status.is_client_error() || status.is_server_error())
    {
        *response.status_mut() = status;
    }
    response
}

fn from_channel(HttpResponse { status, headers, body }: HttpResponse) -> Result<Response> {
    let is_ours = |name: &str| {
        ["content-length", "transfer-encoding", "connection", "set-cookie"].contains(&&*name.to_lowercase())
    };
    let builder = (headers.into_iter().filter(|(name, _)| !is_ours(name)))
        .fold(Response::builder().status(status), |builder, (name, value)| builder.header(name, value));
    let invalid = |cause: &dyn std::fmt::Display| {
        Error::new(Code::PluginFailed, format!("the channel's response is invalid: {cause}"))
    };
    match builder.body(Body::from(body.0)) {
        Ok(response) if response.status().is_informational() => Err(invalid(&response.status())),
        Ok(response) => Ok(inert(response)),
        Err(error) => Err(invalid(&error)),
    }
}

/// The response may echo a stranger's text, so no browser may run it as one of the gateway's pages.
fn inert(mut response: Response) -> Response {
    response.headers_mut().insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox"));
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
