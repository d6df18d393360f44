//! The audit trail. Entries are written in groups, so that no call waits for the disk on their account.

use std::{
    mem::take,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use super::{Store, ago, from_json, stamp, time_of, to_json};
use crate::error::Result;

const GATHER_FOR: Duration = Duration::from_millis(100);
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// Reached only while the store is down.
const MAX_UNWRITTEN: usize = 10_000;
/// Calls and denials that lie further back are deleted whatever their age, as any client can cause them.
const MAX_ROWS: i64 = 1_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum AuditKind {
    Tool,
    Denial,
    Approval,
    Change,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AuditEntry {
    pub kind: AuditKind,
    pub actor: String,
    pub agent: Option<String>,
    pub session: Option<String>,
    pub subject: String,
    pub outcome: String,
    pub detail: String,
    /// A burst of one denial is one entry.
    pub count: u64,
}

#[derive(Default)]
pub struct Unwritten {
    entries: Mutex<Vec<(SystemTime, AuditEntry)>>,
    writing: tokio::sync::Mutex<()>,
}

impl AuditEntry {
    /// One that the operator has made.
    pub fn change(subject: impl ToString, outcome: &str, detail: impl ToString) -> Self {
        Self {
            kind: AuditKind::Change,
            actor: "operator".into(),
            agent: None,
            session: None,
            subject: subject.to_string(),
            outcome: outcome.into(),
            detail: detail.to_string(),
            count: 1,
        }
    }

    fn is_repeated_by(&self, later: &Self) -> bool {
        self.kind == AuditKind::Denial && Self { count: later.count, ..self.clone() } == *later
    }
}

impl Store {
    /// Never waits.
    pub fn audit(&self, entry: AuditEntry) {
        let mut entries = self.unwritten.entries.lock();
        if let Some((_, first)) = entries.last_mut().filter(|(_, last)| last.is_repeated_by(&entry)) {
            first.count += 1;
        } else if entries.len() >= MAX_UNWRITTEN {
            tracing::error!("the store is too far behind, so the audit trail misses {entry:?}");
        } else {
            entries.push((SystemTime::now(), entry));
            if let (1, Ok(runtime)) = (entries.len(), Handle::try_current()) {
                runtime.spawn(self.clone().write_audit_soon());
            }
        }
    }

    async fn write_audit_soon(self) {
        tokio::time::sleep(GATHER_FOR).await;
        while let Err(error) = self.write_audit().await {
            tracing::error!("the audit trail is not written yet: {error}");
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }

    /// Writes all that has been noted so far, or else keeps it for the next try.
    pub async fn write_audit(&self) -> Result<()> {
        let _in_order = self.unwritten.writing.lock().await;
        let entries = take(&mut *self.unwritten.entries.lock());
        if entries.is_empty() {
            return Ok(());
        }
        let outcome = self.while_in_touch(self.insert_audit(&entries)).await;
        outcome.inspect_err(|_| _ = self.unwritten.entries.lock().splice(..0, entries))
    }

    async fn insert_audit(&self, entries: &[(SystemTime, AuditEntry)]) -> Result<()> {
        let mut transaction = self.begin().await?;
        for (at, entry) in entries {
            let insert = sqlx::query("INSERT INTO audit (at, kind, agent, body) VALUES ($1, $2, $3, $4)");
            let insert = insert.bind(stamp(*at)).bind(entry.kind.to_string()).bind(&entry.agent);
            insert.bind(to_json(entry)).execute(&mut *transaction).await?;
        }
        let trim =
            "DELETE FROM audit WHERE kind IN ('tool', 'denial') AND id <= (SELECT MAX(id) FROM audit) - $1";
        sqlx::query(trim).bind(MAX_ROWS).execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }

    /// The latest `count` that match, oldest first.
    pub async fn audit_trail(
        &self,
        (kind, agent): (Option<AuditKind>, Option<&str>),
        since: SystemTime,
        count: u32,
    ) -> Result<Vec<(SystemTime, AuditEntry)>> {
        let rows: Vec<(i64, String)> = sqlx::query_as(
            "SELECT at, body FROM audit WHERE ($1 = '' OR kind = $1) AND ($2 = '' OR agent = $2) AND at >= $3
             ORDER BY at DESC, id DESC LIMIT $4",
        )
        .bind(kind.map(|kind| kind.to_string()).unwrap_or_default())
        .bind(agent.unwrap_or_default())
        .bind(stamp(since))
        .bind(i64::from(count))
        .fetch_all(&self.readers())
        .await?;
        rows.into_iter().rev().map(|(at, body)| Ok((time_of(at), from_json(&body)?))).collect()
    }

    pub async fn prune_audit(&self, age: Duration) -> Result<()> {
        sqlx::query("DELETE FROM audit WHERE at < $1").bind(ago(age)).execute(&self.writer()).await?;
        Ok(())
    }
}
