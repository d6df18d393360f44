//! No guard can be skipped.

mod broken;
mod hooks;
mod interceptors;
mod policies;
mod taken_names;
