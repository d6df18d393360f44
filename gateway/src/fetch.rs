//! Asks an HTTP service that the operator named for a JSON answer of bounded size.

use std::sync::LazyLock;

use reqwest::{Client, RequestBuilder, StatusCode, redirect};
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
    let mut response = request(CLIENT.as_ref().map_err(Failure::clone)?).send().await?;
    if !response.status().is_success() {
        return Err(Failure::Status(response.status()));
    }
    let mut answer = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if answer.len() + chunk.len() > limit.0 {
            return Err(Failure::TooLarge);
        }
        answer.extend_from_slice(&chunk);
    }
    serde_json::from_slice(&answer).map_err(|_| Failure::Malformed)
}

impl From<reqwest::Error> for Failure {
    /// The URL is left out, as it may hold a key.
    fn from(error: reqwest::Error) -> Self {
        Self::Unreachable(with_causes(&error.without_url()))
    }
}
