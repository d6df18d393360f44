use super::Store;
use crate::error::{Error, Result};

/// Migration `n` takes the format from version `n` to `n + 1`. A released one never changes.
const MIGRATIONS: &[&str] = &[
    include_str!("migrations/001_initial.sql"),
    include_str!("migrations/002_plugin_storage_and_files.sql"),
    include_str!("migrations/003_approvals_and_compaction.sql"),
    include_str!("migrations/004_memories_and_holds.sql"),
    include_str!("migrations/005_parts_sent.sql"),
];

impl Store {
    pub(super) async fn migrate(&self) -> Result<()> {
        let mut transaction = self.begin().await?;
        let create = "CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)";
        sqlx::raw_sql(create).execute(&mut *transaction).await?;
        let stored: i64 = sqlx::query_scalar("SELECT COALESCE(MAX(version), 0) FROM migrations")
            .fetch_one(&mut *transaction)
            .await?;
        if stored > MIGRATIONS.len() as i64 {
            return Err(Error::invalid(format!(
                "its format is version {stored}, and this gateway knows up to {}; upgrade the gateway",
                MIGRATIONS.len()
            )));
        }
        for (version, migration) in (1_i64..).zip(MIGRATIONS).filter(|(version, _)| *version > stored) {
            sqlx::raw_sql(*migration).execute(&mut *transaction).await?;
            sqlx::query("INSERT INTO migrations VALUES ($1)")
                .bind(version)
                .execute(&mut *transaction)
                .await?;
        }
        Ok(transaction.commit().await?)
    }
}
