//! An agent's turn, and the models, tools and hooks that are built in.

mod anthropic;
mod beneath;
mod calls;
mod commands;
mod compaction;
mod harness;
mod history;
mod hooks;
mod host_calls;
mod ledger;
mod openai;
mod own_plugins;
mod prelude;
mod remote;
mod steps;
mod survey;
mod toolbox;
mod tools;
mod turn;
mod workspace;

use std::sync::Arc;

use self::{anthropic::Anthropic, openai::OpenAi, remote::Remote};
pub use self::{
    commands::{Command, Verb},
    host_calls::Answers,
    prelude::Prelude,
    turn::{Listener, Turn},
};
use crate::{
    config::{ANTHROPIC_API, OPENAI_API, Settings},
    dispatch::Builtins,
};

pub fn register_builtins(builtins: &mut Builtins, settings: &Arc<Settings>) {
    builtins.tools.extend(tools::all());
    hooks::register(builtins);
    builtins.models.insert(OPENAI_API.into(), Arc::new(Remote::new(OpenAi, settings.clone())));
    builtins.models.insert(ANTHROPIC_API.into(), Arc::new(Remote::new(Anthropic, settings.clone())));
    builtins.api_by_field.insert(anthropic::THOUGHTS, ANTHROPIC_API);
}
