//! The plugins that an agent installs. Each is PUBLIC, offers only tools, has no permissions, and runs
//! only where the sandbox is enforced.

use std::{
    fs,
    path::{Path, PathBuf},
};

use gateway_protocol::messages::Classification;
use tempfile::TempDir;

use super::workspace::Workspace;
use crate::{
    config::Trust,
    dispatch::{Caller, Dispatcher},
    error::{Code, Error, IoContext, Result},
    host::{Origin, Release},
    install::{Candidate, Fetched, Installer, Progress},
    package::{Kind, Permissions, Provide, full_tool_name},
    text::clip,
};

const MAX_ENTRIES: usize = 200;
/// Of one agent. Each is a process.
const MAX_PLUGINS: usize = 32;

pub struct OwnPlugins<'a> {
    agent: &'a str,
    caller: &'a Caller,
    workspace: Workspace<'a>,
    installer: Installer<'a>,
    staging: TempDir,
}

impl<'a> OwnPlugins<'a> {
    pub fn of(caller: &'a Caller, dispatcher: &'a Dispatcher) -> Result<Self> {
        let Dispatcher { host, settings, store, .. } = dispatcher;
        let workspace = Workspace::of(caller, store)?;
        let installer = Installer { host, settings, store };
        Ok(Self { agent: workspace.agent(), caller, workspace, installer, staging: host.temporary()? })
    }

    pub async fn scan(&self, path: &str) -> Result<Candidate> {
        let origin = Origin { source: path.into(), ..Origin::default() };
        let mut candidate = self
            .installer
            .scan(Fetched { path: self.copy_out(path).await?, origin }, self.staging.path())
            .await?;
        candidate.release.agent = Some(self.agent.into());
        Ok(candidate)
    }

    /// What a person must approve of the plugin at `path`, whatever `auto_approve` says.
    pub async fn concern(&self, path: &str) -> Option<String> {
        let candidate = self.scan(path).await.ok()?;
        // Nobody need be asked about what is refused anyway.
        concern_about(&candidate).filter(|_| self.check_bounds(&candidate).is_ok())
    }

    pub async fn install(&self, path: &str, expected_name: Option<&str>) -> Result<String> {
        let mut candidate = self.scan(path).await?;
        let name = &candidate.name().to_owned();
        if let Some(expected) = expected_name.filter(|expected| expected != name) {
            return Err(Error::invalid(format!(
                "that plugin is called `{name}`, and not `{}`",
                clip(expected, 60)
            )));
        }
        self.check_bounds(&candidate)?;
        if concern_about(&candidate).is_some_and(|concern| self.caller.approved.as_ref() != Some(&concern)) {
            return Err(Error::invalid(
                "its endpoints or packages are not those that were approved; try again",
            ));
        }
        self.check_name(&candidate).await?;
        // It is the agent's own code, so the end of its stderr is the agent's to read.
        let mendable = |error: Error| match error.code {
            Code::InvalidArgs => error,
            _ => Error::invalid(error),
        };
        self.installer.try_out(&mut candidate, &Progress::hidden()).await.map_err(mendable)?;
        let tools = tools_of(&candidate)?;
        self.installer.install(&mut candidate).await.map_err(mendable)?;
        self.installer.host.sync().await;
        self.installer.host.outcome(name).await.map_err(mendable)?;
        self.regrant(name, candidate.replaces.as_ref().map(|old| &old.release), &tools)?;
        Ok(format!("Installed {name}. From your next step you can use: {}.", tools.join(", ")))
    }

    pub async fn remove(&self, name: &str) -> Result<String> {
        self.regrant(name, Some(&self.own(name)?), &[])?;
        self.installer.remove(name, true).await.map(|()| format!("Removed {name}."))
    }

    /// The record of a plugin that this agent installed.
    pub fn own(&self, name: &str) -> Result<Release> {
        let absent = || Error::not_found(format!("there is no plugin `{}`", clip(name, 60)));
        let release = self.installer.installed(name)?.ok_or_else(absent)?.release;
        match release.agent.as_deref() == Some(self.agent) {
            true => Ok(release),
            false => Err(Error::invalid(format!(
                "you did not install `{name}`, so you cannot replace or remove it"
            ))),
        }
    }

    fn check_bounds(&self, candidate: &Candidate) -> Result<()> {
        let manifest = &candidate.manifest;
        let fault = if !self.installer.host.confines_commands() {
            "this system cannot enforce the sandbox, and an agent's plugin runs nowhere else"
        } else if self.caller.taint() > Classification::Public {
            "its files are classified, and an agent's plugin is PUBLIC"
        } else if manifest.classification != Classification::Public || manifest.trust == Trust::Trusted {
            "an agent's plugin is PUBLIC and sandboxed; take `classification` and `trust` out of its manifest"
        } else if manifest.permissions != Permissions::default() {
            "an agent's plugin has no `permissions`; take them out of its manifest"
        } else {
            return Ok(());
        };
        Err(Error::invalid(fault))
    }

    /// A name brings the settings, grants and data that the operator once gave it.
    async fn check_name(&self, candidate: &Candidate) -> Result<()> {
        let (name, Installer { host, settings, .. }) = (candidate.name(), self.installer);
        if candidate.replaces.is_some() {
            return self.own(name).map(drop);
        }
        if self.installer.has_leftovers(name) || host.plugin(name).await.is_ok() {
            return Err(Error::invalid(format!(
                "the name `{name}` has been used by the operator; choose another"
            )));
        }
        let is_own = |name: &str| {
            Release::governing(settings.home(), name, "")
                .is_ok_and(|it| it.is_some_and(|it| it.agent.as_deref() == Some(self.agent)))
        };
        match host.plugins().await.iter().filter(|plugin| is_own(&plugin.name)).count() {
            MAX_PLUGINS.. => {
                Err(Error::invalid(format!("you have {MAX_PLUGINS} plugins already; remove one")))
            }
            _ => Ok(()),
        }
    }

    fn regrant(&self, plugin: &str, old: Option<&Release>, tools: &[String]) -> Result<()> {
        let held = old.iter().flat_map(|old| old.offers.iter().flatten());
        let held: Vec<_> =
            held.filter_map(|offer| Some(full_tool_name(plugin, offer.strip_prefix("tool:")?))).collect();
        self.installer.settings.edit(|editor| {
            let table = ["agents", self.agent];
            editor.remove_items(&table, "tools", |grant| {
                held.iter().any(|it| it == grant && !tools.contains(it))
            });
            editor.extend_list(&table, "tools", tools)
        })
    }

    /// Reads it as the file tools would, so that no link leads out and the files' levels count.
    async fn copy_out(&self, path: &str) -> Result<PathBuf> {
        let name = Path::new(path)
            .file_name()
            .ok_or_else(|| Error::invalid("name the plugin's own file or folder"))?;
        let root = self.staging.path().join(name);
        let is_folder = self.workspace.list(path).await.is_ok();
        let (mut pending, mut entries) = (vec![(path.to_owned(), root.clone(), is_folder)], 0);
        while let Some((from, to, is_folder)) = pending.pop() {
            if !is_folder {
                fs::write(&to, self.workspace.read(&from).await?).cannot("write", &to)?;
                continue;
            }
            fs::create_dir(&to).cannot("create", &to)?;
            for entry in self.workspace.list(&from).await? {
                pending.push((
                    format!("{from}/{entry}"),
                    to.join(entry.trim_end_matches('/')),
                    entry.ends_with('/'),
                ));
                entries += 1;
            }
            if entries > MAX_ENTRIES {
                return Err(Error::new(
                    Code::TooLarge,
                    format!("your plugin may hold up to {MAX_ENTRIES} files and folders"),
                ));
            }
        }
        Ok(root)
    }
}

/// Each is a way for data to leave.
fn concern_about(candidate: &Candidate) -> Option<String> {
    let wishes = Vec::from_iter(candidate.release.rights.iter().map(String::as_str)).join(", and to ");
    (!wishes.is_empty()).then(|| format!("plugin `{}` asks to {wishes}", candidate.name()))
}

/// By their full names.
fn tools_of(candidate: &Candidate) -> Result<Vec<String>> {
    let unknown =
        || Error::invalid("it did not start with no network, which it must; connect only inside its tools");
    let offers = candidate.release.offers.as_ref().ok_or_else(unknown)?.iter();
    let tools = offers.map(|offer| match Provide::try_from(offer.clone()) {
        Ok(Provide { kind: Kind::Tool, name }) => Ok(full_tool_name(candidate.name(), &name)),
        _ => {
            Err(Error::invalid(format!("an agent's plugin may offer only tools, and this one has `{offer}`")))
        }
    });
    let tools: Vec<_> = tools.collect::<Result<_>>()?;
    if tools.is_empty() { Err(Error::invalid("it offers no tool")) } else { Ok(tools) }
}
