//! The client for OpenAI's chat API, and for the many servers that speak nearly the same.

mod assemble;

use gateway_protocol::messages::ModelChat;
use reqwest::{Client, RequestBuilder};
use serde_json::json;

use self::assemble::Assembly;
use super::remote::{Api, schema, setting};

pub struct OpenAi;

impl Api for OpenAi {
    type Assembly = Assembly;

    fn request(&self, client: &Client, chat: ModelChat) -> RequestBuilder {
        let ModelChat { config, messages, mut tools, params, .. } = chat;
        let mut body = json!({"model": setting(&config, "model"), "messages": messages, "stream": true});
        params.into_iter().for_each(|(key, value)| body[key] = value);
        if body["stream"] == true && body.get("stream_options").is_none() {
            body["stream_options"] = json!({"include_usage": true});
        }
        if !tools.is_empty() {
            tools.iter_mut().for_each(|tool| schema::adapt(&mut tool.function.parameters));
            body["tools"] = json!(tools);
        }

        let root = setting(&config, "base_url").trim_end_matches('/');
        let post = client.post(format!("{root}/chat/completions")).json(&body);
        match setting(&config, "api_key") {
            "" => post,
            key => post.bearer_auth(key),
        }
    }
}
