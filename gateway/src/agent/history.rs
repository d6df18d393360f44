//! Turns stored messages into a conversation that any model accepts.

use std::collections::HashMap;

use gateway_protocol::messages::{ChatMessage, Role, ToolResult};
use serde::Deserialize;
use serde_json::json;

const OUTCOME_UNKNOWN: &str = "Error: this call was interrupted, and its outcome is unknown. It may have taken effect, so check before repeating it.";

const WITHHELD: &str = "Error: this call has run, but its result is withheld because a hook failed.";
const UNSCREENED: &str = "unscreened";

pub fn tool_message(call_id: &str, text: impl Into<String>) -> ChatMessage {
    ChatMessage { tool_call_id: Some(call_id.into()), ..ChatMessage::new(Role::Tool, text) }
}

/// Keeps a result until its hooks work again. A model is only ever told that it is withheld.
pub fn unscreened_message(call_id: &str, result: &ToolResult) -> ChatMessage {
    let extra = [(UNSCREENED.into(), json!(result))].into_iter().collect();
    ChatMessage { extra, ..tool_message(call_id, WITHHELD) }
}

/// The results of a turn's last step that still wait for their hooks, by call.
pub fn unscreened_results(turn: &[ChatMessage]) -> Vec<(String, ToolResult)> {
    let last_step = turn.rsplit(|message| message.role != Role::Tool).next().unwrap_or_default();
    let latest: HashMap<_, _> = last_step.iter().map(|message| (&message.tool_call_id, message)).collect();
    let waiting = |message: &ChatMessage| {
        Some((message.tool_call_id.clone()?, ToolResult::deserialize(message.extra.get(UNSCREENED)?).ok()?))
    };
    latest.into_values().filter_map(waiting).collect()
}

/// Starts at a user's message, and gives every tool call exactly one result, in the order of the calls.
///
/// Results are stored as they finish, and not at all if the gateway died first. Such a call is never
/// run again.
pub fn well_formed(stored: Vec<ChatMessage>) -> Vec<ChatMessage> {
    let mut stored = stored.into_iter().skip_while(|message| message.role != Role::User).peekable();
    let mut conversation = Vec::new();
    while let Some(message) = stored.next() {
        let results = std::iter::from_fn(|| stored.next_if(|next| next.role == Role::Tool));
        let mut results: HashMap<_, _> =
            results.filter_map(|result| Some((result.tool_call_id?, result.content?))).collect();
        let mut text_for = |id: &String| results.remove(id).unwrap_or(OUTCOME_UNKNOWN.into());
        let in_order: Vec<_> =
            message.tool_calls.iter().map(|call| tool_message(&call.id, text_for(&call.id))).collect();
        conversation.push(message);
        conversation.extend(in_order);
    }
    conversation
}

#[cfg(test)]
mod tests {
    use gateway_protocol::messages::ChatToolCall;

    use super::*;

    #[test]
    fn every_call_has_one_result_wherever_the_history_was_cut() {
        let user = ChatMessage::new(Role::User, "go");
        let tool_calls =
            ["a", "b", "c"].map(|id| ChatToolCall { id: id.into(), ..Default::default() }).into();
        let calls = ChatMessage { tool_calls, ..Default::default() };
        let (a, c) = (tool_message("a", "1"), tool_message("c", "3"));
        let stored = vec![tool_message("older", "0"), user.clone(), calls.clone(), c.clone(), a.clone()];
        assert_eq!(well_formed(stored), [user, calls, a, tool_message("b", OUTCOME_UNKNOWN), c]);
    }
}
