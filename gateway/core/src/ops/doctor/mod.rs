//! `gateway doctor`: finds problems that keep a gateway from working, and suggests a remedy for each.
//!
//! Start with this file; the others hold checks by subject.

mod cluster;
mod machine;
mod models;

use clap::Args;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::{Operation, plugins};
use crate::{
    app::Gateway,
    base::{
        config::{Config, Settings},
        error::{Error, Result},
    },
    engine::dispatch::unusable_names,
    plugins::{prepare::Runtime, state::State},
};

#[derive(Args, Serialize, Deserialize)]
pub struct Doctor {
    /// Ask no model. Otherwise each takes two short turns with each of its agents' tools
    #[arg(long)]
    offline: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Diagnosis {
    pub topic: String,
    pub status: Health,
    pub message: String,
    pub remedy: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Health {
    Ok,
    Warning,
    Failed,
}

impl Diagnosis {
    fn ok(topic: &str, message: impl ToString) -> Self {
        Self { topic: topic.into(), status: Health::Ok, message: message.to_string(), remedy: None }
    }

    fn warning(topic: &str, message: impl ToString, remedy: impl ToString) -> Self {
        Self { status: Health::Warning, remedy: Some(remedy.to_string()), ..Self::ok(topic, message) }
    }

    fn failed(topic: &str, message: impl ToString, remedy: impl ToString) -> Self {
        Self { status: Health::Failed, ..Self::warning(topic, message, remedy) }
    }

    pub fn of_config(fault: Error) -> Self {
        Self::failed(
            "config",
            fault,
            "Fix that line. A running gateway keeps its last good config until then.",
        )
    }

    pub fn of_store(fault: impl ToString, settings: &Settings) -> Self {
        let remedy = match settings.get().store.url {
            Some(_) => "See that PostgreSQL runs, and that `store.url` leads to it from here.",
            None => {
                "See that the home is writable and its disk has room. If the file is damaged, run `gateway restore`."
            }
        };
        Self::failed("store", fault, remedy)
    }
}

impl Operation for Doctor {
    const METHOD: &'static str = "doctor";
    type Reply = Vec<Diagnosis>;

    async fn run(self, gateway: &Gateway) -> Result<Self::Reply> {
        gateway.settled_tables().await;
        gateway.host.until_ready().await;
        let mut all = config(gateway).await;
        all.extend(machine::home(gateway.settings.home()));
        all.extend(
            join_all([Runtime::Python, Runtime::Node].map(|it| machine::interpreter(it, gateway))).await,
        );
        all.push(machine::sandbox(&gateway.settings.get().sandbox));
        let of_store = gateway.store.while_connected(store(gateway)).await;
        all.extend(of_store.unwrap_or_else(|fault| vec![Diagnosis::of_store(fault, &gateway.settings)]));
        all.extend(plugin_states(gateway).await?);
        all.extend(models::all(gateway, self.offline).await);
        all.extend(references(gateway).await);
        all.extend(alerts(&gateway.settings.get()));
        Ok(all)
    }
}

async fn config(gateway: &Gateway) -> Vec<Diagnosis> {
    let file = gateway.settings.home().config();
    let state = match gateway.settings.refresh() {
        Ok(_) if file.exists() => Diagnosis::ok("config", format!("{} loads", file.display())),
        Ok(_) => Diagnosis::ok("config", "there is none, so the defaults apply"),
        Err(fault) => Diagnosis::of_config(fault),
    };
    let to_diagnosis = |warning| Diagnosis::warning("config", warning, "Fix that entry, or take it out.");
    [state].into_iter().chain(gateway.host.warnings().await.into_iter().map(to_diagnosis)).collect()
}

async fn store(gateway: &Gateway) -> Result<Vec<Diagnosis>> {
    let (damage, counts) = (gateway.store.integrity_errors().await?, gateway.store.message_counts().await?);
    let dead: i64 = counts.iter().filter(|it| it.state == "dead").map(|it| it.count).sum();
    let state = match damage.first() {
        None if gateway.store.is_shared() => Diagnosis::ok("store", "PostgreSQL answers"),
        None => Diagnosis::ok("store", "it is intact"),
        Some(fault) => Diagnosis::of_store(format!("it is damaged: {fault}"), &gateway.settings),
    };
    let remedy = "`gateway outbox list` says why. Fix that, and run `gateway outbox retry`.";
    let dead = (dead > 0).then(|| Diagnosis::warning("store", format!("dead letters: {dead}"), remedy));
    Ok([state].into_iter().chain(dead).chain(cluster::nodes(gateway).await?).collect())
}

/// Skipped if there are no connections: no user is waiting, and an alert has nowhere to go.
fn alerts(config: &Config) -> Option<Diagnosis> {
    let not_set_up =
        "none are set up, so only the log tells of dead letters, broken guards and failing models";
    (!config.connections.is_empty()).then(|| match &config.alerts {
        Some(it) => {
            Diagnosis::ok("alerts", format!("they go to `{}` on connection `{}`", it.to.0, it.connection))
        }
        None => Diagnosis::warning(
            "alerts",
            not_set_up,
            "Set `connection` and `to` under [alerts] in gateway.toml.",
        ),
    })
}

async fn plugin_states(gateway: &Gateway) -> Result<Vec<Diagnosis>> {
    let (plugins, mut all) = (plugins::List {}.run(gateway).await?, Vec::new());
    let is_up = |plugin: &plugins::PluginView| plugin.state.is_up();
    let up = plugins.iter().filter(|plugin| is_up(plugin)).count();
    all.push(Diagnosis::ok("plugins", format!("{up} of {} serve", plugins.len())));
    for plugin in plugins.iter().filter(|plugin| plugin.state != State::Disabled) {
        let (name, topic) = (&plugin.name, &format!("plugin {}", plugin.name));
        let remedy =
            format!("Fix it, or run `gateway plugin disable {name}`. `gateway plugin info {name}` has more.");
        let diagnose = if is_up(plugin) { Diagnosis::warning } else { Diagnosis::failed };
        all.extend(plugin.error.iter().map(|error| diagnose(topic, error, &remedy)));
    }
    Ok(all)
}

async fn references(gateway: &Gateway) -> Vec<Diagnosis> {
    let (topic, config) = ("references", gateway.settings.get());
    let stale =
        |warning| Diagnosis::warning(topic, warning, "Bring back what it names, or change gateway.toml.");
    let mut all = Vec::from_iter(unusable_names(&gateway.engine.providers.tables()).into_iter().map(stale));
    all.extend(gateway.unusable_skills().into_iter().map(stale));
    for agent in config.agents.values().filter(|agent| config.models_of(agent).is_empty()) {
        let name = &agent.name;
        let remedy = format!("Run `gateway agent set {name} --model NAME`, unless it only calls tools.");
        all.push(Diagnosis::warning(topic, format!("agent `{name}` has no model"), remedy));
    }
    // A store failure has already been reported.
    for (_, token) in gateway.store.tokens().await.unwrap_or_default() {
        let remedy =
            format!("Run `gateway token remove {}`, or a new agent of that name is open to it.", token.name);
        let gone = token.agents.iter().filter(|agent| !config.agents.contains_key(*agent));
        let gone = gone.map(|agent| format!("token `{}` names agent `{agent}`, which is gone", token.name));
        all.extend(gone.map(|warning| Diagnosis::warning(topic, warning, &remedy)));
    }
    if all.is_empty() { vec![Diagnosis::ok(topic, "all that the config names is there")] } else { all }
}
