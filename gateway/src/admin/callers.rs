//! From a token, and the agent and session that its request names, to a caller.

use std::sync::Arc;

use super::{Bearer, Gateway, OPERATOR};
use crate::{
    dispatch::{Caller, Clearance, Session},
    error::Result,
    store::{PROCESSES, TOKENS},
};

impl Gateway {
    pub async fn caller(
        &self,
        bearer: &Bearer,
        agent: Option<&str>,
        session: Option<&str>,
    ) -> Result<Caller> {
        if self.store.is_shared() {
            self.store.until_current().await?;
            bearer.check_unrevoked()?;
        }
        let mut caller = match bearer.agent(agent)? {
            None => Caller::default(),
            agent => Caller::agent(self.settings.get().agent(agent)?, self.settings.home())?,
        };
        if let Some(token) = bearer.0.as_ref().map(|client| &client.token) {
            caller.clearance = Some(Clearance::of_token(&token.name, token.classification));
            caller.token = Some(token.name.clone());
        }
        if let Some(name) = session {
            caller.session = Some(Box::pin(self.sessions.open(bearer.id(), name)).await?);
        }
        Ok(caller)
    }

    /// An MCP client names no session, so its taint is its token's, or else that of its `gateway mcp` process.
    pub async fn mcp_caller(
        &self,
        bearer: &Bearer,
        agent: Option<&str>,
        process: Option<&str>,
    ) -> Result<Caller> {
        let session = match process {
            Some(process) => Box::pin(self.sessions.open(PROCESSES, process)).await?,
            None => self.token_session(bearer).await?,
        };
        Ok(Caller { session: Some(session), ..self.caller(bearer, agent, None).await? })
    }

    /// It is held open, so that no call has to read it from the store, unless other nodes may change it.
    pub(super) async fn token_session(&self, bearer: &Bearer) -> Result<Arc<Session>> {
        let held = bearer.0.as_ref().map_or(&self.operator_session, |client| &client.session);
        match held.get() {
            _ if self.store.is_shared() => Box::pin(self.sessions.open(TOKENS, bearer.id())).await,
            Some(session) => Ok(session.clone()),
            None => Box::pin(held.get_or_try_init(|| self.sessions.open(TOKENS, bearer.id()))).await.cloned(),
        }
    }
}

impl Bearer {
    fn id(&self) -> &str {
        self.0.as_ref().map_or(OPERATOR, |client| &client.id)
    }
}
