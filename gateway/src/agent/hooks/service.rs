//! The HTTP service behind `http_redact` or `presidio`.

use std::sync::LazyLock;

use gateway_protocol::messages::{Classification, Object};
use reqwest::{Client, redirect};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use url::Url;

use super::{failed, read, take};
use crate::{
    config::{Config, Size},
    dispatch::Caller,
    error::{Code, Error, Result, with_causes},
    secrets,
};

/// Made on first use, as loading the system's certificates takes time and memory. It follows no
/// redirect, so that the text goes only where the operator said.
static CLIENT: LazyLock<Result<Client>> =
    LazyLock::new(|| Client::builder().redirect(redirect::Policy::none()).build().map_err(transport_error));

pub struct Service {
    url: Url,
    api_key: Option<String>,
    classification: Classification,
    max_answer: Size,
}

#[derive(Deserialize)]
struct Settings {
    base_url: String,
    api_key: Option<String>,
    #[serde(default)]
    classification: Classification,
}

impl Service {
    /// Takes its own keys out of `settings`. Requests go to `path`, below the `base_url`.
    pub fn new(settings: &mut Object, path: Option<&str>, config: &Config) -> Result<Self> {
        let own = take(settings, &["base_url", "api_key", "classification"]);
        own.get("api_key").into_iter().for_each(secrets::learn);
        let Settings { base_url, api_key, classification } = read(own)?;
        let mut url =
            Url::parse(&base_url).ok().filter(|url| ["http", "https"].contains(&url.scheme())).ok_or_else(
                || Error::invalid("`base_url` must be an address that starts with http:// or https://"),
            )?;
        if let (Some(path), Ok(mut segments)) = (path, url.path_segments_mut()) {
            segments.pop_if_empty().push(path);
        }
        Ok(Self { url, api_key, classification, max_answer: config.limits.frame })
    }

    /// `shape` describes the answer, for when it is something else.
    pub async fn post<T: DeserializeOwned>(&self, body: &Value, shape: &str, caller: &Caller) -> Result<T> {
        self.check_taint(caller)?;
        let mut request = CLIENT.as_ref().map_err(Error::clone)?.post(self.url.clone()).json(body);
        if let Some(key) = &self.api_key {
            request = request.bearer_auth(key);
        }
        let unreachable =
            |error| transport_error(error).within("its service cannot be reached; check `base_url`");
        let mut response = request.send().await.map_err(unreachable)?;
        if !response.status().is_success() {
            return Err(failed(format!(
                "its service answered {}; see that service's log",
                response.status()
            )));
        }
        let (mut answer, limit) = (Vec::new(), self.max_answer);
        while let Some(chunk) = response.chunk().await.map_err(transport_error)? {
            if answer.len() + chunk.len() > limit.0 {
                return Err(failed(format!("its service's answer is over {limit} (`limits.frame`)")));
            }
            answer.extend_from_slice(&chunk);
        }
        serde_json::from_slice(&answer)
            .map_err(|_| failed(format!("its service did not answer with `{shape}`; check `base_url`")))
    }

    /// The rule for a plugin's hook that can reach the network.
    fn check_taint(&self, caller: &Caller) -> Result<()> {
        let (level, taint) = (self.classification, caller.taint());
        if taint <= level {
            return Ok(());
        }
        let refusal = format!(
            "its service is only {level} (`settings.classification`), but this session has seen {taint} data"
        );
        Err(Error::new(Code::PluginUnavailable, refusal))
    }
}

/// The URL is left out, as it may hold a key.
fn transport_error(error: reqwest::Error) -> Error {
    failed(with_causes(&error.without_url()))
}
