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
    /// The store may have something else than `capabilities`.
    is_unsaved: bool,
    /// Of a version that the other nodes have yet to hear of.
    new_edition: Option<String>,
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
        Self {
            plugin,
            services,
            capabilities,
            promised: Vec::new(),
            exposure,
            phase: Phase::Settled,
            is_unsaved: false,
            new_edition: None,
        }
    }

    /// A version that has never run is about to be loaded.
    pub async fn begin_start(&mut self, is_at_start: bool) {
        self.phase =
            if is_at_start || self.phase == Phase::InDoubt { Phase::InDoubt } else { Phase::Starting };
        self.promised.clear();
        // Another node may have run it already.
        if self.services.store.is_shared()
            && let Ok(Some(stored)) = self.services.store.handshake(&self.plugin.name).await
        {
            self.know(stored);
        }
        self.publish().await;
    }

    /// What a newly loaded version announces counts for every node, even if it is no news to this one.
    pub fn expect_new_version(&mut self, version: &Version) {
        self.new_edition = self.services.store.is_shared().then(|| version.edition());
    }

    pub fn is_unsaved(&self) -> bool {
        self.is_unsaved
    }

    pub async fn save_again(&mut self) {
        if let Some(own) = self.capabilities.clone().filter(|_| self.is_unsaved) {
            self.amend(|_| (*own).clone()).await;
        }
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
        self.amend(|_| capabilities.clone()).await;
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

    pub fn system_prompt(&self) -> Option<String> {
        self.capabilities.as_ref()?.system_prompt.clone()
    }

    fn guards(&self) -> Vec<Provide> {
        self.capabilities.iter().flat_map(|known| Provide::all_in(known)).filter(Provide::is_guard).collect()
    }

    async fn promise(&mut self, promised: Vec<Provide>) {
        self.amend(|known| with_guards(known.unwrap_or_default(), &promised)).await;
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

    /// It is the stored handshake that is changed, so that a guard which another node has met is not lost.
    async fn amend(&mut self, change: impl Fn(Option<Capabilities>) -> Capabilities) {
        let (name, own) = (&self.plugin.name, change(self.capabilities.as_deref().cloned()));
        if self.capabilities.as_deref() == Some(&own) && !self.is_unsaved && self.new_edition.is_none() {
            return;
        }
        let store = &self.services.store;
        // What this node knows is never less than the store's, unless another node has written there.
        let amend = |stored: Option<_>| match stored.filter(|_| store.is_shared()) {
            Some(stored) => with_guards(change(Some(stored)), &Provide::all_in(&own)),
            None => own.clone(),
        };
        let edition = self.new_edition.as_deref();
        let saved = store.while_in_touch(store.amend_handshake(name, edition, amend)).await;
        match &saved {
            Ok(_) => self.new_edition = None,
            Err(_) if self.is_unsaved => {}
            Err(error) => tracing::error!(plugin = %name, "its handshake is not stored yet: {error}"),
        }
        self.is_unsaved = saved.is_err();
        self.know(saved.unwrap_or(own));
    }

    fn know(&mut self, capabilities: Capabilities) {
        self.plugin.status.lock().offers = Provide::all_in(&capabilities);
        self.capabilities = Some(Arc::new(capabilities));
    }
}

/// A promised policy is taken to check everything.
fn with_guards(mut capabilities: Capabilities, promised: &[Provide]) -> Capabilities {
    let known = Provide::all_in(&capabilities);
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
    capabilities
}
