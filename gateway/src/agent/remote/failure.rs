//! What went wrong with one request, and whether sending it again may help.

use reqwest::{StatusCode, header::HeaderMap};
use serde_json::Value;

use crate::{
    error::{Code, Error, Retry, with_causes},
    fetch::{asked_wait, header},
    text::clip,
};

/// The `type`s of error that stand for a 429 or a 5xx, once a stream has begun with a 200.
const PASSING_TYPES: [&str; 4] = ["overloaded_error", "rate_limit_error", "api_error", "server_error"];

pub enum Failure {
    Passing(Error),
    Lasting(Error),
}

impl Failure {
    pub fn refusal(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        // A wrong key or address is mended in the config, and then the same request will do.
        let retry = match status.as_u16() {
            400 | 413 | 422 => Retry::Never,
            _ => asked_wait(headers).map_or(Retry::Later, Retry::After),
        };
        let json = serde_json::from_str(body).unwrap_or_default();
        let said = error_in(&json).map_or_else(|| body.into(), message_of);
        // Anthropic's 529 has no standard name.
        let named = status.canonical_reason().map_or_else(|| status.as_str().into(), |_| status.to_string());
        let error = failed(format!("its server answered {named}: {}", clip(said.trim(), 500)));
        let advice = header(headers, "x-should-retry").and_then(|advice| advice.parse().ok());
        Self::new(error.with_retry(retry), advice.unwrap_or(is_passing(status.as_u16().into())))
    }

    /// An error inside a response that began well.
    pub fn reported_in(json: &Value) -> Option<Self> {
        let error = error_in(json)?;
        let may_pass = PASSING_TYPES.iter().any(|kind| error["type"] == *kind)
            || error["code"].as_u64().is_some_and(is_passing);
        let message = format!("its server reported an error: {}", clip(&message_of(error), 500));
        Some(Self::new(failed(message), may_pass))
    }

    fn new(error: Error, may_pass: bool) -> Self {
        if may_pass { Self::Passing(error) } else { Self::Lasting(error) }
    }
}

fn is_passing(status: u64) -> bool {
    matches!(status, 408 | 409 | 429 | 500..600)
}

/// Some servers wrap the error in an array.
fn error_in(json: &Value) -> Option<&Value> {
    json.get(0).unwrap_or(json).get("error").filter(|error| !error.is_null())
}

/// Some servers make the error a bare string.
fn message_of(error: &Value) -> String {
    error["message"].as_str().or(error.as_str()).map_or_else(|| error.to_string(), Into::into)
}

/// The URL is left out, as it may hold a key.
pub fn transport_error(error: reqwest::Error) -> Error {
    failed(with_causes(&error.without_url()))
}

pub fn failed(message: impl std::fmt::Display) -> Error {
    Error::new(Code::ModelFailed, message)
}
