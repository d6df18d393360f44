//! One request to one of the config's models.

use std::sync::Arc;

use gateway_protocol::{
    OnProgress,
    messages::{ChatMessage, ChatTool, ModelChat, ModelReply},
};

use super::{Caller, Dispatcher, Model};
use crate::{
    config::Config,
    error::{Code, Error, Result, Retry},
    package::Kind,
};

pub(super) struct ModelRequest {
    model: Arc<dyn Model>,
    pub chat: ModelChat,
}

impl Dispatcher {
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
        Ok(ModelRequest { model, chat })
    }
}

impl ModelRequest {
    pub async fn send(self, on_text: Option<OnProgress>, caller: &Caller) -> Result<ModelReply> {
        let reply = self.model.chat(self.chat, on_text, caller).await?;
        if let Some(usage) = &reply.usage {
            caller.usage.lock().add(usage);
        }
        Ok(reply)
    }
}
