//! One attempt at a conversation's oldest letter: a turn for a message, a delivery for a reply.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use gateway_protocol::messages::ChannelDeliver;
use uuid::Uuid;

use super::{Content, Messaging, workers::Next};
use crate::{
    agent::{Command, Listener, Prelude, Turn, Verb},
    backoff,
    config::{Config, Connection, DEFAULT_PROJECT, Limits},
    dispatch::{Caller, Clearance, Line, Receipt},
    error::{Code, Error, Result, Retry},
    host::Clock,
    store::{Conversation, Letter, Mailbox, NewLetter},
};

/// The longest that a platform's "retry after" is believed.
const LONGEST_WAIT: Duration = Duration::from_hours(1);

impl Messaging {
    pub(super) async fn attend(
        self: &Arc<Self>,
        mailbox: Mailbox,
        conversation: &Conversation,
        clock: &Clock,
    ) -> Result<Next> {
        let Some(letter) = self.store.next_letter::<Content>(mailbox, conversation).await? else {
            return Ok(Next::Rest);
        };
        let config = self.settings.get();
        let mut due = letter.not_before;
        if mailbox != Mailbox::Outbox {
            let window = self
                .store
                .nth_latest_turn(mailbox, conversation, config.limits.turns_per_minute.get())
                .await?;
            due = window.map_or(due, |start| due.max(start + Duration::from_mins(1)));
        }
        if let Ok(wait) = due.duration_since(SystemTime::now()) {
            return Ok(Next::Wait(wait));
        }

        let outcome = match mailbox {
            Mailbox::Urgent
                if Command::parse(&letter.body.text).is_some_and(|it| it.verb == Verb::Inline) =>
            {
                return self.pass_on(&letter, conversation, &config).await.map(|()| Next::Again);
            }
            Mailbox::Inbox | Mailbox::Urgent => self.answer(&letter, conversation, &config, clock).await,
            Mailbox::Outbox => self.deliver(&letter, conversation, &config).await.map(|()| Vec::new()),
        };
        match outcome {
            Ok(replies) => {
                self.store.finish(letter.id, &replies).await?;
                if mailbox == Mailbox::Urgent {
                    self.workers.nudge(conversation);
                }
                replies.into_iter().for_each(|reply| self.wake(Mailbox::Outbox, reply.conversation));
            }
            Err(error) => {
                let wait = wait_before_retry(&error, letter.attempts, &config.limits);
                let (connection, mailbox, id) = (&conversation.connection, mailbox.name(), letter.id);
                match wait {
                    Some(wait) => {
                        tracing::warn!(%connection, "{mailbox} {id} is tried again in {wait:.1?}: {}", error.message)
                    }
                    None => {
                        tracing::error!(%connection, "{mailbox} {id} is a dead letter (`gateway outbox list`): {error}")
                    }
                }
                self.store.fail(id, &error.message, wait.map(|wait| SystemTime::now() + wait)).await?;
            }
        }
        Ok(Next::Again)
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

    /// Offers an `/inline` message to the turn under way, and queues it in case that does not take it.
    async fn pass_on(
        self: &Arc<Self>,
        letter: &Letter<Content>,
        conversation: &Conversation,
        config: &Config,
    ) -> Result<()> {
        if let (Ok(caller), Some(command)) =
            (self.caller(letter, conversation, config).await, Command::parse(&letter.body.text))
        {
            // Whatever stands in its way, its own turn meets again and reports.
            _ = command.offer(Receipt::Consume { letter: letter.id }, &self.dispatcher, &caller).await;
        }
        self.store.defer(letter.id).await?;
        self.wake(Mailbox::Inbox, conversation.clone());
        Ok(())
    }

    async fn answer(
        &self,
        letter: &Letter<Content>,
        conversation: &Conversation,
        config: &Config,
        clock: &Clock,
    ) -> Result<Vec<NewLetter<Content>>> {
        let caller = &self.caller(letter, conversation, config).await?;
        let (id, listener, clock) = (&format!("inbox/{}", letter.id), Listener::default(), clock.clone());
        let turn = Turn { dispatcher: &self.dispatcher, caller, id, is_retried: true, listener, clock };
        match turn.run(Prelude::default(), &letter.body.text).await {
            Ok(text) if text.trim().is_empty() => {
                tracing::info!(connection = %conversation.connection, "an outbound hook left nothing of a reply");
                Ok(Vec::new())
            }
            Ok(text) => {
                let (key, body) =
                    (Uuid::new_v4().to_string(), Content { text, sender: None, taint: caller.taint() });
                Ok(vec![NewLetter {
                    mailbox: Mailbox::Outbox,
                    conversation: conversation.clone(),
                    key,
                    body,
                }])
            }
            Err(Error { code: Code::Denied | Code::Stopped, retry: Retry::Never, .. }) => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }

    async fn deliver(
        &self,
        letter: &Letter<Content>,
        conversation: &Conversation,
        config: &Config,
    ) -> Result<()> {
        let connection = connection_of(conversation, config)?;
        clearance_of(conversation, connection).admit(letter.body.taint)?;
        let Line { channel, config } = self.dispatcher.line(&conversation.connection, connection).await?;
        let (name, to) = (connection.provider.clone(), conversation.id.clone());
        channel
            .deliver(ChannelDeliver {
                name,
                config,
                to,
                key: letter.key.clone(),
                text: letter.body.text.clone(),
                blocks: Vec::new(),
                file: None,
            })
            .await
    }
}

fn connection_of<'a>(conversation: &Conversation, config: &'a Config) -> Result<&'a Connection> {
    let gone = || {
        Error::new(
            Code::Unavailable,
            format!("connection `{}` is no longer in the config", conversation.connection),
        )
    };
    config.connections.get(&conversation.connection).ok_or_else(gone)
}

fn clearance_of(conversation: &Conversation, connection: &Connection) -> Clearance {
    Clearance::of_connection(&conversation.connection, connection.classification)
}

/// `None` gives up.
fn wait_before_retry(error: &Error, earlier_attempts: u32, limits: &Limits) -> Option<Duration> {
    let usual = backoff::delay(earlier_attempts, limits.retry_min.0, limits.retry_max.0);
    match error.retry {
        _ if earlier_attempts.saturating_add(1) >= limits.attempts.get() => None,
        Retry::Never => None,
        Retry::Later => Some(usual),
        Retry::After(asked) => Some(asked.min(LONGEST_WAIT).max(usual)),
    }
}
