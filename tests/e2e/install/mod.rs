//! A plugin's life in a home: in, updated, and out again.

mod agents;
mod author;
mod consent;
mod dependencies;
mod packages;
