//! Messages that an agent is sent at set times.

use std::time::SystemTime;

use clap::{ArgGroup, Args};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    app::Gateway,
    base::{
        config::{Timing, Zone, literal},
        error::{Error, Result},
        text::did_you_mean,
    },
    ops::{Done, Operation, remove_entry, set_given},
    store::{AuditEntry, Conversation, ConversationId},
};

const SHOWN_RUNS: usize = 3;

#[derive(Debug, Serialize, Deserialize)]
pub struct ScheduleView {
    pub name: String,
    pub timing: String,
    pub agent: String,
    pub text: String,
    pub connection: Option<String>,
    pub to: Option<String>,
    /// Where its runs are, once there is something to read.
    pub conversation: Option<ConversationId>,
    /// In its time zone. The first may be past, if no server has been running.
    pub next_runs: Vec<String>,
}

#[derive(Args, Serialize, Deserialize)]
pub struct List {}

impl Operation for List {
    const METHOD: &'static str = "schedule.list";
    type Reply = Vec<ScheduleView>;

    async fn run(self, gateway: &Gateway) -> Result<Self::Reply> {
        let (config, now) = (gateway.settings.get(), SystemTime::now());
        let due_times = gateway.messaging.due_times(&config).await?;
        let mut views = Vec::new();
        for (name, schedule) in &config.schedules {
            let zone = schedule.zone(&config);
            let runs = std::iter::successors(due_times[name], |due| {
                schedule.timing.next(*due, now.max(*due), &zone)
            });
            let local = |time| {
                Some(
                    Timestamp::try_from(time)
                        .ok()?
                        .to_zoned_datetime(zone.clone())
                        .strftime("%Y-%m-%dT%H:%M:%S%:z")
                        .to_string(),
                )
            };
            let (connection, to) = schedule.recipient.clone().unzip();
            let conversation =
                ConversationId::from(&Conversation::of_schedule(name, schedule.recipient.clone()));
            let has_begun = gateway.store.has_conversation(&conversation.session_key()).await?;
            views.push(ScheduleView {
                name: name.clone(),
                timing: schedule.describe(&config),
                agent: config
                    .agent(schedule.agent_name(&config))
                    .map(|agent| agent.name.clone())
                    .unwrap_or_default(),
                text: schedule.text.clone(),
                connection,
                to,
                conversation: has_begun.then_some(conversation),
                next_runs: runs.take(SHOWN_RUNS).filter_map(local).collect(),
            });
        }
        Ok(views)
    }
}

#[derive(Args, Default, Serialize, Deserialize)]
#[command(group(ArgGroup::new("timing").args(["every", "cron", "at"])))]
pub struct Add {
    /// An existing schedule of this name is changed
    pub name: String,
    /// Such as 30m
    #[arg(long, value_name = "DURATION")]
    pub every: Option<String>,
    /// Such as '30 8 * * MON-FRI'
    #[arg(long, value_name = "PATTERN")]
    pub cron: Option<String>,
    /// Once, such as 2027-03-01T09:00
    #[arg(long, value_name = "TIME")]
    pub at: Option<String>,
    /// Such as Europe/Berlin; by default, the agent's
    #[arg(long, value_name = "ZONE")]
    pub timezone: Option<String>,
    /// By default, the connection's agent
    #[arg(long)]
    pub agent: Option<String>,
    /// What the agent is sent
    #[arg(long)]
    pub text: Option<String>,
    /// Where the answer goes; '' for nowhere
    #[arg(long)]
    pub connection: Option<String>,
    /// The conversation on that connection
    #[arg(long, value_name = "CHAT", allow_hyphen_values = true)]
    pub to: Option<String>,
}

impl Operation for Add {
    const METHOD: &'static str = "schedule.add";
    type Reply = Done;

    async fn run(self, gateway: &Gateway) -> Result<Done> {
        let Self { name, every, cron, at, timezone, agent, text, connection, to } = self;
        if let Some(at) = &at {
            let config = gateway.settings.get();
            let zone = timezone
                .clone()
                .map(Zone::try_from)
                .transpose()
                .map_err(|fault| Error::invalid(fault).about("timezone"))?;
            let of_connection =
                connection.as_ref().and_then(|name| config.connections.get(name)?.agent.as_ref());
            let of_agent = config
                .agent(agent.as_ref().or(of_connection).map(String::as_str))
                .ok()
                .and_then(|agent| agent.timezone.as_ref());
            let zone = match (&zone, config.schedules.get(&name)) {
                (None, Some(existing)) => existing.zone(&config),
                (zone, _) => Zone::or_machines(zone.as_ref().or(of_agent)),
            };
            let (timing, now) = (
                Timing::At(at.clone().try_into().map_err(|fault| Error::invalid(fault).about("at"))?),
                SystemTime::now(),
            );
            timing
                .next(now, now, &zone)
                .ok_or_else(|| Error::invalid(format!("{at} has passed; give a later time")).about("at"))?;
        }
        let (table, timings) =
            (["schedules", name.as_str()], [("every", &every), ("cron", &cron), ("at", &at)]);
        let text = text.as_deref().map(literal);
        let others = [
            ("timezone", &timezone),
            ("agent", &agent),
            ("text", &text),
            ("connection", &connection),
            ("to", &to),
        ];
        let edit = gateway.settings.edit(|editor| {
            if timings.iter().any(|(_, value)| value.is_some()) {
                timings
                    .iter()
                    .filter(|(_, value)| value.is_none())
                    .for_each(|(key, _)| _ = editor.remove(&table, key));
            }
            set_given(editor, &table, &[&timings[..], &others].concat())?;
            if connection.as_deref() == Some("") {
                ["connection", "to"].into_iter().for_each(|key| _ = editor.remove(&table, key));
            }
            Ok(())
        });
        edit.await?;
        let saved = List {}.run(gateway).await?.into_iter().find(|view| view.name == name);
        Ok(Done(match saved.map(|view| view.next_runs.join(", ")).filter(|runs| !runs.is_empty()) {
            Some(runs) => format!("Saved schedule {name}. It runs next at {runs}."),
            None => format!("Saved schedule {name}. It has no more runs."),
        }))
    }
}

#[derive(Args, Serialize, Deserialize)]
pub struct Run {
    pub name: String,
    /// A repeat with the same key queues nothing.
    #[arg(skip)]
    #[serde(default)]
    pub key: Option<String>,
}

impl Operation for Run {
    const METHOD: &'static str = "schedule.run";
    type Reply = Done;

    async fn run(self, gateway: &Gateway) -> Result<Done> {
        let (name, config) = (&self.name, gateway.settings.get());
        let absent = || {
            Error::not_found(format!(
                "there is no schedule `{name}`{}",
                did_you_mean(name, config.schedules.keys())
            ))
        };
        gateway
            .messaging
            .run_now(name, config.schedules.get(name).ok_or_else(absent)?, self.key, &config)
            .await?;
        gateway.store.audit(AuditEntry::change(format!("schedule {name}"), "run", ""));
        let when =
            if gateway.engine.outbox.get().is_some() { "" } else { " It is answered once a gateway serves." };
        Ok(Done(format!("Queued a run of {name}.{when}")))
    }
}

#[derive(Args, Serialize, Deserialize)]
pub struct Remove {
    pub name: String,
}

impl Operation for Remove {
    const METHOD: &'static str = "schedule.remove";
    type Reply = Done;

    async fn run(self, gateway: &Gateway) -> Result<Done> {
        let done = remove_entry(gateway, "schedule", &self.name, Vec::new()).await?;
        gateway.store.remove_schedule(&self.name).await.map(|()| done)
    }
}
