use std::sync::Arc;

use gateway_protocol::{
    OnProgress, Request,
    messages::{Classification, Context},
};

use super::{Caller, taint::level_of};
use crate::{
    config::{Config, Period},
    error::{Code, Error, Result},
    host::{Call, Entry, Exposure, Lane, Plugin},
};

/// A plugin, with the lane and the deadline that one capability calls it on.
#[derive(Clone)]
pub struct Endpoint {
    pub plugin: Arc<Plugin>,
    lane: Lane,
    pub timeout: Period,
    exposure: Exposure,
    /// The highest taint that it may be consulted at, if it could send what it sees elsewhere.
    ceiling: Option<Classification>,
}

impl Endpoint {
    /// A plugin's own `timeout` replaces the `limit` of its tools and models. For the rest, which
    /// others wait on, it can only shorten it.
    pub fn new(entry: &Entry, lane: Lane, limit: Period, config: &Config) -> Self {
        let plugin = &entry.plugin;
        let timeout = match (config.plugins.get(&plugin.name).and_then(|settings| settings.timeout), lane) {
            (Some(own), Lane::Work) => own,
            (Some(own), _) => own.min(limit),
            (None, _) => limit,
        };
        Self {
            plugin: plugin.clone(),
            lane,
            timeout,
            exposure: entry.exposure,
            ceiling: entry.exposure.can_leak.then(|| level_of(entry, config)),
        }
    }

    pub fn context(&self, caller: &Caller) -> Context {
        caller.context(self.timeout)
    }

    /// Calls a hook, an interceptor or a policy. One that could leak the session's data counts as down.
    pub async fn consult<R: Request>(
        &self,
        caller: &Caller,
        request: impl FnOnce(Context) -> R,
    ) -> Result<R::Reply> {
        let (context, name) = (self.context(caller), &self.plugin.name);
        if let Some(level) = self.ceiling.filter(|level| *level < context.taint) {
            let taint = context.taint;
            return Err(Error::new(
                Code::PluginUnavailable,
                format!(
                    "plugin `{name}` can reach the network and is only {level} (`plugins.{name}.classification`), but this session has seen {taint} data"
                ),
            ));
        }
        self.call(&request(context)).await
    }

    pub fn call<R: Request>(&self, request: &R) -> impl Future<Output = Result<R::Reply>> {
        self.call_with_progress(request, None)
    }

    pub fn call_with_progress<R: Request>(
        &self,
        request: &R,
        on_progress: Option<OnProgress>,
    ) -> impl Future<Output = Result<R::Reply>> {
        self.plugin.call(
            request,
            Call { lane: self.lane, timeout: self.timeout, on_progress, exposure: self.exposure },
        )
    }
}
