//! The steps of a turn: ask the model, run its calls, and again.
//!
//! Each step is stored before it is acted on, so a turn that is run again under the same id goes on
//! from where it was, and no tool runs twice.

use std::collections::HashSet;

use futures_util::{StreamExt, stream};
use gateway_protocol::messages::{ChatMessage, ChatToolCall, Role};
use uuid::Uuid;

use super::{
    Prelude, Turn, history,
    toolbox::{Toolbox, arguments_of, tell},
};
use crate::{
    config::{Agent, Limits},
    dispatch::Outlet,
    error::Result,
    store::Thread,
};

/// How many of one step's tool calls run at once.
const PARALLEL_CALLS: usize = 32;

/// A turn under way.
pub struct Steps<'a> {
    pub turn: &'a Turn<'a>,
    pub agent: &'a Agent,
    pub thread: Thread<'a>,
    pub limits: &'a Limits,
    pub outlet: &'a Outlet,
    pub prelude: Prelude,
    /// This turn's messages, of which the first `stored` are in the store.
    pub messages: Vec<ChatMessage>,
    pub stored: usize,
}

impl Steps<'_> {
    pub async fn run(&mut self) -> Result<String> {
        let Turn { dispatcher, store, caller, .. } = *self.turn;
        let earlier = store.history(self.thread, self.limits.history, self.limits.history_size.0).await?;
        let mut earlier = history::well_formed(earlier);
        earlier.append(&mut self.prelude.history);
        for (call_id, result) in history::unscreened_results(&self.messages) {
            let text =
                tell(dispatcher.screen(result, caller).await?, self.limits.tool_result, caller, store).await;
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
            let conversation = self.conversation(&earlier, &toolbox).await?;
            let reply = dispatcher
                .chat(self.agent, (&conversation, &toolbox.definitions), self.outlet, caller)
                .await?;
            let mut message = ChatMessage { role: Role::Assistant, ..reply.message };
            if reply.finish_reason == "length" {
                mark_cut_off(&mut message.tool_calls);
            }
            give_unique_ids(&mut message.tool_calls);
            let (calls, aside) = (message.tool_calls.clone(), message.text().to_owned());
            self.commit(fit_to_send_back(message)).await?;
            if !calls.is_empty() {
                self.outlet.end_aside(&aside, caller);
                self.run_tools(&calls, &toolbox).await?;
            }
        }
    }

    /// What the model is sent for the next step.
    async fn conversation(&self, earlier: &[ChatMessage], toolbox: &Toolbox) -> Result<Vec<ChatMessage>> {
        let (tables, caller) = (self.turn.dispatcher.tables(), self.turn.caller);
        let parts = [&self.agent.system_prompt, &self.prelude.instructions]
            .into_iter()
            .chain(&toolbox.prompts)
            .filter(|part| !part.is_empty());
        let prompt = tables
            .on_system_prompt(parts.map(String::as_str).collect::<Vec<_>>().join("\n\n"), caller)
            .await?;
        let messages = [earlier, &history::well_formed(self.messages.clone())].concat();
        let prompt = (!prompt.is_empty()).then(|| ChatMessage::new(Role::System, prompt));
        Ok(prompt.into_iter().chain(tables.on_messages(messages, caller).await?).collect())
    }

    async fn commit(&mut self, message: ChatMessage) -> Result<()> {
        self.messages.push(message);
        self.store_new().await.inspect_err(|_| _ = self.messages.pop())
    }

    pub async fn store_new(&mut self) -> Result<()> {
        if self.stored < self.messages.len() {
            self.turn.store.append(self.thread, &self.messages[self.stored..]).await?;
            self.stored = self.messages.len();
        }
        Ok(())
    }

    /// Each result is stored as soon as it is there. A failure lets the other calls finish first.
    async fn run_tools(&mut self, calls: &[ChatToolCall], toolbox: &Toolbox) -> Result<()> {
        let (Turn { dispatcher, store, caller, .. }, thread) = (self.turn, self.thread);
        let (limit, audience) = (self.limits.tool_result, &self.outlet.audience);
        let runs = calls.iter().map(|call| async move {
            let (message, failure) = match toolbox.run(call, dispatcher, caller, audience).await {
                Ok(result) => {
                    (history::tool_message(&call.id, tell(result, limit, caller, store).await), None)
                }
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
