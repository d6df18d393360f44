use std::{path::PathBuf, sync::Arc};

use gateway_protocol::{
    ProgressListener,
    messages::{ChatMessage, Classification, Context},
};
use parking_lot::Mutex;
use serde_json::Value;

use super::{Clearance, Running, Session, Timeline, TokenCount, ToolRelay, redactions::Redactions};
use crate::{
    config::{Agent, Home, Period},
    error::{Error, IoContext, Result},
    store::Conversation,
};

/// On whose behalf a call is made. The default is the operator, who needs no grants.
#[derive(Clone, Default)]
pub struct Caller {
    pub agent: Option<Arc<Agent>>,
    pub workspace: Option<PathBuf>,
    /// The project of the connection that the message came in on, where that is not the default.
    pub project: Option<String>,
    pub session: Option<Arc<Session>>,
    /// The chat that is being answered, if that is on a connection.
    pub conversation: Option<Arc<Conversation>>,
    pub sender: Option<String>,
    /// The name of a client's token.
    pub token: Option<String>,
    pub timeline: Option<Arc<Timeline>>,
    pub turn: Option<Arc<Running>>,
    /// Set for the call to a harness alone.
    pub relay: Option<ToolRelay>,
    /// `None` for the operator's own surfaces, which may see anything.
    pub clearance: Option<Clearance>,
    /// The taint of a call that has no session.
    pub own_taint: Arc<Mutex<Classification>>,
    /// What every model asked on this behalf has used so far.
    pub usage: Arc<Mutex<TokenCount>>,
    /// How many calls from plugins this lies within.
    pub depth: usize,
    /// A policy, hook, interceptor or observer is making the call.
    pub is_within_guard: bool,
    /// Hears how the tool that is called is getting on.
    pub on_progress: Option<ProgressListener>,
    /// The built-in tool's own concern about this call, which a person has approved.
    pub approved: Option<String>,
}

impl Caller {
    pub fn agent(agent: &Arc<Agent>, home: &Home) -> Result<Self> {
        let workspace = home.workspace(&agent.name);
        if !workspace.is_dir() {
            std::fs::create_dir_all(&workspace).cannot("create", &workspace)?;
        }
        Ok(Self { agent: Some(agent.clone()), workspace: Some(workspace), ..Self::default() })
    }

    /// The connection's project, and then the agent's.
    pub fn projects(&self) -> impl Iterator<Item = &String> {
        self.project.iter().chain(self.agent.iter().map(|agent| &agent.project))
    }

    /// What others know the session by. A client chooses its names, so with its token's they pose as no one else's.
    pub fn session_id(&self) -> Option<&str> {
        self.session.as_ref().map(|session| if self.token.is_some() { &*session.key } else { &session.name })
    }

    pub fn context(&self, timeout: Period) -> Context {
        Context {
            agent: self.agent.as_ref().map(|agent| agent.name.clone()),
            project: self.projects().next().cloned(),
            session: self.session_id().map(Into::into),
            sender: self.sender.clone(),
            cwd: self.workspace.as_ref().map(|workspace| workspace.display().to_string()),
            timeout_ms: timeout.as_millis(),
            taint: self.taint(),
        }
    }

    /// Puts the session's tokens in place of the real values that they stand for.
    pub fn mask(&self, text: String) -> String {
        self.redactions().map(|redactions| redactions.mask(&text)).unwrap_or(text)
    }

    pub fn mask_message(&self, message: &mut ChatMessage) {
        if self.redactions().is_none() {
            return;
        }
        message.content = message.content.take().map(|text| self.mask(text));
        for arguments in message.tool_calls.iter_mut().map(|call| &mut call.function.arguments) {
            *arguments = match serde_json::from_str(arguments) {
                Ok(mut parsed) => {
                    self.mask_in(&mut parsed);
                    parsed.to_string()
                }
                Err(_) => self.mask(std::mem::take(arguments)),
            };
        }
    }

    /// An error from a plugin that was given real values may quote them, and will be logged.
    pub(super) fn mask_error(&self, error: Error) -> Error {
        Error {
            message: self.mask(error.message),
            detail: error.detail.map(|detail| self.mask(detail)),
            ..error
        }
    }

    pub fn mask_in(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.mask(std::mem::take(text)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_in(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.mask_in(field)),
            _ => {}
        }
    }

    pub(super) fn hooks(&self) -> &[String] {
        self.agent.as_ref().map_or(&[], |agent| &agent.hooks)
    }

    /// `None` while nothing has been redacted.
    pub(super) fn redactions(&self) -> Option<Arc<Redactions>> {
        self.session.as_ref().map(|session| session.redactions()).filter(|map| !map.entries().is_empty())
    }
}
