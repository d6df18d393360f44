//! One turn: from a user's text to the reply.
//!
//! Each step is stored before it is acted on, so a turn that is run again under the same id goes on
//! from where it was, and no tool runs twice.

use std::collections::HashSet;

use futures_util::{StreamExt, stream};
use gateway_protocol::{
    OnProgress,
    messages::{ChatMessage, ChatToolCall, Role, Stage},
};
use uuid::Uuid;

use super::{
    Prelude, history,
    toolbox::{Toolbox, arguments_of, tell},
};
use crate::{
    config::{Agent, Limits},
    dispatch::{Caller, Dispatcher, Outlet},
    error::{Error, Result},
    store::{Store, Thread},
};

/// How many of one step's tool calls run at once.
const PARALLEL_CALLS: usize = 32;
const NEW_SESSION: &str = "/new";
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

/// A turn under way.
struct Steps<'a> {
    turn: &'a Turn<'a>,
    agent: &'a Agent,
    thread: Thread<'a>,
    limits: &'a Limits,
    outlet: &'a Outlet,
    prelude: Prelude,
    /// This turn's messages, of which the first `stored` are in the store.
    messages: Vec<ChatMessage>,
    stored: usize,
}

impl Turn<'_> {
    pub async fn run(&self, text: &str) -> Result<String> {
        self.run_after(Prelude::default(), text).await
    }

    pub async fn run_after(&self, prelude: Prelude, text: &str) -> Result<String> {
        let Self { dispatcher, store, caller, id, .. } = *self;
        let (Some(agent), Some(session)) = (&caller.agent, &caller.session) else {
            return Err(Error::internal("a turn needs an agent and a session"));
        };
        let _one_at_a_time = session.take_turn().await;
        if text.trim().eq_ignore_ascii_case(NEW_SESSION) {
            // Asked as if clean, or a policy that the taint shuts out would leave no way back.
            dispatcher.check_run(text, &Caller { session: None, ..caller.clone() }).await?;
            session.start_afresh().await?;
            self.listener.iter().for_each(|listener| listener(NEW_SESSION_REPLY));
            return Ok(NEW_SESSION_REPLY.into());
        }
        caller.check_clearance()?;

        let thread = Thread { session: &session.key, agent: &agent.name, turn: id };
        let (outlet, config) =
            (dispatcher.outlet(caller, self.listener.clone()), dispatcher.tables().config.clone());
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
            let text = dispatcher.run_hooks(Stage::Inbound, text.into(), caller).await?;
            steps.messages.push(ChatMessage::new(Role::User, text));
        }
        let reply = steps.run().await;
        if reply.is_err() && self.is_retried {
            steps.store_new().await?;
        }
        dispatcher.send_out(reply?, outlet, caller).await
    }
}

impl Steps<'_> {
    async fn run(&mut self) -> Result<String> {
        let Turn { dispatcher, store, caller, .. } = *self.turn;
        let earlier = store.history(self.thread, self.limits.history, self.limits.history_size.0).await?;
        let mut earlier = history::well_formed(earlier);
        earlier.append(&mut self.prelude.history);
        for (call_id, result) in history::unscreened_results(&self.messages) {
            let text = tell(dispatcher.screen(result, caller).await?, self.limits.tool_result, caller);
            self.commit(history::tool_message(&call_id, text)).await?;
        }
        loop {
            let is_reply = |last: &&ChatMessage| last.role == Role::Assistant && last.tool_calls.is_empty();
            if let Some(reply) = self.messages.last().filter(is_reply) {
                return Ok(reply.text().into());
            }
            let taken = self.messages.iter().filter(|message| message.role == Role::Assistant).count();
            if taken >= self.limits.steps.get() as usize {
                tracing::warn!(agent = %self.agent.name, "a turn was stopped after {taken} steps (`limits.steps`)");
                let apology =
                    format!("I stopped without finishing: this turn reached its limit of {taken} steps.");
                self.commit(ChatMessage::new(Role::Assistant, apology)).await?;
                continue;
            }

            let toolbox = Toolbox::of(self.agent, dispatcher, caller).await;
            let prompt = self.system_prompt(&toolbox).into_iter().chain(earlier.iter().cloned());
            let conversation: Vec<_> = prompt.chain(history::well_formed(self.messages.clone())).collect();
            let reply = dispatcher
                .chat(self.agent, (&conversation, &toolbox.definitions), self.outlet, caller)
                .await?;
            let mut message = ChatMessage { role: Role::Assistant, ..reply.message };
            if reply.finish_reason == "length" {
                mark_cut_off(&mut message.tool_calls);
            }
            give_unique_ids(&mut message.tool_calls);
            let calls = message.tool_calls.clone();
            self.commit(fit_to_send_back(message)).await?;
            if !calls.is_empty() {
                self.outlet.end_message("\n\n");
                self.run_tools(&calls, &toolbox).await?;
            }
        }
    }

    fn system_prompt(&self, toolbox: &Toolbox) -> Option<ChatMessage> {
        let parts = [&self.agent.system_prompt, &self.prelude.instructions]
            .into_iter()
            .chain(&toolbox.prompts)
            .filter(|part| !part.is_empty());
        let prompt = parts.map(String::as_str).collect::<Vec<_>>().join("\n\n");
        (!prompt.is_empty()).then(|| ChatMessage::new(Role::System, prompt))
    }

    async fn commit(&mut self, message: ChatMessage) -> Result<()> {
        self.messages.push(message);
        self.store_new().await.inspect_err(|_| _ = self.messages.pop())
    }

    async fn store_new(&mut self) -> Result<()> {
        if self.stored < self.messages.len() {
            self.turn.store.append(self.thread, &self.messages[self.stored..]).await?;
            self.stored = self.messages.len();
        }
        Ok(())
    }

    /// Each result is stored as soon as it is there. A failure lets the other calls finish first.
    async fn run_tools(&mut self, calls: &[ChatToolCall], toolbox: &Toolbox) -> Result<()> {
        let (Turn { dispatcher, store, caller, .. }, thread) = (self.turn, self.thread);
        let limit = self.limits.tool_result;
        let runs = calls.iter().map(|call| async move {
            let (message, failure) = match toolbox.run(call, dispatcher, caller).await {
                Ok(result) => (history::tool_message(&call.id, tell(result, limit, caller)), None),
                Err(unscreened) => {
                    (history::unscreened_message(&call.id, &unscreened.result), Some(unscreened.cause))
                }
            };
            store.append(thread, std::slice::from_ref(&message)).await?;
            failure.map_or(Ok(message), Err)
        });
        let runs = stream::iter(runs.collect::<Vec<_>>()).buffer_unordered(PARALLEL_CALLS);
        self.messages.extend(runs.collect::<Vec<_>>().await.into_iter().collect::<Result<Vec<_>>>()?);
        self.stored = self.messages.len();
        Ok(())
    }
}

/// The last call of a reply that ran out of room has no arguments because they never came, so it must
/// not run as `{}`.
fn mark_cut_off(calls: &mut [ChatToolCall]) {
    if let Some(last) = calls.last_mut().filter(|last| last.function.arguments.trim().is_empty()) {
        last.function.arguments = "{".into();
    }
}

/// A result finds its call by id, and some models leave ids out or repeat them.
fn give_unique_ids(calls: &mut [ChatToolCall]) {
    let mut seen = HashSet::new();
    for call in calls {
        if call.id.is_empty() || !seen.insert(call.id.clone()) {
            call.id = format!("call_{}", Uuid::new_v4().simple());
        }
    }
}

/// Servers refuse a history that holds broken arguments, or a message with nothing in it.
fn fit_to_send_back(mut message: ChatMessage) -> ChatMessage {
    for call in &mut message.tool_calls {
        if arguments_of(call).ok().is_none_or(|args| args.is_empty()) {
            call.function.arguments = "{}".into();
        }
    }
    if message.tool_calls.is_empty() {
        message.content.get_or_insert_default();
    }
    message
}
