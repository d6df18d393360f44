//! Joins a burst of messages into its first, so that they have one turn.

use std::time::SystemTime;

use serde::{Serialize, de::DeserializeOwned};

use super::{Conversation, QueuedMessage, Store, now, to_json, to_millis};
use crate::{
    base::error::Result,
    store::{EntryChange, sql},
};

impl Store {
    /// Up to `limit` of the messages that wait behind `first`, in order, stopping before an unreadable one.
    pub async fn messages_behind<T: DeserializeOwned>(
        &self,
        first: i64,
        conversation: &Conversation,
        limit: u32,
    ) -> Result<Vec<QueuedMessage<T>>> {
        let query = sql::query(concat!(
            select_messages!(),
            " WHERE mailbox = 'inbox' AND connection = $1 AND conversation = $2 AND is_urgent = 0
               AND state = 'pending' AND id > $3
             ORDER BY id LIMIT $4"
        ));
        let query = query.bind(&conversation.connection).bind(&conversation.id).bind(first);
        let rows = query.bind(i64::from(limit)).inline().fetch_all(&self.readers()).await?;
        Ok(rows.into_iter().map_while(|mut row| QueuedMessage::read(row.take().ok()?, row).ok()).collect())
    }

    /// Gives `first` the joined body and consumes the `others`, in one step. Nothing changes if any of them
    /// was dropped meanwhile.
    pub async fn join(
        &self,
        first: i64,
        others: &[i64],
        (body, change): (&impl Serialize, &EntryChange),
        due: SystemTime,
    ) -> Result<()> {
        let mut transaction = self.begin().await?;
        let hold =
            sql::query("UPDATE mail SET body = $2, not_before = $3 WHERE id = $1 AND state = 'pending'");
        let hold = hold.bind(first).bind(to_json(body)).bind(to_millis(due));
        let mut is_whole = hold.inline().execute(&mut transaction).await? > 0;
        for id in others {
            // As `dropped`, it does not count as a turn.
            let consume = sql::query(
                "UPDATE mail SET state = 'done', body = '', error = 'dropped', finished_at = $2
                 WHERE id = $1 AND state = 'pending'",
            );
            is_whole &= consume.bind(id).bind(now()).inline().execute(&mut transaction).await? > 0;
            let hand_over = sql::query("UPDATE inbox_files SET message = $1 WHERE message = $2");
            hand_over.bind(first).bind(id).inline().execute(&mut transaction).await?;
            sql::query("DELETE FROM transcript WHERE mail = $1")
                .bind(id)
                .inline()
                .execute(&mut transaction)
                .await?;
        }
        change.apply(&mut transaction, first).await?;
        if is_whole { transaction.commit().await } else { Ok(()) }
    }
}
