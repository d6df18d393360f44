use schemars::JsonSchema;
use serde::Deserialize;

use super::Arguments;
use crate::{
    base::error::{Error, Result},
    engine::{Engine, context::Caller},
    store::{ConversationId, EntryKind, PausedBy},
};

/// Hand this conversation to a person on your team, when the user asks for one or you cannot help. You will not be
/// asked to answer in it again until they hand it back.
#[derive(Deserialize, JsonSchema)]
pub struct HandOver {
    /// What that person needs to know, in a sentence or two.
    reason: String,
}

impl Arguments for HandOver {
    const NAME: &'static str = "hand_over";

    async fn run(self, caller: &Caller, engine: &Engine) -> Result<String> {
        let unreachable = || {
            Error::invalid(
                "only a conversation in a chat app can be handed over, as nobody can write here later",
            )
        };
        let chat = caller.identity.principal.conversation().ok_or_else(unreachable)?;
        let event = caller.entry(
            EntryKind::Event,
            format!("The agent handed the conversation to a person: {}", self.reason),
        );
        if engine.store.pause(chat, PausedBy::Agent, &event).await? {
            let (agent, id) =
                (caller.identity.agent_name().unwrap_or_default(), ConversationId::from(chat).to_string());
            let id = shlex::try_quote(&id).unwrap_or_default();
            tracing::warn!(%agent, connection = %chat.connection, "a conversation waits for a person (`gateway conversation list --paused`)");
            // Each has a subject of its own, as a customer waits behind each.
            engine.alerts.raise(
                format!("handover {}", uuid::Uuid::new_v4()),
                format!("Agent `{agent}` has handed a conversation to a person, and is paused there. See `gateway conversation show {id}`."),
            );
        }
        Ok("The conversation waits for a person, who will answer from now on. Tell the user so.".into())
    }
}
