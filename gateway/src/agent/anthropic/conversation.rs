//! From stored messages, which are in OpenAI's shapes and may come from any model, to Anthropic's.

use std::collections::{HashMap, HashSet};

use gateway_protocol::messages::{ChatMessage, ChatToolCall, Object, Role};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{THOUGHTS, Thought};

#[derive(Default)]
pub struct Conversation<'a> {
    pub system: Vec<&'a str>,
    pub messages: Vec<Message>,
}

#[derive(Serialize)]
pub struct Message {
    role: Role,
    content: Vec<Value>,
}

/// Anthropic wants each call's id plain, and unique in the whole conversation. Other models' are neither.
#[derive(Default)]
struct CallIds<'a> {
    used: HashSet<String>,
    latest: HashMap<&'a str, String>,
}

impl<'a> Conversation<'a> {
    pub fn of(stored: &'a [ChatMessage]) -> Self {
        let (mut conversation, mut ids) = (Self::default(), CallIds::default());
        for message in stored {
            match message.role {
                Role::System => conversation.system.push(message.text()),
                Role::User => conversation.add(Role::User, text_block(message).into_iter().collect()),
                Role::Assistant => conversation.add(Role::Assistant, reply_blocks(message, &mut ids)),
                Role::Tool => conversation.add(Role::User, vec![result_block(message, &ids)]),
            }
        }
        conversation
    }

    /// Neighbours of one role are joined. Results directly follow their calls, so they come first in theirs.
    fn add(&mut self, role: Role, content: Vec<Value>) {
        match self.messages.last_mut() {
            Some(last) if last.role == role => last.content.extend(content),
            _ if content.is_empty() => {}
            _ => self.messages.push(Message { role, content }),
        }
    }
}

/// A blank block is refused.
fn text_block(message: &ChatMessage) -> Option<Value> {
    (!message.text().trim().is_empty()).then(|| json!({"type": "text", "text": message.text()}))
}

fn reply_blocks<'a>(message: &'a ChatMessage, ids: &mut CallIds<'a>) -> Vec<Value> {
    let calls = message.tool_calls.iter().map(|call| call_block(call, ids));
    let mut said = text_block(message).into_iter().chain(calls);
    let thoughts = message.extra.get(THOUGHTS).and_then(|thoughts| Vec::deserialize(thoughts).ok());
    let mut blocks = Vec::new();
    for Thought { position, block } in thoughts.unwrap_or_default() {
        blocks.extend(said.by_ref().take(position.saturating_sub(blocks.len())));
        blocks.push(block);
    }
    blocks.extend(said);
    blocks
}

fn call_block<'a>(call: &'a ChatToolCall, ids: &mut CallIds<'a>) -> Value {
    let input: Object = serde_json::from_str(&call.function.arguments).unwrap_or_default();
    json!({"type": "tool_use", "id": ids.assign(&call.id), "name": call.function.name, "input": input})
}

fn result_block(message: &ChatMessage, ids: &CallIds) -> Value {
    json!({
        "type": "tool_result",
        "tool_use_id": message.tool_call_id.as_deref().and_then(|id| ids.latest.get(id)),
        "content": message.text(),
        // OpenAI's shapes have no such flag, so this is how a failure is stored.
        "is_error": message.text().starts_with("Error: "),
    })
}

impl<'a> CallIds<'a> {
    fn assign(&mut self, stored: &'a str) -> String {
        let mut id =
            stored.replace(|character: char| !character.is_ascii_alphanumeric() && character != '-', "_");
        while id.is_empty() || !self.used.insert(id.clone()) {
            id = format!("{id}_{}", self.used.len());
        }
        self.latest.insert(stored, id.clone());
        id
    }
}
