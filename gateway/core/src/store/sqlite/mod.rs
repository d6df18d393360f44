//! The embedded SQLite backend.
//!
//! Start with this file, and then `writer.rs`.

mod driver;
mod readers;
mod writer;

use std::{fs::OpenOptions, os::unix::fs::OpenOptionsExt, path::Path, sync::Arc};

pub use self::writer::Transaction;
use self::{readers::Readers, writer::Writer};
use super::{
    migrate::{Migrations, migrate},
    sql,
};
use crate::base::error::{Error, ErrorKind, IoContext, Result};

pub const MIGRATIONS: Migrations = &[
    (1, include_str!("migrations/001_initial.sql")),
    (2, include_str!("migrations/002_plugin_storage_and_files.sql")),
    (3, include_str!("migrations/003_approvals_and_compaction.sql")),
    (4, include_str!("migrations/004_memories_and_holds.sql")),
    (5, include_str!("migrations/005_parts_sent.sql")),
    (6, include_str!("migrations/006_tokens_and_audit.sql")),
    (7, include_str!("migrations/007_people.sql")),
    (8, include_str!("migrations/008_attachments_schedules_and_transcripts.sql")),
];

/// The highest id that the table `$1` has ever given out, and how to make that `$2`.
pub const LAST_ID: &str = "SELECT COALESCE(MAX(seq), 0) FROM sqlite_sequence WHERE name = $1";
pub const SET_LAST_ID: [&str; 2] =
    ["DELETE FROM sqlite_sequence WHERE name = $1", "INSERT INTO sqlite_sequence VALUES ($1, $2)"];

pub const CHECK: &str = "PRAGMA quick_check(5)";
pub const COPY: &str = "VACUUM INTO $1";

/// Deleted text stays in the full-text indexes and in the file's unused space until both are written afresh.
const REWRITE: &str = "INSERT INTO transcript_words (transcript_words) VALUES ('optimize');
    INSERT INTO memory_words (memory_words) VALUES ('optimize'); VACUUM";

pub const HAS_UNINDEXED_ENTRIES: &str =
    "SELECT 1 FROM transcript WHERE id > (SELECT last_id FROM transcript_words_mark) LIMIT 1";
pub const INDEX_SOME_ENTRIES: &str = "INSERT INTO transcript_words (rowid, sender, name, text, spaced)
    SELECT id, sender, name, text, spaced FROM transcript WHERE id > (SELECT last_id FROM transcript_words_mark) ORDER BY id LIMIT 200;
    UPDATE transcript_words_mark SET last_id = (
        SELECT COALESCE(MAX(id), last_id) FROM (SELECT id FROM transcript WHERE id > last_id ORDER BY id LIMIT 200)
    )";

/// `synchronous = FULL`: an acknowledged message must survive a power cut too. `temp_store` keeps what a savepoint
/// may have to undo in memory. One large group can fill the usual 1,000 pages between checkpoints.
const PRAGMAS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;
    PRAGMA temp_store = MEMORY; PRAGMA cache_size = -8000; PRAGMA wal_autocheckpoint = 4000";
/// Needs more room on the disk than a message does, and leaves nothing behind.
const PROBE: &str = "INSERT INTO properties VALUES ('probe', hex(randomblob(65536)));
    DELETE FROM properties WHERE name = 'probe'";

/// Takes a query from [`any_of`], the agent, the person, the highest level and a limit. `CROSS JOIN` makes SQLite
/// search the full-text index first.
pub const SEARCH_MEMORIES: &str = "SELECT memories.text, taint
    FROM memory_words CROSS JOIN memories ON memories.id = memory_words.rowid
    WHERE memory_words MATCH $1 AND agent = $2 AND (person = $3 OR is_shared = 1) AND taint <= $4
    ORDER BY bm25(memory_words), id DESC LIMIT $5";

pub struct Sqlite {
    pub readers: Arc<Readers>,
    pub writer: Writer,
    /// A checkpoint fails at once while another runs.
    checkpointing: tokio::sync::Mutex<()>,
}

impl Sqlite {
    /// Creates the file if there is none, and brings it up to the last of `migrations`.
    pub async fn open(path: &Path, migrations: Migrations) -> Result<Self> {
        driver::return_large_blocks();
        if !path.exists() {
            OpenOptions::new().create(true).append(true).mode(0o600).open(path).cannot("create", path)?;
        }
        let sqlite = Self {
            readers: Readers::new(path.into()),
            writer: Writer::new(driver::connect(path)?)?,
            checkpointing: Default::default(),
        };
        sqlite.writer.configure(PRAGMAS).await?;
        migrate(super::Transaction::Sqlite(sqlite.writer.begin().await?), migrations).await.map(|()| sqlite)
    }

    /// A transaction that reads one state of the store, and holds up no other.
    pub async fn snapshot(&self) -> Result<Transaction> {
        Writer::new(self.readers.connect()?)?.begin_reading().await
    }

    /// Fails while nothing can be written.
    pub async fn check_writable(&self) -> Result<()> {
        self.writer.check(sql::script(PROBE).into()).await
    }

    /// Moves the log into the file while others write. Otherwise a commit does that, and all writes wait for it.
    pub async fn checkpoint(&self) -> Result<()> {
        let _alone = self.checkpointing.lock().await;
        self.readers.run(sql::query("PRAGMA wal_checkpoint(PASSIVE)").into()).await.map(drop)
    }

    /// Writes the file afresh and empties its log. Other writes wait meanwhile.
    pub async fn rewrite(&self) -> Result<()> {
        let _alone = self.checkpointing.lock().await;
        let is_log_in_use = self.writer.run_alone(|connection| {
            // The copy that `VACUUM` makes may not fit in memory.
            connection.pragma_update(None, "temp_store", "FILE")?;
            let rewritten = connection.execute_batch(REWRITE);
            connection.pragma_update(None, "temp_store", "MEMORY").and(rewritten)?;
            connection.query_one("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))
        });
        match is_log_in_use.await? {
            true => Err(Error::new(
                ErrorKind::Busy,
                "another program is reading the store, so its log cannot be emptied",
            )),
            false => Ok(()),
        }
    }

    pub async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
    }
}

/// A full-text query. Each word is quoted, so that none is an operator.
pub fn any_of(words: &[&str]) -> String {
    words.iter().map(|word| format!("\"{}\"", word.replace('"', "\"\""))).collect::<Vec<_>>().join(" OR ")
}

fn closed() -> Error {
    driver::failure("it has been closed")
}
