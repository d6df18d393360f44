//! What agents remember, each memory with its writer's level.

use gateway_protocol::messages::Classification;

use super::{Store, level_of, postgres, sqlite, without_nul};
use crate::error::Result;

const MAX_QUERY_WORDS: usize = 64;

impl Store {
    /// Keeps the agent's latest `most`. A text that it has already becomes the latest, at the lower of
    /// the two levels, as a session of that level knew it.
    pub async fn remember(&self, agent: &str, text: &str, level: Classification, most: u32) -> Result<()> {
        let (mut transaction, text) =
            (self.begin_alone(&format!("memories/{agent}")).await?, &without_nul(text));
        let delete =
            sqlx::query_scalar("DELETE FROM memories WHERE agent = $1 AND text = $2 RETURNING taint");
        let earlier: Option<i64> = delete.bind(agent).bind(text).fetch_optional(&mut *transaction).await?;
        let rank = earlier.unwrap_or(i64::MAX).min(level as i64);
        let insert = sqlx::query("INSERT INTO memories (agent, text, taint) VALUES ($1, $2, $3)");
        insert.bind(agent).bind(text).bind(rank).execute(&mut *transaction).await?;
        let trim = "DELETE FROM memories WHERE agent = $1
                    AND id <= (SELECT id FROM memories WHERE agent = $1 ORDER BY id DESC LIMIT 1 OFFSET $2)";
        sqlx::query(trim).bind(agent).bind(i64::from(most)).execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }

    /// The memories up to the level `highest` that hold any word of `query`, best first.
    pub async fn search_memories(
        &self,
        agent: &str,
        query: &str,
        highest: Classification,
        limit: usize,
    ) -> Result<Vec<(String, Classification)>> {
        let is_accent = |character| ('\u{300}'..='\u{36f}').contains(&character);
        let words = query.split(|character: char| !character.is_alphanumeric() && !is_accent(character));
        let words: Vec<_> = words.filter(|word| !word.is_empty()).take(MAX_QUERY_WORDS).collect();
        if words.is_empty() {
            return Ok(Vec::new());
        }
        let (search, words) = match self.is_shared() {
            true => (postgres::SEARCH_MEMORIES, words.join(" ")),
            false => (sqlite::SEARCH_MEMORIES, sqlite::any_of(&words)),
        };
        let search = sqlx::query_as(search).bind(words).bind(agent);
        let rows: Vec<(String, i64)> =
            search.bind(highest as i64).bind(limit as i64).fetch_all(&self.readers()).await?;
        Ok(rows.into_iter().map(|(text, taint)| (text, level_of(Some(taint)))).collect())
    }
}
