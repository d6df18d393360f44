//! From a text to its reply.

mod anthropic;
mod completions;
mod files;
mod host_calls;
mod memory;
mod models;
mod observers;
mod retries;
mod search;
mod shell;
mod steps;
mod usage;
mod visitor;
