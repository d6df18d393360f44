//! The inbox and the outbox: two durable queues of one shape, in order within each conversation.
//!
//! Start with this file. `intake.rs` commits new messages in groups.

/// Whether a pause keeps the agent from answering a row of `mail`. That holds after the conversation is resumed, too.
macro_rules! is_unanswered {
    () => {
        "EXISTS (
            SELECT 1 FROM pauses WHERE pauses.connection = mail.connection AND pauses.conversation = mail.conversation
            AND mail.id > after_id AND mail.id <= last_id
        )"
    };
}

/// Selects a message's id, and then what [`QueuedMessage::read`] takes.
macro_rules! select_messages {
    () => {
        concat!(
            "SELECT id, key, body, attempts, parts_sent, not_before, tools_run, error, CAST(CASE WHEN ",
            is_unanswered!(),
            " THEN 1 ELSE 0 END AS BIGINT) FROM mail"
        )
    };
}

mod alerts;
mod bursts;
mod dead_letters;
mod files;
mod intake;
mod receipts;
mod reminders;
mod schedules;
mod unreadable;

use std::time::SystemTime;

use serde::{Serialize, de::DeserializeOwned};
use strum::VariantArray;

pub use self::{
    alerts::DueAlert,
    dead_letters::{DeadLetter, Excerpt},
    files::InboxFile,
    intake::Intake,
    reminders::Reminder,
    schedules::ScheduleState,
    unreadable::Unreadable,
};
use super::{
    Conversation, EntryChange, Mailbox, NewEntry, Store, from_json, from_millis, now, postgres, queue::Queue,
    to_json, to_millis, without_nul,
};
use crate::{
    base::error::Result,
    store::{Transaction, sql},
};

/// Selects the [`turn_of`] each message that may still be tried. With `IN`, PostgreSQL could use no index.
pub const UNFINISHED_TURNS: &str =
    "SELECT 'inbox/' || id FROM mail WHERE mailbox = 'inbox' AND (state = 'pending' OR state = 'dead')";

/// The id of a message's turn, which is the same on every attempt.
pub fn turn_of(id: i64) -> String {
    format!("inbox/{id}")
}

pub struct NewMessage<T> {
    pub mailbox: Mailbox,
    pub conversation: Conversation,
    /// A second message with this key in this conversation is a duplicate, and is not stored.
    pub key: String,
    pub body: T,
    /// `None` for what the conversation's transcript does not show.
    pub entry: Option<NewEntry>,
}

/// Tells a sender that their message has failed.
pub struct NewNotice<T> {
    pub message: NewMessage<T>,
    /// The notice is skipped if one with this key prefix was queued in the conversation after the failed message
    /// arrived.
    pub dedup_prefix: String,
}

/// A message or reply that waits in a queue.
#[derive(Debug)]
pub struct QueuedMessage<T> {
    pub id: i64,
    pub key: String,
    pub body: T,
    pub attempts: u32,
    /// Unlike `attempts`, this outlasts the operator's retry.
    pub has_failed: bool,
    /// How many parts of a split reply have been delivered.
    pub parts_sent: usize,
    pub not_before: SystemTime,
    /// The tools that an earlier attempt called, kept here once `/new` has erased the rest of that attempt.
    pub tools_run: Vec<String>,
    /// It came while its conversation was paused.
    pub is_unanswered: bool,
}

impl Store {
    /// Remembers messages that are not to be answered, so that their repeats are not either.
    pub async fn receive_and_drop<T>(&self, messages: &[NewMessage<T>]) -> Result<()> {
        let mut transaction = self.begin().await?;
        for NewMessage { conversation, key, .. } in messages {
            sql::query(
                "INSERT INTO mail (mailbox, connection, conversation, key, body, state, error, finished_at)
                 VALUES ('inbox', $1, $2, $3, '', 'done', 'dropped', $4) ON CONFLICT DO NOTHING",
            )
            .bind(&conversation.connection)
            .bind(&conversation.id)
            .bind(key)
            .bind(now())
            .execute(&mut transaction)
            .await?;
        }
        transaction.commit().await
    }

    pub async fn has_received(&self, conversation: &Conversation, key: &str) -> Result<bool> {
        let query = "SELECT 1 FROM mail WHERE mailbox = 'inbox' AND connection = $1 AND conversation = $2 AND key = $3";
        let row = sql::query(query).bind(&conversation.connection).bind(&conversation.id).bind(key);
        Ok(row.inline().fetch_optional(&self.readers()).await?.is_some())
    }

    /// How many of the conversation's messages wait for their turn.
    pub async fn waiting_in(&self, conversation: &Conversation) -> Result<i64> {
        count_waiting(&self.readers(), &(Mailbox::Inbox, conversation.clone())).await
    }

    /// How many messages, replies and reminders wait on a connection.
    pub async fn waiting_on(&self, connection: &str) -> Result<i64> {
        let count = "SELECT (SELECT COUNT(*) FROM mail WHERE state = 'pending' AND connection = $1)
            + (SELECT COUNT(*) FROM reminders WHERE connection = $1)";
        sql::query_scalar(count).bind(connection).fetch_one(&self.readers()).await
    }

    /// The queues in which something waits, and which nobody has leased.
    pub async fn unleased_queues(&self) -> Result<Vec<Queue>> {
        let all =
            "SELECT DISTINCT mailbox, is_urgent, connection, conversation FROM mail WHERE state = 'pending'";
        let query =
            if self.is_shared() { sql::script_as(postgres::UNLEASED_QUEUES) } else { sql::query_as(all) };
        let rows: Vec<(String, i64, String, String)> = query.fetch_all(&self.readers()).await?;
        let queues = rows.into_iter().filter_map(|(name, urgency, connection, id)| {
            let mailbox = Mailbox::VARIANTS.iter().find(|it| it.name() == name && it.urgency() == urgency)?;
            Some((*mailbox, Conversation { connection, id }))
        });
        Ok(queues.collect())
    }

    /// The conversation's oldest waiting message. The inner error means that its row is damaged, so a retry cannot
    /// help.
    pub async fn next_message<T: DeserializeOwned>(
        &self,
        mailbox: Mailbox,
        conversation: &Conversation,
    ) -> Result<Option<Result<QueuedMessage<T>, Unreadable>>> {
        let oldest = sql::query(concat!(
            select_messages!(),
            " WHERE mailbox = $1 AND connection = $2 AND conversation = $3 AND is_urgent = $4 AND state = 'pending'
            ORDER BY id LIMIT 1"
        ));
        let oldest = oldest.bind(mailbox.name()).bind(&conversation.connection).bind(&conversation.id);
        let row = oldest.bind(mailbox.urgency()).inline().fetch_optional(&self.readers()).await?;
        row.map(|mut row| Ok(QueuedMessage::read(row.take()?, row))).transpose()
    }

    /// When the conversation's `n`th latest turn ended.
    pub async fn nth_latest_turn(
        &self,
        mailbox: Mailbox,
        conversation: &Conversation,
        n: u32,
    ) -> Result<Option<SystemTime>> {
        let finished: Option<i64> = sql::query_scalar(
            "SELECT finished_at FROM mail
             WHERE mailbox = 'inbox' AND connection = $1 AND conversation = $2 AND is_urgent = $4
               AND finished_at IS NOT NULL AND error IS DISTINCT FROM 'dropped'
             ORDER BY finished_at DESC LIMIT 1 OFFSET $3",
        )
        .bind(&conversation.connection)
        .bind(&conversation.id)
        .bind(i64::from(n) - 1)
        .bind(mailbox.urgency())
        .inline()
        .fetch_optional(&self.readers())
        .await?;
        Ok(finished.map(from_millis))
    }

    /// Consumes a message that gets no reply, or a reply that has been delivered.
    pub async fn finish(&self, id: i64, change: &EntryChange) -> Result<()> {
        let finish = sql::query(
            "UPDATE mail SET state = 'done', body = '', finished_at = $2 WHERE id = $1 AND state = 'pending'",
        );
        let finish = finish.bind(id).bind(now()).inline();
        if *change == EntryChange::default() {
            return finish.execute(&self.writer()).await.map(drop);
        }
        let mut transaction = self.begin().await?;
        if finish.execute(&mut transaction).await? > 0 {
            change.apply(&mut transaction, id).await?;
        }
        transaction.commit().await
    }

    /// Consumes a message and queues its replies in one transaction. If the message was dropped meanwhile, so are
    /// they. If the conversation was paused meanwhile, the message stays.
    pub async fn finish_with_replies<T: Serialize>(
        &self,
        id: i64,
        change: &EntryChange,
        replies: &[NewMessage<T>],
    ) -> Result<()> {
        let mut transaction = self.begin().await?;
        let finish = sql::query(concat!(
            "UPDATE mail SET state = 'done', body = '', finished_at = $2
            WHERE id = $1 AND state = 'pending' AND (is_urgent = 1 OR NOT ",
            is_unanswered!(),
            ")"
        ));
        if finish.bind(id).bind(now()).inline().execute(&mut transaction).await? > 0 {
            change.apply(&mut transaction, id).await?;
            for reply in replies {
                insert(&mut transaction, &reply.with_body(to_json(&reply.body))).await?;
            }
        }
        transaction.commit().await
    }

    pub async fn rewrite(&self, id: i64, body: &impl Serialize) -> Result<()> {
        let rewrite = sql::query("UPDATE mail SET body = $2 WHERE id = $1 AND state = 'pending'");
        rewrite.bind(id).bind(to_json(body)).inline().execute(&self.writer()).await?;
        Ok(())
    }

    /// Also resets the attempts, so that each part gets the full number.
    pub async fn record_parts_sent(&self, id: i64, count: usize) -> Result<()> {
        let note = sql::query("UPDATE mail SET parts_sent = $2, attempts = 0 WHERE id = $1");
        note.bind(id).bind(count as i64).inline().execute(&self.writer()).await?;
        Ok(())
    }

    /// Moves an urgent message to the conversation's ordinary queue, in order of arrival.
    pub async fn defer(&self, id: i64) -> Result<()> {
        sql::query("UPDATE mail SET is_urgent = 0 WHERE id = $1").bind(id).execute(&self.writer()).await?;
        Ok(())
    }

    /// Records a failed attempt, and queues its notice in the same transaction. Without a `next_attempt`, the
    /// message becomes a dead letter. Returns false if it was dropped meanwhile.
    pub async fn fail<T: Serialize>(
        &self,
        id: i64,
        error: &str,
        next_attempt: Option<SystemTime>,
        notice: Option<&NewNotice<T>>,
    ) -> Result<bool> {
        let mut transaction = self.begin().await?;
        let fail = sql::query(
            "UPDATE mail SET attempts = CAST(attempts + 1 AS BIGINT), error = $2, state = $3, not_before = $4
             WHERE id = $1 AND state = 'pending'",
        )
        .bind(id)
        .bind(without_nul(error))
        .bind(if next_attempt.is_some() { "pending" } else { "dead" })
        .bind(next_attempt.map_or(0, to_millis));
        let was_waiting = fail.inline().execute(&mut transaction).await? > 0;
        if let Some(notice) = notice.filter(|_| was_waiting) {
            notice.insert(&mut transaction, id).await?;
        }
        transaction.commit().await?;
        Ok(was_waiting)
    }

    /// Queues a notice about a message, unless the message has been answered meanwhile.
    pub async fn notify<T: Serialize>(&self, id: i64, notice: &NewNotice<T>) -> Result<()> {
        let mut transaction = self.begin().await?;
        // This write locks the row, so that the notice cannot come after the reply.
        let hold = sql::query("UPDATE mail SET state = 'pending' WHERE id = $1 AND state = 'pending'");
        if hold.bind(id).execute(&mut transaction).await? > 0 {
            notice.insert(&mut transaction, id).await?;
        }
        transaction.commit().await
    }

    /// The session's turns that may be retried, each as its message's id and `tools_run`.
    pub async fn unfinished_turns(&self, session: &str) -> Result<Vec<(i64, Vec<String>)>> {
        let query =
            "SELECT id, tools_run FROM mail WHERE mailbox = 'inbox' AND (state = 'pending' OR state = 'dead')
                     AND EXISTS (SELECT 1 FROM messages WHERE turn = 'inbox/' || mail.id AND session = $1)";
        let rows: Vec<(i64, String)> = sql::query_as(query).bind(session).fetch_all(&self.readers()).await?;
        // A damaged row is never tried again, and must not keep its session from starting afresh.
        Ok(rows.into_iter().filter_map(|(id, tools)| Some((id, from_json(&tools).ok()?))).collect())
    }

    pub async fn set_tools_run(&self, id: i64, tools: &[String]) -> Result<()> {
        let note = sql::query("UPDATE mail SET tools_run = $2 WHERE id = $1");
        note.bind(id).bind(to_json(&tools)).execute(&self.writer()).await?;
        Ok(())
    }
}

impl<T: DeserializeOwned> QueuedMessage<T> {
    pub fn read(id: i64, row: sql::Row) -> Result<Self, Unreadable> {
        let (key, body, attempts, parts_sent, not_before, tools_run, error, is_unanswered) =
            <(String, String, i64, i64, i64, String, Option<String>, i64) as sql::FromRow>::from_row(row)
                .map_err(|fault| Unreadable::damaged(id, fault))?;
        if body.is_empty() {
            return Err(Unreadable::empty(id));
        }
        // The parser's own message would quote the text.
        let damaged = |column: &str, fault: serde_json::Error| {
            Unreadable::damaged(id, format!("`{column}` is malformed at character {}", fault.column()))
        };
        Ok(Self {
            id,
            key,
            body: serde_json::from_str(&body).map_err(|fault| damaged("body", fault))?,
            attempts: attempts.try_into().unwrap_or(u32::MAX),
            has_failed: error.is_some(),
            is_unanswered: is_unanswered != 0,
            parts_sent: parts_sent.try_into().unwrap_or_default(),
            not_before: from_millis(not_before),
            tools_run: serde_json::from_str(&tools_run).map_err(|fault| damaged("tools_run", fault))?,
        })
    }
}

impl<T: Serialize> NewNotice<T> {
    async fn insert(&self, transaction: &mut Transaction, about: i64) -> Result<()> {
        let Self { message, dedup_prefix } = self;
        let duplicate = sql::query(
            "SELECT 1 FROM mail
             WHERE mailbox = 'outbox' AND connection = $1 AND conversation = $2 AND id > $3 AND key LIKE $4",
        );
        let duplicate =
            duplicate.bind(&message.conversation.connection).bind(&message.conversation.id).bind(about);
        if duplicate
            .bind(format!("{dedup_prefix}%"))
            .inline()
            .fetch_optional(&mut *transaction)
            .await?
            .is_none()
        {
            insert(transaction, &message.with_body(to_json(&message.body))).await?;
        }
        Ok(())
    }
}

impl<T> NewMessage<T> {
    pub fn with_body<U>(&self, body: U) -> NewMessage<U> {
        NewMessage {
            mailbox: self.mailbox,
            conversation: self.conversation.clone(),
            key: self.key.clone(),
            entry: self.entry.clone(),
            body,
        }
    }

    pub fn queue(&self) -> Queue {
        (self.mailbox, self.conversation.clone())
    }
}

/// Takes a body in JSON, and returns false for a repeat.
pub async fn insert(transaction: &mut Transaction, message: &NewMessage<String>) -> Result<bool> {
    let id = sql::query_scalar(
        "INSERT INTO mail (mailbox, connection, conversation, key, body, is_urgent)
         VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING RETURNING id",
    );
    let id =
        id.bind(message.mailbox.name()).bind(&message.conversation.connection).bind(&message.conversation.id);
    let id: Option<i64> = id
        .bind(&message.key)
        .bind(&message.body)
        .bind(message.mailbox.urgency())
        .inline()
        .fetch_optional(&mut *transaction)
        .await?;
    if let (Some(_), Some(entry)) = (id, &message.entry) {
        entry.insert(transaction, &message.conversation.session_key(), id, &EntryChange::default()).await?;
    }
    Ok(id.is_some())
}

pub async fn count_waiting(from: impl sql::Executor, (mailbox, conversation): &Queue) -> Result<i64> {
    let count = sql::query_scalar(
        "SELECT COUNT(*) FROM mail
         WHERE mailbox = $1 AND connection = $2 AND conversation = $3 AND is_urgent = $4 AND state = 'pending'",
    );
    let count = count.bind(mailbox.name()).bind(&conversation.connection).bind(&conversation.id);
    count.bind(mailbox.urgency()).inline().fetch_one(from).await
}
