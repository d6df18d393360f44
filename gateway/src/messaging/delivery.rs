//! A reply's way out: stored, split to its platform's limits, and delivered part by part.

use std::sync::Arc;

use async_trait::async_trait;
use gateway_protocol::messages::{ChannelDeliver, Classification};

use super::{Content, Messaging, clearance_of, connection_of};
use crate::{
    config::Config,
    dispatch::{Line, Outbox, Parcel},
    error::{Error, Result},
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
        let count = body.parts.len();
        for (number, Parcel { text, blocks, file }) in (1..).zip(body.parts).skip(parts_sent) {
            let key = if count == 1 { key.clone() } else { format!("{key}-{number}") };
            let (name, config, to) = (connection.provider.clone(), config.clone(), to.id.clone());
            channel.deliver(ChannelDeliver { name, config, to, key, text, blocks, file }).await?;
            if number < count {
                self.store.note_parts_sent(id, number).await?;
            }
        }
        Ok(())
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
        // In a task of its own, so that a turn that is abandoned cannot leave it stored but unattended.
        tokio::spawn(self.commit(vec![reply(to, key, parcel, taint)], Vec::new()))
            .await
            .map_err(Error::internal)?
    }
}
