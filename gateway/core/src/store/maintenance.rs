//! Maintenance of the store as a whole: health checks, copies and counts.

use std::path::Path;

use super::{Store, sql, sqlite};
use crate::base::error::Result;

/// How many messages of one mailbox are in one state.
pub struct MessageCount {
    pub mailbox: String,
    pub state: String,
    pub count: i64,
}

from_row!(MessageCount { mailbox, state, count });

impl Store {
    /// Fails unless the database answers now, and can store more.
    pub async fn ping(&self) -> Result<()> {
        self.while_connected(sql::query("SELECT 1").inline().execute(&self.readers())).await?;
        match &self.backend {
            super::Backend::Sqlite(sqlite) => sqlite.check_writable().await,
            super::Backend::Postgres(_) => Ok(()),
        }
    }

    /// What is wrong with SQLite's own structure. PostgreSQL has tools of its own for that.
    pub async fn integrity_errors(&self) -> Result<Vec<String>> {
        if self.is_shared() {
            return self.ping().await.map(|()| Vec::new());
        }
        let faults: Vec<String> = sql::query_scalar(sqlite::CHECK).fetch_all(&self.readers()).await?;
        Ok(faults.into_iter().filter(|fault| fault != "ok").collect())
    }

    /// Writes the store as it is at one instant into a new SQLite file, while others go on using it.
    pub async fn copy_to(&self, file: &Path) -> Result<()> {
        if self.is_shared() {
            let copy = Self::open(file).await?;
            let copied = self.copy_into(&copy).await;
            copy.close().await;
            return copied.map(drop);
        }
        sql::query(sqlite::COPY).bind(file.to_string_lossy().as_ref()).execute(&self.readers()).await?;
        Ok(())
    }

    /// Counts the messages that are pending or dead.
    pub async fn message_counts(&self) -> Result<Vec<MessageCount>> {
        let query = "SELECT mailbox, state, COUNT(*) AS count FROM mail
                     WHERE state = 'pending' OR state = 'dead' GROUP BY mailbox, state";
        sql::query_as(query).fetch_all(&self.readers()).await
    }
}
