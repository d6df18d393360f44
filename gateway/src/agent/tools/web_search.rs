use gateway_protocol::messages::{WebQuery, WebResult};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Arguments, duckduckgo};
use crate::{
    dispatch::{Caller, Dispatcher},
    error::Result,
    text::clip,
};

const USUAL_LIMIT: usize = 5;
const MAX_FIELD_BYTES: usize = 4096;
const NO_INSTANT_ANSWER: &str = "Nothing was found. The built-in search has only DuckDuckGo's instant answers, \
    which suit a topic's name better than a question. For a full search, a plugin can fill the `web_search` slot.";

/// Search the web.
#[derive(Deserialize, JsonSchema)]
pub struct WebSearch {
    #[schemars(length(min = 1, max = 500))]
    query: String,
    /// The most results to return; by default, 5.
    #[schemars(range(min = 1, max = 50))]
    limit: Option<usize>,
}

impl Arguments for WebSearch {
    const NAME: &'static str = "web_search";
    const REACHES_OUTSIDE: bool = true;

    async fn run(self, caller: &Caller, dispatcher: &Dispatcher) -> Result<String> {
        let query = WebQuery { query: self.query, limit: self.limit.unwrap_or(USUAL_LIMIT) };
        let (results, if_none) = match dispatcher.call_slot(&query, caller, None).await? {
            Some(results) => (results, "Nothing was found."),
            None => (duckduckgo::search(&query.query, &dispatcher.settings.get()).await?, NO_INSTANT_ANSWER),
        };
        let paragraphs: Vec<_> = results.iter().take(query.limit).map(paragraph).collect();
        Ok(if paragraphs.is_empty() { if_none.into() } else { paragraphs.join("\n\n") })
    }
}

fn paragraph(WebResult { title, url, snippet }: &WebResult) -> String {
    let fields = title.iter().chain(url).chain([snippet]).filter(|field| !field.is_empty());
    fields.map(|field| clip(field, MAX_FIELD_BYTES)).collect::<Vec<_>>().join("\n")
}
