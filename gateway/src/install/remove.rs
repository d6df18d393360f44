//! Takes a plugin away, with all that must not pass to the next one of its name.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::Installer;
use crate::{
    error::{Error, IoContext, Result},
    host::Plugin,
    package::Kind,
};

impl Installer<'_> {
    /// Its data, its storage and its own settings stay, unless they are to be `purged`.
    pub async fn remove(&self, name: &str, purged: bool) -> Result<()> {
        let (_alone, home, registry) = (self.lock().await?, self.settings.home(), self.host.registry());
        let (path, scopes) = match self.host.plugin(name).await {
            Ok(plugin) => (plugin.status().path, self.scope_names(&plugin)),
            Err(_) if self.has_leftovers(name) => (None, Vec::new()),
            Err(error) => return Err(error),
        };
        let is_named_in_config = self
            .settings
            .get()
            .plugins
            .get(name)
            .is_some_and(|entry| entry.path.is_some() || entry.python_package.is_some());
        // A linked folder on the way may lead out of the home.
        let plugins = home.plugins().canonicalize().unwrap_or_else(|_| home.plugins());
        let is_in_home = |path: &Path| {
            let folder = path.file_name().and(path.parent()).and_then(|folder| folder.canonicalize().ok());
            folder.is_some_and(|folder| folder.starts_with(&plugins))
        };
        if let Some(path) = path.as_ref().filter(|path| !is_named_in_config && !is_in_home(path)) {
            return Err(Error::invalid(format!(
                "{} is outside the home, so it is not the gateway's to delete; run `gateway plugin disable {name}`",
                path.display()
            )));
        }
        self.settings.edit(|editor| {
            // A scope that stayed would narrow the next policy to take the name.
            scopes.iter().for_each(|scope| _ = editor.remove(&["policy_scope"], scope));
            editor.remove_items(&["routes"], "enabled", |prefix| {
                registry.owner(Kind::Route, prefix) == Some(name)
            });
            // Its own settings are worth keeping. What it was granted must not pass to a namesake.
            if purged || editor.get(&["plugins", name, "config"]).is_none() {
                editor.remove(&["plugins"], name);
                return Ok(());
            }
            editor.keep_only(&["plugins", name], "config")
        })?;
        path.iter().filter(|path| is_in_home(path)).try_for_each(|path| delete(path))?;
        self.host.forget(name).await?;
        self.host.sync().await;
        if purged {
            self.store.purge_storage(name).await?;
            self.data_folder(name).iter().try_for_each(|data| delete(data))?;
        }
        Ok(())
    }

    /// Whether a plugin that is gone still has settings or data.
    pub fn has_leftovers(&self, name: &str) -> bool {
        self.settings.get().plugins.contains_key(name) || self.data_folder(name).is_some()
    }

    /// The names under which the plugin's policies may be scoped.
    fn scope_names(&self, plugin: &Plugin) -> Vec<String> {
        let (registry, mut names) = (self.host.registry(), Vec::new());
        for policy in plugin.status().offers.into_iter().filter(|offer| offer.kind == Kind::Policy) {
            names.push(format!("{}:{}", plugin.name, policy.name));
            names.extend(registry.owns(plugin, Kind::Policy, &policy.name).then_some(policy.name));
        }
        names
    }

    /// A name such as `..` has none, whatever the config calls a plugin.
    fn data_folder(&self, name: &str) -> Option<PathBuf> {
        let folder = self.settings.home().data(name);
        (folder.file_name() == Some(name.as_ref()) && folder.exists()).then_some(folder)
    }
}

/// A link is deleted, and not what it leads to.
pub(super) fn delete(path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        _ => fs::remove_file(path),
    }
    .cannot("delete", path)
}
