use std::sync::Arc;

use gateway_protocol::{OnProgress, Request, messages::Context};

use super::Caller;
use crate::{
    config::{Config, Period},
    error::Result,
    host::{Call, Lane, Plugin},
};

/// A plugin, with the lane and the deadline that one capability calls it on.
#[derive(Clone)]
pub struct Endpoint {
    pub plugin: Arc<Plugin>,
    lane: Lane,
    pub timeout: Period,
}

impl Endpoint {
    /// A plugin's own `timeout` replaces the `limit` of its tools and models. For the rest, which
    /// others wait on, it can only shorten it.
    pub fn new(plugin: &Arc<Plugin>, lane: Lane, limit: Period, config: &Config) -> Self {
        let timeout = match (config.plugins.get(&plugin.name).and_then(|settings| settings.timeout), lane) {
            (Some(own), Lane::Work) => own,
            (Some(own), _) => own.min(limit),
            (None, _) => limit,
        };
        Self { plugin: plugin.clone(), lane, timeout }
    }

    pub fn context(&self, caller: &Caller) -> Context {
        caller.context(self.timeout)
    }

    pub fn call<R: Request>(&self, request: &R) -> impl Future<Output = Result<R::Reply>> {
        self.call_with_progress(request, None)
    }

    pub fn call_with_progress<R: Request>(
        &self,
        request: &R,
        on_progress: Option<OnProgress>,
    ) -> impl Future<Output = Result<R::Reply>> {
        self.plugin.call(request, Call { lane: self.lane, timeout: self.timeout, on_progress })
    }
}
