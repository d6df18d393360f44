//! Queue rows that are damaged. Each becomes a dead letter, so that it holds up no other.

use std::fmt::Display;

use super::{Conversation, Mailbox, Store};
use crate::{base::error::Result, store::sql};

/// SQLite lets any column hold any bytes, so the names are read as bytes. The last column is 1 if the types are right.
const SQLITE_ADDRESSES: &str = "SELECT id, mailbox, CAST(connection AS BLOB), CAST(conversation AS BLOB),
        is_urgent IN (0, mailbox = 'inbox') AND typeof(connection) = 'text' AND typeof(conversation) = 'text'
    FROM mail WHERE state = 'pending'";
const POSTGRES_ADDRESSES: &str =
    "SELECT id, mailbox, convert_to(connection, 'UTF8'), convert_to(conversation, 'UTF8'), CAST(0 AS BIGINT)
    FROM mail WHERE state = 'pending' AND is_urgent NOT IN (0, CAST(mailbox = 'inbox' AS INTEGER))";

#[derive(Debug)]
pub struct Unreadable {
    pub id: i64,
    pub cause: String,
}

impl Unreadable {
    pub fn damaged(id: i64, fault: impl Display) -> Self {
        let remedy = format!("fix row {id} of the table `mail` and retry it, or discard it");
        Self { id, cause: format!("its stored row is damaged ({fault}); {remedy}") }
    }

    pub fn empty(id: i64) -> Self {
        Self { id, cause: "its text is not known, so it cannot be tried again; discard it".into() }
    }
}

impl Store {
    /// Makes dead letters of the rows that belong to no queue, because the columns that name their queue are
    /// damaged.
    pub async fn mark_misaddressed_dead(&self) -> Result<Vec<(Mailbox, Conversation, Unreadable)>> {
        let query = if self.is_shared() { POSTGRES_ADDRESSES } else { SQLITE_ADDRESSES };
        type Bytes = Vec<u8>;
        let rows: Vec<(i64, String, Bytes, Bytes, i64)> =
            sql::query_as(query).fetch_all(&self.readers()).await?;
        let mut dead = Vec::new();
        for (id, mailbox, connection, conversation, is_typed) in rows {
            let names = [connection, conversation];
            if is_typed == 1 && names.iter().all(|name| str::from_utf8(name).is_ok()) {
                continue;
            }
            let [connection, conversation] = names.map(|name| String::from_utf8_lossy(&name).into_owned());
            let damage = Unreadable::damaged(id, "it names no queue");
            // The names are made valid text, as the list of dead letters shows them. The old key might then clash,
            // so it is replaced.
            let mark_dead = sql::query(
                "UPDATE mail SET state = 'dead', error = $2, connection = $3, conversation = $4, is_urgent = 0,
                     key = 'damaged-' || id
                 WHERE id = $1 AND state = 'pending'",
            );
            let mark_dead = mark_dead.bind(id).bind(&damage.cause).bind(&connection).bind(&conversation);
            if mark_dead.execute(&self.writer()).await? > 0 {
                let mailbox =
                    if mailbox == Mailbox::Outbox.name() { Mailbox::Outbox } else { Mailbox::Inbox };
                dead.push((mailbox, Conversation { connection, id: conversation }, damage));
            }
        }
        Ok(dead)
    }
}
