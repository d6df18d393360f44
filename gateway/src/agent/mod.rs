//! An agent's turn, and the model clients that are built in.

mod anthropic;
mod history;
mod hooks;
mod openai;
mod prelude;
mod remote;
mod toolbox;
mod turn;

use std::sync::Arc;

use self::{anthropic::Anthropic, openai::OpenAi, remote::Remote};
pub use self::{prelude::Prelude, turn::Turn};
use crate::{
    config::{ANTHROPIC_API, OPENAI_API, Settings},
    dispatch::Builtins,
};

pub fn register_builtins(builtins: &mut Builtins, settings: &Arc<Settings>) {
    hooks::register(builtins);
    builtins.models.insert(OPENAI_API.into(), Arc::new(Remote::new(OpenAi, settings.clone())));
    builtins.models.insert(ANTHROPIC_API.into(), Arc::new(Remote::new(Anthropic, settings.clone())));
}
