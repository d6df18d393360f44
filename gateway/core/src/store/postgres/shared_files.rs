//! The files of a home that all nodes share, each stored with its path and hash.

use std::collections::BTreeMap;

use super::EXTEND_IDLE_TIMEOUT;
use crate::{
    base::error::Result,
    store::{Store, sql},
};

pub struct Manifest {
    /// Tells this database from any other.
    pub cluster: String,
    /// By path.
    pub hashes: BTreeMap<String, String>,
}

pub struct Upload {
    pub path: String,
    /// The hash that is stored, as far as the sender knows.
    pub replaces: Option<String>,
    /// `None` deletes.
    pub new: Option<Content>,
}

#[derive(Debug, PartialEq)]
pub struct Content {
    pub hash: String,
    pub bytes: Vec<u8>,
}

impl Store {
    pub async fn manifest(&self) -> Result<Manifest> {
        let cluster = sql::query_scalar("SELECT id FROM cluster").fetch_one(&self.readers()).await?;
        let hashes = sql::query_as("SELECT path, hash FROM shared_files").fetch_all(&self.readers()).await?;
        Ok(Manifest { cluster, hashes: hashes.into_iter().collect() })
    }

    /// `None` if it has been replaced meanwhile.
    pub async fn download(&self, path: &str, hash: &str) -> Result<Option<Content>> {
        let query = sql::query_scalar("SELECT content FROM shared_files WHERE path = $1 AND hash = $2");
        let bytes = query.bind(path).bind(hash).fetch_optional(&self.readers()).await?;
        Ok(bytes.map(|bytes| Content { hash: hash.into(), bytes }))
    }

    /// Stores all, as one revision. If any has been replaced meanwhile, it stores none and returns false.
    pub async fn upload(&self, uploads: Vec<Upload>) -> Result<bool> {
        let mut transaction = self.begin_locked("shared_files").await?;
        // PostgreSQL counts the time spent receiving a large file as idle.
        sql::script(EXTEND_IDLE_TIMEOUT).execute(&mut transaction).await?;
        for Upload { path, replaces, new } in uploads {
            let delete = sql::query_scalar("DELETE FROM shared_files WHERE path = $1 RETURNING hash");
            let replaced: Option<String> = delete.bind(&path).fetch_optional(&mut transaction).await?;
            if replaced != replaces {
                return Ok(false);
            }
            if let Some(Content { hash, bytes }) = new {
                let insert = sql::query("INSERT INTO shared_files VALUES ($1, $2, $3)");
                insert.bind(path).bind(hash).bind(bytes).execute(&mut transaction).await?;
            }
        }
        self.commit_revision(transaction).await.map(|()| true)
    }
}
