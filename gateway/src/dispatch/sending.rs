//! What a tool sends to the user in the middle of a turn. Every word of it takes the one way out.

use std::collections::HashMap;

use async_trait::async_trait;
use gateway_protocol::messages::{Attachment, Block, Button, ChannelFeature, Classification};
use std::sync::{Arc, Weak};
use uuid::Uuid;

use super::{Caller, Dispatcher, Parcel};
use crate::{
    error::{Error, Result},
    store::Conversation,
};

/// The outbox, which is registered from above.
#[async_trait]
pub trait Outbox: Send + Sync {
    /// Whether anything is delivered, or heard back. With no server, nothing is.
    fn is_open(&self) -> bool;

    /// A second letter to one conversation under one `key` is not sent.
    async fn send(
        self: Arc<Self>,
        to: &Conversation,
        key: String,
        parcel: Parcel,
        taint: Classification,
    ) -> Result<()>;
}

impl Dispatcher {
    pub fn send_with(&self, outbox: Weak<dyn Outbox>) {
        _ = self.outbox.set(outbox);
    }

    /// The blocks as the user may see them. An outbound hook is given each distinct text by itself.
    pub async fn blocks_for_user(&self, mut blocks: Vec<Block>, caller: &Caller) -> Result<Vec<Block>> {
        let mut passed = HashMap::<String, String>::new();
        for text in Vec::from_iter(blocks.iter_mut().flat_map(texts_of).filter(|text| !text.is_empty())) {
            if !passed.contains_key(text) {
                passed.insert(text.clone(), self.for_user(caller.mask(text.clone()), caller).await?);
            }
            text.clone_from(&passed[text]);
        }
        Ok(blocks)
    }

    /// Shows blocks that have passed [`Dispatcher::blocks_for_user`]. With no user to show them to, it returns
    /// their text.
    pub async fn present(&self, blocks: Vec<Block>, caller: &Caller) -> Result<Option<String>> {
        let parcel = Parcel::blocks(blocks);
        match (&caller.conversation, &caller.turn) {
            (Some(conversation), _) => self.send(conversation, parcel, caller).await?,
            (None, Some(turn)) => turn.show(&parcel.text),
            (None, None) => return Ok(Some(parcel.text)),
        }
        Ok(None)
    }

    /// The file's name and caption pass the hooks; its contents go as they are.
    pub async fn send_file(&self, mut file: Attachment, caller: &Caller) -> Result<()> {
        let unfit = || {
            Error::invalid("this conversation cannot take files; tell the user where it is, or what it says")
        };
        let conversation = caller.conversation.as_ref().ok_or_else(unfit)?;
        let config = self.settings.get();
        let connection = config.connections.get(&conversation.connection).ok_or_else(unfit)?;
        let line = self.line(&conversation.connection, connection).await?;
        if !line.channel.spec().features.contains(&ChannelFeature::Files) {
            return Err(unfit());
        }
        for text in Vec::from_iter(file.caption.iter_mut().chain([&mut file.name])) {
            *text = self.for_user(caller.mask(std::mem::take(text)), caller).await?;
        }
        self.send(conversation, Parcel::file(file), caller).await
    }

    async fn send(&self, to: &Conversation, parcel: Parcel, caller: &Caller) -> Result<()> {
        let outbox =
            self.open_outbox().ok_or_else(|| Error::internal("no gateway is delivering messages"))?;
        outbox.send(to, Uuid::new_v4().to_string(), parcel, caller.taint()).await?;
        caller.turn.iter().for_each(|turn| turn.note_sent());
        Ok(())
    }

    pub(super) fn open_outbox(&self) -> Option<Arc<dyn Outbox>> {
        self.outbox.get().and_then(Weak::upgrade).filter(|outbox| outbox.is_open())
    }
}

fn texts_of(block: &mut Block) -> Vec<&mut String> {
    match block {
        Block::Text { text } => vec![text],
        Block::Table { headers, rows } => headers.iter_mut().chain(rows.iter_mut().flatten()).collect(),
        Block::Buttons { buttons } => {
            buttons.iter_mut().flat_map(|Button { label, value }| [label, value]).collect()
        }
    }
}
