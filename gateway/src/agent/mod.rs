//! An agent's turn, and the model clients that are built in.

mod history;
mod openai;
mod toolbox;
mod turn;

use std::sync::Arc;

pub use self::turn::Turn;
use crate::{config::OPENAI_API, dispatch::Builtins};

pub fn register_builtins(builtins: &mut Builtins) {
    builtins.models.insert(OPENAI_API.into(), Arc::new(openai::OpenAi::default()));
}
