//! The one tool gate. Every tool call, from whichever way in, takes these steps in this order.

use std::{mem::take, sync::Arc};

use gateway_protocol::{
    ProgressListener,
    messages::{InterceptorEvent, Object, Progress, RunEvent, Stage, ToolResult},
};
use serde_json::json;

use super::{
    Audience, Caller, Dispatcher, Journal, Outcome, StepKind, Tables, ToolEntry,
    approval::{Approved, Concern, Question},
};
use crate::{
    error::{Code, Error, Result, Retry},
    package::Kind,
    secrets,
    text::clip,
};

/// A call's result, which a hook that must not fail has failed to screen. No model may see it yet.
pub struct Unscreened {
    pub result: ToolResult,
    pub cause: Error,
}

/// A call that no guard has refused.
pub(super) struct Judged {
    pub args: Object,
    /// What a person must still approve.
    pub question: Option<Question>,
    /// The tool's own concern, which is part of that.
    own_concern: Option<String>,
}

impl Dispatcher {
    pub async fn call_tool(&self, name: &str, args: Object, caller: &Caller) -> Result<ToolResult> {
        self.call(self.tables_for(&[(Kind::Tool, name)]).await, (name, args), caller).await
    }

    /// For a client whose model may remember a tool that it is no longer shown.
    pub async fn call_listed_tool(&self, name: &str, args: Object, caller: &Caller) -> Result<ToolResult> {
        let tables = self.tables_for(&[(Kind::Tool, name)]).await;
        if tables.intercepts(InterceptorEvent::ToolDefinition)
            && let Ok(tool) = tables.granted(name, caller)
            && Box::pin(tables.define_tool(tool, caller)).await.is_none()
        {
            let denial = Error::denied(format!("`{name}` is withheld by an interceptor, so nothing ran"));
            self.audit_denial(name, caller, &denial);
            return Err(denial);
        }
        self.call(tables, (name, args), caller).await
    }

    async fn call(&self, tables: Arc<Tables>, call: (&str, Object), caller: &Caller) -> Result<ToolResult> {
        let traced = self.traced(caller);
        let caller = traced.as_deref().unwrap_or(caller);
        let whole = caller.step(StepKind::Call, call.0);
        let outcome = match self.pass(tables, call, caller, None).await {
            Ok(result) => self.screen(result, caller).await,
            failure => failure,
        };
        whole.end_as(&outcome);
        outcome
    }

    /// The same gate, except that a refusal or a failure becomes a result for the model to read.
    pub async fn call_tool_for_model(
        &self,
        name: &str,
        args: Object,
        caller: &Caller,
        audience: &Audience,
        journal: &dyn Journal,
    ) -> Result<ToolResult, Box<Unscreened>> {
        let tables = self.tables_for(&[(Kind::Tool, name)]).await;
        let tool = tables.tools.get(name).map_or(name, |tool| &tool.full_name);
        audience.tell(RunEvent::ToolCall, || json!({"tool": clip(tool, 200)}));
        let outcome = self.pass(tables.clone(), (name, args), caller, Some(journal)).await;
        let is_denied = matches!(outcome, Err(Error { code: Code::Denied | Code::ApprovalRequired, .. }));
        let result = outcome.unwrap_or_else(|error| ToolResult::error(error.message));
        let result = self
            .screen(result.clone(), caller)
            .await
            .map_err(|cause| Box::new(Unscreened { result, cause }))?;
        let ToolResult { text, is_error, .. } = &result;
        match is_denied {
            true => audience.tell(RunEvent::ToolDenied, || json!({"tool": tool, "reason": text})),
            false => audience.tell(
                RunEvent::ToolResult,
                || json!({"tool": clip(tool, 200), "text": text, "is_error": is_error}),
            ),
        }
        Ok(result)
    }

    /// Redacts a result. Content blocks cannot be, so they go wherever the text might have changed.
    pub async fn screen(&self, mut result: ToolResult, caller: &Caller) -> Result<ToolResult> {
        if !caller.hooks().is_empty() {
            if let Some(redactions) = caller.redactions() {
                result.text = redactions.mask_for_hooks(&result.text);
            }
            let text = Box::pin(self.run_hooks(Stage::ToolResult, take(&mut result.text), caller)).await?;
            result = result.rewritten(text);
        }
        if let Some(redactions) = caller.redactions() {
            let text = redactions.mask(&result.text);
            result = result.rewritten(text);
        }
        Ok(without_secrets(result))
    }

    /// Progress passes no hook or interceptor, so where a result would, only its numbers are passed on.
    pub(super) fn screen_progress(&self, listener: ProgressListener, caller: &Caller) -> ProgressListener {
        if caller.hooks().is_empty() && !self.tables().intercepts(InterceptorEvent::ToolExecuteAfter) {
            return listener;
        }
        Arc::new(move |progress| listener(&Progress { text: None, ..progress.clone() }))
    }

    /// The audit trail gets every denial, every call within a turn, and a client's calls of built-ins.
    async fn pass(
        &self,
        tables: Arc<Tables>,
        (name, args): (&str, Object),
        caller: &Caller,
        journal: Option<&dyn Journal>,
    ) -> Result<ToolResult> {
        let is_built_in = || tables.tools.get(name).is_some_and(|tool| tool.plugin().is_none());
        let is_audited = caller.turn.is_some() || (caller.token.is_some() && is_built_in());
        let audited = is_audited.then(|| Box::new(self.audit_call(name, &args, caller)));
        let outcome = self.guard_and_run(tables, (name, args), caller, journal).await;
        audited.into_iter().for_each(|audited| audited.end(&outcome));
        outcome.inspect_err(|error| self.audit_denial(name, caller, error))
    }

    async fn guard_and_run(
        &self,
        mut tables: Arc<Tables>,
        (name, mut args): (&str, Object),
        caller: &Caller,
        journal: Option<&dyn Journal>,
    ) -> Result<ToolResult> {
        if self.store.is_shared() {
            tables = Box::pin(self.current_tables(&[(Kind::Tool, name)])).await?;
        }
        let tool = caller.checked("grant", tables.granted(name, caller))?;
        if let Some(redactions) = caller.redactions() {
            args.values_mut().for_each(|value| redactions.restorer().swap_in(value));
        }
        // From here on the arguments are frozen: what was checked is what runs.
        let mut frozen = tables.before_tool(tool, args, caller).await?;
        let mut approved: Option<Question> = None;
        loop {
            let name = approved.as_ref().and_then(|question| question.tool.as_deref()).unwrap_or(name);
            let tool = tables.granted(name, caller)?;
            let Judged { args, question, own_concern } = self.judge(&tables, tool, frozen, caller).await?;
            if let Some(question) = question.filter(|new| !approved.as_ref().is_some_and(|it| it.covers(new)))
                && Box::pin(self.approve(&question, caller, journal)).await? == Approved::AfterWaiting
            {
                // Grants, guards and taint may all have changed while a person made up their mind.
                tables = Box::pin(self.current_tables(&[(Kind::Tool, name)])).await?;
                (approved, frozen) = (Some(question), args);
                continue;
            }
            caller.raise_taint(tool.level.unwrap_or_default()).await?;
            let (after, step) =
                (tables.after_tool(tool, &args), caller.step(StepKind::Tool, &tool.full_name));
            let with_approval =
                own_concern.map(|it| Box::new(Caller { approved: Some(it), ..caller.clone() }));
            let outcome = tool.tool.run(args, with_approval.as_deref().unwrap_or(caller), self).await;
            match &outcome {
                Ok(result) => {
                    step.end(if result.is_error { Outcome::Failed } else { Outcome::Ok }, &result.text)
                }
                Err(_) => step.end_as(&outcome),
            }
            // The session may have been made clean while the tool ran.
            caller.raise_taint(tool.level.unwrap_or_default()).await?;
            let result = caller.absorb(without_secrets(outcome?)).await?;
            return Ok(after.run(result, caller).await);
        }
    }

    pub(super) async fn judge(
        &self,
        tables: &Tables,
        tool: &ToolEntry,
        args: Object,
        caller: &Caller,
    ) -> Result<Judged> {
        let args = caller.checked("schema", tool.validate(args))?;
        caller.checked("classification", caller.check_level(tool))?;
        let (mut concerns, asks) = (tables.check_tool(tool, &args, caller).await?, tool.asks());
        let own_concern = if asks { tool.tool.concern(&args, caller, self).await } else { None };
        concerns.extend(own_concern.clone().map(|reason| Concern { policy: reason.clone(), reason }));
        let needs_person = !concerns.is_empty() || (asks && !tables.is_auto_approved(tool, caller));
        let question = needs_person.then(|| Question {
            tool: Some(tool.full_name.clone()),
            args: args.clone(),
            concerns,
        });
        Ok(Judged { args, question, own_concern })
    }
}

impl Tables {
    /// The operator, acting as no agent, is the one who would be asked.
    fn is_auto_approved(&self, tool: &ToolEntry, caller: &Caller) -> bool {
        let agent = caller.agent.as_ref().and_then(|agent| self.config.agents.get(&agent.name));
        agent.is_none_or(|agent| agent.auto_approve.iter().any(|pattern| tool.is_guarded_by(pattern)))
    }

    /// Reads the config as it is now, so that a grant taken away mid-turn is gone.
    pub(super) fn granted(&self, name: &str, caller: &Caller) -> Result<&ToolEntry> {
        let tool = self.tools.get(name).ok_or_else(|| self.missing(Kind::Tool, name))?;
        let Some(agent) = caller.agent.as_ref().map(|agent| &agent.name) else { return Ok(tool) };
        if self.config.agents.get(agent).is_some_and(|agent| tool.is_granted_to(agent)) {
            return Ok(tool);
        }
        let tool = &tool.full_name;
        let remedy = format!("To grant it: gateway agent add {agent} --tools {tool}");
        Err(Error::denied(format!("agent `{agent}` has not been granted `{tool}`")).with_detail(remedy))
    }
}

fn without_secrets(mut result: ToolResult) -> ToolResult {
    result
        .content
        .iter_mut()
        .flatten()
        .chain(result.structured_content.as_deref_mut())
        .for_each(secrets::hide_in);
    ToolResult { text: secrets::hidden(result.text), ..result }
}

/// The denial that stands in for a guard's answer when it gives none.
pub(super) fn guard_failed(guard: &str, plugin: &str, cause: Error) -> Error {
    let remedy = format!(
        "Its guard denies until the plugin is mended, or `gateway plugin disable {plugin}` lifts it."
    );
    tracing::warn!(%plugin, "denied, because {guard} could not be consulted: {}. {remedy}", cause.message);
    let denial = cause.within(format!("denied, because {guard} could not be consulted")).with_detail(remedy);
    denial.with_code(Code::Denied).with_retry(Retry::Later)
}
