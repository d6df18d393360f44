//! Schema migrations. The schema's version is the same number in SQLite and in PostgreSQL.

use super::{Transaction, sql};
use crate::base::error::{Error, Result};

/// Each entry is a version and the SQL that upgrades to it from the one before. A released one never changes.
pub type Migrations = &'static [(i64, &'static str)];

/// Commits `transaction`, which no other migration may overlap.
pub async fn migrate(mut transaction: Transaction, migrations: Migrations) -> Result<()> {
    let create = "CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)";
    sql::script(create).execute(&mut transaction).await?;
    let stored = sql::query_scalar("SELECT COALESCE(MAX(version), 0) FROM migrations");
    let stored: i64 = stored.fetch_one(&mut transaction).await?;
    let known = migrations.last().map_or(0, |(version, _)| *version);
    if stored > known {
        return Err(Error::invalid(format!(
            "its format is version {stored}, and this gateway knows up to {known}; upgrade the gateway"
        )));
    }
    for &(version, migration) in migrations.iter().filter(|(version, _)| *version > stored) {
        sql::script(migration).execute(&mut transaction).await?;
        sql::query("INSERT INTO migrations VALUES ($1)").bind(version).execute(&mut transaction).await?;
    }
    transaction.commit().await
}
