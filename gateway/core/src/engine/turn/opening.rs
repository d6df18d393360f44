//! The start of a turn: the user's text and files pass the guards, and become its first message.

use gateway_protocol::messages::{ChatMessage, Role};

use super::{
    ClientHistory, Turn, commands,
    steps::{Steps, admit},
};
use crate::{
    base::{config::Notice, error::Result},
    engine::{
        attachments::{Admitted, Intake},
        dispatch::{OutboundMessage, Outgoing},
    },
    store::EntryKind,
};

impl Turn<'_> {
    /// Returns false if the user has been told that their files cannot be used, and nothing else is left to answer.
    pub(super) async fn open(
        &self,
        steps: &mut Steps<'_>,
        client_history: Option<ClientHistory>,
        written: &str,
        is_command: bool,
    ) -> Result<bool> {
        let (engine, caller) = (self.engine, steps.caller);
        if is_command {
            let (name, args) = commands::split(written).unwrap_or_default();
            commands::intercept(&name.to_lowercase(), args, engine, caller).await?;
        } else {
            // Transcribing and redacting may cost money too.
            engine.models.budgets.check(caller).await?;
        }
        let files = match self.attachments {
            [] => Admitted::default(),
            files => {
                Box::pin(Intake { engine, caller, may_wait: self.waits_for_attachments }.admit(files)).await?
            }
        };
        let text =
            if written.is_empty() { files.text.trim_start().into() } else { [written, &files.text].concat() };
        match client_history {
            Some(history) => steps.client_history = Box::pin(history.admit(&text, engine, caller)).await?,
            None => engine.gate.check_run(&text, caller).await?,
        }
        let mut is_told = false;
        for notice in &files.notices {
            is_told |= self.tell(*notice, steps).await?;
        }
        if is_told && !files.has_usable && written.trim().is_empty() {
            return Ok(false);
        }
        let message = match is_command {
            true => ChatMessage::new(Role::User, engine.text.inbound(text, caller).await?),
            false => admit(&text, engine, caller).await?,
        };
        *self.withheld.lock() = files.withheld;
        steps.messages.push(ChatMessage { attachments: files.attachments, ..message });
        Ok(true)
    }

    /// Returns false if the operator has turned the notice off.
    async fn tell(&self, notice: Notice, steps: &Steps<'_>) -> Result<bool> {
        let (config, chat) = (self.engine.settings.get(), steps.caller.identity.principal.conversation());
        let connection = chat.and_then(|chat| config.connections.get(&chat.connection));
        let Some(wording) = config.notice_text(notice, connection) else { return Ok(false) };
        match chat.zip(self.engine.outbox.get()) {
            Some((chat, outbox)) => {
                let key = format!("notice-{notice}-{}", self.id.replace('/', "-"));
                outbox
                    .send(Outgoing::public(
                        EntryKind::Notice,
                        (chat, key),
                        OutboundMessage::markdown(wording),
                    ))
                    .await?;
            }
            None => steps.state.show(wording),
        }
        Ok(true)
    }
}
