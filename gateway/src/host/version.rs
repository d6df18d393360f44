//! One version of a plugin: its snapshot and settings, checked and ready to start any number of times.

use std::sync::Arc;

use gateway_protocol::messages::Object;

use super::Services;
use crate::{
    config::{Config, Limits, PluginSettings, Runtimes},
    error::{Error, Result},
    package::{Language, Manifest, Snapshot, Source, Start, fill_config, typescript},
};

/// Everything that a version is made from. When it changes, the plugin is reloaded.
#[derive(Debug, Clone, PartialEq)]
pub struct Recipe {
    pub source: Source,
    fingerprint: u64,
    pub settings: PluginSettings,
    variables: Result<()>,
    pub runtimes: Runtimes,
    pub limits: Limits,
}

impl Recipe {
    pub fn new(source: Source, config: &Config) -> Self {
        let settings = config.plugins.get(&source.name).cloned().unwrap_or_default();
        Self {
            fingerprint: source.fingerprint(config.limits.package_files.get()),
            // These are read at each call, so changing them needs no new process.
            settings: PluginSettings { enabled: None, timeout: None, on_error: None, ..settings },
            variables: config.require_variables("plugins", &source.name),
            runtimes: config.runtimes.clone(),
            limits: config.limits.clone(),
            source,
        }
    }
}

pub struct Version {
    pub recipe: Arc<Recipe>,
    pub snapshot: Snapshot,
    pub manifest: Manifest,
    pub config: Object,
}

impl Version {
    /// An error here is the plugin's rejection: nothing but a change can mend it.
    pub async fn prepare(recipe: Arc<Recipe>, services: &Services) -> Result<Self> {
        let shelf = services.scratch.snapshots();
        let check = move || {
            recipe.source.check_name()?;
            recipe.variables.clone()?;
            let snapshot = Snapshot::take(&recipe.source, &shelf, &recipe.limits)?;
            let manifest = Manifest::read(&snapshot.source)?;
            if let Start::Entry { file, .. } = manifest.start()?
                && !snapshot.folder.join(file).is_file()
            {
                return Err(Error::invalid(format!("its entry `{}` is not in its folder", file.display())));
            }
            let table = format!("plugins.{}", recipe.source.name);
            let config = fill_config(&manifest.config, &recipe.settings.config, &table)?;
            Ok(Self { recipe, snapshot, manifest, config })
        };
        let version = tokio::task::spawn_blocking(check).await.map_err(Error::internal)??;
        if matches!(version.manifest.start()?, Start::Entry { language, .. } if language != Language::Python)
            && version.snapshot.files.iter().any(|file| Language::of(file) == Some(Language::TypeScript))
        {
            typescript::compile_apart(&version.snapshot.folder).await?;
        }
        Ok(version)
    }
}
