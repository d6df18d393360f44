//! `gateway plugin install`, `update` and `rollback`. They work in this process, where the operator's
//! terminal, paths and environment are, and then have the server load the result.

use std::io::{IsTerminal, stdin};

use clap::Args;
use serde::Serialize;

use super::{
    client::Client,
    output::{Show, fields},
};
use crate::{
    admin::{Done, Gateway, plugins::Load},
    error::{Error, Result},
    host::Release,
    install::{Candidate, Offer, Progress, fetch},
    text::{clip, printable},
};

#[derive(Args)]
pub struct Install {
    /// The plugin's file or folder
    source: String,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Args)]
pub struct Update {
    name: String,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Args)]
pub struct Rollback {
    name: String,
    /// Accepted for symmetry: a rollback asks nothing, as that version was agreed to
    #[arg(long, short, hide = true)]
    yes: bool,
}

#[derive(Args, Clone, Copy)]
struct Consent {
    /// Agree without being asked
    #[arg(long, short)]
    yes: bool,
    /// Install these exact files even if the scanner's verdict is `danger`
    #[arg(long)]
    force: bool,
}

#[derive(Serialize)]
pub struct Outcome {
    #[serde(flatten)]
    offer: Option<Offer>,
    message: String,
}

/// This process's own gateway, and the way to the one that serves.
#[derive(Clone, Copy)]
pub struct Workshop<'a> {
    pub gateway: &'a Gateway,
    pub client: &'a Client,
    pub is_json: bool,
}

impl Workshop<'_> {
    pub async fn install(self, Install { source, consent }: Install) -> Result<Outcome> {
        self.bring(&source, None, consent).await
    }

    pub async fn update(self, Update { name, consent }: Update) -> Result<Outcome> {
        let name = name.as_str();
        let absent =
            || Error::not_found(format!("there is no plugin `{name}`; `gateway plugin list` shows them"));
        let release = self.gateway.installer().installed(name)?.ok_or_else(absent)?.release;
        match (release.agent, release.origin.source.as_str()) {
            (Some(agent), _) => Err(Error::invalid(format!(
                "agent `{agent}` installed `{name}`, and updates it with plugin_reload"
            ))),
            (_, "") => Err(Error::invalid(format!(
                "`{name}` was placed by hand, so it has no source; `gateway plugin install` gives it one"
            ))),
            (_, source) => self.bring(source, Some(name), consent).await,
        }
    }

    pub async fn roll_back(self, Rollback { name, .. }: Rollback) -> Result<Done> {
        let version = self.gateway.installer().roll_back(&name).await?.version;
        let done = format!("Rolled {name} back to {}.", version.as_deref().unwrap_or("its earlier version"));
        self.load(&name).await.map(|()| Done(done))
    }

    async fn bring(self, source: &str, updated: Option<&str>, consent: Consent) -> Result<Outcome> {
        let (installer, progress) = (self.gateway.installer(), Progress::on_terminal());
        let staging = installer.host.temporary()?;
        let prepare = async {
            let fetched = fetch(source)?;
            progress.step("Scanning");
            let mut candidate = installer.scan(fetched, staging.path()).await?;
            if let Some(name) = updated.filter(|name| *name != candidate.name()) {
                return Err(Error::invalid(format!(
                    "its source now holds `{}`, and not `{name}`",
                    candidate.name()
                )));
            }
            let same = candidate
                .replaces
                .as_ref()
                .filter(|old| old.release.hash == candidate.release.hash && !old.is_edited);
            candidate.release.is_forced = consent.force || same.is_some_and(|old| old.release.is_forced);
            installer.try_out(&mut candidate, &progress).await.map(|()| candidate)
        };
        let prepared = prepare.await;
        progress.clear();
        let mut candidate = prepared?;
        let (offer, name) = (candidate.offer(), candidate.name().to_owned());
        if offer.replaces.as_ref() == Some(&offer.release) && !offer.needs_consent {
            return Ok(Outcome { offer: Some(offer), message: format!("{name} is up to date.") });
        }
        self.get_consent(&offer, consent)?;
        installer.install(&mut candidate).await?;
        Ok(Outcome { message: self.conclude(&candidate).await?, offer: Some(candidate.offer()) })
    }

    fn get_consent(self, offer: &Offer, consent: Consent) -> Result<()> {
        let shown = printable(&offer.text());
        if self.is_json {
            eprintln!("{shown}")
        } else {
            println!("{shown}")
        }
        if consent.yes || !offer.needs_consent {
            return Ok(());
        }
        if !stdin().is_terminal() {
            return Err(Error::denied(
                "nothing was installed, as that needs your consent; pass --yes to give it",
            ));
        }
        eprint!("Install it? [y/N] ");
        let answer = stdin().lines().next().and_then(Result::ok).unwrap_or_default();
        let is_yes = ["y", "yes"].contains(&answer.trim().to_lowercase().as_str());
        is_yes.then_some(()).ok_or_else(|| Error::denied("nothing was installed"))
    }

    async fn conclude(self, candidate: &Candidate) -> Result<String> {
        let (name, version) = (candidate.name(), candidate.release.version.as_ref());
        let done =
            format!("Installed {name}{}.", version.map(|version| format!(" {version}")).unwrap_or_default());
        if let Some(lack) = candidate.unconfigured(&self.gateway.settings.get()) {
            return Ok(format!(
                "{done} Before it can start, {}: gateway plugin config {name} KEY=VALUE",
                lack.message
            ));
        }
        match self.load(name).await {
            Ok(()) => Ok(done),
            Err(cause) if candidate.replaces.is_some() => {
                self.gateway.installer().roll_back(name).await?;
                _ = self.load(name).await;
                Err(cause.within("the new version does not run in the gateway, so the old one was put back"))
            }
            Err(cause) => Err(cause.within(format!("`{name}` is installed, but does not run"))),
        }
    }

    async fn load(self, name: &str) -> Result<()> {
        self.client.perform(Load { name: name.into() }).await
    }
}

impl Show for Outcome {
    fn text(&self) -> String {
        self.message.clone()
    }
}

impl Show for Offer {
    fn text(&self) -> String {
        let Self { name, description, release, scan, warnings, replaces, changes, .. } = self;
        let lines = |items: Vec<&String>, if_none: &str| match items.is_empty() {
            true => if_none.to_owned(),
            false => items.iter().map(|item| item.replace('\n', " ")).collect::<Vec<_>>().join("\n"),
        };
        let old_version = |old: &Release| old.version.clone().unwrap_or("the one that is there".into());
        fields([
            (
                "plugin",
                format!("{name} {}", release.version.as_deref().unwrap_or_default()).replace('\n', " "),
            ),
            ("description", clip(&description.replace('\n', " "), 300).into()),
            ("source", release.origin.source.clone()),
            ("sha-256", release.origin.sha256.clone().unwrap_or(release.hash.clone())),
            ("scan", scan.text()),
            ("asks to", lines(release.rights.iter().collect(), "nothing beyond its own data folder")),
            (
                "offers",
                release
                    .offers
                    .as_ref()
                    .map_or("not known yet".into(), |it| lines(it.iter().collect(), "nothing")),
            ),
            ("replaces", replaces.as_ref().map(old_version).unwrap_or_default()),
            ("changes", lines(changes.iter().collect(), "")),
            ("warnings", lines(warnings.iter().collect(), "")),
        ])
    }
}
