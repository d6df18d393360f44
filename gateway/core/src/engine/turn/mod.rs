//! One turn: from a user's text to the reply.
//!
//! Start with [`Turn`], below, and then `steps.rs`, which is the loop of model and tool calls.

mod calls;
mod client_history;
mod commands;
mod compaction;
mod date;
mod digests;
mod harness;
mod history;
mod listening;
mod model_check;
mod opening;
mod plugin_commands;
mod record;
mod skills;
mod steps;
mod tool_loading;
mod toolbox;

use std::sync::Arc;

use gateway_protocol::{OnProgress, messages::RunEvent};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::oneshot;

pub use self::{
    client_history::ClientHistory,
    commands::{Command, Verb, reset},
    date::{now_in, zone_name},
    listening::Speaker,
    model_check::{ModelCheck, try_model},
    record::{CallRecord, TurnRecord, calls_in},
};
use self::{digests::Digests, steps::Steps};
use super::{
    Engine,
    attachments::IncomingFile,
    context::{Audience, Caller, OnApproval, TurnState},
    session::{ActiveTurn, Receipt, Session},
    trace::StepKind,
};
use crate::{
    base::{
        config::Agent,
        error::{Error, ErrorKind, Result, Retry},
    },
    plugins::call::Clock,
    store::TurnRef,
};

pub struct Turn<'a> {
    pub engine: &'a Engine,
    /// Must have an agent, a session and a timeline.
    pub caller: &'a Caller,
    /// Unique to this message, and the same on every attempt at it.
    pub id: &'a str,
    /// Whether it is run again if it fails. Otherwise a turn whose model never answers leaves no trace.
    pub is_retried: bool,
    /// The tools that an earlier attempt called, if /new has since erased that attempt.
    pub already_run: &'a [String],
    pub attachments: &'a [IncomingFile],
    /// Whether an attachment that cannot be had just now fails the turn, rather than being given up.
    pub waits_for_attachments: bool,
    pub listener: Listener,
    pub clock: Clock,
    /// Empty at first. The turn leaves its messages here, for its record.
    pub messages: Mutex<Vec<gateway_protocol::messages::ChatMessage>>,
    /// And here, the attachments that no model may see.
    pub withheld: Mutex<Vec<gateway_protocol::messages::ChatAttachment>>,
}

/// Whoever follows a turn as it happens.
#[derive(Clone, Default)]
pub struct Listener {
    /// Receives the reply as it is written.
    pub on_text: Option<OnProgress>,
    /// Makes the turn interactive: it asks for approvals through this callback, and waits for the answer.
    pub on_approval: Option<OnApproval>,
    /// Receives a tool's question, which the next message to the session answers.
    pub on_question: Option<OnProgress>,
}

pub struct TurnReply {
    pub text: String,
    pub finish: Finish,
}

/// How the model's reply ended, named as in OpenAI's `finish_reason`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    #[default]
    Stop,
    /// It ran out of tokens.
    Length,
    /// The model refused, or its provider's filter stopped it.
    ContentFilter,
}

impl Finish {
    pub fn is_normal(&self) -> bool {
        *self == Self::Stop
    }

    /// A note to show the operator beside a reply that did not end normally.
    pub fn remark(self) -> Option<&'static str> {
        match self {
            Self::Stop => None,
            Self::Length => {
                Some("The reply was cut off at the model's limit (`max_tokens` in its `params`).")
            }
            Self::ContentFilter => Some("The model refused, or its provider's filter stopped the reply."),
        }
    }
}

impl Turn<'_> {
    /// `client_history` is `Some`, even if empty, whenever the client keeps the conversation.
    pub async fn run(&self, client_history: Option<ClientHistory>, text: &str) -> Result<TurnReply> {
        let Self { engine, caller, .. } = *self;
        let (Some(agent), Some(session)) = (&caller.identity.agent, &caller.scope.session) else {
            return Err(Error::internal("a turn needs an agent and a session"));
        };
        let take_turn = || session.take_turn(caller.identity.principal.conversation().is_some());
        let Some(command) = Command::parse(text).filter(|_| self.attachments.is_empty()) else {
            if self.listener.on_question.is_some()
                && self.attachments.is_empty()
                && session.active_turn().is_some_and(|turn| turn.take_reply(text))
            {
                return Ok(TurnReply { text: String::new(), finish: Finish::Stop });
            }
            return take_turn().await?.lease.run(self.run_agent(client_history, text, agent, session)).await;
        };
        // Guards are asked without the session. Otherwise a guard that the taint makes unavailable would block /new
        // too.
        let sessionless = caller.clone().with_session(None);
        if command.verb != Verb::Inline {
            commands::intercept(&command.verb.to_string(), command.args, engine, &sessionless).await?;
        }
        let reply = match command.verb {
            Verb::New => {
                let lock = take_turn().await?;
                engine.gate.check_run(text, &sessionless).await?;
                lock.lease.run(commands::reset(session, engine)).await?;
                "Started a new session.".into()
            }
            Verb::Help => {
                engine.gate.check_run(text, &sessionless).await?;
                engine
                    .text
                    .outbound(plugin_commands::help(agent, engine, &sessionless).await, &sessionless)
                    .await?
            }
            Verb::Stop => commands::stop(session, engine, caller).await?,
            Verb::Approve | Verb::Deny => commands::answer(command, engine, caller).await?,
            Verb::Inline => {
                let (receipt, joined) = oneshot::channel();
                command.offer(Receipt::Notify(receipt), engine, caller).await?;
                tokio::select! {
                    biased;
                    Ok(()) = joined => "Added to the turn under way.".into(),
                    lock = take_turn() => {
                        return lock?.lease.run(self.run_agent(client_history, command.args, agent, session)).await;
                    }
                }
            }
        };
        self.listener.on_text.iter().for_each(|on_text| on_text(&reply));
        Ok(TurnReply { text: reply, finish: Finish::Stop })
    }

    async fn run_agent(
        &self,
        client_history: Option<ClientHistory>,
        text: &str,
        agent: &Agent,
        session: &Session,
    ) -> Result<TurnReply> {
        let audience = self.engine.observers.audience(self.caller).await;
        let last_reply = client_history.as_ref().map(|client_history| client_history.last_reply().to_owned());
        let streamed = Arc::<Mutex<String>>::default();
        let on_text = self.listener.on_text.clone().map(|on_text| -> OnProgress {
            let streamed = last_reply.is_some().then(|| streamed.clone());
            Arc::new(move |text| {
                streamed.iter().for_each(|streamed| streamed.lock().push_str(text));
                on_text(text);
            })
        });
        let state = Arc::new(TurnState::new(
            self.clock.clone(),
            audience,
            on_text,
            self.listener.on_approval.clone(),
            self.listener.on_question.clone(),
        ));
        let active = Arc::<ActiveTurn>::default();
        let _scope = ActiveTurnScope::begin(session, &active, &state.audience);
        let caller = self.caller.clone().with_turn(Some(state.clone()));
        let root_step = caller.trace.step(StepKind::Turn, &agent.name);
        let thread = TurnRef { session: &session.key, agent: &agent.name, turn: self.id };
        let answer = Box::pin(self.answer(client_history, text, (agent, thread), (&state, &active), &caller));
        let stopped = || Err(Error::new(ErrorKind::Stopped, "the turn was ended with /stop"));
        let reply = active.stop.run_until_cancelled(answer).await.unwrap_or_else(stopped);
        root_step.end_as(&reply);
        let audit = |error: &Error| {
            self.engine.gate.audit_denial("a message", &caller.with_unscreened(|| text.into()), error)
        };
        let reply = reply.inspect_err(audit);
        if let (Ok(reply), Some(before)) = (&reply, &last_reply) {
            let streamed = std::mem::take(&mut *streamed.lock());
            let given = if streamed.is_empty() { &reply.text } else { &streamed };
            Digests::new(&self.engine.store, &caller).record_reply(before, text, given).await?;
        }
        match &reply {
            Ok(TurnReply { text, .. }) => state.audience.emit(RunEvent::Done, || json!({"text": text})),
            Err(error) => state.audience.emit(RunEvent::Error, || json!({"message": error.message})),
        }
        reply
    }

    async fn answer(
        &self,
        client_history: Option<ClientHistory>,
        text: &str,
        (agent, thread): (&Agent, TurnRef<'_>),
        (state, active): (&TurnState, &ActiveTurn),
        caller: &Caller,
    ) -> Result<TurnReply> {
        let engine = self.engine;
        caller.check_clearance()?;
        let reply_stream = engine.text.begin_reply(caller, state.on_text.clone(), state.audience.clone());
        let messages =
            if self.is_retried { engine.store.turn_so_far(thread.turn).await? } else { Vec::new() };
        let mut steps = Steps {
            engine,
            caller,
            state,
            active,
            agent,
            thread,
            limits: &engine.settings.get().limits,
            reply_stream: &reply_stream,
            client_history: ClientHistory::default(),
            already_run: self.already_run,
            stored: messages.len(),
            messages,
        };
        let command = match self.attachments {
            [] => plugin_commands::named_in(text, agent, engine).await,
            _ => None,
        };
        // A turn that has begun is not put to the policies again, which could strand it halfway.
        if steps.stored == 0 && !self.open(&mut steps, client_history, text, command.is_some()).await? {
            return Ok(TurnReply { text: state.full_reply(String::new()), finish: Finish::Stop });
        }
        let reply = match command {
            Some(tool) => Box::pin(steps.run_command(&tool)).await,
            None => steps.run().await,
        };
        // A message that the model rejects is not stored, as it would make every later turn fail too.
        let is_rejected_by_model = |error: &Error| {
            matches!(error.kind, ErrorKind::TooLarge | ErrorKind::ModelRefused | ErrorKind::ModelFailed)
                && error.retry == Retry::Never
        };
        if self.is_retried && reply.as_ref().is_err_and(|error| !is_rejected_by_model(error)) {
            steps.store_new().await?;
        }
        *self.messages.lock() = steps.messages;
        let TurnReply { text, finish } = reply?;
        Ok(TurnReply {
            text: state.full_reply(engine.text.finish_reply(text, reply_stream, caller).await?),
            finish,
        })
    }
}

/// Tells the observers and the session that a turn has started, and on drop that it has ended.
struct ActiveTurnScope<'a>(&'a Session, &'a Audience);

impl<'a> ActiveTurnScope<'a> {
    fn begin(session: &'a Session, turn: &Arc<ActiveTurn>, audience: &'a Audience) -> Self {
        session.set_active_turn(Some(turn));
        audience.emit(RunEvent::RunStart, || json!({}));
        Self(session, audience)
    }
}

impl Drop for ActiveTurnScope<'_> {
    fn drop(&mut self) {
        self.0.set_active_turn(None);
        self.1.emit(RunEvent::RunEnd, || json!({}));
    }
}
