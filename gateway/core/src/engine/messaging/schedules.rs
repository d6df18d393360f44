//! Queues each schedule's runs in the inbox, and due reminders in the outbox. Every node does, and the store lets one win.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use uuid::Uuid;

use super::{Content, Messaging};
use crate::{
    base::{
        config::{Config, Schedule, Timing},
        error::{ErrorKind, Result},
        text::timestamp,
    },
    engine::dispatch::{OutboundMessage, Outgoing},
    store::{Conversation, EntryKind, Mailbox, NewEntry, NewMessage, Reminder, ScheduleState},
};

/// The clock may be set while a timer runs, so no wait is longer than this.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

impl Messaging {
    /// Never returns.
    pub(super) async fn run_schedules(self: &Arc<Self>) {
        let mut reported = None;
        loop {
            let round = async {
                self.store.until_current().await?;
                self.queue_reminders().await?;
                self.queue_due_runs().await
            };
            let outcome = self.store.while_connected(round).await;
            // The store already reports an outage.
            let error =
                outcome.as_ref().err().filter(|error| error.kind != ErrorKind::StoreUnavailable).cloned();
            error
                .iter()
                .filter(|error| Some(*error) != reported.as_ref())
                .for_each(|error| tracing::error!("schedules wait: {error}"));
            reported = error;
            let wait =
                outcome.ok().flatten().map(|due| due.duration_since(SystemTime::now()).unwrap_or_default());
            tokio::time::sleep(wait.map_or(LONGEST_WAIT, |wait| wait.min(LONGEST_WAIT))).await;
        }
    }

    /// When each schedule of `config` is due. One that is new, or has another timing, counts from now.
    pub async fn due_times(&self, config: &Config) -> Result<HashMap<String, Option<SystemTime>>> {
        let (mut stored, mut due_times, now) =
            (self.store.schedules().await?, HashMap::new(), SystemTime::now());
        for (name, schedule) in &config.schedules {
            let timing = schedule.describe(config);
            let due = match stored.remove(name).filter(|state| state.timing == timing) {
                Some(state) => state.due,
                None => {
                    let due = schedule.timing.next(now, now, &schedule.zone(config));
                    if due.is_none() {
                        tracing::warn!("schedule `{name}` will not run, as its time has passed");
                    }
                    self.store.set_schedule(name, &ScheduleState { timing, due }).await.map(|()| due)?
                }
            };
            due_times.insert(name.clone(), due);
        }
        for name in stored.keys().filter(|_| !config.is_blank()) {
            self.store.remove_schedule(name).await?;
        }
        Ok(due_times)
    }

    /// Queues one more run, whatever the schedule's times.
    pub async fn run_now(
        self: &Arc<Self>,
        name: &str,
        schedule: &Schedule,
        key: Option<String>,
        config: &Config,
    ) -> Result<()> {
        let key = self.store.salted_digest(&[name, &key.unwrap_or_else(|| Uuid::new_v4().to_string())]);
        self.clone().enqueue(vec![run_of(name, schedule, format!("by-hand-{key}"), config)], Vec::new()).await
    }

    /// Returns when the next one is due.
    async fn queue_due_runs(self: &Arc<Self>) -> Result<Option<SystemTime>> {
        let (config, mut soonest) = (self.settings.get(), None);
        for (name, due) in self.due_times(&config).await? {
            let (Some(mut due), schedule, now) = (due, &config.schedules[&name], SystemTime::now()) else {
                continue;
            };
            let next = |last, now| schedule.timing.next(last, now, &schedule.zone(&config));
            let is_repeating = !matches!(schedule.timing, Timing::At(_));
            if due <= now {
                let prefix = format!("schedule/{name}/");
                let run = run_of(&name, schedule, format!("{prefix}{}", timestamp(due)), &config);
                let later = next(due, now);
                if self.store.advance_schedule(&name, (due, later), Some((&run, &prefix))).await? {
                    self.wake(Mailbox::Inbox, run.conversation);
                }
                due = later.unwrap_or(now + LONGEST_WAIT);
            } else if let Some(first) = next(now, now)
                .filter(|first| is_repeating && next(*first, *first).is_some_and(|second| due > second))
            {
                // The clock has been set back. A run that comes round again has the same key, and so is not repeated.
                self.store.advance_schedule::<()>(&name, (due, Some(first)), None).await?;
            }
            soonest = Some(soonest.map_or(due, |soonest: SystemTime| soonest.min(due)));
        }
        Ok(soonest)
    }

    async fn queue_reminders(self: &Arc<Self>) -> Result<()> {
        let message = |Reminder { id, person, to, text, taint, .. }| {
            let entry = Some(NewEntry { person: Some(person), ..NewEntry::new(EntryKind::Reply, &text) });
            NewMessage::from(Outgoing {
                to,
                key: format!("reminder-{id}"),
                message: OutboundMessage::markdown(text),
                taint,
                entry,
            })
        };
        for conversation in self.store.queue_due_reminders(message).await? {
            self.wake(Mailbox::Outbox, conversation);
        }
        Ok(())
    }
}

fn run_of(name: &str, schedule: &Schedule, key: String, config: &Config) -> NewMessage<Content> {
    let conversation = Conversation::of_schedule(name, schedule.recipient.clone());
    let agent =
        schedule.agent_name(config).or(config.default_agent().map(|agent| &*agent.name)).unwrap_or_default();
    let body = Content {
        message: OutboundMessage::text(&schedule.text),
        scheduled_for: Some(agent.into()),
        ..Content::default()
    };
    let entry = Some(NewEntry { name: name.into(), ..NewEntry::new(EntryKind::Scheduled, &schedule.text) });
    NewMessage { mailbox: Mailbox::Inbox, conversation, key, body, entry }
}
