//! No guard can be skipped.

mod approvals;
mod broken;
mod hooks;
mod interceptors;
mod lifting;
mod policies;
mod taken_names;
