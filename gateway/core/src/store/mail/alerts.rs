//! Limits alerts to one per period for each subject, across restarts and nodes. A subject's state is a row of
//! `properties`, which is deleted after a quiet period.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{NewMessage, Store, from_json, insert, now, to_json};
use crate::{base::error::Result, store::sql};

const PREFIX: &str = "alert/";

#[derive(Default, Serialize, Deserialize)]
struct Subject {
    sent_at: i64,
    unsent: DueAlert,
}

#[derive(Default, Serialize, Deserialize)]
pub struct DueAlert {
    /// The text of the latest occurrence.
    pub text: String,
    /// How often it has happened since the last alert.
    pub count: u64,
}

impl Store {
    /// The subjects whose period has ended.
    pub async fn due_alert_subjects(&self, period: Duration) -> Result<Vec<String>> {
        let query = sql::query_as("SELECT name, value FROM properties WHERE name LIKE $1");
        let rows: Vec<(String, String)> = query.bind(format!("{PREFIX}%")).fetch_all(&self.readers()).await?;
        let due =
            rows.iter().filter(|(_, value)| from_json::<Subject>(value).unwrap_or_default().is_due(period));
        Ok(due.filter_map(|(name, _)| Some(name.strip_prefix(PREFIX)?.to_owned())).collect())
    }

    /// Adds `new_alert` to what is held back for `subject`, and queues it all as one message if the period has
    /// ended. Returns whether it queued one.
    pub async fn alert<T: Serialize>(
        &self,
        subject: &str,
        new_alert: Option<DueAlert>,
        period: Duration,
        make_message: impl FnOnce(DueAlert) -> NewMessage<T>,
    ) -> Result<bool> {
        let name = format!("{PREFIX}{subject}");
        let mut transaction = self.begin_locked(&name).await?;
        let stored = sql::query_scalar("SELECT value FROM properties WHERE name = $1").bind(&name);
        let stored: Option<String> = stored.fetch_optional(&mut transaction).await?;
        let mut subject: Subject = stored.and_then(|json| from_json(&json).ok()).unwrap_or_default();
        if let Some(DueAlert { text, count }) = new_alert {
            subject.unsent = DueAlert { text, count: subject.unsent.count.saturating_add(count) };
        }
        let is_due = subject.is_due(period);
        let is_sent = is_due && subject.unsent.count > 0;
        if is_sent {
            let message = make_message(std::mem::take(&mut subject.unsent));
            let message = message.with_body(to_json(&message.body));
            insert(&mut transaction, &message).await?;
            subject.sent_at = now();
        }
        let change = if is_due && !is_sent {
            sql::query("DELETE FROM properties WHERE name = $1").bind(&name)
        } else {
            let keep = "INSERT INTO properties VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2";
            sql::query(keep).bind(&name).bind(to_json(&subject))
        };
        change.execute(&mut transaction).await?;
        transaction.commit().await?;
        Ok(is_sent)
    }
}

impl Subject {
    /// Uses the absolute difference, so that a clock which is set back does not silence alerts for long.
    fn is_due(&self, period: Duration) -> bool {
        Duration::from_millis(now().abs_diff(self.sent_at)) >= period
    }
}
