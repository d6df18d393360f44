//! No accepted message is lost.

mod crashes;
mod inbox;
mod outbox;
mod persistent;
mod sending;
mod slack;
mod standard_webhooks;
mod webhooks;
mod whatsapp;
