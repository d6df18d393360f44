//! From a text to its reply.

mod models;
mod steps;
