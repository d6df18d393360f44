//! What calls leave in the audit trail.

use gateway_protocol::messages::{Object, ToolResult};
use serde_json::json;

use super::{Caller, Dispatcher};
use crate::{
    error::{Code, Error, Result},
    store::{AuditEntry, AuditKind, Store},
    text::clip,
};

const MAX_DETAIL_BYTES: usize = 1000;

/// It is written when dropped, so also if the call is abandoned.
pub(super) struct AuditedCall<'a> {
    store: &'a Store,
    entry: Option<AuditEntry>,
}

impl Caller {
    pub(super) fn audit_entry(
        &self,
        kind: AuditKind,
        subject: &str,
        outcome: &str,
        detail: &str,
    ) -> AuditEntry {
        let actor = match (&self.token, &self.conversation) {
            (Some(token), _) => format!("token {token}"),
            (None, Some(chat)) => format!("{}:{}", chat.connection, self.sender.as_ref().unwrap_or(&chat.id)),
            (None, None) => "operator".into(),
        };
        AuditEntry {
            kind,
            actor: clip(&actor, 200).into(),
            agent: self.agent.as_ref().map(|agent| agent.name.clone()),
            session: self.session.as_ref().map(|session| session.name.clone()),
            subject: clip(subject, 200).into(),
            outcome: outcome.into(),
            detail: clip(&self.mask(detail.into()), MAX_DETAIL_BYTES).into(),
            count: 1,
        }
    }
}

impl Dispatcher {
    /// Does nothing for any other error. `subject` is a tool, by any of its names, or else a word.
    pub fn audit_denial(&self, subject: &str, caller: &Caller, error: &Error) {
        if error.code == Code::Denied {
            let subject = &self.full_name(subject);
            self.store.audit(caller.audit_entry(AuditKind::Denial, subject, "denied", &error.message));
        }
    }

    pub(super) fn audit_call(&self, tool: &str, args: &Object, caller: &Caller) -> AuditedCall<'_> {
        let mut args = json!(args);
        caller.mask_in(&mut args);
        let entry =
            caller.audit_entry(AuditKind::Tool, &self.full_name(tool), "cancelled", &args.to_string());
        AuditedCall { store: &self.store, entry: Some(entry) }
    }

    fn full_name(&self, tool: &str) -> String {
        self.tables().tools.get(tool).map_or(tool, |tool| &tool.full_name).into()
    }
}

impl AuditedCall<'_> {
    pub fn end(mut self, result: &Result<ToolResult>) {
        let outcome = match result {
            Ok(result) => if result.is_error { "error" } else { "ok" }.into(),
            Err(error) => error.code.to_string(),
        };
        self.entry.iter_mut().for_each(|entry| entry.outcome.clone_from(&outcome));
    }
}

impl Drop for AuditedCall<'_> {
    fn drop(&mut self) {
        self.entry.take().into_iter().for_each(|entry| self.store.audit(entry));
    }
}
