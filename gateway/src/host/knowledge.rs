//! What the gateway knows a plugin to offer, even while it cannot ask: a guard is known before it speaks.

use std::sync::Arc;

use gateway_protocol::messages::{Capabilities, InterceptorEvent, PolicySpec};

use super::{
    Plugin, Services,
    registry::{Entry, Exposure, Hold},
    version::Version,
};
use crate::{
    config::Trust,
    package::{Kind, Provide},
};

pub struct Knowledge {
    plugin: Arc<Plugin>,
    services: Arc<Services>,
    /// `None` until the plugin has been tried, or its manifest has promised something.
    capabilities: Option<Arc<Capabilities>>,
    promised: Vec<Provide>,
    exposure: Exposure,
}

impl Knowledge {
    pub fn new(plugin: Arc<Plugin>, services: Arc<Services>, stored: Option<Capabilities>) -> Self {
        Self {
            plugin,
            services,
            capabilities: stored.map(Arc::new),
            promised: Vec::new(),
            exposure: Exposure::default(),
        }
    }

    pub fn was_never_tried(&self) -> bool {
        self.capabilities.is_none()
    }

    pub fn offers(&self) -> Vec<Provide> {
        self.capabilities.as_deref().map(Provide::all_in).unwrap_or_default()
    }

    pub fn has_guard(&self) -> bool {
        self.offers().iter().any(Provide::is_guard)
    }

    /// Takes a manifest's word until a handshake says better. A promised policy checks everything.
    pub async fn add_promises(&mut self, promised: Vec<Provide>) {
        let (known, mut capabilities) =
            (self.offers(), self.capabilities.as_deref().cloned().unwrap_or_default());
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

    pub fn forget_promises(&mut self) {
        self.promised.clear();
    }

    pub async fn confirm(&mut self, capabilities: Capabilities, Version { manifest, rights, .. }: &Version) {
        self.store(capabilities).await;
        let can_leak = rights.trust == Trust::Sandboxed && rights.has_network();
        self.exposure = Exposure { classification: manifest.classification, can_leak };
        self.forget_promises();
    }

    pub fn publish(&self, hold: Hold) -> impl Future<Output = ()> {
        self.services.roster.publish(Entry {
            plugin: self.plugin.clone(),
            capabilities: self.capabilities.clone().unwrap_or_default(),
            promised: self.promised.clone(),
            exposure: self.exposure,
            hold,
        })
    }

    async fn store(&mut self, capabilities: Capabilities) {
        if self.capabilities.as_deref() == Some(&capabilities) {
            return;
        }
        if let Err(error) = self.services.store.save_handshake(&self.plugin.name, &capabilities).await {
            tracing::error!(plugin = %self.plugin.name, "its handshake will not be known at the next start: {error}");
        }
        self.capabilities = Some(Arc::new(capabilities));
    }
}
