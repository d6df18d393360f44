//! Everything that outlives the process. No SQL is written outside this folder.
//!
//! Queries go through sqlx's `Any` driver and keep to what SQLite and PostgreSQL share; only
//! `sqlite.rs` and the migrations know the dialect.

mod approvals;
mod files;
mod holds;
mod intake;
mod mail;
mod memories;
mod migrate;
mod plugins;
mod sessions;
mod sqlite;
mod storage;
#[cfg(test)]
mod tests;

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use gateway_protocol::messages::Classification;
use serde::{Serialize, de::DeserializeOwned};
use sqlx::{Any, AnyPool};
use tokio::sync::Mutex;

pub use self::{
    approvals::Approval,
    mail::{Conversation, DeadLetter, Letter, Mailbox, NewLetter},
    plugins::Claim,
    sessions::Thread,
};
use crate::error::{Code, Error, Result};

#[derive(Clone)]
pub struct Store {
    readers: AnyPool,
    /// SQLite has one writer at a time, and a queue for it is fairer than its busy loop.
    writer: AnyPool,
    /// Other transactions queue here first, so that arriving letters wait behind one of them at most.
    others: Arc<Mutex<()>>,
    intake: Arc<intake::Intake>,
}

type Transaction = sqlx::Transaction<'static, Any>;

impl Store {
    /// Opens the database at `path`, creating or migrating it.
    pub async fn open(path: &Path) -> Result<Self> {
        let open = async {
            let store = Self {
                readers: sqlite::pool(path, 2)?,
                writer: sqlite::pool(path, 1)?,
                others: Arc::default(),
                intake: Arc::default(),
            };
            store.migrate().await?;
            Ok(store)
        };
        open.await.map_err(|error: Error| error.within(format!("cannot open {}", path.display())))
    }

    pub async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
    }

    async fn begin(&self) -> Result<Transaction> {
        let _place = self.others.lock().await;
        self.begin_ahead_of_others().await
    }

    async fn begin_ahead_of_others(&self) -> Result<Transaction> {
        Ok(self.writer.begin_with(sqlite::BEGIN).await?)
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self::new(Code::Unavailable, format!("the store failed: {error}"))
    }
}

/// A moment, as the store keeps it.
fn stamp(time: SystemTime) -> i64 {
    let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    i64::try_from(since_epoch.as_millis()).unwrap_or(i64::MAX)
}

fn time_of(stamp: i64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(stamp.unsigned_abs())
}

fn now() -> i64 {
    stamp(SystemTime::now())
}

fn ago(age: Duration) -> i64 {
    stamp(SystemTime::now() - age)
}

/// A level is stored as its rank, and a missing one is PUBLIC.
fn level_of(rank: Option<i64>) -> Classification {
    match rank.unwrap_or(0) {
        0 => Classification::Public,
        1 => Classification::Internal,
        2 => Classification::Confidential,
        _ => Classification::Restricted,
    }
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("stored types have only string keys")
}

fn from_json<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| Error::internal(format!("a stored row is damaged: {error}")))
}
