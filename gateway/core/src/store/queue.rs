//! What names a conversation, and each of its queues.

use serde::{Deserialize, Serialize};

/// For the id of a message, a chat or a sender.
pub const MAX_ID_BYTES: usize = 512;

/// The queue of the schedules whose answer goes nowhere. No connection can have this name.
pub const NO_CONNECTION: &str = "~schedules";

/// The owner of every chat's session.
const CHATS: &str = "connection";

pub type Queue = (Mailbox, Conversation);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::VariantArray)]
pub enum Mailbox {
    Inbox,
    /// The part of the inbox that does not wait for the running turn.
    Urgent,
    Outbox,
}

impl Mailbox {
    pub fn name(self) -> &'static str {
        match self {
            Self::Inbox | Self::Urgent => "inbox",
            Self::Outbox => "outbox",
        }
    }

    pub fn urgency(self) -> i64 {
        (self == Self::Urgent).into()
    }
}

/// One chat on one connection.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Conversation {
    pub connection: String,
    pub id: String,
}

from_row!(Conversation { connection, id });

/// What the operator calls a conversation: `CONNECTION:CHAT`, or else its session's key, which has a slash before any colon.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum ConversationId {
    Chat(Conversation),
    Session(String),
}

impl Conversation {
    /// Where the runs of the schedule `name` are kept. A `recipient` is a connection and a chat on it.
    pub fn of_schedule(name: &str, recipient: Option<(String, String)>) -> Self {
        let (connection, id) = recipient.unwrap_or((NO_CONNECTION.into(), name.into()));
        Self { connection, id }
    }

    /// The owner and the name of its session.
    pub fn session(&self) -> (&'static str, String) {
        match &*self.connection {
            NO_CONNECTION => ("schedule", self.id.clone()),
            connection => (CHATS, format!("{connection}:{}", self.id)),
        }
    }

    pub fn session_key(&self) -> String {
        let (owner, name) = self.session();
        format!("{owner}/{name}")
    }
}

impl ConversationId {
    pub fn of_session(key: &str) -> Self {
        key.strip_prefix(CHATS).and_then(|rest| rest.strip_prefix('/')).unwrap_or(key).to_owned().into()
    }

    /// `None` for a session that only holds the taint of an MCP client.
    pub fn with_turns(session: &str) -> Option<Self> {
        (!matches!(session.split_once('/'), Some((super::TOKENS | super::PROCESSES, _))))
            .then(|| Self::of_session(session))
    }

    pub fn session_key(&self) -> String {
        match self {
            Self::Chat(chat) => chat.session_key(),
            Self::Session(key) => key.clone(),
        }
    }

    pub fn chat(&self) -> Option<&Conversation> {
        match self {
            Self::Chat(chat) => Some(chat),
            Self::Session(_) => None,
        }
    }

    /// What its messages are queued under, unless it is a client's.
    pub fn queue(&self) -> Option<Conversation> {
        match self {
            Self::Chat(chat) => Some(chat.clone()),
            Self::Session(key) => key
                .strip_prefix("schedule/")
                .map(|id| Conversation { connection: NO_CONNECTION.into(), id: id.into() }),
        }
    }
}

impl From<String> for ConversationId {
    fn from(id: String) -> Self {
        match id.split_once(':').filter(|(connection, _)| !connection.contains('/')) {
            Some((connection, chat)) => {
                Self::Chat(Conversation { connection: connection.into(), id: chat.into() })
            }
            None => Self::Session(id),
        }
    }
}

impl From<&Conversation> for ConversationId {
    fn from(conversation: &Conversation) -> Self {
        Self::of_session(&conversation.session_key())
    }
}

impl From<ConversationId> for String {
    fn from(id: ConversationId) -> Self {
        id.to_string()
    }
}

impl std::fmt::Display for ConversationId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Chat(Conversation { connection, id }) => write!(formatter, "{connection}:{id}"),
            Self::Session(key) => formatter.write_str(key),
        }
    }
}

/// Messages with an empty id would all be taken for repeats of the first.
pub fn is_usable_id(id: &str) -> bool {
    (1..=MAX_ID_BYTES).contains(&id.len()) && !id.contains('\0')
}
