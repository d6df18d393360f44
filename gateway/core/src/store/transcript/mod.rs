//! What was said and done in each conversation, for the operator to read.
//!
//! A queued message gets its entry in the transaction that queues it, so none can be missed.
//!
//! Start with this file. `search.rs` lists conversations, and `pauses.rs` keeps the agent out of one.

mod pauses;
mod search;

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

pub use self::{
    pauses::PausedBy,
    search::{Listed, Search},
};
use super::{Person, Store, Transaction, from_millis, now, sql, without_nul};
use crate::base::{error::Result, text::clip};

const MAX_TEXT_BYTES: usize = 64 << 10;

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum EntryKind {
    /// From a customer or a client.
    Message,
    /// From a schedule.
    Scheduled,
    /// From the agent.
    Reply,
    Operator,
    Plugin,
    /// The gateway's own wording, sent to the chat.
    #[default]
    Notice,
    /// Something that happened, and was sent to nobody.
    Event,
    /// The history was deleted, and placeholders count from 1 again.
    Reset,
}

/// How a message's turn ended, or that a message or a reply was given up.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EntryOutcome {
    Answered,
    /// It came while the agent was paused.
    Paused,
    Denied,
    Stopped,
    OverBudget,
    Failed,
    Dropped,
}

#[derive(Clone, Default)]
pub struct NewEntry {
    pub kind: EntryKind,
    /// Who wrote it, or whose turn did.
    pub person: Option<Person>,
    pub sender: String,
    pub name: String,
    pub text: String,
}

/// What an attempt at a message's turn adds to its entry.
#[derive(Default, PartialEq)]
pub struct EntryChange {
    /// Replaces the text.
    pub text: Option<String>,
    pub outcome: Option<EntryOutcome>,
    /// A line of JSON.
    pub attempt: String,
}

pub struct Entry {
    pub id: i64,
    pub at: SystemTime,
    pub kind: EntryKind,
    pub sender: String,
    pub name: String,
    pub text: String,
    pub outcome: Option<EntryOutcome>,
    /// A line of JSON for each.
    pub attempts: String,
    /// `None` if it was never queued, or long ago.
    pub mail: Option<MailState>,
}

pub struct MailState {
    pub id: i64,
    /// `pending`, `done` or `dead`.
    pub state: String,
    pub failures: i64,
    pub error: Option<String>,
}

impl NewEntry {
    pub fn new(kind: EntryKind, text: impl Into<String>) -> Self {
        Self { kind, text: text.into(), ..Self::default() }
    }

    pub(super) async fn insert(
        &self,
        transaction: &mut Transaction,
        session: &str,
        mail: Option<i64>,
        change: &EntryChange,
    ) -> Result<()> {
        let text = storable(change.text.as_ref().unwrap_or(&self.text));
        let insert = sql::query(
            "INSERT INTO transcript (session, at, kind, person, sender, name, spaced, text, outcome, attempts, mail)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)",
        );
        let insert = insert
            .bind(session)
            .bind(now())
            .bind(self.kind.to_string())
            .bind(self.person.as_ref().map_or("", Person::as_str));
        let insert = insert
            .bind(without_nul(&self.sender))
            .bind(without_nul(&self.name))
            .bind(search::spaced(&text))
            .bind(text);
        insert
            .bind(change.outcome_name())
            .bind(&change.attempt)
            .bind(mail)
            .inline()
            .execute(transaction)
            .await?;
        Ok(())
    }
}

impl EntryChange {
    pub fn of(outcome: EntryOutcome) -> Self {
        Self { outcome: Some(outcome), ..Self::default() }
    }

    pub(super) async fn apply(&self, transaction: &mut Transaction, mail: i64) -> Result<()> {
        if let Some(text) = self.text.as_deref().map(storable) {
            let rewrite = sql::query("UPDATE transcript SET spaced = $2, text = $3 WHERE mail = $1");
            rewrite
                .bind(mail)
                .bind(search::spaced(&text))
                .bind(text)
                .inline()
                .execute(&mut *transaction)
                .await?;
        }
        if self.outcome.is_some() || !self.attempt.is_empty() {
            let note =
                sql::query("UPDATE transcript SET outcome = $2, attempts = attempts || $3 WHERE mail = $1");
            note.bind(mail)
                .bind(self.outcome_name())
                .bind(&self.attempt)
                .inline()
                .execute(transaction)
                .await?;
        }
        Ok(())
    }

    fn outcome_name(&self) -> String {
        self.outcome.map(|outcome| outcome.to_string()).unwrap_or_default()
    }
}

impl Store {
    /// For what is not queued.
    pub async fn add_entries(&self, session: &str, entries: &[(NewEntry, EntryChange)]) -> Result<()> {
        let mut transaction = self.begin().await?;
        for (entry, change) in entries {
            entry.insert(&mut transaction, session, None, change).await?;
        }
        transaction.commit().await
    }

    pub async fn change_entry(&self, mail: i64, change: &EntryChange) -> Result<()> {
        let mut transaction = self.begin().await?;
        change.apply(&mut transaction, mail).await?;
        transaction.commit().await
    }

    /// The latest `count` entries whose ids are below `before`, oldest first.
    pub async fn entries(&self, session: &str, before: i64, count: u32) -> Result<Vec<Entry>> {
        let query = sql::query(
            "SELECT transcript.id, at, kind, sender, name, text, outcome, transcript.attempts, mail.id, state, mail.attempts, error
             FROM transcript LEFT JOIN mail ON mail.id = transcript.mail
             WHERE session = $1 AND transcript.id < $2 ORDER BY transcript.id DESC LIMIT $3",
        );
        let rows = query.bind(session).bind(before).bind(i64::from(count)).fetch_all(&self.readers()).await?;
        rows.into_iter().rev().map(entry_of).collect()
    }

    /// The id of the latest reset, or 0. The session's redactions say nothing about entries before it.
    pub async fn last_reset(&self, session: &str) -> Result<i64> {
        let query = sql::query_scalar(
            "SELECT COALESCE(MAX(id), 0) FROM transcript WHERE session = $1 AND kind = 'reset'",
        );
        query.bind(session).fetch_one(&self.readers()).await
    }

    /// Everyone who has written in the session, each with their latest name.
    pub async fn senders_in(&self, session: &str) -> Result<Vec<(String, String)>> {
        let query = sql::query_as(
            "SELECT sender, name FROM transcript WHERE id IN (
                 SELECT MAX(id) FROM transcript WHERE session = $1 AND kind = 'message' AND sender <> '' GROUP BY sender
             ) ORDER BY sender",
        );
        query.bind(session).fetch_all(&self.readers()).await
    }

    pub async fn has_conversation(&self, session: &str) -> Result<bool> {
        let query = "SELECT 1 WHERE EXISTS (SELECT 1 FROM transcript WHERE session = $1) OR EXISTS (SELECT 1 FROM sessions WHERE key = $1)";
        Ok(!session.contains('\0')
            && sql::query(query).bind(session).fetch_optional(&self.readers()).await?.is_some())
    }
}

fn entry_of(row: sql::Row) -> Result<Entry> {
    type Text = String;
    let (id, at, kind, sender, name, text, outcome, attempts, mail, state, failures, error) = <(
        i64,
        i64,
        Text,
        Text,
        Text,
        Text,
        Text,
        Text,
        Option<i64>,
        Option<Text>,
        Option<i64>,
        Option<Text>,
    ) as sql::FromRow>::from_row(
        row
    )?;
    Ok(Entry {
        id,
        at: from_millis(at),
        kind: kind.parse().unwrap_or_default(),
        sender,
        name,
        text,
        outcome: outcome.parse().ok(),
        attempts,
        mail: mail.zip(state).map(|(id, state)| MailState {
            id,
            state,
            failures: failures.unwrap_or(0),
            error,
        }),
    })
}

fn storable(text: &str) -> String {
    without_nul(&clip(text, MAX_TEXT_BYTES))
}
