//! No accepted message is lost.

mod inbox;
mod outbox;
mod webhooks;
