//! How the host tells a supervisor which state its plugin should be in, and learns the outcome.

use std::sync::Arc;

use futures_util::FutureExt;
use gateway_protocol::messages::Capabilities;
use tokio::sync::watch;

use super::{host::Services, supervisor::Supervisor};
use crate::{
    base::{
        config::CallLimits,
        error::{Error, Result},
    },
    package::Source,
    plugins::{
        prepare::Recipe,
        registry::KnownCapabilities,
        state::{Lanes, Plugin},
    },
};

/// The host's handle on one supervisor, which ends when this is dropped.
pub struct SupervisorHandle {
    pub plugin: Arc<Plugin>,
    /// Only the latest order counts.
    orders: watch::Sender<Order>,
    progress: watch::Receiver<Progress>,
}

#[derive(Clone, PartialEq)]
pub enum DesiredState {
    Running(Arc<Recipe>),
    /// Enabled, but this gateway runs no plugins: it is stopping, or only inspecting them.
    Stopped(Option<Source>),
    Disabled(Option<Source>),
    /// Its files are gone, but it had a guard, which only the operator may lift.
    Missing,
}

#[derive(Clone)]
pub struct Order {
    pub number: u64,
    pub desired: DesiredState,
}

/// The numbers of the last order begun and the last one carried out, and how that went.
#[derive(Default)]
pub struct Progress {
    pub begun: u64,
    pub done: u64,
    pub error: Option<Error>,
}

impl SupervisorHandle {
    pub fn new(
        name: &str,
        desired: DesiredState,
        stored: Option<Capabilities>,
        services: &Arc<Services>,
    ) -> Self {
        let plugin = Arc::new(Plugin::new(name, &services.settings.get().limits.calls));
        let known = KnownCapabilities::new(
            plugin.clone(),
            services.registry.clone(),
            services.settings.clone(),
            stored,
        );
        let (orders, order_receiver) = watch::channel(Order { number: 1, desired });
        let (reporter, progress) = watch::channel(Progress::default());
        tokio::spawn(Supervisor::new(plugin.clone(), services.clone(), known, reporter).run(order_receiver));
        Self { plugin, orders, progress }
    }

    pub fn desired(&self) -> DesiredState {
        self.orders.borrow().desired.clone()
    }

    /// Orders `desired` if that is new, and otherwise applies the limits that need no restart.
    pub fn update(&self, desired: DesiredState, limits: &CallLimits) {
        if !self.plugin.lanes.load().follow(limits) {
            self.plugin.lanes.store(Arc::new(Lanes::new(limits)));
        }
        let current = self.desired();
        // It may be a limit that kept the plugin from loading.
        let may_load_now = matches!((&current, &desired), (DesiredState::Running(old), DesiredState::Running(new)) if *old.limits != *new.limits)
            && !matches!(self.result(), Some(Ok(())));
        if current != desired || may_load_now {
            self.order(desired);
        }
    }

    pub fn order(&self, desired: DesiredState) {
        self.orders.send_modify(|order| *order = Order { number: order.number + 1, desired });
    }

    /// Waits until the registry reflects the latest order, though the plugin may still be loading.
    pub async fn acknowledgement(&self) {
        let number = self.orders.borrow().number;
        _ = self.progress.clone().wait_for(|progress| progress.begun >= number).await;
    }

    /// How the latest order went. `None` while it is being carried out.
    pub fn result(&self) -> Option<Result<()>> {
        self.outcome().now_or_never()
    }

    /// Waits until the latest order has been carried out.
    pub fn outcome(&self) -> impl Future<Output = Result<()>> + use<> {
        let (number, mut progress) = (self.orders.borrow().number, self.progress.clone());
        async move {
            let done = progress.wait_for(|progress| progress.done >= number).await;
            done.ok().and_then(|progress| progress.error.clone()).map_or(Ok(()), Err)
        }
    }
}
