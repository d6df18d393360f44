//! What the gateway knows a plugin to offer, even while it cannot ask: a guard is known before it speaks.

use std::sync::Arc;

use gateway_protocol::messages::{Capabilities, InterceptorEvent, PolicySpec};

use super::{
    Plugin, Services,
    registry::{Entry, Exposure, Hold},
    version::Version,
};
use crate::package::{Kind, Provide};

/// Every change is published to the registry.
pub struct Knowledge {
    plugin: Arc<Plugin>,
    services: Arc<Services>,
    /// `None` until the plugin has been tried, or its manifest has promised something.
    capabilities: Option<Arc<Capabilities>>,
    promised: Vec<Provide>,
    exposure: Exposure,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// The gateway is starting, and nothing yet says that the plugin has no guard.
    InDoubt,
    Starting,
    /// It has answered, or has failed to.
    Settled,
}

impl Knowledge {
    pub fn new(plugin: Arc<Plugin>, services: Arc<Services>, stored: Option<Capabilities>) -> Self {
        plugin.status.lock().offers = stored.as_ref().map(Provide::all_in).unwrap_or_default();
        let (capabilities, exposure) = (stored.map(Arc::new), Exposure::default());
        Self { plugin, services, capabilities, promised: Vec::new(), exposure, phase: Phase::Settled }
    }

    /// A version that has never run is about to be loaded.
    pub async fn begin_start(&mut self, is_at_start: bool) {
        self.phase =
            if is_at_start || self.phase == Phase::InDoubt { Phase::InDoubt } else { Phase::Starting };
        self.promised.clear();
        self.publish().await;
    }

    /// Takes the manifest's word on what the plugin offers, until a handshake says better.
    pub async fn read_manifest(&mut self, version: &Version) {
        self.exposure = version.exposure();
        let Some(promised) = version.manifest.provides.clone() else { return self.publish().await };
        self.promise(promised).await;
        self.end_doubt().await;
    }

    /// Whether all calls wait only in case it has gained a guard since it was last tried.
    pub fn is_in_slight_doubt(&self) -> bool {
        self.phase == Phase::InDoubt && self.capabilities.is_some()
    }

    pub async fn end_doubt(&mut self) {
        if self.phase == Phase::InDoubt {
            self.phase = Phase::Starting;
        }
        self.publish().await;
    }

    /// It has been tried, and does not run. Whatever guards it `promised` deny.
    pub async fn settle_as_failed(&mut self, promised: Vec<Provide>) {
        self.promise(promised).await;
        self.settle().await;
    }

    /// Stores a handshake, and returns the guards that it no longer has. [`Self::settle`] publishes it.
    pub async fn confirm(&mut self, capabilities: Capabilities, version: &Version) -> Vec<Provide> {
        let before = self.guards();
        self.store(capabilities).await;
        self.exposure = version.exposure();
        self.promised.clear();
        let now = self.guards();
        before.into_iter().filter(|guard| !now.contains(guard)).collect()
    }

    /// No call waits for it any more.
    pub async fn settle(&mut self) {
        self.phase = Phase::Settled;
        self.publish().await;
    }

    fn guards(&self) -> Vec<Provide> {
        self.capabilities.iter().flat_map(|known| Provide::all_in(known)).filter(Provide::is_guard).collect()
    }

    /// A promised policy is taken to check everything.
    async fn promise(&mut self, promised: Vec<Provide>) {
        let (known, mut capabilities) =
            (self.guards(), self.capabilities.as_deref().cloned().unwrap_or_default());
        for guard in promised.iter().filter(|promise| promise.is_guard() && !known.contains(promise)) {
            if guard.kind == Kind::Policy {
                capabilities.policies.push(PolicySpec {
                    name: guard.name.clone(),
                    tools: None,
                    checks_runs: true,
                });
            } else {
                capabilities.interceptors.push(InterceptorEvent::ToolExecuteBefore);
            }
        }
        self.store(capabilities).await;
        self.promised.extend(promised);
    }

    async fn publish(&self) {
        let hold = match self.phase {
            Phase::Settled => Hold::Nothing,
            Phase::Starting if self.guards().is_empty() => Hold::ItsOwn,
            Phase::Starting | Phase::InDoubt => Hold::Everything,
        };
        self.services
            .roster
            .publish(Entry {
                plugin: self.plugin.clone(),
                capabilities: self.capabilities.clone().unwrap_or_default(),
                promised: self.promised.clone(),
                exposure: self.exposure,
                hold,
            })
            .await;
    }

    async fn store(&mut self, capabilities: Capabilities) {
        if self.capabilities.as_deref() == Some(&capabilities) {
            return;
        }
        if let Err(error) = self.services.store.save_handshake(&self.plugin.name, &capabilities).await {
            tracing::error!(plugin = %self.plugin.name, "its handshake will not be known at the next start: {error}");
        }
        self.plugin.status.lock().offers = Provide::all_in(&capabilities);
        self.capabilities = Some(Arc::new(capabilities));
    }
}
