use std::slice;

use clap::Args;
use serde::{Deserialize, Serialize};

use crate::{
    app::Gateway,
    base::error::Result,
    engine::dispatch::Endpoint,
    ops::{Done, Operation},
    package::Kind,
    plugins::state::State,
};

#[derive(Debug, Serialize, Deserialize)]
pub struct RouteView {
    pub prefix: String,
    pub plugin: String,
    pub state: State,
    pub enabled: bool,
    pub url: String,
}

fn url_of(prefix: &str, gateway: &Gateway) -> String {
    format!("{}/plugin-routes/{prefix}/", gateway.base_url())
}

#[derive(Args, Serialize, Deserialize)]
pub struct List {}

impl Operation for List {
    const METHOD: &'static str = "route.list";
    type Reply = Vec<RouteView>;

    async fn run(self, gateway: &Gateway) -> Result<Self::Reply> {
        let tables = gateway.settled_tables().await;
        let views = tables.routes.iter().map(|(prefix, Endpoint { plugin, .. })| RouteView {
            prefix: prefix.clone(),
            plugin: plugin.name.clone(),
            state: plugin.state(),
            enabled: tables.config.routes.enabled.contains(prefix),
            url: url_of(prefix, gateway),
        });
        Ok(views.collect())
    }
}

#[derive(Args, Serialize, Deserialize)]
pub struct Enable {
    pub prefix: String,
}

impl Operation for Enable {
    const METHOD: &'static str = "route.enable";
    type Reply = Done;

    async fn run(self, gateway: &Gateway) -> Result<Done> {
        let prefix = &self.prefix;
        gateway.require(Kind::Route, prefix).await?;
        gateway
            .settings
            .edit(|editor| editor.extend_list(&["routes"], "enabled", slice::from_ref(prefix)))
            .await?;
        Ok(Done(format!("{} is open to anyone who can reach the gateway.", url_of(prefix, gateway))))
    }
}

#[derive(Args, Serialize, Deserialize)]
pub struct Disable {
    pub prefix: String,
}

impl Operation for Disable {
    const METHOD: &'static str = "route.disable";
    type Reply = Done;

    async fn run(self, gateway: &Gateway) -> Result<Done> {
        let prefix = &self.prefix;
        if !gateway.settings.get().routes.enabled.contains(prefix) {
            gateway.require(Kind::Route, prefix).await?;
        }
        gateway
            .settings
            .edit(|editor| {
                editor.remove_items(&["routes"], "enabled", |enabled| enabled == prefix);
                Ok(Done(format!("Disabled the route {prefix}.")))
            })
            .await
    }
}
