//! The client for Anthropic's Messages API.

mod assemble;
mod conversation;

use gateway_protocol::messages::{ChatTool, FunctionSpec, ModelChat};
use reqwest::{Client, RequestBuilder};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::{assemble::Assembly, conversation::Conversation};
use super::remote::{Api, schema, setting};

/// The field of a stored message that holds its [`Thought`]s. No other provider is sent it.
pub const THOUGHTS: &str = "anthropic_thinking";

const VERSION: &str = "2023-06-01";
/// The API insists on a limit. This is the room for the reply, beside any budget for thinking.
const DEFAULT_MAX_TOKENS: u64 = 8192;

pub struct Anthropic;

/// A block of thinking, which must go back unchanged and in its place, or its signature fails.
#[derive(Serialize, Deserialize)]
struct Thought {
    /// Among the blocks of its message.
    position: usize,
    block: Value,
}

impl Api for Anthropic {
    type Assembly = Assembly;

    fn request(&self, client: &Client, chat: ModelChat) -> RequestBuilder {
        let ModelChat { config, messages, tools, params, .. } = chat;
        let Conversation { system, messages } = Conversation::of(&messages);
        let budget = params.get("thinking").and_then(|thinking| thinking["budget_tokens"].as_u64());
        let mut body = json!({
            "model": setting(&config, "model"),
            "max_tokens": DEFAULT_MAX_TOKENS.saturating_add(budget.unwrap_or(0)),
            "messages": messages,
            "stream": true,
        });
        if !system.is_empty() {
            body["system"] = system.join("\n\n").into();
        }
        params.into_iter().for_each(|(key, value)| body[key] = value);
        if !tools.is_empty() {
            body["tools"] = tools.into_iter().map(definition).collect();
        }

        // Anthropic's own clients take the address without its `/v1`, and OpenAI's with it.
        let root = setting(&config, "base_url").trim_end_matches('/').trim_end_matches("/v1");
        let post =
            client.post(format!("{root}/v1/messages")).header("anthropic-version", VERSION).json(&body);
        match setting(&config, "api_key") {
            "" => post,
            key => post.header("x-api-key", key),
        }
    }
}

fn definition(tool: ChatTool) -> Value {
    let FunctionSpec { name, description, mut parameters } = tool.function;
    schema::adapt(&mut parameters);
    json!({"name": name, "description": description, "input_schema": parameters})
}
