//! From a text to its reply.

mod anthropic;
mod chat;
mod commands;
mod compaction;
mod completions;
mod examples;
mod files;
mod harness;
mod host_calls;
mod managing;
mod memory;
mod models;
mod observers;
mod retries;
mod search;
mod shell;
mod steps;
mod usage;
mod visitor;
