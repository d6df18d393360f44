//! The built-in `web_search`: DuckDuckGo's instant answers, which take no key.

use gateway_protocol::messages::WebResult;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    config::{Config, Size},
    error::{Code, Error, Result},
    fetch::{self, Failure},
};

const MAX_ANSWER: Size = Size::mib(1);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct InstantAnswer {
    heading: Option<String>,
    abstract_text: Option<String>,
    #[serde(rename = "AbstractURL")]
    abstract_url: Option<String>,
    /// Of use only when it is text.
    answer: Value,
    related_topics: Vec<Topic>,
}

/// One topic, or a group of them.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Topic {
    text: Option<String>,
    #[serde(rename = "FirstURL")]
    first_url: Option<String>,
    topics: Vec<Topic>,
}

pub async fn search(query: &str, config: &Config) -> Result<Vec<WebResult>> {
    let (mut url, limit) = (config.web_search.base_url.clone(), config.limits.tool);
    let fields = [("q", query), ("format", "json"), ("no_html", "1"), ("skip_disambig", "1")];
    url.query_pairs_mut().extend_pairs(fields);
    let late = |_| Error::new(Code::Timeout, format!("the search took over {limit} (`limits.tool`)"));
    let asking = fetch::json::<InstantAnswer>(|client| client.get(url), MAX_ANSWER);
    Ok(tokio::time::timeout(limit.0, asking).await.map_err(late)?.map_err(explain)?.results())
}

impl InstantAnswer {
    fn results(self) -> Vec<WebResult> {
        let mut found = vec![
            (None, None, self.answer.as_str().map(Into::into)),
            (self.heading, self.abstract_url, self.abstract_text),
        ];
        for Topic { text, first_url, topics } in self.related_topics {
            found.push((None, first_url, text));
            found.extend(topics.into_iter().map(|topic| (None, topic.first_url, topic.text)));
        }
        let results =
            found.into_iter().filter_map(|(title, url, text)| Some(WebResult { title, url, snippet: text? }));
        results.filter(|result| !result.snippet.is_empty()).collect()
    }
}

fn explain(failure: Failure) -> Error {
    let what = match failure {
        Failure::Unreachable(cause) => format!("cannot be reached ({cause})"),
        Failure::Status(status) => format!("answered {status}"),
        Failure::TooLarge => format!("answered with over {MAX_ANSWER}"),
        Failure::Malformed => "did not give an instant answer".into(),
    };
    Error::new(
        Code::Unavailable,
        format!("the search service {what}; try later, or check `web_search.base_url`"),
    )
}
