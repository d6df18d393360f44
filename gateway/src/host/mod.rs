//! Runs plugins: finds them, supervises each, and publishes what they offer.

mod call;
mod discovery;
mod egress;
mod handshake;
mod health;
mod interpreters;
mod knowledge;
mod launch;
mod log;
mod monitor;
mod plugin;
mod process;
mod program;
mod reach;
pub mod reaper;
mod registry;
mod restarts;
mod rights;
mod scratch;
mod supervised;
mod supervisor;
mod version;
mod watcher;

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use futures_util::{FutureExt, future::join_all};
use gateway_protocol::messages::Capabilities;
use tokio::sync::{Mutex, SetOnce, watch};
use tokio_util::task::TaskTracker;

pub use self::{
    call::{Call, Lane},
    log::LogLine,
    plugin::{Plugin, State},
    registry::{Entry, Hold, Registry},
    rights::{Enforced, Rights},
};
use self::{
    interpreters::Interpreters, monitor::Monitor, reaper::Reaper, registry::Roster, scratch::Scratch,
    supervised::Supervised, supervisor::Wanted, version::Recipe,
};
use crate::{
    config::{Config, Settings},
    error::{Error, Result},
    package::Provide,
    store::Store,
    text::did_you_mean,
};

/// Long enough for every step of a polite stop.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Host {
    services: Arc<Services>,
    inventory: Mutex<Inventory>,
    ready: Arc<SetOnce<()>>,
}

/// What all supervisors share.
struct Services {
    settings: Arc<Settings>,
    store: Store,
    roster: Roster,
    scratch: Scratch,
    interpreters: Interpreters,
    reaper: Reaper,
    monitor: Monitor,
    processes: TaskTracker,
}

#[derive(Default)]
struct Inventory {
    plugins: BTreeMap<String, Supervised>,
    /// The stored handshakes of plugins that have no supervisor yet.
    remembered: HashMap<String, Capabilities>,
    is_running: bool,
    warnings: Vec<String>,
    places: Vec<PathBuf>,
}

impl Host {
    /// No plugin runs until [`Host::start`].
    pub async fn open(settings: Arc<Settings>, store: Store) -> Result<Self> {
        let inventory = Inventory { remembered: store.handshakes().await?, ..Inventory::default() };
        let services = Services {
            roster: Roster::load(store.clone()).await?,
            scratch: Scratch::create(settings.home())?,
            interpreters: Interpreters::default(),
            reaper: Reaper::default(),
            monitor: Monitor::default(),
            processes: TaskTracker::new(),
            settings,
            store,
        };
        Ok(Self { services: Arc::new(services), inventory: Mutex::new(inventory), ready: Arc::default() })
    }

    /// Starts all plugins in parallel. On return, calls wait for any whose guards are not yet known.
    pub async fn start(&self) {
        let mut inventory = self.inventory.lock().await;
        if std::mem::replace(&mut inventory.is_running, true) {
            return;
        }
        self.reconcile(&mut inventory, true).await;
        let (outcomes, ready) =
            (join_all(inventory.plugins.values().map(Supervised::outcome)), self.ready.clone());
        tokio::spawn(outcomes.map(move |_| ready.set(())));
    }

    /// Whether each plugin found at the start is running or has failed once.
    pub fn is_ready(&self) -> bool {
        self.ready.initialized()
    }

    pub async fn until_ready(&self) {
        self.ready.wait().await;
    }

    pub async fn stop(&self) {
        let mut inventory = self.inventory.lock().await;
        inventory.is_running = false;
        for plugin in
            inventory.plugins.values().filter(|plugin| matches!(plugin.wanted(), Wanted::Running(_)))
        {
            plugin.order(Wanted::Stopped(None), false);
        }
        join_all(inventory.plugins.values().map(Supervised::outcome)).await;
        self.services.processes.close();
        _ = tokio::time::timeout(STOP_TIMEOUT, self.services.processes.wait()).await;
        self.services.reaper.finish();
    }

    pub fn registry(&self) -> Arc<Registry> {
        self.services.roster.current.borrow().clone()
    }

    pub fn registry_changes(&self) -> watch::Receiver<Arc<Registry>> {
        self.services.roster.current.subscribe()
    }

    /// Brings the plugins in line with the disk and the config, without waiting for any to load.
    pub async fn sync(&self) {
        self.reconcile(&mut *self.inventory.lock().await, false).await;
    }

    pub async fn plugins(&self) -> Vec<Arc<Plugin>> {
        self.inventory.lock().await.plugins.values().map(|supervised| supervised.plugin.clone()).collect()
    }

    pub async fn plugin(&self, name: &str) -> Result<Arc<Plugin>> {
        Ok(self.inventory.lock().await.find(name)?.plugin.clone())
    }

    /// What is odd about the config and the plugin folders.
    pub async fn warnings(&self) -> Vec<String> {
        self.inventory.lock().await.warnings.clone()
    }

    /// Waits until the latest change to a plugin has been carried out, and says how that went.
    pub async fn outcome(&self, name: &str) -> Result<()> {
        let outcome = self.inventory.lock().await.find(name)?.outcome();
        outcome.await
    }

    /// Loads a plugin afresh, even if nothing has changed.
    pub async fn reload(&self, name: &str) -> Result<()> {
        {
            let inventory = self.inventory.lock().await;
            let plugin = inventory.find(name)?;
            plugin.order(plugin.wanted(), false);
        }
        self.outcome(name).await
    }

    /// Stops a plugin whose files have been deleted, frees its names, and lifts its guards.
    pub async fn forget(&self, name: &str) -> Result<()> {
        self.forget_in(&mut *self.inventory.lock().await, name).await
    }

    async fn places(&self) -> Vec<PathBuf> {
        self.inventory.lock().await.places.clone()
    }

    async fn forget_in(&self, inventory: &mut Inventory, name: &str) -> Result<()> {
        inventory.remembered.remove(name);
        if let Some(plugin) = inventory.plugins.remove(name) {
            plugin.order(Wanted::Stopped(None), false);
            _ = plugin.outcome().await;
        }
        self.services.roster.forget(name).await
    }

    async fn reconcile(&self, inventory: &mut Inventory, is_at_start: bool) {
        let (home, config) = (self.services.settings.home().clone(), self.services.settings.get());
        let (survey_config, is_running) = (config.clone(), inventory.is_running);
        let survey = tokio::task::spawn_blocking(move || {
            let found = discovery::discover(&home, &survey_config);
            let wants =
                found.sources.into_iter().map(|(name, source)| match survey_config.is_enabled(&name) {
                    true if is_running => {
                        (name, Wanted::Running(Arc::new(Recipe::new(source, &survey_config))))
                    }
                    true => (name, Wanted::Stopped(Some(source))),
                    false => (name, Wanted::Disabled(source)),
                });
            (
                BTreeMap::from_iter(wants),
                [survey_config.warnings.clone(), found.warnings].concat(),
                found.places,
            )
        });
        let Ok((mut wants, warnings, places)) = survey.await else { return };
        for warning in warnings.iter().filter(|warning| !inventory.warnings.contains(warning)) {
            tracing::warn!("{warning}");
        }
        (inventory.warnings, inventory.places) = (warnings, places);

        let known = inventory.plugins.keys().chain(inventory.remembered.keys());
        for name in known.filter(|name| !wants.contains_key(*name)).cloned().collect::<Vec<_>>() {
            if self.guards_something(inventory, &name, &config) {
                wants.insert(name, Wanted::Missing);
            } else if let Err(error) = self.forget_in(inventory, &name).await {
                tracing::error!(plugin = %name, "its files are gone, but it could not be forgotten: {error}");
            }
        }
        for (name, wanted) in wants {
            let must_hold = is_at_start && matches!(wanted, Wanted::Running(_));
            match inventory.plugins.get(&name) {
                Some(plugin) if plugin.wanted() != wanted => plugin.order(wanted, must_hold),
                Some(_) => {}
                None => {
                    let stored = inventory.remembered.remove(&name);
                    inventory.plugins.insert(
                        name.clone(),
                        Supervised::new(&name, wanted, must_hold, stored, &self.services),
                    );
                }
            }
        }
        join_all(inventory.plugins.values().map(Supervised::acknowledgement)).await;
    }

    fn guards_something(&self, inventory: &Inventory, name: &str, config: &Config) -> bool {
        let registry = self.registry();
        let known = registry.entry(name).map(|entry| &*entry.capabilities).or(inventory.remembered.get(name));
        config.is_enabled(name)
            && known.is_some_and(|known| Provide::all_in(known).iter().any(Provide::is_guard))
    }
}

impl Inventory {
    fn find(&self, name: &str) -> Result<&Supervised> {
        self.plugins.get(name).ok_or_else(|| {
            Error::not_found(format!(
                "there is no plugin `{name}`{}",
                did_you_mean(name, self.plugins.keys())
            ))
        })
    }
}
