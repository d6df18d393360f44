//! The engine's parts, wired together. Each holds only the others that it uses.

use std::sync::{Arc, Weak};

use super::{
    attachment_memory::AttachmentMemory,
    context::Caller,
    dispatch::{
        AlertQueue, Builtins, Channels, Hooks, ModelRouter, Observers, OutboxHandle, Providers, Routes, Slots,
    },
    gate::{Approvals, Exit, Gate},
    identity::{Clearance, Identity, Principal},
    questions::Questions,
    realtime::{Realtime, Streams},
    session::Sessions,
    text::{RichSender, TextPipeline},
    trace::Tracer,
    workspace::Workspace,
};
use crate::{
    base::{
        config::{Agent, Connection, DEFAULT_PROJECT, Settings},
        error::Result,
    },
    plugins::supervise::host::Host,
    store::Store,
};

pub struct Engine {
    pub settings: Arc<Settings>,
    pub store: Store,
    pub host: Arc<Host>,
    pub sessions: Sessions,
    pub attachment_memory: AttachmentMemory,
    pub tracer: Arc<Tracer>,
    pub alerts: Arc<AlertQueue>,
    pub outbox: Arc<OutboxHandle>,
    pub providers: Arc<Providers>,
    pub models: Arc<ModelRouter>,
    pub hooks: Arc<Hooks>,
    pub channels: Arc<Channels>,
    pub slots: Slots,
    pub routes: Routes,
    pub observers: Observers,
    pub approvals: Arc<Approvals>,
    pub gate: Arc<Gate>,
    pub text: Arc<TextPipeline>,
    pub sender: RichSender,
    pub realtime: Arc<Realtime>,
}

impl Engine {
    /// Built-in tools use the engine that holds them, so `builtins` is given a weak reference to it.
    pub fn new(
        host: Arc<Host>,
        settings: Arc<Settings>,
        store: Store,
        builtins: impl FnOnce(&Weak<Self>, &Arc<Settings>) -> Builtins,
    ) -> Arc<Self> {
        Arc::new_cyclic(|engine| {
            let (tracer, alerts, outbox) = <(Arc<Tracer>, Arc<AlertQueue>, Arc<OutboxHandle>)>::default();
            let builtins = builtins(engine, &settings);
            let providers = Arc::new(Providers::new(
                host.clone(),
                settings.clone(),
                store.clone(),
                alerts.clone(),
                builtins,
            ));
            let models = Arc::new(ModelRouter::new(providers.clone(), alerts.clone(), store.clone()));
            let hooks = Arc::new(Hooks {
                providers: providers.clone(),
                models: models.clone(),
                alerts: alerts.clone(),
            });
            let channels = Arc::new(Channels(providers.clone()));
            let approvals =
                Arc::new(Approvals::new(providers.clone(), store.clone(), outbox.clone(), alerts.clone()));
            let text = Arc::new(TextPipeline { providers: providers.clone(), hooks: hooks.clone() });
            let gate = Arc::new(Gate {
                questions: Questions {
                    settings: settings.clone(),
                    text: text.clone(),
                    outbox: outbox.clone(),
                },
                providers: providers.clone(),
                hooks: hooks.clone(),
                approvals: approvals.clone(),
                exit: Exit { providers: providers.clone(), hooks: hooks.clone() },
                tracer: tracer.clone(),
                store: store.clone(),
            });
            Self {
                sessions: Sessions::new(store.clone()),
                attachment_memory: AttachmentMemory::default(),
                slots: Slots(providers.clone()),
                routes: Routes(providers.clone()),
                observers: Observers::new(providers.clone()),
                sender: RichSender {
                    text: text.clone(),
                    channels: channels.clone(),
                    outbox: outbox.clone(),
                    settings: settings.clone(),
                },
                realtime: Arc::new(Realtime {
                    streams: Streams::default(),
                    providers: providers.clone(),
                    gate: gate.clone(),
                    text: text.clone(),
                }),
                settings,
                store,
                host,
                tracer,
                alerts,
                outbox,
                providers,
                models,
                hooks,
                channels,
                approvals,
                gate,
                text,
            }
        })
    }

    pub fn identify(&self, principal: Principal, agent: Option<&Arc<Agent>>) -> Result<Identity> {
        Identity::new(principal, agent, self.settings.home(), &self.store)
    }

    /// For a sender, who is cleared for what their connection is.
    pub fn identify_on(
        &self,
        sender: Principal,
        connection: &Connection,
        agent: &Arc<Agent>,
    ) -> Result<Identity> {
        let name = sender.conversation().map_or("", |conversation| &conversation.connection);
        Ok(Identity {
            project: Some(connection.project.clone()).filter(|project| project != DEFAULT_PROJECT),
            clearance: Some(Clearance::of_connection(name, connection.classification)),
            ..self.identify(sender.clone(), Some(agent))?
        })
    }

    pub fn workspace<'a>(&'a self, caller: &'a Caller) -> Result<Workspace<'a>> {
        Workspace::of(caller, self.settings.home(), &self.store)
    }
}
