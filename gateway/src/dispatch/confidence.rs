//! A question to one named model, outside any conversation, about text that must stay private.

use gateway_protocol::messages::{ChatMessage, ModelChat};

use super::{Caller, Dispatcher};
use crate::{
    error::{Code, Error, Result},
    package::Kind,
};

impl Dispatcher {
    /// No other model is tried, and what a failing one said is dropped, as it may quote `messages`.
    pub async fn ask_in_confidence(
        &self,
        name: &str,
        messages: Vec<ChatMessage>,
        caller: &Caller,
    ) -> Result<ChatMessage> {
        let config = self.settings.get();
        let settings =
            config.models.get(name).ok_or_else(|| Error::not_found(format!("there is no model `{name}`")))?;
        let tables = self.tables_for(&[(Kind::Model, &settings.api)]).await;
        let model =
            tables.models.get(&settings.api).ok_or_else(|| tables.missing(Kind::Model, &settings.api))?;
        let request = ModelChat {
            api: settings.api.clone(),
            config: settings.config.clone(),
            messages,
            tools: Vec::new(),
            params: settings.params.clone(),
            ctx: caller.context(config.limits.model),
        };
        let caller = &Caller { is_within_guard: true, ..caller.clone() };
        let reply = model.chat(request, None, caller).await.map_err(|_| {
            let remedy = "its error may quote the text, so try the model with an agent to see why";
            Error::new(Code::ModelFailed, format!("model `{name}` failed; {remedy}"))
        })?;
        Ok(reply.message)
    }
}
