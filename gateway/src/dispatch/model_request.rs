//! One request to one of the config's models.

use std::sync::Arc;

use gateway_protocol::{
    OnProgress,
    messages::{ChatMessage, ChatTool, ModelChat, ModelReply, Role},
};

use super::{Caller, Dispatcher, Model, StepKind};
use crate::{
    config::Config,
    error::{Code, Error, Result, Retry},
    package::Kind,
};

pub(super) struct ModelRequest {
    name: String,
    model: Arc<dyn Model>,
    pub chat: ModelChat,
}

impl Dispatcher {
    /// Finds out whether a model answers.
    pub async fn greet_model(&self, name: &str) -> Result<()> {
        let (greeting, caller) = (vec![ChatMessage::new(Role::User, "Reply with OK.")], &Caller::default());
        let request = self.request_for(name, (greeting, Vec::new()), &self.settings.get(), caller).await?;
        request.send(None, &Caller { is_within_guard: true, ..Caller::default() }).await.map(drop)
    }

    pub(super) async fn request_for(
        &self,
        name: &str,
        (mut messages, tools): (Vec<ChatMessage>, Vec<ChatTool>),
        config: &Config,
        caller: &Caller,
    ) -> Result<ModelRequest> {
        let settings =
            config.models.get(name).ok_or_else(|| Error::not_found(format!("there is no model `{name}`")))?;
        config.require_variables("models", name)?;
        let tables = self.tables_for(&[(Kind::Model, &settings.api)]).await;
        let model = tables.models.get(&settings.api).cloned().ok_or_else(|| {
            let missing = tables.missing(Kind::Model, &settings.api);
            missing.with_code(Code::PluginUnavailable).with_retry(Retry::Later)
        })?;
        for (field, _) in self.builtins.api_by_field.iter().filter(|(_, api)| **api != settings.api) {
            messages.iter_mut().for_each(|message| _ = message.extra.shift_remove(*field));
        }
        let chat = ModelChat {
            api: settings.api.clone(),
            config: settings.config.clone(),
            messages,
            tools,
            params: settings.params.clone(),
            ctx: caller.context(config.limits.model),
        };
        Ok(ModelRequest { name: name.into(), model, chat })
    }
}

impl ModelRequest {
    pub async fn send(self, on_text: Option<OnProgress>, caller: &Caller) -> Result<ModelReply> {
        let step = caller.step(StepKind::Model, &self.name);
        let reply = self.model.chat(self.chat, on_text, caller).await;
        step.end_as(&reply);
        let reply = reply?;
        if let Some(usage) = &reply.usage {
            caller.usage.lock().add(usage);
        }
        Ok(reply)
    }
}
