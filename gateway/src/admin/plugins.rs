use std::{
    fs, io,
    path::{Path, PathBuf},
};

use clap::Args;
use serde::{Deserialize, Serialize};

use super::{Done, Gateway, Operation};
use crate::{
    config::{Home, Trust},
    error::{Error, IoContext, Result},
    host::{Enforced, LogLine, Plugin, Rights, State},
    package::{Kind, scan::Report},
};

#[derive(Debug, Serialize, Deserialize)]
pub struct PluginView {
    pub name: String,
    pub version: Option<String>,
    pub state: State,
    pub pid: Option<i32>,
    pub restarts: u32,
    pub trust: Trust,
    pub provides: Vec<String>,
    pub description: String,
    pub path: Option<String>,
    pub hash: Option<String>,
    /// Why it is not running, or why its files on disk are not what runs.
    pub error: Option<String>,
    pub last_exit: Option<String>,
    pub warnings: Vec<String>,
    /// By its manifest.
    pub asked: Rights,
    /// With the operator's grants.
    pub granted: Rights,
    /// Absent while no version of it has run.
    pub enforced: Option<Enforced>,
    pub scan: Option<Report>,
}

fn view(plugin: &Plugin, gateway: &Gateway) -> PluginView {
    let (status, registry) = (plugin.status(), gateway.host.registry());
    let promised = status.manifest.provides.clone().filter(|_| status.state != State::Running);
    let last_exit = status.last_exit.map(|exit| exit.to_string());
    let outage = last_exit.clone().filter(|_| matches!(status.state, State::Backoff | State::Starting));
    let settings = gateway.settings.get().plugins.get(&plugin.name).cloned().unwrap_or_default();
    let configured = Rights::granted(&status.manifest, &settings, gateway.settings.home());
    // The version that runs may be an older one, but its level is always the config's.
    let (running, enforced) = status.granted.unzip();
    let granted = Rights { classification: configured.classification, ..running.unwrap_or(configured) };
    PluginView {
        asked: Rights::asked(&status.manifest),
        name: plugin.name.clone(),
        version: status.manifest.version,
        state: status.state,
        pid: status.pid,
        restarts: status.restarts,
        trust: granted.trust,
        provides: promised.unwrap_or(status.offers).iter().map(ToString::to_string).collect(),
        description: status.manifest.description,
        path: status.path.map(|path| path.display().to_string()),
        hash: status.hash,
        error: status.error.map(|error| error.to_string()).or(outage),
        last_exit,
        warnings: [status.warnings, registry.conflicts(&plugin.name)].concat(),
        granted,
        enforced,
        scan: status.scan,
    }
}

#[derive(Args, Serialize, Deserialize)]
pub struct List {}

impl Operation for List {
    const METHOD: &'static str = "plugin.list";
    type Reply = Vec<PluginView>;

    async fn run(self, gateway: &Gateway) -> Result<Self::Reply> {
        Ok(gateway.host.plugins().await.iter().map(|plugin| view(plugin, gateway)).collect())
    }
}

#[derive(Args, Serialize, Deserialize)]
pub struct Info {
    pub name: String,
}

impl Operation for Info {
    const METHOD: &'static str = "plugin.info";
    type Reply = PluginView;

    async fn run(self, gateway: &Gateway) -> Result<PluginView> {
        Ok(view(&*gateway.host.plugin(&self.name).await?, gateway))
    }
}

#[derive(Args, Serialize, Deserialize)]
pub struct Logs {
    name: String,
    /// How many of the latest lines to show
    #[arg(short = 'n', long, default_value_t = 200)]
    lines: usize,
}

impl Operation for Logs {
    const METHOD: &'static str = "plugin.logs";
    type Reply = Vec<LogLine>;

    async fn run(self, gateway: &Gateway) -> Result<Self::Reply> {
        Ok(gateway.host.plugin(&self.name).await?.log.lines(self.lines))
    }
}

#[derive(Args, Serialize, Deserialize)]
pub struct Enable {
    name: String,
}

impl Operation for Enable {
    const METHOD: &'static str = "plugin.enable";
    type Reply = Done;

    async fn run(self, gateway: &Gateway) -> Result<Done> {
        let name = &self.name;
        switch(name, true, gateway).await.map(|()| Done(format!("Enabled {name}.")))
    }
}

#[derive(Args, Serialize, Deserialize)]
pub struct Disable {
    name: String,
}

impl Operation for Disable {
    const METHOD: &'static str = "plugin.disable";
    type Reply = Done;

    async fn run(self, gateway: &Gateway) -> Result<Done> {
        let name = &self.name;
        switch(name, false, gateway)
            .await
            .map(|()| Done(format!("Disabled {name}. Any guards it has are lifted.")))
    }
}

async fn switch(name: &str, enabled: bool, gateway: &Gateway) -> Result<()> {
    gateway.host.plugin(name).await?;
    gateway.settings.edit(|editor| editor.set(&["plugins", name], "enabled", enabled))?;
    gateway.host.sync().await;
    if enabled {
        gateway
            .host
            .outcome(name)
            .await
            .map_err(|error| error.within(format!("`{name}` is enabled, but does not run")))?;
    }
    Ok(())
}

#[derive(Args, Serialize, Deserialize)]
pub struct Reload {
    name: String,
}

impl Operation for Reload {
    const METHOD: &'static str = "plugin.reload";
    type Reply = Done;

    async fn run(self, gateway: &Gateway) -> Result<Done> {
        let name = &self.name;
        if gateway.host.plugin(name).await?.state() == State::Disabled {
            return Err(Error::invalid(format!("`{name}` is disabled; run `gateway plugin enable {name}`")));
        }
        gateway.host.start().await;
        gateway.host.reload(name).await.map_err(|error| error.within(format!("plugin `{name}`")))?;
        Ok(Done(format!("Reloaded {name}.")))
    }
}

#[derive(Args, Serialize, Deserialize)]
pub struct Remove {
    name: String,
    /// Delete its data folder, its storage and its settings too
    #[arg(long)]
    purge: bool,
}

impl Operation for Remove {
    const METHOD: &'static str = "plugin.remove";
    type Reply = Done;

    async fn run(self, gateway: &Gateway) -> Result<Done> {
        let (name, home) = (self.name.as_str(), gateway.settings.home());
        let registry = gateway.host.registry();
        let is_its_route = |prefix: &str| registry.owner(Kind::Route, prefix) == Some(name);
        let (path, scopes) = match gateway.host.plugin(name).await {
            Ok(plugin) => (plugin.status().path, scope_names(&plugin, gateway)),
            Err(_) if has_leftovers(name, gateway) => (None, Vec::new()),
            Err(error) => return Err(error),
        };
        let is_named_by_path =
            gateway.settings.get().plugins.get(name).is_some_and(|entry| entry.path.is_some());
        // A linked folder on the way may lead out of the home.
        let plugins = home.plugins().canonicalize().unwrap_or_else(|_| home.plugins());
        let is_in_home = |path: &Path| {
            let folder = path.file_name().and(path.parent()).and_then(|folder| folder.canonicalize().ok());
            folder.is_some_and(|folder| folder.starts_with(&plugins))
        };
        if let Some(path) = path.as_ref().filter(|path| !is_named_by_path && !is_in_home(path)) {
            return Err(Error::invalid(format!(
                "{} is outside the home, so it is not the gateway's to delete; run `gateway plugin disable {name}`",
                path.display()
            )));
        }
        gateway.settings.edit(|editor| {
            // A scope that stayed would narrow the next policy to take the name.
            scopes.iter().for_each(|scope| _ = editor.remove(&["policy_scope"], scope));
            editor.remove_items(&["routes"], "enabled", is_its_route);
            // Its own settings are worth keeping. What it was granted must not pass to a namesake.
            if self.purge || editor.get(&["plugins", name, "config"]).is_none() {
                editor.remove(&["plugins"], name);
            } else {
                editor.keep_only(&["plugins", name], "config")?;
            }
            Ok(())
        })?;
        if let Some(path) = path.filter(|path| is_in_home(path)) {
            delete(&path)?;
        }
        gateway.host.forget(name).await?;
        gateway.host.sync().await;
        if self.purge {
            gateway.store.purge_storage(name).await?;
            data_folder(name, home).iter().try_for_each(|data| delete(data))?;
            return Ok(Done(format!("Removed {name} and its data.")));
        }
        Ok(Done(format!("Removed {name}. Any data it has stays in {}.", home.data(name).display())))
    }
}

/// The names under which the plugin's policies may be scoped.
fn scope_names(plugin: &Plugin, gateway: &Gateway) -> Vec<String> {
    let (registry, mut names) = (gateway.host.registry(), Vec::new());
    for policy in plugin.status().offers.into_iter().filter(|offer| offer.kind == Kind::Policy) {
        names.push(format!("{}:{}", plugin.name, policy.name));
        names.extend(registry.owns(plugin, Kind::Policy, &policy.name).then_some(policy.name));
    }
    names
}

/// Whether a plugin that is gone still has settings or data.
fn has_leftovers(name: &str, gateway: &Gateway) -> bool {
    gateway.settings.get().plugins.contains_key(name) || data_folder(name, gateway.settings.home()).is_some()
}

/// A name such as `..` has none, whatever the config calls a plugin.
fn data_folder(name: &str, home: &Home) -> Option<PathBuf> {
    let folder = home.data(name);
    (folder.file_name() == Some(name.as_ref()) && folder.exists()).then_some(folder)
}

/// A link is deleted, and not what it leads to.
fn delete(path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        _ => fs::remove_file(path),
    }
    .cannot("delete", path)
}
