//! One version of a plugin: its snapshot and settings, checked and ready to start any number of times.

use std::{path::PathBuf, sync::Arc};

use gateway_protocol::messages::{ConfigField, Object};
use tempfile::TempPath;

use super::{
    Services, deno,
    dependencies::{Dependencies, Environment},
    interpreters::Runtime,
    launch, python_package,
    reach::{Protected, Reach},
    registry::Exposure,
    release::Release,
    rights::{Enforced, Rights},
    trial::{Latitude, Trial},
};
use crate::{
    config::{Config, Home, Limits, PluginSettings, Runtimes, Sandbox, ScanMode, Trust, Unenforced},
    error::{Error, Result},
    package::{
        Language, Manifest, Provide, Snapshot, Source, Start, fill_config,
        scan::{Declared, Report, apart::scan_apart},
        typescript,
    },
    sandbox,
};

/// Everything that a version is made from. When it changes, the plugin is reloaded.
#[derive(Debug, Clone, PartialEq)]
pub struct Recipe {
    pub source: Source,
    fingerprint: u64,
    pub settings: PluginSettings,
    variables: Result<()>,
    pub runtimes: Runtimes,
    sandbox: Sandbox,
    pub limits: Limits,
    trial: Option<Trial>,
}

impl Recipe {
    pub fn new(source: Source, config: &Config) -> Self {
        let settings = config.plugins.get(&source.name).cloned().unwrap_or_default();
        Self {
            fingerprint: source.fingerprint(config.limits.package_files.get()),
            // These are read at each call, so changing them needs no new process.
            settings: PluginSettings {
                enabled: None,
                classification: None,
                timeout: None,
                on_error: None,
                ..settings
            },
            variables: config.require_variables("plugins", &source.name),
            runtimes: config.runtimes.clone(),
            sandbox: config.sandbox.clone(),
            limits: config.limits.clone(),
            trial: None,
            source,
        }
    }

    /// The installer has judged the scan already, and may lack the server's variables.
    pub fn for_trial(source: Source, config: &Config, trial: Trial) -> Self {
        let usual = Self::new(source, config);
        let settings = match trial.latitude {
            Latitude::None => PluginSettings {
                config: usual.settings.config,
                memory: usual.settings.memory,
                ..Default::default()
            },
            Latitude::Granted => usual.settings,
        };
        Self { settings, variables: Ok(()), trial: Some(trial), ..usual }
    }

    /// The plugin's one writable folder.
    pub fn data(&self, home: &Home) -> PathBuf {
        self.trial.as_ref().map_or_else(|| home.data(&self.source.name), |trial| trial.data.clone())
    }

    /// Whether a version made from `earlier` has a right that the operator has since taken away.
    pub fn revokes(&self, earlier: &Self) -> bool {
        let was_unconfined =
            earlier.sandbox.unenforced == Unenforced::Allow && sandbox::landlock_abi().is_none();
        self.settings.revokes(&earlier.settings)
            || (was_unconfined && self.sandbox.unenforced == Unenforced::Refuse)
    }
}

pub struct Version {
    pub recipe: Arc<Recipe>,
    pub snapshot: Snapshot,
    pub manifest: Manifest,
    pub config: Object,
    /// Set if it was installed, and not placed by hand.
    pub release: Option<Release>,
    pub rights: Rights,
    pub enforced: Enforced,
    pub reach: Reach,
    /// Set if the operator has certificates of their own.
    pub certificates: Option<TempPath>,
    /// Set if it has dependencies.
    pub environment: Option<Environment>,
    /// Set if it runs on Deno instead of Node.
    pub deno: Option<PathBuf>,
    pub scan: Report,
    pub warnings: Vec<String>,
}

/// Why a version cannot run, and what could be read of it all the same.
pub struct Rejection {
    pub error: Error,
    pub manifest: Option<Box<Manifest>>,
    pub promised: Vec<Provide>,
}

impl Version {
    /// Nothing but a change can mend a rejection.
    pub async fn prepare(recipe: Arc<Recipe>, services: Arc<Services>) -> Result<Self, Rejection> {
        let source = recipe.source.clone();
        let error = match Self::build(recipe, services).await {
            Ok(version) => return Ok(version),
            Err(error) => error,
        };
        let read = tokio::task::spawn_blocking(move || {
            (Manifest::read(&source).ok().map(Box::new), Manifest::promises(&source))
        });
        let (manifest, promised) = read.await.unwrap_or_default();
        Err(Rejection { error, manifest, promised })
    }

    pub fn exposure(&self) -> Exposure {
        let is_trusted = self.rights.trust == Trust::Trusted;
        let can_leak = !is_trusted && self.rights.has_network();
        Exposure { classification: self.manifest.classification, can_leak, is_trusted }
    }

    /// Fails for a finding that is `danger` by itself, unless the operator only wants a warning.
    pub fn heed(&self, report: &Report) -> Result<Option<String>> {
        let (Some(finding), name) = (report.gravest(), &self.recipe.source.name) else { return Ok(None) };
        let found = format!("the scanner found {} in {finding}", finding.category);
        match self.recipe.settings.scan {
            _ if self.recipe.trial.is_some() => Ok(None),
            _ if self.release.as_ref().is_some_and(|release| release.is_forced) => Ok(Some(found)),
            ScanMode::Warn => Ok(Some(found)),
            ScanMode::Enforce => Err(Error::invalid(format!(
                r#"{found}. If this is your own code, set `scan = "warn"` under [plugins.{name}]"#
            ))),
        }
    }

    async fn build(recipe: Arc<Recipe>, services: Arc<Services>) -> Result<Self> {
        let shared = services.clone();
        let mut version = tokio::task::spawn_blocking(move || Self::check(recipe, &shared))
            .await
            .map_err(Error::internal)??;
        if let Some(package) = &version.recipe.settings.python_package {
            version
                .rights
                .read
                .extend(python_package::editable_folder(package, &version.recipe, &services).await?);
            version.warnings.push(format!("the package `{package}` is not scanned or snapshotted"));
        }
        if version.enforced.sandbox {
            version.reach = version.work_out_reach(&services).await?;
            version.warnings.append(&mut version.reach.warnings);
        }
        if version.recipe.trial.is_none() {
            version.scan =
                scan_apart(&version.snapshot, Declared::by(&version.manifest, &version.recipe.settings))
                    .await;
            version.warnings.extend(version.heed(&version.scan)?);
        }
        if matches!(version.manifest.start()?, Start::Entry { language, .. } if language != Language::Python)
            && version.snapshot.files.iter().any(|file| Language::of(file) == Some(Language::TypeScript))
        {
            typescript::compile_apart(&version.snapshot.folder).await?;
        }
        if let Some(dependencies) = Dependencies::of(&version.snapshot.source, &version.manifest)? {
            version.environment = Some(dependencies.provide(&version, &services).await?);
            version.warnings.push(dependencies.warning());
        }
        Ok(version)
    }

    async fn work_out_reach(&self, services: &Services) -> Result<Reach> {
        let (home, Recipe { source, runtimes, .. }) = (services.settings.home(), &*self.recipe);
        let mut interpreters = Vec::new();
        // Finding them takes a moment, and only a write could harm them.
        for runtime in [Runtime::Python, Runtime::Node].into_iter().filter(|_| !self.rights.write.is_empty())
        {
            interpreters.extend(services.interpreters.find(runtime, runtimes, home).await);
        }
        interpreters.extend(self.deno.clone());
        let protected = Protected::new(source, &interpreters, home, &services.settings.get())?;
        Reach::of(&self.rights, &self.manifest.permissions, self.recipe.data(home), &protected)
    }

    fn check(recipe: Arc<Recipe>, services: &Services) -> Result<Self> {
        let Recipe { source, settings, sandbox, limits, .. } = &*recipe;
        let (home, shelf) = (services.settings.home(), services.scratch.snapshots());
        source.check_name()?;
        recipe.variables.clone()?;
        let snapshot = Snapshot::take(source, &shelf, limits)?;
        let release = match recipe.trial {
            Some(_) => None,
            None => Release::governing(home, &source.name, &snapshot.hash)?,
        };
        let release = release.map(|release| release.applied_to(&source.name, &snapshot.hash)).transpose()?;
        let mut manifest = Manifest::read(&snapshot.source)?;
        if recipe.trial.as_ref().is_some_and(|trial| trial.latitude == Latitude::None) {
            (manifest.permissions, manifest.trust) = Default::default();
            manifest.declared_endpoints.clear();
        }
        if recipe.trial.is_some() {
            // A missing setting must not hide what it offers.
            manifest
                .config
                .iter_mut()
                .filter(|field| field.required && field.default.is_none())
                .for_each(stand_in_for);
        }
        if let Start::Entry { file, .. } = manifest.start()?
            && !snapshot.folder.join(file).is_file()
        {
            return Err(Error::invalid(format!("its entry `{}` is not in its folder", file.display())));
        }
        let deno = match manifest.start()? {
            Start::Entry { file, language } if language != Language::Python => {
                deno::needed_by(&snapshot, file, &recipe.runtimes, home)?
            }
            _ => None,
        };
        let config = fill_config(&manifest.config, &settings.config, &format!("plugins.{}", source.name))?;

        let rights = Rights::granted(&manifest, settings, home);
        let enforced = Enforced::on(&rights, settings, sandbox)?;
        if !enforced.sandbox && release.as_ref().is_some_and(|release| release.agent.is_some()) {
            return Err(Error::invalid(
                "an agent installed it, so it runs only where the sandbox is enforced",
            ));
        }
        let mut warnings = manifest.warnings.clone();
        warnings.extend(Rights::trust_warning(&manifest, settings, &source.name));
        if rights.trust == Trust::Sandboxed && !enforced.sandbox {
            warnings.push(
                "it runs unconfined, as this system has no Landlock and `sandbox.unenforced` allows that"
                    .into(),
            );
        }
        let bundle = |ca_file| launch::certificate_bundle(&home.resolve(ca_file), &shelf);
        let certificates = sandbox.ca_file.as_deref().map(bundle).transpose()?;
        Ok(Self {
            recipe,
            snapshot,
            manifest,
            config,
            release,
            rights,
            enforced,
            reach: Reach::default(),
            certificates,
            environment: None,
            deno,
            scan: Report::default(),
            warnings,
        })
    }
}

fn stand_in_for(field: &mut ConfigField) {
    let first = field.options.first().map(|option| option.get("value").unwrap_or(option).clone());
    field.default = Some(first.unwrap_or("not-set-yet".into()));
}
