//! Receipts for messages that a platform has accepted, but may still report as failed.
//!
//! Each is a finished row of the outbox that keeps its body, under the platform's id. A failure makes it a
//! dead letter like any other. The report may come before the receipt is stored, so either can make the row.

use serde::Serialize;

use super::{Conversation, Store, now, to_json, without_nul};
use crate::{base::error::Result, store::sql};

impl Store {
    pub async fn save_receipt(
        &self,
        to: &Conversation,
        message_id: &str,
        body: &impl Serialize,
    ) -> Result<()> {
        let keep = sql::query(
            "INSERT INTO mail (mailbox, connection, conversation, key, body, state, finished_at)
             VALUES ('outbox', $1, $2, $3, $4, 'done', $5)
             ON CONFLICT (mailbox, connection, conversation, key) DO UPDATE SET body = $4
             WHERE mail.state = 'dead' AND mail.body = ''",
        );
        let keep = keep.bind(&to.connection).bind(&to.id).bind(key_of(message_id));
        keep.bind(to_json(body)).bind(now()).inline().execute(&self.writer()).await?;
        Ok(())
    }

    /// Forgets the text of a message that has arrived.
    pub async fn record_delivered(&self, to: &Conversation, message_id: &str) -> Result<()> {
        let forget = sql::query(
            "UPDATE mail SET body = '' WHERE mailbox = 'outbox' AND connection = $1 AND conversation = $2
               AND key = $3 AND state = 'done' AND body <> ''",
        );
        forget
            .bind(&to.connection)
            .bind(&to.id)
            .bind(key_of(message_id))
            .inline()
            .execute(&self.writer())
            .await?;
        Ok(())
    }

    /// Returns the new dead letter's id, or `None` if the report is a repeat.
    pub async fn record_undelivered(
        &self,
        to: &Conversation,
        message_id: &str,
        cause: &str,
    ) -> Result<Option<i64>> {
        let mut transaction = self.begin().await?;
        let mark_dead = sql::query_scalar(
            "INSERT INTO mail (mailbox, connection, conversation, key, body, state, attempts, error)
             VALUES ('outbox', $1, $2, $3, '', 'dead', 1, $4)
             ON CONFLICT (mailbox, connection, conversation, key)
             DO UPDATE SET state = 'dead', attempts = 1, error = $4, finished_at = NULL WHERE mail.error IS NULL
             RETURNING id",
        );
        let mark_dead =
            mark_dead.bind(&to.connection).bind(&to.id).bind(key_of(message_id)).bind(without_nul(cause));
        let id = mark_dead.fetch_optional(&mut transaction).await?;
        transaction.commit().await?;
        Ok(id)
    }
}

fn key_of(message_id: &str) -> String {
    format!("sent-{message_id}")
}
