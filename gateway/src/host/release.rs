//! What is recorded of an installed plugin: where it came from, and what was agreed to.

use std::{collections::BTreeSet, fs, io, path::Path};

use gateway_protocol::messages::Capabilities;
use serde::{Deserialize, Serialize};

use crate::{
    config::{Home, write_atomically},
    error::{Error, IoContext, Result},
    package::Provide,
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Release {
    pub version: Option<String>,
    /// Of the plugin's files, as its snapshot counts it.
    pub hash: String,
    #[serde(flatten)]
    pub origin: Origin,
    /// The agent that installed it, if the operator did not.
    pub agent: Option<String>,
    /// It was installed in spite of the scanner.
    pub is_forced: bool,
    /// What its manifest asked for, a phrase each.
    pub rights: BTreeSet<String>,
    /// The most that it may announce. `None` if that could not be learnt.
    pub offers: Option<BTreeSet<String>>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// What an update fetches again. Empty for a plugin that was placed by hand.
    pub source: String,
    /// Of the file or archive that was fetched.
    pub sha256: Option<String>,
    pub is_registry: bool,
}

/// The records in `installed/<plugin>/`. `Next` is written before the files are switched, and becomes
/// `Current` after, so that whichever files a crash leaves in place have their record.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Record {
    Next,
    Current,
}

impl Release {
    /// The record of the files with this hash, or else of those that they were edited from.
    pub fn governing(home: &Home, plugin: &str, hash: &str) -> Result<Option<Self>> {
        match Self::read(&Record::Next.file(home, plugin))? {
            Some(next) if next.hash == hash => Ok(Some(next)),
            _ => Self::read(&Record::Current.file(home, plugin)),
        }
    }

    pub fn read(file: &Path) -> Result<Option<Self>> {
        match fs::read(file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            json => serde_json::from_slice(&json.cannot("read", file)?).cannot("understand", file),
        }
    }

    pub fn write(&self, file: &Path) -> Result<()> {
        file.parent().iter().try_for_each(|folder| fs::create_dir_all(folder).cannot("create", folder))?;
        write_atomically(file, &format!("{:#}\n", serde_json::json!(self)))
    }

    /// What of this record holds for the files with `hash`. To edit a plugin by hand is to consent to the
    /// result, but an agent's plugin stays within its bounds, and a registry's must stay as published.
    pub(super) fn applied_to(self, plugin: &str, hash: &str) -> Result<Self> {
        match self.hash == hash {
            true => Ok(self),
            false if self.origin.is_registry => Err(Error::invalid(format!(
                "its files have changed since they were installed from the registry; `gateway plugin update {plugin}` \
                 restores them, and `gateway plugin install PATH` on a copy makes the change your own"
            ))),
            false => {
                Ok(Self { is_forced: false, offers: self.offers.filter(|_| self.agent.is_some()), ..self })
            }
        }
    }

    /// Leaves out what was not agreed to, and returns a warning for each. A guard cannot be left out.
    pub(super) fn cap(&self, capabilities: &mut Capabilities) -> Result<Vec<String>, String> {
        let Some(agreed) = &self.offers else { return Ok(Vec::new()) };
        let is_agreed = |offer: &Provide| agreed.contains(&offer.to_string());
        let extras = Provide::all_in(capabilities).into_iter().filter(|offer| !is_agreed(offer));
        let remedy = "it was not there when the plugin was installed; install it again to agree to that";
        let warnings = extras.map(|extra| match extra.is_guard() && self.agent.is_none() {
            true => Err(format!("it announces `{extra}`, but {remedy}")),
            false => Ok(format!("`{extra}` is left out, as {remedy}")),
        });
        let warnings = warnings.collect();
        Provide::retain_in(capabilities, is_agreed);
        warnings
    }
}

impl Record {
    pub fn file(self, home: &Home, plugin: &str) -> std::path::PathBuf {
        home.installed(plugin).join(format!("{self}.json"))
    }
}
