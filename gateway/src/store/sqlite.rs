use std::{fs::OpenOptions, os::unix::fs::OpenOptionsExt, path::Path};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sqlx::{AnyPool, any::AnyPoolOptions};

use crate::error::{IoContext, Result};

/// Takes the write lock at once, so that a transaction never fails halfway for want of it.
pub const BEGIN: &str = "BEGIN IMMEDIATE";

/// `synchronous = FULL`: an acknowledged message must survive a power cut too.
const PRAGMAS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON";

/// Takes [`any_of`] some words, the agent, the highest level and a limit. `CROSS` makes the index of words lead.
pub const SEARCH_MEMORIES: &str = "SELECT memories.text, taint
    FROM memory_words CROSS JOIN memories ON memories.id = memory_words.rowid
    WHERE memory_words MATCH $1 AND agent = $2 AND taint <= $3 ORDER BY bm25(memory_words), id DESC LIMIT $4";

/// A full-text query. Each word is quoted, so that none is an operator.
pub fn any_of(words: &[&str]) -> String {
    words.iter().map(|word| format!("\"{}\"", word.replace('"', "\"\""))).collect::<Vec<_>>().join(" OR ")
}

pub fn pool(path: &Path, connections: u32) -> Result<AnyPool> {
    sqlx::any::install_default_drivers();
    if !path.exists() {
        OpenOptions::new().create(true).append(true).mode(0o600).open(path).cannot("create", path)?;
    }
    let url = format!("sqlite:{}", utf8_percent_encode(&path.to_string_lossy(), NON_ALPHANUMERIC));
    let options = AnyPoolOptions::new().max_connections(connections).test_before_acquire(false);
    let options = options.after_connect(|connection, _| {
        Box::pin(async move { sqlx::raw_sql(PRAGMAS).execute(connection).await.map(drop) })
    });
    Ok(options.connect_lazy(&url)?)
}
