//! Text hooks: those that the agent lists, in its order, each given the last one's text.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use async_trait::async_trait;
use gateway_protocol::messages::{HookResult, HookRun, HookSpec, Object, Replacement, Stage};
use parking_lot::Mutex;

use super::{
    Builtins, Caller, Dispatcher, Outcome, StepKind, Tables, endpoint::Endpoint, learn::without_tokens,
};
use crate::{
    config::{Config, OnError},
    error::{Code, Error, Result, Retry},
    host::{Lane, Registry},
    package::Kind,
    secrets,
};

#[async_trait]
pub trait Hook: Send + Sync {
    fn stages(&self) -> &[Stage];

    async fn run(&self, input: HookInput<'_>, caller: &Caller) -> Result<HookResult>;
}

pub struct HookInput<'a> {
    pub stage: Stage,
    pub text: &'a str,
    /// The session's replacements so far.
    pub map: &'a [Replacement],
    pub dispatcher: &'a Dispatcher,
}

/// A hook, or what is wrong with its settings.
pub(super) type Configured = Result<Arc<dyn Hook>>;

/// Makes a built-in hook from its settings, once for each config however often plugins come and go.
pub struct BuiltinHook {
    make: fn(Object, &Config) -> Configured,
    latest: Mutex<Option<(Weak<Config>, Configured)>>,
}

impl BuiltinHook {
    pub fn new(make: fn(Object, &Config) -> Configured) -> Self {
        Self { make, latest: Mutex::default() }
    }

    fn configured(&self, name: &str, config: &Arc<Config>) -> Configured {
        let make = || {
            let hook = (self.make)(settings_of(name, config), config).map_err(|fault| {
                Error::new(Code::Unavailable, format!("mend `hooks.{name}.settings`: {}", fault.message))
            });
            (Arc::downgrade(config), hook)
        };
        let mut latest = self.latest.lock();
        latest.take_if(|(made_for, _)| made_for.as_ptr() != Arc::as_ptr(config));
        latest.get_or_insert_with(make).1.clone()
    }
}

pub(super) fn table(
    registry: &Registry,
    config: &Arc<Config>,
    builtins: &Builtins,
) -> HashMap<String, Configured> {
    let mut hooks: HashMap<_, _> =
        builtins.hooks.iter().map(|(name, hook)| (name.to_string(), hook.configured(name, config))).collect();
    for entry in registry.entries() {
        for spec in entry
            .capabilities
            .hooks
            .iter()
            .filter(|spec| registry.owns(&entry.plugin, Kind::Hook, &spec.name))
        {
            let endpoint = Endpoint::new(entry, Lane::Guard, config.limits.hook, config);
            let hook = PluginHook { endpoint, spec: spec.clone(), settings: settings_of(&spec.name, config) };
            hooks.entry(spec.name.clone()).or_insert(Ok(Arc::new(hook)));
        }
    }
    hooks
}

fn settings_of(name: &str, config: &Config) -> Object {
    config.hooks.get(name).map(|hook| hook.settings.clone()).unwrap_or_default()
}

impl Dispatcher {
    /// A hook that fails is skipped, unless its `on_error` is "closed". Wrong settings are never skipped.
    pub async fn run_hooks(&self, stage: Stage, mut text: String, caller: &Caller) -> Result<String> {
        let wanted: Vec<_> = caller.hooks().iter().map(|name| (Kind::Hook, name.as_str())).collect();
        let tables = self.tables_for(&wanted).await;
        for name in tables.hooks_at(stage, caller) {
            let on_error =
                tables.config.hooks.get(name).map(|settings| settings.on_error).unwrap_or_default();
            let step = caller.step(StepKind::Hook, format_args!("{name} at {stage}"));
            let input = HookInput { stage, text: &text, map: &[], dispatcher: self };
            let outcome = tables.run_hook(name, input, caller).await;
            match &outcome {
                Ok(Ok(same)) if *same == text => step.end(Outcome::Ok, ""),
                Ok(Ok(changed)) => step.end(Outcome::Changed, changed),
                Ok(Err(cause)) | Err(cause) => step.end(Outcome::Failed, &cause.message),
            }
            match outcome {
                Ok(Ok(changed)) => text = secrets::hidden(changed),
                Ok(Err(cause)) if on_error == OnError::Open => {
                    tracing::warn!(
                        "hook `{name}` was skipped at {stage}, and the text passed unchanged: {}",
                        cause.message
                    );
                }
                Ok(Err(cause)) => {
                    let code =
                        if cause.code == Code::NotFound { Code::PluginUnavailable } else { cause.code };
                    let context =
                        format!(r#"hook `{name}` failed at {stage}, and its `on_error` is "closed""#);
                    return Err(cause.within(context).with_code(code).with_retry(Retry::Later));
                }
                Err(own_failure) => return Err(own_failure),
            }
        }
        Ok(text)
    }
}

impl Tables {
    /// The caller's hooks that run at `stage`. One that is unknown or set up wrongly may be for any stage.
    pub(super) fn hooks_at<'a>(
        &'a self,
        stage: Stage,
        caller: &'a Caller,
    ) -> impl Iterator<Item = &'a String> {
        caller.hooks().iter().filter(move |name| match self.hooks.get(*name) {
            Some(Ok(hook)) => hook.stages().contains(&stage),
            _ => true,
        })
    }

    /// The inner error is the hook's. The outer is the gateway's, and never lets text pass unredacted.
    async fn run_hook(&self, name: &str, input: HookInput<'_>, caller: &Caller) -> Result<Result<String>> {
        let Some(hook) = self.hooks.get(name) else { return Ok(Err(self.missing(Kind::Hook, name))) };
        self.config.require_variables("hooks", name)?;
        let (hook, text) = (hook.as_ref().map_err(Error::clone)?, input.text);
        let Some(session) = &caller.session else {
            let is_kept = input.stage == Stage::Learn;
            let text_of = |HookResult { text, map }| if is_kept { without_tokens(&text, &map) } else { text };
            return Ok(hook.run(input, caller).await.map(text_of));
        };
        let alone = session.lock_redactions().await?;
        let known = session.redactions();
        let result = match hook.run(HookInput { map: known.entries(), ..input }, caller).await {
            Ok(result) => result,
            Err(cause) => return Ok(Err(cause)),
        };
        if result.map.is_empty() {
            return Ok(Ok(result.text));
        }
        let HookResult { text, map } = known.admit(text, result);
        self.check_room(known.entries(), &map)?;
        alone.lease.run(session.add_replacements(map)).await?;
        Ok(Ok(text))
    }

    fn check_room(&self, known: &[Replacement], added: &[Replacement]) -> Result<()> {
        let limits = &self.config.limits;
        let bytes: usize = known.iter().chain(added).map(|entry| entry.fake.len() + entry.real.len()).sum();
        // The whole map travels to every hook, in one frame with the text.
        if known.len() + added.len() <= limits.replacements as usize && bytes <= limits.frame.0 / 4 {
            return Ok(());
        }
        let full = "this session holds too many redacted values (`limits.replacements`); start another";
        Err(Error::new(Code::TooLarge, full))
    }
}

struct PluginHook {
    endpoint: Endpoint,
    spec: HookSpec,
    settings: Object,
}

#[async_trait]
impl Hook for PluginHook {
    fn stages(&self) -> &[Stage] {
        &self.spec.stages
    }

    async fn run(
        &self,
        HookInput { stage, text, map, .. }: HookInput<'_>,
        caller: &Caller,
    ) -> Result<HookResult> {
        let run = |ctx| HookRun {
            name: self.spec.name.clone(),
            stage,
            text: text.into(),
            settings: self.settings.clone(),
            map: map.to_vec(),
            ctx,
        };
        self.endpoint.consult(caller, run).await
    }
}
