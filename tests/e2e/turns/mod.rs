//! From a text to its reply.

mod anthropic;
mod completions;
mod files;
mod host_calls;
mod models;
mod observers;
mod retries;
mod steps;
mod usage;
