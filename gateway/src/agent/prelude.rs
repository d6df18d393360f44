//! What came before a turn, as told by a client that keeps the conversation itself.

use gateway_protocol::messages::{ChatMessage, Role, Stage};

use super::history::excess;
use crate::{
    dispatch::{Caller, Dispatcher},
    error::Result,
};

/// It is never stored, as the client sends all of it again with each turn.
#[derive(Default)]
pub struct Prelude {
    /// Follows the agent's own prompt.
    pub instructions: String,
    pub history: Vec<ChatMessage>,
}

impl Prelude {
    /// As much as a stored history would give, as the model may see it. Replies pass the inbound hooks
    /// too, since the client was given them with their real values restored.
    pub(super) async fn screened(self, dispatcher: &Dispatcher, caller: &Caller) -> Result<Self> {
        let Self { mut instructions, mut history } = self;
        let limits = &dispatcher.settings.get().limits;
        history.drain(..excess(&history, limits.history as usize, limits.history_size.0));
        history.drain(..history.iter().take_while(|message| message.role != Role::User).count());

        let texts = history.iter_mut().filter_map(|message| message.content.as_mut());
        for text in std::iter::once(&mut instructions).chain(texts).collect::<Vec<_>>() {
            if !text.is_empty() {
                *text =
                    caller.mask(dispatcher.run_hooks(Stage::Inbound, std::mem::take(text), caller).await?);
            }
        }
        Ok(Self { instructions, history })
    }
}
