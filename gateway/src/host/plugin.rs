use std::{path::PathBuf, sync::Arc};

use arc_swap::ArcSwap;
use gateway_protocol::messages::LogLevel;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::{Enforced, Rights, call::Lanes, log::Log, process::Link};
use crate::{
    config::Limits,
    error::{Code, Error},
    package::{Manifest, Provide, scan::Report},
};

/// One plugin by name, across all its versions and processes. Its supervisor is the only writer.
pub struct Plugin {
    pub name: String,
    pub log: Log,
    pub(super) status: Mutex<Status>,
    pub(super) availability: watch::Sender<Availability>,
    pub(super) lanes: ArcSwap<Lanes>,
}

#[derive(Clone, Default)]
pub struct Status {
    pub state: State,
    pub pid: Option<i32>,
    pub restarts: u32,
    /// How many versions have been loaded. A restart after a crash is none.
    pub loads: u32,
    pub path: Option<PathBuf>,
    pub manifest: Manifest,
    /// What its last handshake announced, and the guards that its manifest promised.
    pub offers: Vec<Provide>,
    /// The content hash of the version that runs.
    pub hash: Option<String>,
    /// What holds the process that serves, or is being restarted.
    pub granted: Option<(Rights, Enforced)>,
    pub scan: Option<Report>,
    /// Why it is not running, or why its files on disk are not what runs.
    pub error: Option<Error>,
    /// What ended its previous process.
    pub last_exit: Option<Error>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Starting,
    Running,
    Backoff,
    Disabled,
    Rejected,
    #[default]
    Stopped,
}

/// What a call finds.
pub(super) enum Availability {
    Up(Arc<Link>),
    /// Expected shortly, so calls wait.
    Coming,
    /// Calls fail at once, with this cause.
    Down(Error),
}

impl Plugin {
    pub(super) fn new(name: &str, limits: &Limits) -> Self {
        Self {
            name: name.into(),
            log: Log::new(name),
            status: Mutex::default(),
            availability: watch::Sender::new(Availability::Coming),
            lanes: ArcSwap::from_pointee(Lanes::new(limits)),
        }
    }

    pub fn status(&self) -> Status {
        self.status.lock().clone()
    }

    pub fn state(&self) -> State {
        self.status.lock().state
    }

    pub fn loads(&self) -> u32 {
        self.status.lock().loads
    }

    /// Tells the operator, in the log and in the plugin's status.
    pub fn warn(&self, warning: String) {
        self.log.report(LogLevel::Warn, &warning);
        let warnings = &mut self.status.lock().warnings;
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    /// The error that a call would get now, if the plugin is down.
    pub fn outage(&self) -> Option<Error> {
        match &*self.availability.borrow() {
            Availability::Down(cause) => Some(self.unavailable(cause)),
            Availability::Up(_) | Availability::Coming => None,
        }
    }

    pub(super) fn unavailable(&self, cause: &Error) -> Error {
        let message = format!("plugin `{}` is not running: {}", self.name, cause.message);
        Error { detail: cause.detail.clone(), ..Error::new(Code::PluginUnavailable, message) }
    }
}
