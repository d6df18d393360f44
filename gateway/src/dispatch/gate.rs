//! The one tool gate. Every tool call, from whichever way in, takes these steps in this order.

use gateway_protocol::messages::{Object, RunEvent, Stage, ToolResult};
use serde_json::json;

use super::{Audience, Caller, Dispatcher, Tables, ToolEntry};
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

impl Dispatcher {
    pub async fn call_tool(&self, name: &str, args: Object, caller: &Caller) -> Result<ToolResult> {
        let tables = self.tables_for(&[(Kind::Tool, name)]).await;
        let result = tables.guard_and_run(name, args, caller, self).await?;
        self.screen(result, caller).await
    }

    /// The same gate, except that a refusal or a failure becomes a result for the model to read.
    pub async fn call_tool_for_model(
        &self,
        name: &str,
        args: Object,
        caller: &Caller,
        audience: &Audience,
    ) -> Result<ToolResult, Box<Unscreened>> {
        let tables = self.tables_for(&[(Kind::Tool, name)]).await;
        let tool = tables.tools.get(name).map_or(name, |tool| &tool.full_name);
        audience.tell(RunEvent::ToolCall, || json!({"tool": clip(tool, 200)}));
        let outcome = tables.guard_and_run(name, args, caller, self).await;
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
            let text = Box::pin(self.run_hooks(Stage::ToolResult, result.text, caller)).await?;
            (result.text, result.content) = (text, None);
        }
        if let Some(redactions) = caller.redactions() {
            (result.text, result.content) = (redactions.mask(&result.text), None);
        }
        Ok(without_secrets(result))
    }
}

impl Tables {
    async fn guard_and_run(
        &self,
        name: &str,
        mut args: Object,
        caller: &Caller,
        dispatcher: &Dispatcher,
    ) -> Result<ToolResult> {
        let tool = self.tools.get(name).ok_or_else(|| self.missing(Kind::Tool, name))?;
        self.check_grant(tool, caller)?;
        if let Some(redactions) = caller.redactions() {
            args.values_mut().for_each(|value| redactions.restorer().swap_in(value));
        }
        let args = self.before_tool(tool, args, caller).await?;
        // From here on the arguments are frozen: what was checked is what runs.
        let args = tool.validate(args)?;
        caller.check_level(tool)?;
        self.check_tool(tool, &args, caller).await?;
        caller.raise_taint(tool.level.unwrap_or_default()).await?;
        let after = self.after_tool(tool, &args);
        let result = caller.absorb(without_secrets(tool.tool.run(args, caller, dispatcher).await?)).await?;
        Ok(after.run(result, caller).await)
    }

    /// Reads the config as it is now, so that a grant taken away mid-turn is gone.
    fn check_grant(&self, tool: &ToolEntry, caller: &Caller) -> Result<()> {
        let Some(agent) = caller.agent.as_ref().map(|agent| &agent.name) else { return Ok(()) };
        if self.config.agents.get(agent).is_some_and(|agent| tool.is_granted_to(agent)) {
            return Ok(());
        }
        let tool = &tool.full_name;
        let remedy = format!("To grant it: gateway agent add {agent} --tools {tool}");
        Err(Error::denied(format!("agent `{agent}` has not been granted `{tool}`")).with_detail(remedy))
    }
}

fn without_secrets(mut result: ToolResult) -> ToolResult {
    result.content.iter_mut().flatten().for_each(secrets::hide_in);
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
