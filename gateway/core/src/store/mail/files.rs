//! The files of the messages that wait in the inbox.

use bytes::Bytes;

use super::NewMessage;
use crate::{
    base::error::Result,
    store::{Store, Transaction, retention::Rows, sql},
};

/// It is committed together with its message, and not at all if that is a repeat.
pub struct InboxFile {
    pub id: String,
    /// Its message's place in the batch.
    pub message: usize,
    pub data: Bytes,
}

impl InboxFile {
    pub(super) async fn insert<T>(
        &self,
        transaction: &mut Transaction,
        message: &NewMessage<T>,
    ) -> Result<()> {
        let insert = sql::query(
            "INSERT INTO inbox_files SELECT $1, id, $2 FROM mail
             WHERE mailbox = 'inbox' AND connection = $3 AND conversation = $4 AND key = $5",
        );
        let insert = insert.bind(&self.id).bind(&self.data[..]).bind(&message.conversation.connection);
        insert.bind(&message.conversation.id).bind(&message.key).execute(transaction).await?;
        Ok(())
    }
}

impl Store {
    pub async fn inbox_file(&self, id: &str) -> Result<Option<Vec<u8>>> {
        let query = sql::query_scalar("SELECT data FROM inbox_files WHERE id = $1");
        query.bind(id).fetch_optional(&self.readers()).await
    }

    /// Deletes the files of all messages that have been answered or dropped.
    pub async fn delete_used_inbox_files(&self) -> Result<()> {
        // Given a join, PostgreSQL may read every finished message.
        let is_used = "(SELECT state FROM mail WHERE mail.id = message) = 'done'";
        self.delete_in_steps(Rows("inbox_files", "id", 2), is_used, Vec::new()).await
    }
}
