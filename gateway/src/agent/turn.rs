//! One turn: from a user's text to the reply.

use gateway_protocol::{
    OnProgress,
    messages::{ChatMessage, Role, RunEvent, Stage},
};
use serde_json::json;

use super::{Prelude, steps::Steps};
use crate::{
    config::Agent,
    dispatch::{Audience, Caller, Dispatcher, Session},
    error::{Error, Result},
    store::{Store, Thread},
};

const NEW_SESSION_REPLY: &str = "Started a new session.";

pub struct Turn<'a> {
    pub dispatcher: &'a Dispatcher,
    pub store: &'a Store,
    /// With an agent and a session.
    pub caller: &'a Caller,
    /// Unique to this message, and the same on every attempt at it.
    pub id: &'a str,
    /// Whether it is run again if it fails. Otherwise a turn whose model never answers leaves no trace.
    pub is_retried: bool,
    /// Hears the reply as it is written.
    pub listener: Option<OnProgress>,
}

impl Turn<'_> {
    pub async fn run(&self, prelude: Prelude, text: &str) -> Result<String> {
        let Self { dispatcher, caller, .. } = *self;
        let (Some(agent), Some(session)) = (&caller.agent, &caller.session) else {
            return Err(Error::internal("a turn needs an agent and a session"));
        };
        let _one_at_a_time = session.take_turn().await;
        if text.trim().eq_ignore_ascii_case("/new") {
            return self.start_afresh(text, session).await;
        }
        let audience = dispatcher.audience(caller).await;
        audience.tell(RunEvent::RunStart, || json!({}));
        let _even_if_abandoned = TellsEnd(&audience);
        let reply = self.answer(prelude, text, agent, session, audience.clone()).await;
        match &reply {
            Ok(text) => audience.tell(RunEvent::Done, || json!({"text": text})),
            Err(error) => audience.tell(RunEvent::Error, || json!({"message": error.message})),
        }
        reply
    }

    async fn start_afresh(&self, text: &str, session: &Session) -> Result<String> {
        // Asked as if clean, or a guard that the taint shuts out would leave no way back.
        let clean = Caller { session: None, ..self.caller.clone() };
        self.dispatcher.check_run(text, &clean).await?;
        self.dispatcher.tables().on_command("new", &clean).await?;
        session.start_afresh().await?;
        self.listener.iter().for_each(|listener| listener(NEW_SESSION_REPLY));
        Ok(NEW_SESSION_REPLY.into())
    }

    async fn answer(
        &self,
        prelude: Prelude,
        text: &str,
        agent: &Agent,
        session: &Session,
        audience: Audience,
    ) -> Result<String> {
        let Self { dispatcher, store, caller, id, .. } = *self;
        caller.check_clearance()?;

        let thread = Thread { session: &session.key, agent: &agent.name, turn: id };
        let (outlet, config) =
            (dispatcher.outlet(caller, self.listener.clone(), audience), dispatcher.tables().config.clone());
        let messages = if self.is_retried { store.turn_so_far(thread).await? } else { Vec::new() };
        let (limits, stored) = (&config.limits, messages.len());
        let mut steps = Steps {
            turn: self,
            agent,
            thread,
            limits,
            outlet: &outlet,
            prelude: Prelude::default(),
            messages,
            stored,
        };
        // A turn that has begun is not put to the policies again, which could strand it halfway.
        if stored == 0 {
            dispatcher.check_run(text, caller).await?;
            steps.prelude = prelude.screened(dispatcher, caller).await?;
            let text = dispatcher.tables().on_message(text.into(), caller).await?;
            let text = dispatcher.run_hooks(Stage::Inbound, text, caller).await?;
            steps.messages.push(ChatMessage::new(Role::User, text));
        }
        let reply = steps.run().await;
        if reply.is_err() && self.is_retried {
            steps.store_new().await?;
        }
        dispatcher.send_out(reply?, outlet, caller).await
    }
}

struct TellsEnd<'a>(&'a Audience);

impl Drop for TellsEnd<'_> {
    fn drop(&mut self) {
        self.0.tell(RunEvent::RunEnd, || json!({}));
    }
}
