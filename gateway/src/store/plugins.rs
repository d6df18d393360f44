//! What is remembered of plugins between runs: their last handshake, and the names they hold.

use std::collections::HashMap;

use gateway_protocol::messages::Capabilities;

use super::{Store, from_json, to_json};
use crate::error::Result;

#[derive(Debug, Clone, PartialEq, sqlx::FromRow)]
pub struct Claim {
    pub kind: String,
    pub name: String,
    pub plugin: String,
}

impl Store {
    pub async fn handshakes(&self) -> Result<HashMap<String, Capabilities>> {
        let rows: Vec<(String, String)> =
            sqlx::query_as("SELECT name, capabilities FROM plugins").fetch_all(&self.readers).await?;
        rows.into_iter().map(|(name, capabilities)| Ok((name, from_json(&capabilities)?))).collect()
    }

    pub async fn save_handshake(&self, plugin: &str, capabilities: &Capabilities) -> Result<()> {
        sqlx::query("INSERT INTO plugins VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET capabilities = $2")
            .bind(plugin)
            .bind(to_json(capabilities))
            .execute(&self.writer)
            .await?;
        Ok(())
    }

    pub async fn claims(&self) -> Result<Vec<Claim>> {
        Ok(sqlx::query_as("SELECT kind, name, plugin FROM names").fetch_all(&self.readers).await?)
    }

    pub async fn save_claims(&self, claims: &[Claim]) -> Result<()> {
        let mut transaction = self.begin().await?;
        for Claim { kind, name, plugin } in claims {
            sqlx::query("INSERT INTO names VALUES ($1, $2, $3) ON CONFLICT DO NOTHING")
                .bind(kind)
                .bind(name)
                .bind(plugin)
                .execute(&mut *transaction)
                .await?;
        }
        Ok(transaction.commit().await?)
    }

    /// Frees the plugin's names, and lifts its guards.
    pub async fn forget_plugin(&self, plugin: &str) -> Result<()> {
        let mut transaction = self.begin().await?;
        for statement in ["DELETE FROM plugins WHERE name = $1", "DELETE FROM names WHERE plugin = $1"] {
            sqlx::query(statement).bind(plugin).execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }
}
