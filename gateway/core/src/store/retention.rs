//! Deletes what has grown old. Age counts only the time that a gateway saw pass, so that a clock which
//! jumps ahead deletes nothing.

use std::time::{Duration, Instant};

use super::{Backend, Store, TOKENS, from_millis, mail::UNFINISHED_TURNS, now, sql, sql::Value};
use crate::base::{error::Result, text::timestamp};

/// Pruning is hourly, so a longer gap than this is a jump of the clock, or a time with no gateway running.
const LONGEST_GAP: Duration = Duration::from_hours(24);

/// How many keys are looked for at a time.
const BATCH: usize = 10_000;
const PRUNED_AT: &str = "SELECT CAST(value AS BIGINT) FROM properties WHERE name = 'pruned_at'";

/// A table, the column by which its rows are deleted, and how many of that column's values one step may take.
pub(super) struct Rows(pub &'static str, pub &'static str, pub usize);

pub struct Retention {
    pub messages: Duration,
    pub sessions: Duration,
    pub audit: Duration,
    pub attachments: Duration,
    pub usage: Duration,
    /// How many messages of each history are kept.
    pub history: u32,
}

/// The present, and the jumps that led to it, latest first.
struct Timeline {
    now: i64,
    jumps: Vec<Jump>,
}

struct Jump {
    ended_at: i64,
    length: i64,
}

from_row!(Jump { ended_at, length });

impl Timeline {
    /// What the clock read `age` ago.
    fn ago(&self, age: Duration) -> i64 {
        let plain = self.now.saturating_sub(millis(age));
        let rewind =
            |time: i64, jump: &Jump| time.saturating_sub(if jump.ended_at > time { jump.length } else { 0 });
        self.jumps.iter().fold(plain, rewind)
    }
}

impl Store {
    pub async fn prune(&self, retention: &Retention) -> Result<()> {
        let timeline = self.read_clock(now()).await?;
        let ages =
            [retention.messages, retention.sessions, retention.audit, retention.attachments, retention.usage];
        let [messages, sessions, audit, attachments, usage] = ages.map(|age| timeline.ago(age));
        self.delete_used_inbox_files().await?;
        let first_day = timestamp(from_millis(usage.max(0)))[.."2000-01-01".len()].to_owned();
        for table in ["usage", "usage_totals"] {
            self.delete_in_steps(Rows(table, "day", 1), "day < $1", vec![first_day.clone().into()]).await?;
        }
        self.cut_histories(retention.history).await?;
        self.cut_transcripts(retention.history).await?;
        self.prune_pauses().await?;
        // An unfinished turn must find what it has done, or its tools would run again.
        let is_unused = format!(
            "used_at < $1 AND key NOT LIKE '{TOKENS}/%'
            AND key NOT IN (SELECT session FROM messages WHERE turn IN ({UNFINISHED_TURNS}))"
        );
        // Deleting a session would delete all of these in the same step.
        let [is_unused_message, is_unused_attachment] = ["messages", "attachments"].map(|table| {
            format!("EXISTS (SELECT 1 FROM sessions WHERE key = {table}.session AND {is_unused})")
        });
        let is_orphaned = "at < $1 AND NOT EXISTS (SELECT 1 FROM sessions WHERE key = transcript.session)
            AND NOT EXISTS (SELECT 1 FROM mail WHERE mail.id = transcript.mail)
            AND session NOT IN (SELECT 'connection/' || connection || ':' || conversation FROM pauses)";
        let earliest = messages.min(sessions).min(audit).min(attachments).min(usage);
        for (rows, condition, before) in [
            (Rows("mail", "id", 50), "state = 'done' AND finished_at < $1", messages),
            (Rows("audit", "id", 20), "at < $1", audit),
            (Rows("attachments", "id", 2), "sent_at < $1", attachments),
            // A client may keep a classified conversation for ever.
            (Rows("digests", "digest", 100), "used_at < $1 AND taint = 0", sessions),
            (Rows("messages", "id", 100), &is_unused_message, sessions),
            (Rows("attachments", "id", 2), &is_unused_attachment, sessions),
            (Rows("sessions", "key", 10), &is_unused, sessions),
            (Rows("transcript", "id", 50), is_orphaned, sessions),
            (Rows("erasures", "id", 100), "at < $1", sessions),
            (Rows("clock_jumps", "ended_at", 100), "ended_at < $1", earliest),
        ] {
            self.delete_in_steps(rows, condition, vec![before.into()]).await?;
        }
        Ok(())
    }

    /// How long ago a gateway last began to prune. `None` if none has.
    pub async fn time_since_pruning(&self) -> Result<Option<Duration>> {
        let last: Option<i64> = sql::query_scalar(PRUNED_AT).fetch_optional(&self.readers()).await?;
        Ok(last.map(|last| Duration::from_millis(now().abs_diff(last))))
    }

    /// Finds the rows without the write lock, and then deletes a few at a time, so that no other write waits long.
    pub(super) async fn delete_in_steps(
        &self,
        Rows(table, key, step): Rows,
        condition: &str,
        values: Vec<Value>,
    ) -> Result<()> {
        let find = format!("SELECT {key} FROM {table} WHERE {condition} LIMIT {BATCH}");
        loop {
            let mut keys: Vec<Value> =
                sql::query_scalar(find.clone()).bind_all(values.clone()).fetch_all(&self.readers()).await?;
            let is_last = keys.len() < BATCH;
            keys.dedup();
            for keys in keys.chunks(step) {
                let (parameters, began) =
                    (sql::parameters(values.len()..values.len() + keys.len()), Instant::now());
                // A row may have been used meanwhile. `CASE` keeps the planner from searching by the condition.
                let delete = format!(
                    "DELETE FROM {table} WHERE {key} IN ({parameters}) AND CASE WHEN {condition} THEN 1 END = 1"
                );
                sql::query(delete).bind_all([&values, keys].concat()).execute(&self.writer()).await?;
                let took = began.elapsed();
                if let Backend::Sqlite(sqlite) = &self.backend {
                    sqlite.checkpoint().await?;
                }
                tokio::time::sleep(took).await;
            }
            if is_last {
                return Ok(());
            }
        }
    }

    async fn read_clock(&self, now: i64) -> Result<Timeline> {
        let mut transaction = self.begin_locked("clock").await?;
        let last = sql::query_scalar(PRUNED_AT);
        let gap = now.saturating_sub(last.fetch_optional(&mut transaction).await?.unwrap_or(now));
        if gap > millis(LONGEST_GAP) {
            let note = sql::query("INSERT INTO clock_jumps VALUES ($1, $2)");
            note.bind(now).bind(gap).execute(&mut transaction).await?;
        }
        sql::query(
            "INSERT INTO properties VALUES ('pruned_at', $1) ON CONFLICT (name) DO UPDATE SET value = $1",
        )
        .bind(now.to_string())
        .execute(&mut transaction)
        .await?;
        // A jump that ends in the future has been undone by setting the clock back.
        let jumps = "SELECT ended_at, length FROM clock_jumps WHERE ended_at <= $1 ORDER BY ended_at DESC";
        let jumps = sql::query_as(jumps).bind(now).fetch_all(&mut transaction).await?;
        transaction.commit().await?;
        Ok(Timeline { now, jumps })
    }

    async fn cut_transcripts(&self, kept: u32) -> Result<()> {
        let overgrown =
            sql::query_scalar("SELECT session FROM transcript GROUP BY session HAVING COUNT(*) > $1");
        let overgrown: Vec<String> = overgrown.bind(i64::from(kept)).fetch_all(&self.readers()).await?;
        for session in overgrown {
            let last = sql::query_scalar(
                "SELECT id FROM transcript WHERE session = $1 ORDER BY id DESC LIMIT 1 OFFSET $2",
            );
            let last: Option<i64> =
                last.bind(&session).bind(i64::from(kept)).fetch_optional(&self.readers()).await?;
            let is_cut = "session = $1 AND id <= $2
                AND NOT EXISTS (SELECT 1 FROM mail WHERE mail.id = transcript.mail AND state <> 'done')";
            self.delete_in_steps(Rows("transcript", "id", 50), is_cut, vec![session.into(), last.into()])
                .await?;
        }
        Ok(())
    }

    async fn cut_histories(&self, kept: u32) -> Result<()> {
        let overgrown = "SELECT session, agent FROM messages GROUP BY session, agent HAVING COUNT(*) > $1";
        let overgrown: Vec<(String, String)> =
            sql::query_as(overgrown).bind(i64::from(kept)).fetch_all(&self.readers()).await?;
        for (session, agent) in overgrown {
            let last = "SELECT id FROM messages WHERE session = $1 AND agent = $2 ORDER BY id DESC LIMIT 1 OFFSET $3";
            let last = sql::query_scalar(last).bind(&session).bind(&agent).bind(i64::from(kept));
            let last: Option<i64> = last.fetch_optional(&self.readers()).await?;
            let is_cut =
                format!("session = $1 AND agent = $2 AND id <= $3 AND turn NOT IN ({UNFINISHED_TURNS})");
            self.delete_in_steps(
                Rows("messages", "id", 100),
                &is_cut,
                vec![session.into(), agent.into(), last.into()],
            )
            .await?;
        }
        Ok(())
    }
}

fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_jumps_within_an_age_lengthen_it() {
        let jumps = vec![Jump { ended_at: 990, length: 500 }, Jump { ended_at: 450, length: 100 }];
        let timeline = Timeline { now: 1000, jumps };
        let times = [5, 20, 60].map(|age| timeline.ago(Duration::from_millis(age)));
        assert_eq!(times, [995, 480, 340]);
    }
}
