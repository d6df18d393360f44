//! From webhook to delivered reply, losing nothing on the way.
//!
//! A message is committed before it is acknowledged, and a reply before it is delivered. Only a reply
//! or a policy's refusal consumes a message; any other failure means another try, and at last a
//! dead letter.

mod inbound;
mod letters;
mod workers;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use gateway_protocol::messages::Classification;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

pub use self::inbound::Webhook;
use self::workers::Workers;
use crate::{
    config::Settings,
    dispatch::{Dispatcher, Outbox, Sessions},
    error::{Error, Result},
    store::{Conversation, Mailbox, NewLetter, Store},
};

const PRUNE_INTERVAL: Duration = Duration::from_hours(1);

pub struct Messaging {
    settings: Arc<Settings>,
    store: Store,
    dispatcher: Arc<Dispatcher>,
    sessions: Arc<Sessions>,
    workers: Workers,
}

/// The stored body of a message or a reply.
#[derive(Serialize, Deserialize)]
struct Content {
    text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sender: Option<String>,
    /// Of a reply: its session's, as the connection may be lowered before it is delivered.
    #[serde(default)]
    taint: Classification,
}

impl Messaging {
    pub fn new(
        settings: Arc<Settings>,
        store: Store,
        dispatcher: Arc<Dispatcher>,
        sessions: Arc<Sessions>,
    ) -> Self {
        let workers = Workers::new(settings.get().limits.turns.get() as usize);
        Self { settings, store, dispatcher, sessions, workers }
    }

    /// Takes up what was left waiting, and then prunes old rows for ever.
    pub async fn run(self: &Arc<Self>) {
        self.workers.open();
        loop {
            let limits = self.settings.get().limits.clone();
            let housekeeping = async {
                self.resume().await?;
                self.store.prune_mail(limits.keep_messages.0).await?;
                self.store.prune_sessions(limits.keep_sessions.0, limits.keep_history.get()).await
            };
            let pause = match housekeeping.await {
                Ok(()) => PRUNE_INTERVAL,
                Err(error) => {
                    tracing::error!("{error}");
                    limits.retry_max.0
                }
            };
            tokio::time::sleep(pause).await;
        }
    }

    /// Sees to it that every conversation with something waiting has a worker.
    pub async fn resume(self: &Arc<Self>) -> Result<()> {
        for mailbox in Mailbox::VARIANTS.iter().copied() {
            for conversation in self.store.waiting_conversations(mailbox).await? {
                self.wake(mailbox, conversation);
            }
        }
        Ok(())
    }

    /// Lets the turns under way finish and their replies go out. The rest waits in the store.
    pub async fn drain(&self) {
        self.workers.drain().await;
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
        text: String,
        taint: Classification,
    ) -> Result<()> {
        let (conversation, body) = (to.clone(), Content { text, sender: None, taint });
        // In a task of its own, so that a turn that is abandoned cannot leave it stored but unattended.
        let letter = NewLetter { mailbox: Mailbox::Outbox, conversation, key, body };
        tokio::spawn(self.commit(vec![letter], Vec::new())).await.map_err(Error::internal)?
    }
}
