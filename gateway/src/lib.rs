//! A server that gives AI agents supervised plugins in any language.
//!
//! Each module uses only those listed after it. `docs/architecture.md` gives the invariants.

pub mod cli;

mod http;

mod admin;

mod messaging;

mod agent;

mod dispatch;

mod install;

mod host;

mod package;
mod sandbox;

mod fetch;

mod config;
mod store;

mod backoff;
mod error;
mod reexec;
mod secrets;
mod split;
mod swap;
mod text;
