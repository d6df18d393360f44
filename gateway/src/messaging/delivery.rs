//! A reply's way out: stored, split to its platform's limits, and delivered part by part.

use std::{sync::Arc, time::Instant};

use async_trait::async_trait;
use gateway_protocol::messages::{ChannelDeliver, Classification};

use super::{Content, LONGEST_WAIT, Messaging, clearance_of, connection_of};
use crate::{
    config::Config,
    dispatch::{Line, Outbox, Parcel},
    error::{Code, Error, Result, Retry},
    store::{Conversation, Letter, Mailbox, NewLetter},
};

pub(super) fn reply(
    to: &Conversation,
    key: String,
    parcel: Parcel,
    taint: Classification,
) -> NewLetter<Content> {
    let body = Content { parcel, taint, ..Content::default() };
    NewLetter { mailbox: Mailbox::Outbox, conversation: to.clone(), key, body }
}

impl Messaging {
    /// Goes on from the first part that has not been delivered.
    pub(super) async fn deliver(
        &self,
        letter: Letter<Content>,
        to: &Conversation,
        config: &Config,
    ) -> Result<()> {
        let Letter { id, key, mut body, parts_sent, .. } = letter;
        let connection = connection_of(to, config)?;
        clearance_of(to, connection).admit(body.taint)?;
        let Line { channel, config } = self.dispatcher.line(&to.connection, connection).await?;
        if body.parts.is_empty() {
            body.parts = channel.split(std::mem::take(&mut body.parcel));
            // Stored, so that a key stands for the same part even if the channel's limits change.
            if body.parts.len() > 1 {
                self.store.rewrite(id, &body).await?;
            }
        }
        let (count, scope) =
            (body.parts.len(), (to.connection.clone(), channel.rate_scope(&to.id).to_owned()));
        for (number, Parcel { text, blocks, file }) in (1..).zip(body.parts).skip(parts_sent) {
            let key = if count == 1 { key.clone() } else { format!("{key}-{number}") };
            let (name, config, to) = (connection.provider.clone(), config.clone(), to.id.clone());
            self.check_rate(&scope)?;
            let delivery =
                channel.deliver(ChannelDeliver { name, config, to, key, text, blocks, file }).await;
            delivery.inspect_err(|error| self.note_rate_limit(&scope, error))?;
            if number < count {
                self.store.note_parts_sent(id, number).await?;
            }
        }
        Ok(())
    }

    fn check_rate(&self, scope: &(String, String)) -> Result<()> {
        let wait =
            self.rate_limits.lock().get(scope).and_then(|until| until.checked_duration_since(Instant::now()));
        let limited = |wait| {
            Error::new(Code::Busy, "the platform has asked for a pause").with_retry(Retry::After(wait))
        };
        wait.map(limited).map_or(Ok(()), Err)
    }

    fn note_rate_limit(&self, scope: &(String, String), error: &Error) {
        if let Retry::After(wait) = error.retry {
            let (mut limits, now) = (self.rate_limits.lock(), Instant::now());
            limits.retain(|_, until| *until > now);
            limits.insert(scope.clone(), now + wait.min(LONGEST_WAIT));
        }
    }
}

#[async_trait]
impl Outbox for Messaging {
    fn is_open(&self) -> bool {
        self.workers.is_open()
    }

    async fn send(
        self: Arc<Self>,
        to: &Conversation,
        key: String,
        parcel: Parcel,
        taint: Classification,
    ) -> Result<()> {
        tokio::spawn(self.enqueue(vec![reply(to, key, parcel, taint)])).await.map_err(Error::internal)?
    }
}
