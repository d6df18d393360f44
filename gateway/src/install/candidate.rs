//! A plugin that has been staged, scanned and tried, and now waits for consent.

use std::{collections::BTreeSet, path::Path};

use super::{Fetched, Installed, Installer, Progress};
use crate::{
    config::{Config, Limits},
    error::{Error, IoContext, Result},
    host::{Dependencies, Latitude, Release, Rights, Tried},
    package::{
        Manifest, Provide, Snapshot, Source, fill_config,
        scan::{Declared, Report, Verdict, apart::scan_apart},
    },
};

pub struct Candidate {
    pub staged: Snapshot,
    pub manifest: Manifest,
    pub scan: Report,
    /// Its record, once it is installed.
    pub release: Release,
    pub replaces: Option<Installed>,
    pub warnings: Vec<String>,
    /// Why its handshake failed without the rights that it asks for. It must pass once it has them.
    pub(super) unproven: Option<Error>,
}

/// Copies the plugin at `path`, under the name that its manifest gives it.
fn stage(path: &Path, shelf: &Path, limits: &Limits) -> Result<(Snapshot, Manifest)> {
    path.metadata().cannot("read", path)?;
    let found = Source::at(path).ok_or_else(|| {
        Error::invalid("that is no plugin: it takes a .py, .js, .mjs or .ts file, or a folder with manifest.json or mod.ts")
    })?;
    let source = Source { name: Manifest::name_in(&found)?.unwrap_or(found.name), path: found.path };
    source.check_name()?;
    let staged = Snapshot::take_renamed(&source, shelf, limits)?;
    Manifest::read(&staged.source).map(|manifest| (staged, manifest))
}

impl Installer<'_> {
    /// Stages and scans. The result is fit for [`Installer::try_out`], and for nothing before that.
    pub async fn scan(&self, Fetched { path, origin }: Fetched, shelf: &Path) -> Result<Candidate> {
        let config = self.settings.get();
        let (shelf, limits) = (shelf.to_owned(), config.limits.clone());
        let staging = tokio::task::spawn_blocking(move || stage(&path, &shelf, &limits));
        let (staged, manifest) = staging.await.map_err(Error::internal)??;
        let grants = config.plugins.get(&staged.source.name).cloned().unwrap_or_default();
        let mut rights = Rights::asked(&manifest).phrases();
        rights.extend(Dependencies::of(&staged.source, &manifest)?.iter().flat_map(Dependencies::phrases));
        let release = Release {
            version: manifest.version.clone(),
            hash: staged.hash.clone(),
            origin,
            rights,
            ..Release::default()
        };
        Ok(Candidate {
            scan: scan_apart(&staged, Declared::by(&manifest, &grants)).await,
            replaces: self.installed(&staged.source.name)?,
            warnings: Vec::new(),
            unproven: None,
            staged,
            manifest,
            release,
        })
    }

    /// Fetches its dependencies, and has its handshake in the sandbox with none of what it asks for.
    pub async fn try_out(&self, candidate: &mut Candidate, progress: &Progress) -> Result<()> {
        candidate.refuse_danger()?;
        progress.step("Fetching its dependencies and trying it in the sandbox");
        match self.host.try_out(&candidate.staged.source, Latitude::None).await? {
            Ok(tried) => candidate.learn(tried),
            Err(cause) if candidate.may_lack_something(&self.settings.get()) => {
                candidate.release.offers = candidate.manifest.provides.as_deref().map(names_of);
                candidate.unproven = Some(cause);
                Ok(())
            }
            Err(cause) => Err(cause.within("it failed its trial")),
        }
    }

    /// After consent, a plugin that could not start with nothing gets its trial with what it asked for.
    pub(super) async fn prove(&self, candidate: &mut Candidate) -> Result<()> {
        if candidate.unproven.take().is_none() {
            return Ok(());
        }
        match self.host.try_out(&candidate.staged.source, Latitude::Granted).await? {
            Ok(tried) => candidate.learn(tried),
            // A version that works must not give way to one that is not known to.
            Err(_)
                if candidate.replaces.is_none() && candidate.unconfigured(&self.settings.get()).is_some() =>
            {
                Ok(())
            }
            Err(cause) => Err(cause.within("it failed its trial")),
        }
    }
}

impl Candidate {
    pub fn name(&self) -> &str {
        &self.staged.source.name
    }

    /// What the operator must still set before it can start.
    pub fn unconfigured(&self, config: &Config) -> Option<Error> {
        let given =
            config.plugins.get(self.name()).map(|settings| settings.config.clone()).unwrap_or_default();
        fill_config(&self.manifest.config, &given, &format!("plugins.{}", self.name())).err()
    }

    fn may_lack_something(&self, config: &Config) -> bool {
        let has_grants = config.plugins.get(self.name()).is_some_and(|it| it.grants_anything());
        !self.release.rights.is_empty() || has_grants || self.unconfigured(config).is_some()
    }

    fn learn(&mut self, Tried { capabilities, announced, warnings }: Tried) -> Result<()> {
        // What its manifest promises is agreed to as well, as its settings may decide what it announces.
        let promised = self.manifest.provides.iter().flatten().cloned();
        self.release.offers =
            Some(names_of(&Vec::from_iter(Provide::all_in(&capabilities).into_iter().chain(promised))));
        self.scan.merge(announced);
        self.warnings = warnings;
        self.refuse_danger()
    }

    fn refuse_danger(&self) -> Result<()> {
        if self.scan.verdict != Verdict::Danger || self.release.is_forced {
            return Ok(());
        }
        let weighty = self.scan.findings.iter().filter(|finding| finding.weight > 0).take(20);
        let findings: String = weighty.map(|finding| format!("\n{finding} [{}]", finding.category)).collect();
        let refusal =
            Error::invalid(format!("the scanner's verdict is `danger`, so nothing was installed:{findings}"));
        Err(refusal.with_detail("If you have read the code and accept it, pass --force."))
    }
}

fn names_of(offers: &[Provide]) -> BTreeSet<String> {
    offers.iter().map(ToString::to_string).collect()
}
