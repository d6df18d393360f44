//! A stored message's turn.

use std::sync::Arc;

use uuid::Uuid;

use super::{Content, Messaging, clearance_of, connection_of, delivery};
use crate::{
    agent::{Command, Listener, Prelude, Turn},
    config::{Config, DEFAULT_PROJECT},
    dispatch::{Caller, Parcel, Receipt},
    error::{Code, Error, Result, Retry},
    host::Clock,
    store::{Conversation, Letter, Mailbox, NewLetter},
};

impl Messaging {
    /// The reply, unless the message is consumed without one.
    pub(super) async fn answer(
        &self,
        letter: &Letter<Content>,
        conversation: &Conversation,
        config: &Config,
        clock: &Clock,
    ) -> Result<Option<NewLetter<Content>>> {
        let caller = &self.caller(letter, conversation, config).await?;
        let (id, listener, clock) = (&format!("inbox/{}", letter.id), Listener::default(), clock.clone());
        let turn = Turn { dispatcher: &self.dispatcher, caller, id, is_retried: true, listener, clock };
        match turn.run(Prelude::default(), &letter.body.parcel.text).await {
            Ok(text) if text.trim().is_empty() => {
                tracing::info!(connection = %conversation.connection, "a turn ended with nothing more to say");
                Ok(None)
            }
            Ok(text) => Ok(Some(delivery::reply(
                conversation,
                Uuid::new_v4().to_string(),
                Parcel::text(text),
                caller.taint(),
            ))),
            Err(Error { code: Code::Denied | Code::Stopped, retry: Retry::Never, .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Offers an `/inline` message to the turn under way, and queues it in case that does not take it.
    pub(super) async fn pass_on(
        self: &Arc<Self>,
        (command, letter): (Command<'_>, &Letter<Content>),
        conversation: &Conversation,
        config: &Config,
    ) -> Result<()> {
        if let Ok(caller) = self.caller(letter, conversation, config).await {
            // Whatever stands in its way, its own turn meets again and reports.
            _ = command.offer(Receipt::Consume { letter: letter.id }, &self.dispatcher, &caller).await;
        }
        self.store.defer(letter.id).await?;
        self.wake(Mailbox::Inbox, conversation.clone());
        Ok(())
    }

    async fn caller(
        &self,
        letter: &Letter<Content>,
        conversation: &Conversation,
        config: &Config,
    ) -> Result<Caller> {
        let connection = connection_of(conversation, config)?;
        let session = format!("{}:{}", conversation.connection, conversation.id);
        Ok(Caller {
            project: Some(connection.project.clone()).filter(|project| project != DEFAULT_PROJECT),
            session: Some(self.sessions.open("connection", &session).await?),
            conversation: Some(Arc::new(conversation.clone())),
            sender: letter.body.sender.clone(),
            clearance: Some(clearance_of(conversation, connection)),
            ..Caller::agent(config.agent(connection.agent.as_deref())?, self.settings.home())?
        })
    }
}
