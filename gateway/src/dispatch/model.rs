//! Models: the agent's list, in order, until one answers.

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use gateway_protocol::{
    OnProgress,
    messages::{ChatMessage, ChatTool, ModelChat, ModelReply, RunEvent, ToolResult, Usage},
};
use serde_json::json;

use super::{
    Audience, Builtins, Caller, Dispatcher, Origin, Outlet,
    endpoint::{Endpoint, for_text},
};
use crate::{
    config::{Agent, Config},
    error::{Code, Error, Result, Retry},
    host::{Lane, Registry},
    package::Kind,
    secrets,
};

#[async_trait]
pub trait Model: Send + Sync {
    /// Answers within `request.ctx.timeout_ms`.
    async fn chat(
        &self,
        request: ModelChat,
        on_text: Option<OnProgress>,
        caller: &Caller,
    ) -> Result<ModelReply>;
}

pub(super) fn table(
    registry: &Registry,
    config: &Config,
    builtins: &Builtins,
) -> HashMap<String, Arc<dyn Model>> {
    config.models.values().filter_map(|model| model.config.get("api_key")).for_each(secrets::learn);
    let mut models = builtins.models.clone();
    for entry in registry.entries() {
        for spec in entry
            .capabilities
            .models
            .iter()
            .filter(|spec| registry.owns(&entry.plugin, Kind::Model, &spec.api))
        {
            let endpoint = Endpoint::new(entry, Lane::Work, config.limits.model, config);
            models.entry(spec.api.clone()).or_insert_with(|| Arc::new(endpoint));
        }
    }
    models
}

impl Dispatcher {
    /// A plugin's own question to its caller's models. The session's real values reach the plugin alone.
    pub async fn chat_for_plugin(
        &self,
        mut messages: Vec<ChatMessage>,
        tools: &[ChatTool],
        Origin { caller, relay, .. }: &Origin,
    ) -> Result<ModelReply> {
        let no_agent =
            || Error::invalid("models belong to an agent, and this call has none; name an `agent`");
        let agent = caller.agent.as_ref().ok_or_else(no_agent)?;
        // A hook would meet itself, and what a harness sends has passed the hooks already.
        let passes_hooks = !caller.is_within_guard && relay.is_none();
        for message in &mut messages {
            if let Some(text) = message.content.take() {
                message.content = Some(match passes_hooks {
                    true => self.screen(ToolResult::text(text), caller).await?.text,
                    false => secrets::hidden(text),
                });
            }
            caller.mask_message(message);
        }
        let mut reply = self.chat(agent, (&messages, tools), &Outlet::unheard(caller), caller).await?;
        let redactions = caller.redactions().unwrap_or_default();
        reply.message.content =
            reply.message.content.map(|text| redactions.restorer().swap(&text).into_owned());
        Ok(reply)
    }

    pub async fn chat(
        &self,
        agent: &Agent,
        (messages, tools): (&[ChatMessage], &[ChatTool]),
        outlet: &Outlet,
        caller: &Caller,
    ) -> Result<ModelReply> {
        let config = self.settings.get();
        let (mut failure, mut tried): (Option<Error>, Option<&String>) = (None, None);
        for (name, _) in config.models_of(agent) {
            if let Some(failure) = &failure {
                tracing::warn!(agent = %agent.name, "trying model `{name}`, as {}", failure.message);
                outlet.audience.tell(RunEvent::Failover, || json!({"from": tried, "to": name}));
            }
            tried = Some(name);
            let attempt = async {
                let mut request =
                    self.request_for(name, (messages.to_vec(), tools.to_vec()), &config, caller).await?;
                // A plugin's own request is not the conversation's, and its interceptor would meet itself.
                if caller.depth == 0 {
                    request.chat = self.tables_for(&[]).await.on_params(request.chat, caller).await?;
                }
                let reply = request.send(outlet.sink(), caller).await?;
                report(&reply, &outlet.audience);
                if caller.turn.as_ref().is_some_and(|turn| turn.has_sent()) {
                    Ok(reply)
                } else {
                    require_answer(reply)
                }
            };
            let error = match attempt.await {
                Ok(reply) => return Ok(reply),
                Err(denial @ Error { code: Code::Denied, .. }) => return Err(denial),
                Err(error) => error.within(format!("model `{name}` failed")),
            };
            // The turn is worth another try if any of its models is.
            let retry = failure.map(|earlier| earlier.retry).filter(|retry| *retry != Retry::Never);
            failure = Some(Error { retry: retry.unwrap_or(error.retry), ..error });
            // What has been said cannot be taken back for another model to say.
            if !outlet.try_restart_message() {
                break;
            }
        }
        Err(failure.unwrap_or_else(|| {
            let name = &agent.name;
            let remedy =
                format!("add one with `gateway model add`, then `gateway agent add {name} --model NAME`");
            Error::new(Code::ModelFailed, format!("agent `{name}` has no model; {remedy}"))
        }))
    }
}

fn report(reply: &ModelReply, audience: &Audience) {
    if let Some(Usage { prompt_tokens, completion_tokens }) = reply.usage {
        audience.tell(
            RunEvent::Usage,
            || json!({"input_tokens": prompt_tokens, "output_tokens": completion_tokens}),
        );
    }
    if reply.finish_reason == "length" {
        audience.tell(RunEvent::OutputCap, || json!({}));
    }
}

/// A message must not be consumed with nothing to show for it.
fn require_answer(reply: ModelReply) -> Result<ModelReply> {
    if reply.message.tool_calls.is_empty() && reply.message.text().trim().is_empty() {
        let silence = format!("its reply is empty (it stopped with `{}`)", reply.finish_reason);
        return Err(Error::new(Code::ModelFailed, silence).with_retry(Retry::Never));
    }
    Ok(reply)
}

#[async_trait]
impl Model for Endpoint {
    async fn chat(
        &self,
        mut request: ModelChat,
        on_text: Option<OnProgress>,
        caller: &Caller,
    ) -> Result<ModelReply> {
        request.ctx.timeout_ms = self.timeout.as_millis();
        self.call_for(&request, caller, on_text.map(for_text)).await
    }
}
