//! The messages in a batch of updates.

use gateway_protocol::messages::InboundMessage;
use serde::Deserialize;
use serde_json::Value;

use crate::{error::Result, messaging::channels::parse};

/// Oldest first. An app's webhook gets the updates of all its numbers.
pub fn read(body: &[u8], phone_number_id: &str) -> Result<Vec<InboundMessage>> {
    let batch: Batch = parse(body, "a batch of WhatsApp updates")?;
    let updates = batch.entry.into_iter().flat_map(|entry| entry.changes).map(|change| change.value);
    let mut found = Vec::new();
    for update in updates.filter(|update| update.metadata["phone_number_id"] == phone_number_id) {
        let numberless = update.only_contact_without_number();
        for message in &update.messages {
            let timestamp = &message["timestamp"];
            let seconds = timestamp.as_u64().or_else(|| timestamp.as_str()?.parse().ok());
            found.extend(inbound(message, numberless).map(|message| (seconds, message)));
        }
    }
    found.sort_by_key(|(seconds, _)| *seconds);
    Ok(found.into_iter().map(|(_, message)| message).collect())
}

#[derive(Deserialize)]
struct Batch {
    entry: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(default)]
    changes: Vec<Change>,
}

#[derive(Deserialize)]
struct Change {
    value: Update,
}

/// Its parts are read leniently, so that one odd message does not cost the rest of its batch.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Update {
    metadata: Value,
    contacts: Vec<Value>,
    messages: Vec<Value>,
}

impl Update {
    fn only_contact_without_number(&self) -> Option<&str> {
        let mut contacts = self.contacts.iter().filter(|contact| text_at(contact, "/wa_id").is_none());
        text_at(contacts.next().filter(|_| contacts.next().is_none())?, "/user_id")
    }
}

fn inbound(message: &Value, numberless: Option<&str>) -> Option<InboundMessage> {
    let text = text_of(message)?;
    let from = text_at(message, "/from").or(text_at(message, "/from_user_id")).or(numberless);
    let Some((id, from)) = text_at(message, "/id").zip(from) else {
        tracing::warn!("a WhatsApp message was ignored: it names no id or no sender");
        return None;
    };
    Some(InboundMessage { id: id.into(), from: from.into(), text, sender: None })
}

fn text_of(message: &Value) -> Option<String> {
    let places =
        ["/text/body", "/interactive/button_reply/id", "/interactive/list_reply/id", "/button/payload"];
    if let Some(text) = places.iter().find_map(|pointer| text_at(message, pointer)) {
        return Some(text.into());
    }
    let kind = text_at(message, "/type").unwrap_or("unknown");
    let note = format!("[A message of type {kind}, which cannot be read here.]");
    match (kind, text_at(&message[kind], "/caption")) {
        // Nobody expects an answer to these.
        ("reaction" | "system", _) => None,
        (_, Some(caption)) => Some(format!("{note}\n{caption}")),
        (_, None) => Some(note),
    }
}

fn text_at<'a>(value: &'a Value, pointer: &str) -> Option<&'a str> {
    value.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
}
