use std::{hint::black_box, sync::Arc};

use gateway_protocol::messages::{Base64, HttpResponse, Pairs};
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// A platform's request, exactly as it arrived. It is cheap to clone.
pub struct Webhook<Config>(Arc<Parts<Config>>);

struct Parts<Config> {
    config: Config,
    headers: Pairs,
    query: Pairs,
    body: Base64,
}

impl<Config> Webhook<Config> {
    pub(super) fn new(config: Config, headers: Pairs, query: Pairs, body: Base64) -> Self {
        Self(Arc::new(Parts { config, headers, query, body }))
    }

    /// The settings of the connection that it arrived on.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// Every header in order, with its name in lower case.
    pub fn headers(&self) -> &[(String, String)] {
        &self.0.headers
    }

    /// The first header of this name, in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers().iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    /// Whether a header equals a secret or signature, in a time that does not tell how nearly.
    ///
    /// An empty secret matches nothing.
    pub fn header_matches(&self, name: &str, secret: &str) -> bool {
        let offered = self.header(name).unwrap_or_default();
        let difference =
            offered.bytes().zip(secret.bytes()).fold(0, |seen, (a, b)| black_box(seen | (a ^ b)));
        !secret.is_empty() && offered.len() == secret.len() && difference == 0
    }

    /// Every query parameter in order, decoded.
    pub fn query(&self) -> &[(String, String)] {
        &self.0.query
    }

    /// The first query parameter of this name.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query().iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// The bytes that a signature covers.
    pub fn body(&self) -> &[u8] {
        &self.0.body.0
    }

    /// Reads the body as JSON. The error is permanent, so the platform is answered 400.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(self.body())
            .map_err(|error| Error::new(format!("invalid body: {error}")).permanent())
    }
}

impl<Config> Clone for Webhook<Config> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// What the platform is answered, once the webhook's messages are stored.
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct Response(pub(super) HttpResponse);

impl Response {
    /// A response with no headers yet.
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self(HttpResponse { status, headers: Pairs::new(), body: Base64(body.into().into()) })
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.0.headers.push((name.to_ascii_lowercase(), value.into()));
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_matches_only_the_whole_secret() {
        let headers = vec![("x-token".into(), "abc".into()), ("x-empty".into(), String::new())];
        let webhook = Webhook::new((), headers, Pairs::new(), Base64::default());
        let matched =
            ["abc", "abd", "ab", "abcd", ""].map(|secret| webhook.header_matches("X-Token", secret));
        assert_eq!(matched, [true, false, false, false, false]);
        assert!(!webhook.header_matches("x-empty", "") && !webhook.header_matches("x-absent", ""));
    }
}
