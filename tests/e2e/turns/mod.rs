//! From a text to its reply.

mod anthropic;
mod completions;
mod models;
mod retries;
mod steps;
