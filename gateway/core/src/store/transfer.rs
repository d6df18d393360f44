//! Copies one store into another, of either kind, and checks every row of the copy.

use serde::Serialize;
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;

use super::{Store, postgres, sqlite, to_json};
use crate::{
    base::error::{Error, Result},
    store::{Transaction, sql},
};

const BATCH_ROWS: usize = 250;
const BATCH_BYTES: usize = 4 << 20;
/// How far reading may run ahead of writing. One row may hold an attachment.
const ROWS_AHEAD: usize = 8;

pub(super) struct Table {
    pub name: &'static str,
    pub numbers: &'static [&'static str],
    pub texts: &'static [&'static str],
    pub blobs: &'static [&'static str],
}

const fn table(
    name: &'static str,
    numbers: &'static [&'static str],
    texts: &'static [&'static str],
) -> Table {
    Table { name, numbers, texts, blobs: &[] }
}

/// Each table comes after those that it refers to.
pub(super) const TABLES: [Table; 27] = [
    table("properties", &[], &["name", "value"]),
    table("clock_jumps", &["ended_at", "length"], &[]),
    table("plugins", &[], &["name", "capabilities"]),
    table("names", &[], &["kind", "name", "plugin"]),
    table("sessions", &["taint", "used_at"], &["key"]),
    table("messages", &["id", "is_compacted"], &["session", "agent", "turn", "body"]),
    table("replacements", &["id"], &["session", "fake", "original"]),
    table(
        "mail",
        &["id", "attempts", "not_before", "finished_at", "is_urgent", "parts_sent"],
        &["mailbox", "connection", "conversation", "key", "body", "state", "error", "tools_run"],
    ),
    table("plugin_storage", &["bytes"], &["plugin", "key", "value"]),
    table("plugin_storage_use", &["keys", "bytes"], &["plugin"]),
    table("files", &["taint"], &["workspace", "path"]),
    table("approvals", &["expires_at"], &["id", "digest", "session", "body", "state", "reason"]),
    table("memories", &["id", "taint", "is_shared"], &["agent", "person", "text"]),
    table("workspace_holds", &["taint"], &["workspace", "fingerprints"]),
    table("tokens", &[], &["name", "hash", "body"]),
    table("sign_ins", &["expires_at"], &["hash"]),
    table("audit", &["id", "at", "serial"], &["kind", "agent", "body", "series"]),
    table("digests", &["taint", "used_at"], &["digest", "session"]),
    Table { blobs: &["data"], ..table("inbox_files", &["message"], &["id"]) },
    Table { blobs: &["data"], ..table("attachments", &["sent_at"], &["id", "session", "person"]) },
    table("schedules", &["due_at"], &["name", "timing"]),
    table("reminders", &["id", "taint", "due_at"], &["person", "connection", "conversation", "text"]),
    table(
        "usage",
        &["requests", "input_tokens", "output_tokens", "cached_tokens", "cost"],
        &["day", "agent", "person", "model", "connection", "actor"],
    ),
    table("usage_totals", &["tokens", "cost"], &["day", "agent"]),
    table(
        "transcript",
        &["id", "at", "mail"],
        &["session", "kind", "person", "sender", "name", "text", "spaced", "outcome", "attempts"],
    ),
    table("pauses", &["after_id", "last_id"], &["connection", "conversation"]),
    table("erasures", &["id", "at"], &["plugin", "body"]),
];

/// Merely starting a gateway fills these tables, so a target with rows only in them still counts as empty.
const REPLACEABLE: [&str; 5] = ["schedules", "properties", "clock_jumps", "plugins", "names"];

#[derive(Debug, Serialize)]
pub struct Copied {
    pub table: &'static str,
    pub rows: u64,
}

#[derive(Serialize)]
struct Row(Vec<Option<i64>>, Vec<Option<String>>, #[serde(skip)] Vec<Vec<u8>>);

/// A checksum of a set of rows that does not depend on their order.
#[derive(Default, PartialEq)]
struct Checksum {
    rows: u64,
    sum: u128,
}

impl Store {
    /// Copies a snapshot of the whole store, or nothing on failure. `target` must be empty.
    pub async fn copy_into(&self, target: &Self) -> Result<Vec<Copied>> {
        let mut from = match &self.backend {
            super::Backend::Sqlite(sqlite) => Transaction::Sqlite(sqlite.snapshot().await?),
            super::Backend::Postgres(node) => {
                Transaction::Postgres(node.pool().begin_with(postgres::BEGIN_SNAPSHOT).await?)
            }
        };
        let mut to = target.begin().await?;
        if target.is_shared() {
            sql::script(postgres::EXTEND_IDLE_TIMEOUT).execute(&mut to).await?;
            sql::script(postgres::RESET_SHARED_FILES).execute(&mut to).await?;
        }
        let mut copied = Vec::new();
        for table in &TABLES {
            table.ensure_empty(&mut to).await?;
        }
        for table in &TABLES {
            let within =
                |error: Error| error.within(format!("nothing was copied, because of `{}`", table.name));
            let checksum = table.copy(&mut from, &mut to).await.map_err(within)?;
            if table.checksum(&mut to).await? != checksum {
                return Err(within(Error::internal("the copy differs from the original")));
            }
            table.continue_ids((&mut from, self.is_shared()), (&mut to, target.is_shared())).await?;
            copied.push(Copied { table: table.name, rows: checksum.rows });
        }
        to.commit().await?;
        Ok(copied)
    }
}

impl Table {
    async fn ensure_empty(&self, to: &mut Transaction) -> Result<()> {
        let name = self.name;
        if REPLACEABLE.contains(&name) {
            sql::query(format!("DELETE FROM {name}")).execute(&mut *to).await?;
        }
        match sql::query(format!("SELECT 1 FROM {name} LIMIT 1")).fetch_optional(to).await? {
            Some(_) => Err(Error::invalid(format!(
                "nothing was copied, as that database already holds data (in `{name}`); create an empty one"
            ))),
            None => Ok(()),
        }
    }

    async fn copy(&self, from: &mut Transaction, to: &mut Transaction) -> Result<Checksum> {
        let (sender, mut rows) = mpsc::channel(ROWS_AHEAD);
        let write = async move {
            let (mut checksum, mut batch, mut bytes) = (Checksum::default(), Vec::new(), 0);
            while let Some(row) = rows.recv().await {
                let row = self.decode(row)?;
                bytes += checksum.add(&row);
                batch.push(row);
                if batch.len() == BATCH_ROWS || bytes >= BATCH_BYTES {
                    self.insert(std::mem::take(&mut batch), to).await?;
                    bytes = 0;
                }
            }
            self.insert(batch, to).await.map(|()| checksum)
        };
        Ok(tokio::try_join!(from.send_rows(self.select(), sender), write)?.1)
    }

    async fn insert(&self, rows: Vec<Row>, to: &mut Transaction) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let width = self.numbers.len() + self.texts.len() + self.blobs.len();
        let values =
            (0..rows.len()).map(|row| format!("({})", sql::parameters(row * width..(row + 1) * width)));
        let values = Vec::from_iter(values);
        let insert = format!("INSERT INTO {} ({}) VALUES {}", self.name, self.columns(), values.join(", "));
        let mut insert = sql::query(insert);
        for Row(numbers, texts, blobs) in rows {
            insert = numbers.into_iter().fold(insert, |insert, number| insert.bind(number));
            insert = texts.into_iter().fold(insert, |insert, text| insert.bind(text));
            insert = blobs.into_iter().fold(insert, |insert, blob| insert.bind(blob));
        }
        insert.execute(to).await?;
        Ok(())
    }

    async fn checksum(&self, transaction: &mut Transaction) -> Result<Checksum> {
        let (sender, mut rows) = mpsc::channel(ROWS_AHEAD);
        let sum = async move {
            let mut checksum = Checksum::default();
            while let Some(row) = rows.recv().await {
                checksum.add(&self.decode(row)?);
            }
            Ok(checksum)
        };
        Ok(tokio::try_join!(transaction.send_rows(self.select(), sender), sum)?.1)
    }

    /// Carries the id sequence over. A turn is named after its message's id, so not even a deleted row's id may be
    /// reused.
    async fn continue_ids(
        &self,
        (from, is_from_postgres): (&mut Transaction, bool),
        (to, is_to_postgres): (&mut Transaction, bool),
    ) -> Result<()> {
        if !self.numbers.contains(&"id") {
            return Ok(());
        }
        let last = sql::query_scalar(if is_from_postgres { postgres::LAST_ID } else { sqlite::LAST_ID });
        let last: i64 = last.bind(self.name).fetch_one(from).await?;
        let highest = format!("SELECT COALESCE(MAX(id), 1) FROM {}", self.name);
        let highest: i64 = sql::query_scalar(highest).fetch_one(&mut *to).await?;
        for set in if is_to_postgres { &[postgres::SET_LAST_ID][..] } else { &sqlite::SET_LAST_ID } {
            sql::query(*set).bind(self.name).bind(last.max(highest)).execute(&mut *to).await?;
        }
        Ok(())
    }

    fn columns(&self) -> String {
        [self.numbers, self.texts, self.blobs].concat().join(", ")
    }

    fn select(&self) -> sql::Statement {
        sql::query(format!("SELECT {} FROM {}", self.columns(), self.name)).into()
    }

    fn decode(&self, mut row: sql::Row) -> Result<Row> {
        let numbers = self.numbers.iter().map(|_| row.take()).collect::<Result<_>>()?;
        let texts = self.texts.iter().map(|_| row.take()).collect::<Result<_>>()?;
        Ok(Row(numbers, texts, self.blobs.iter().map(|_| row.take()).collect::<Result<_>>()?))
    }
}

impl Checksum {
    /// Returns about how many bytes the row has.
    fn add(&mut self, row: &Row) -> usize {
        let json = to_json(row);
        let digest = row.2.iter().fold(Sha256::new_with_prefix(&json), Sha256::chain_update).finalize();
        let hash = digest.iter().fold(0, |hash, byte| hash << 8 | u128::from(*byte));
        *self = Self { rows: self.rows + 1, sum: self.sum.wrapping_add(hash) };
        json.len() + row.2.iter().map(Vec::len).sum::<usize>()
    }
}
