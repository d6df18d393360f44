use clap::Args;
use serde::{Deserialize, Serialize};

use super::{Done, Gateway, Operation, key_value, remove_entry, set_given, tidy};
use crate::{
    config::Connection,
    dispatch::Tables,
    error::{Error, Result},
    package::Kind,
};

#[derive(Debug, Serialize, Deserialize)]
pub struct ConnectionView {
    pub name: String,
    pub provider: String,
    pub project: String,
    pub agent: Option<String>,
    /// Where the platform should post.
    pub url: String,
    /// Why it is off.
    pub error: Option<String>,
}

fn view(name: &str, connection: &Connection, tables: &Tables, gateway: &Gateway) -> ConnectionView {
    let Connection { provider, project, agent, .. } = connection;
    ConnectionView {
        name: name.into(),
        provider: provider.clone(),
        project: project.clone(),
        agent: agent.clone().or_else(|| Some(tables.config.default_agent()?.name.clone())),
        url: format!("{}/webhooks/{project}/{provider}/{name}", gateway.base_url()),
        error: tables
            .line(name, connection)
            .err()
            .map(|error| error.message)
            .or_else(|| gateway.messaging.trouble(name)),
    }
}

#[derive(Args, Serialize, Deserialize)]
pub struct List {}

impl Operation for List {
    const METHOD: &'static str = "connection.list";
    type Reply = Vec<ConnectionView>;

    async fn run(self, gateway: &Gateway) -> Result<Self::Reply> {
        for connection in gateway.settings.get().connections.values() {
            // A provider that is missing shows as that connection's error.
            _ = gateway.require(Kind::Channel, &connection.provider).await;
        }
        let tables = gateway.dispatcher.tables();
        Ok(tables
            .config
            .connections
            .iter()
            .map(|(name, connection)| view(name, connection, &tables, gateway))
            .collect())
    }
}

#[derive(Args, Serialize, Deserialize)]
pub struct Add {
    /// The last part of its webhook's URL; an existing connection of this name is changed
    name: String,
    /// The channel that it speaks
    #[arg(long)]
    provider: Option<String>,
    /// The agent that answers; by default, the default agent
    #[arg(long)]
    agent: Option<String>,
    #[arg(long)]
    project: Option<String>,
    /// The only senders to answer
    #[arg(long, value_name = "SENDERS", value_delimiter = ',')]
    allow_from: Option<Vec<String>>,
    /// The senders who may answer approvals
    #[arg(long, value_name = "SENDERS", value_delimiter = ',')]
    approvers: Option<Vec<String>>,
    /// A setting of the channel; write '${VARIABLE}' to keep a secret out of the config
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    config: Vec<(String, String)>,
}

impl Operation for Add {
    const METHOD: &'static str = "connection.add";
    type Reply = Done;

    async fn run(self, gateway: &Gateway) -> Result<Done> {
        let Self { name, provider, agent, project, allow_from, approvers, config } = self;
        match &provider {
            Some(provider) => _ = gateway.require(Kind::Channel, provider).await?,
            None if gateway.settings.get().connections.contains_key(&name) => {}
            None => return Err(Error::invalid("a new connection needs --provider")),
        }
        gateway.settings.edit(|editor| {
            let table = ["connections", name.as_str()];
            set_given(editor, &table, &[("provider", &provider), ("project", &project), ("agent", &agent)])?;
            for (key, list) in [("allow_from", &allow_from), ("approvers", &approvers)] {
                list.iter().try_for_each(|senders| editor.set_list(&table, key, &tidy(senders)))?;
            }
            config
                .iter()
                .try_for_each(|(key, value)| editor.set(&["connections", &name, "config"], key, value))
        })?;
        let tables = gateway.dispatcher.tables();
        let view =
            tables.config.connections.get(&name).map(|connection| view(&name, connection, &tables, gateway));
        let ConnectionView { url, error, .. } =
            view.ok_or_else(|| Error::not_found("it was removed meanwhile"))?;
        let caveat = error.map(|error| format!("\nFor now, {error}")).unwrap_or_default();
        Ok(Done(format!("Saved connection {name}. Its webhook is {url}{caveat}")))
    }
}

#[derive(Args, Serialize, Deserialize)]
pub struct Remove {
    name: String,
}

impl Operation for Remove {
    const METHOD: &'static str = "connection.remove";
    type Reply = Done;

    async fn run(self, gateway: &Gateway) -> Result<Done> {
        remove_entry(gateway, "connection", &self.name)
    }
}
