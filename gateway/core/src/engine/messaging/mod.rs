//! Takes a chat message from its webhook to the delivered reply, through durable queues.
//!
//! A message is committed before it is acknowledged, and a reply before it is delivered. Only a reply or a policy's
//! refusal consumes a message. Any other failure leads to a retry, and finally to a dead letter. The sender gets a
//! notice in both cases, and the operator gets an alert about a dead letter.
//!
//! Start with `inbound.rs`, which stores a message. `attempt.rs` runs its turn, and `delivery.rs` splits the reply
//! and sends it.

mod alerts;
mod answering;
mod attempt;
mod bursts;
mod delivery;
mod inbound;
mod notices;
mod persistent;
mod places;
mod pruning;
mod retries;
mod schedules;
mod takeover;
mod workers;

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use gateway_protocol::messages::{ChannelStart, Classification};
use serde::{Deserialize, Serialize};
use strum::VariantArray;
use tokio::sync::watch;

use self::{bursts::Arrival, delivery::Deliverer, workers::Workers};
pub use self::{inbound::Webhook, persistent::InboundCalls};
use super::{
    Engine,
    attachments::IncomingFile,
    dispatch::{OutboundMessage, Outbox, Outgoing},
    identity::Clearance,
    turn::{Command, Verb},
};
use crate::{
    base::{
        config::{Config, Connection, Settings},
        error::{Error, ErrorKind, Result},
        tally::Tally,
    },
    store::{Conversation, EntryChange, EntryOutcome, InboxFile, Mailbox, NewMessage, QueuedMessage, Store},
};

const UPKEEP_INTERVAL: Duration = Duration::from_secs(2);

/// How often a node polls for messages that the receiving node has no capacity for, or has left behind.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// A reply to a tool's question may arrive at any node, so the turn looks for it in the store.
const REPLY_POLL: Duration = Duration::from_millis(200);
const REPLY_BATCH: u32 = 50;

pub struct Messaging {
    settings: Arc<Settings>,
    store: Store,
    engine: Arc<Engine>,
    workers: Workers,
    /// For each persistent connection, how it was last started, and why it is not listening, if it is not.
    listeners: watch::Sender<HashMap<String, (ChannelStart, Option<String>)>>,
    deliverer: Deliverer,
}

/// The stored body of a message or a reply.
#[derive(Default, Serialize, Deserialize)]
struct Content {
    #[serde(flatten)]
    message: OutboundMessage,
    /// The parts of a reply that has been split. They replace `message`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    parts: Vec<OutboundMessage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sender: Option<String>,
    /// For a reply, its session's taint. It is checked at delivery, as the connection's level may have been
    /// lowered.
    #[serde(default)]
    taint: Classification,
    /// For an inbound message, when it or its burst arrived.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    arrival: Option<Arrival>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sender_name: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    attachments: Vec<IncomingFile>,
    /// For a schedule's run, the agent that is to answer it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    scheduled_for: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    note: Option<Note>,
}

/// What the operator has done. It waits in the inbox, so that it reaches the history in its right place.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Note {
    /// They have sent the message's text.
    Sent,
    Reset,
}

impl Content {
    /// Falls back to the conversation's id, or all unnamed senders would count as one person.
    fn sender_in<'a>(&'a self, conversation: &'a Conversation) -> &'a str {
        self.sender.as_deref().filter(|id| !id.is_empty()).unwrap_or(&conversation.id)
    }

    /// Whether the agent keeps out of it. An approver can still answer from a chat that is paused.
    fn is_for_person(&self, is_paused: bool) -> bool {
        self.note.is_some()
            || (is_paused && !self.command().is_some_and(|it| matches!(it.verb, Verb::Approve | Verb::Deny)))
    }

    /// A caption is never a command.
    fn command(&self) -> Option<Command<'_>> {
        Command::parse(&self.message.text).filter(|_| self.attachments.is_empty() && self.note.is_none())
    }
}

impl Messaging {
    pub fn new(engine: Arc<Engine>) -> Self {
        let (settings, store) = (engine.settings.clone(), engine.store.clone());
        let deliverer = Deliverer::new(engine.channels.clone(), store.clone());
        let workers = Workers::new(settings.get().limits.queues.turns.get() as usize);
        Self { settings, store, engine, workers, listeners: watch::Sender::default(), deliverer }
    }

    /// Never returns.
    pub async fn run(self: &Arc<Self>) {
        self.workers.open();
        tokio::join!(
            self.run_maintenance(),
            self.poll_queues(),
            self.run_listeners(),
            self.run_alerts(),
            self.run_schedules(),
            self.run_upkeep()
        );
    }

    async fn poll_queues(self: &Arc<Self>) {
        while self.store.is_shared() {
            tokio::time::sleep(POLL_INTERVAL).await;
            // The store already reports an outage.
            _ = self.resume().await;
        }
    }

    async fn run_upkeep(&self) {
        loop {
            tokio::time::sleep(UPKEEP_INTERVAL).await;
            let upkeep = async {
                self.engine.approvals.report_expired().await?;
                self.store.index_transcripts().await
            };
            // The store already reports an outage.
            _ = self.store.while_connected(upkeep).await;
        }
    }

    /// For each share, how often each connection has had to wait for it.
    pub fn waits(&self) -> [(&'static str, &Tally); 4] {
        [
            ("turns", &self.workers.turns.waits),
            ("deliveries", &self.workers.deliveries.waits),
            ("commands", &self.workers.commands.waits),
            ("attachments", &self.engine.attachment_memory.waits),
        ]
    }

    pub fn delivery_failure(&self, name: &str, connection: &Connection) -> Option<String> {
        self.deliverer.failure(name, connection)
    }

    /// Cancels the conversation's turn and delivery, after its queued messages have been dropped.
    pub fn interrupt(&self, conversation: &Conversation) {
        self.workers.interrupt(Mailbox::VARIANTS, conversation);
    }

    /// Periodically resumes waiting queues and prunes old rows.
    async fn run_maintenance(self: &Arc<Self>) {
        loop {
            let config = self.settings.get();
            let maintenance = async {
                for (mailbox, conversation, unreadable) in self.store.mark_misaddressed_dead().await? {
                    self.report_dead(unreadable.id, (mailbox, &conversation), &unreadable.cause, []);
                }
                self.resume().await?;
                pruning::prune_if_due(&self.store, &config).await
            };
            let pause = self.store.while_connected(maintenance).await.unwrap_or_else(|error| {
                tracing::error!("{error}");
                config.limits.queues.retry_max.0
            });
            tokio::time::sleep(pause).await;
        }
    }

    /// Stores messages, and wakes their conversations' workers. Run it in a task of its own, so that a cancelled
    /// caller cannot leave a stored message without a worker.
    async fn enqueue(
        self: Arc<Self>,
        messages: Vec<NewMessage<Content>>,
        files: Vec<InboxFile>,
    ) -> Result<()> {
        if !messages.is_empty() {
            for (mailbox, conversation) in self
                .store
                .receive_with_files(&messages, files, self.settings.get().limits.queues.backlog.get())
                .await?
            {
                self.wake(mailbox, conversation);
            }
        }
        Ok(())
    }

    /// Ensures that every conversation with a waiting message has a worker.
    pub async fn resume(self: &Arc<Self>) -> Result<()> {
        for (mailbox, conversation) in self.store.while_connected(self.store.unleased_queues()).await? {
            self.wake(mailbox, conversation);
        }
        Ok(())
    }

    /// Lets the turns under way finish and their replies go out. The rest waits in the store.
    pub async fn drain(&self) {
        self.workers.drain().await;
    }
}

fn connection_of<'a>(conversation: &Conversation, config: &'a Config) -> Result<&'a Connection> {
    let name = &conversation.connection;
    let gone =
        || Error::new(ErrorKind::Unavailable, format!("connection `{name}` is no longer in the config"));
    config.connections.get(name).ok_or_else(gone)
}

/// `None` if the agent has hooks, as one may redact it. The turn then adds the text that has passed them.
fn text_for_transcript(body: &Content, conversation: &Conversation, config: &Config) -> Option<String> {
    let agent = config.agent(config.connections.get(&conversation.connection)?.agent.as_deref()).ok()?;
    agent.hooks.is_empty().then(|| body.message.text.clone())
}

fn clearance_of(conversation: &Conversation, connection: &Connection) -> Clearance {
    Clearance::of_connection(&conversation.connection, connection.classification)
}

#[async_trait]
impl Outbox for Messaging {
    fn is_open(&self) -> bool {
        self.workers.is_open()
    }

    async fn send(self: Arc<Self>, outgoing: Outgoing) -> Result<()> {
        tokio::spawn(self.enqueue(vec![outgoing.into()], Vec::new())).await.map_err(Error::internal)?
    }

    async fn ask(self: Arc<Self>, question: Outgoing, sender: &str) -> Result<String> {
        let chat = &question.to.clone();
        let waiting_after = async |id| self.store.messages_behind::<Content>(id, chat, REPLY_BATCH).await;
        // What was written before the question is no answer to it.
        let mut seen = 0;
        while let Some(last) = waiting_after(seen).await?.last() {
            seen = last.id;
        }
        self.clone().send(question).await?;
        loop {
            for QueuedMessage { id, body, .. } in waiting_after(seen).await? {
                seen = id;
                if body.sender.as_deref() == Some(sender)
                    && body.attachments.is_empty()
                    && body.scheduled_for.is_none()
                    && body.command().is_none()
                {
                    return self
                        .store
                        .finish(id, &EntryChange::of(EntryOutcome::Answered))
                        .await
                        .map(|()| body.message.text);
                }
            }
            tokio::time::sleep(REPLY_POLL).await;
        }
    }
}
