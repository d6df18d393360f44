//! The levels of workspace files. One that is not listed is PUBLIC.

use std::collections::HashMap;

use gateway_protocol::messages::Classification;

use super::{Store, level_of};
use crate::error::Result;

pub(super) const RAISE_LEVEL: &str = "INSERT INTO files VALUES ($1, $2, $3)
    ON CONFLICT (agent, path) DO UPDATE SET taint = $3 WHERE files.taint < $3";

impl Store {
    pub async fn file_level(&self, agent: &str, path: &str) -> Result<Classification> {
        let query = sqlx::query_scalar("SELECT taint FROM files WHERE agent = $1 AND path = $2");
        Ok(level_of(query.bind(agent).bind(path).fetch_optional(&self.readers).await?))
    }

    pub async fn file_levels(&self, agent: &str) -> Result<HashMap<String, Classification>> {
        let query = sqlx::query_as("SELECT path, taint FROM files WHERE agent = $1");
        let rows: Vec<(String, i64)> = query.bind(agent).fetch_all(&self.readers).await?;
        Ok(rows.into_iter().map(|(path, taint)| (path, level_of(Some(taint)))).collect())
    }

    /// A level never falls, so that no reader can pair old contents with a newer, lower level.
    pub async fn raise_file_level(&self, agent: &str, path: &str, level: Classification) -> Result<()> {
        sqlx::query(RAISE_LEVEL).bind(agent).bind(path).bind(level as i64).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn forget_files(&self, agent: &str, paths: &[String]) -> Result<()> {
        let mut transaction = self.begin().await?;
        for path in paths {
            let forget = sqlx::query("DELETE FROM files WHERE agent = $1 AND path = $2");
            forget.bind(agent).bind(path).execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }
}
