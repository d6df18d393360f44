//! No accepted message is lost.

mod inbox;
mod outbox;
mod standard_webhooks;
mod webhooks;
