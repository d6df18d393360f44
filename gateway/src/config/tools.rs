//! The sections of the built-in tools.

use std::num::NonZeroU32;

use serde::Deserialize;
use url::Url;

use super::Size;

/// `[bash]`: the limits of one command, with all that it starts.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Bash {
    pub memory: Option<Size>,
    pub processes: Option<NonZeroU32>,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WebSearch {
    pub base_url: Url,
}

impl Default for WebSearch {
    fn default() -> Self {
        Self { base_url: Url::parse("https://api.duckduckgo.com/").expect("it is a URL") }
    }
}
