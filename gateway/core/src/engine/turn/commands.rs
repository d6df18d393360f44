//! The commands that work in any conversation.

use indexmap::IndexSet;

use super::{history, toolbox::Toolbox};
use crate::{
    base::error::{Error, ErrorKind, Result},
    engine::{
        Engine,
        context::Caller,
        gate::ApprovalAnswer,
        session::{InlineMessage, Receipt, Session},
    },
    store::{EntryChange, EntryKind, NewEntry, turn_of},
};

#[derive(Clone, Copy)]
pub struct Command<'a> {
    pub verb: Verb,
    pub args: &'a str,
}

#[derive(Clone, Copy, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Verb {
    New,
    Stop,
    Approve,
    Deny,
    Inline,
    Help,
}

impl<'a> Command<'a> {
    /// Anything else that starts with a slash is an ordinary message.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (verb, args) = split(text)?;
        let verb = verb.parse().ok()?;
        let fits = match verb {
            Verb::New | Verb::Help => args.is_empty(),
            Verb::Stop | Verb::Approve | Verb::Deny => true,
            Verb::Inline => !args.is_empty(),
        };
        fits.then_some(Self { verb, args })
    }

    /// Whether it is about the turn under way, and so must not wait for that to end.
    pub fn is_urgent(self) -> bool {
        !matches!(self.verb, Verb::New | Verb::Help)
    }

    /// Whether it interrupts a working turn, as opposed to answering an approval.
    pub fn interrupts_turn(self) -> bool {
        matches!(self.verb, Verb::Stop | Verb::Inline)
    }

    /// Offers the text of an `/inline` to the session's turn, if one is under way.
    pub async fn offer(self, receipt: Receipt, engine: &Engine, caller: &Caller) -> Result<()> {
        intercept(&self.verb.to_string(), self.args, engine, caller).await?;
        if let Some(turn) = caller.scope.session.as_ref().and_then(|session| session.active_turn()) {
            let (principal, person) = (caller.identity.principal.clone(), caller.identity.person.clone());
            turn.offer(InlineMessage { text: self.args.into(), principal, person, receipt });
        }
        Ok(())
    }
}

/// Lets the `command.execute.before` interceptors block a command.
pub async fn intercept(name: &str, args: &str, engine: &Engine, caller: &Caller) -> Result<()> {
    let tables = engine.providers.tables_for(&[]).await;
    tables.interceptors.on_command(name, args, &caller.with_unscreened(|| args.into())).await
}

/// The word after a leading slash, and the rest.
pub fn split(text: &str) -> Option<(&str, &str)> {
    let text = text.trim().strip_prefix('/')?;
    Some(text.split_once(char::is_whitespace).map_or((text, ""), |(name, rest)| (name, rest.trim_start())))
}

/// The caller must hold the session's turn.
pub async fn reset(session: &Session, engine: &Engine) -> Result<()> {
    let store = &engine.store;
    // A dead letter can still be retried after the history is erased, so record which tools its turn has run.
    for (message_id, mut tools) in store.unfinished_turns(&session.key).await? {
        let calls = history::calls_that_may_have_run(&store.turn_so_far(&turn_of(message_id)).await?);
        tools.extend(calls.iter().map(|(call, _)| Toolbox::alias_of(&call.function.name, engine)));
        store.set_tools_run(message_id, &Vec::from_iter(IndexSet::<_>::from_iter(tools))).await?;
    }
    store.withdraw_approvals(&session.key).await?;
    let event = NewEntry::new(EntryKind::Reset, "The agent starts afresh.");
    store.add_entries(&session.key, &[(event, EntryChange::default())]).await?;
    session.reset().await
}

pub async fn stop(session: &Session, engine: &Engine, caller: &Caller) -> Result<String> {
    let is_running = session.stop_turn().await?;
    // A turn that failed is still under way, and only waits for its next try.
    let is_retrying = match caller.identity.principal.conversation() {
        Some(conversation) => engine.store.drop_retrying(conversation).await?,
        None => false,
    };
    engine.store.withdraw_approvals(&session.key).await?;
    Ok(if is_running || is_retrying { "Stopped." } else { "There is nothing to stop." }.into())
}

/// `/approve [ID] [always]` and `/deny [ID [REASON]]`. A user's mistake gets an ordinary reply, and not an error.
pub async fn answer(command: Command<'_>, engine: &Engine, caller: &Caller) -> Result<String> {
    let (always, ids): (Vec<_>, Vec<_>) =
        command.args.split_whitespace().partition(|word| word.eq_ignore_ascii_case("always"));
    let (id, reason) = command.args.split_once(char::is_whitespace).unwrap_or((command.args, ""));
    let (id, answer) = match (command.verb, always.len(), ids.len()) {
        (Verb::Approve, 0, ..=1) => (ids.first().copied(), ApprovalAnswer::Allow),
        (Verb::Approve, 1, ..=1) => (ids.first().copied(), ApprovalAnswer::Always),
        (Verb::Deny, ..) => (Some(id).filter(|id| !id.is_empty()), ApprovalAnswer::Deny { reason }),
        _ => return Ok("Write /approve ID, /approve ID always, or /deny ID and any reason.".into()),
    };
    match engine.approvals.answer(id, answer, caller).await {
        Err(Error { kind: ErrorKind::InvalidArgs | ErrorKind::NotFound, message, .. }) => {
            Ok(format!("Nothing was done: {message}."))
        }
        outcome => outcome,
    }
}
