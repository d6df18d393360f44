//! Sessions: their history, their taint, and the values that were replaced by placeholders.

use gateway_protocol::messages::{ChatMessage, Classification, Replacement};

use super::{Store, Transaction, from_json, level_of, now, sql, to_json};
use crate::base::error::Result;

/// The owner of the sessions that hold access tokens' taint, which only a reset may clear.
pub const TOKENS: &str = "token";
/// The owner of the session of each `gateway mcp` process.
pub const PROCESSES: &str = "process";

/// Identifies a turn within a session. Each agent has its own history in a session.
#[derive(Clone, Copy)]
pub struct TurnRef<'a> {
    pub session: &'a str,
    pub agent: &'a str,
    pub turn: &'a str,
}

impl Store {
    /// The latest messages of earlier turns, oldest first, within a count and a size.
    pub async fn history(
        &self,
        thread: TurnRef<'_>,
        count: u32,
        max_bytes: usize,
    ) -> Result<Vec<ChatMessage>> {
        let bodies: Vec<String> = sql::query_scalar(
            "SELECT body FROM messages WHERE session = $1 AND agent = $2 AND is_compacted = 0 AND turn <> $3
             ORDER BY id DESC LIMIT $4",
        )
        .bind(thread.session)
        .bind(thread.agent)
        .bind(thread.turn)
        .bind(i64::from(count))
        .up_to_bytes(max_bytes)
        .inline()
        .fetch_all(&self.readers())
        .await?;
        bodies.iter().rev().map(|body| from_json(body)).collect()
    }

    /// What this turn stored before it was interrupted.
    pub async fn turn_so_far(&self, turn: &str) -> Result<Vec<ChatMessage>> {
        let bodies: Vec<String> = sql::query_scalar("SELECT body FROM messages WHERE turn = $1 ORDER BY id")
            .bind(turn)
            .inline()
            .fetch_all(&self.readers())
            .await?;
        bodies.iter().map(|body| from_json(body)).collect()
    }

    pub async fn append(&self, thread: TurnRef<'_>, messages: &[ChatMessage]) -> Result<()> {
        insert(self.touch_session(thread.session).await?, thread, messages).await
    }

    /// Replaces the agent's whole history in the session with `messages`.
    pub async fn replace_history(&self, thread: TurnRef<'_>, messages: &[ChatMessage]) -> Result<()> {
        let mut transaction = self.touch_session(thread.session).await?;
        let retire =
            "UPDATE messages SET is_compacted = 1 WHERE session = $1 AND agent = $2 AND is_compacted = 0";
        sql::query(retire).bind(thread.session).bind(thread.agent).execute(&mut transaction).await?;
        insert(transaction, thread, messages).await
    }

    pub async fn taint_and_replacements(&self, session: &str) -> Result<(Classification, Vec<Replacement>)> {
        let query = sql::query_as(
            "SELECT taint, fake, original FROM sessions LEFT JOIN replacements ON session = key
             WHERE key = $1 ORDER BY id",
        );
        let rows: Vec<(i64, Option<String>, Option<String>)> =
            query.bind(session).inline().fetch_all(&self.readers()).await?;
        let taint = level_of(rows.first().map(|(taint, ..)| *taint));
        Ok((
            taint,
            rows.into_iter()
                .filter_map(|(_, fake, real)| Some(Replacement { fake: fake?, real: real? }))
                .collect(),
        ))
    }

    pub async fn add_replacements(&self, session: &str, replacements: &[Replacement]) -> Result<()> {
        let mut transaction = self.touch_session(session).await?;
        for Replacement { fake, real } in replacements {
            // Two statements, as a placeholder may be too long for the kind of index that an upsert needs.
            for statement in [
                "UPDATE replacements SET original = $3 WHERE session = $1 AND fake = $2",
                "INSERT INTO replacements (session, fake, original) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
            ] {
                sql::query(statement)
                    .bind(session)
                    .bind(fake)
                    .bind(real)
                    .inline()
                    .execute(&mut transaction)
                    .await?;
            }
        }
        transaction.commit().await
    }

    pub async fn raise_taint(&self, session: &str, level: Classification) -> Result<()> {
        let mut transaction = self.touch_session(session).await?;
        for raise in [
            "UPDATE sessions SET taint = $2 WHERE key = $1 AND taint < $2",
            "UPDATE digests SET taint = $2 WHERE session = $1 AND taint < $2",
        ] {
            sql::query(raise).bind(session).bind(level as i64).execute(&mut transaction).await?;
        }
        transaction.commit().await
    }

    pub async fn delete_session(&self, session: &str) -> Result<()> {
        sql::query("DELETE FROM sessions WHERE key = $1").bind(session).execute(&self.writer()).await?;
        Ok(())
    }

    /// The session keys that start with `prefix`.
    pub async fn sessions_under(&self, prefix: &str) -> Result<Vec<String>> {
        let query = sql::query_scalar("SELECT key FROM sessions WHERE key >= $1 AND key < $2");
        query.bind(prefix).bind(format!("{prefix}{}", char::MAX)).fetch_all(&self.readers()).await
    }

    /// Begins a change to a session, which is created if it is new.
    pub(super) async fn touch_session(&self, session: &str) -> Result<Transaction> {
        let mut transaction = self.begin().await?;
        sql::query("INSERT INTO sessions (key, used_at) VALUES ($1, $2) ON CONFLICT (key) DO UPDATE SET used_at = $2")
            .bind(session)
            .bind(now())
            .inline().execute(&mut transaction)
            .await?;
        Ok(transaction)
    }
}

async fn insert(mut transaction: Transaction, thread: TurnRef<'_>, messages: &[ChatMessage]) -> Result<()> {
    for message in messages {
        sql::query("INSERT INTO messages (session, agent, turn, body) VALUES ($1, $2, $3, $4)")
            .bind(thread.session)
            .bind(thread.agent)
            .bind(thread.turn)
            .bind(to_json(message))
            .inline()
            .execute(&mut transaction)
            .await?;
    }
    transaction.commit().await
}
