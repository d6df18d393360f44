//! Asks an HTTP service that the operator named for a JSON answer of bounded size.

use std::{
    sync::LazyLock,
    time::{Duration, SystemTime},
};

use reqwest::{Client, RequestBuilder, Response, StatusCode, header::HeaderMap, redirect};
use serde::de::DeserializeOwned;

use crate::{config::Size, error::with_causes};

/// Made on first use, as loading the system's certificates takes time and memory. It follows no
/// redirect, so that a request goes only where the operator said.
static CLIENT: LazyLock<Result<Client, Failure>> =
    LazyLock::new(|| Ok(Client::builder().redirect(redirect::Policy::none()).build()?));

/// None of these quotes the request or the answer.
#[derive(Clone)]
pub enum Failure {
    Unreachable(String),
    Status(StatusCode),
    TooLarge,
    Malformed,
}

/// The deadline is the caller's to set.
pub async fn json<T: DeserializeOwned>(
    request: impl FnOnce(&Client) -> RequestBuilder,
    limit: Size,
) -> Result<T, Failure> {
    let response = send(request).await?;
    if !response.status().is_success() {
        return Err(Failure::Status(response.status()));
    }
    read_json(response, limit).await
}

/// For a caller that has a use for a refusal's headers or body.
pub async fn send(request: impl FnOnce(&Client) -> RequestBuilder) -> Result<Response, Failure> {
    Ok(request(CLIENT.as_ref().map_err(Failure::clone)?).send().await?)
}

pub async fn read_json<T: DeserializeOwned>(mut response: Response, limit: Size) -> Result<T, Failure> {
    let mut answer = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if answer.len() + chunk.len() > limit.0 {
            return Err(Failure::TooLarge);
        }
        answer.extend_from_slice(&chunk);
    }
    serde_json::from_slice(&answer).map_err(|_| Failure::Malformed)
}

/// How long a response asks to be left alone.
pub fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    let number = |name, per_second: f64| {
        Duration::try_from_secs_f64(header(headers, name)?.parse::<f64>().ok()? / per_second).ok()
    };
    let until_date = || {
        let date = httpdate::parse_http_date(header(headers, "retry-after")?).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    };
    number("retry-after-ms", 1000.0).or_else(|| number("retry-after", 1.0)).or_else(until_date)
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

impl From<reqwest::Error> for Failure {
    /// The URL is left out, as it may hold a key.
    fn from(error: reqwest::Error) -> Self {
        Self::Unreachable(with_causes(&error.without_url()))
    }
}
