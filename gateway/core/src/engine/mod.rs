//! Runs agents: from a message, through guards, models and tools, to the reply.
//!
//! Start with `turn/`, which is the agent's loop, and then `gate/`, which every tool call passes. `parts.rs` shows
//! how they are wired. Each module uses only those declared after it.

pub mod messaging;

pub mod builtin;

pub mod host_calls;

pub mod turn;

pub mod attachments;

mod parts;

mod attachment_memory;

pub mod realtime;

pub mod workspace;

pub mod gate;

pub mod questions;

pub mod text;

pub mod dispatch;

pub mod context;

pub mod session;

pub mod identity;

pub mod trace;

pub use self::parts::Engine;
