//! What a channel sends: text, blocks and files.

use futures_util::FutureExt;
use gateway_protocol::messages::{Block, ChannelDeliver};
use serde::de::DeserializeOwned;

use super::{CONFIG, Channel};
use crate::{Call, Error, Result, error::decode};

/// A reply to send to the platform.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Delivery<Config> {
    /// The connection's settings.
    pub config: Config,
    /// The conversation, as a [`Message`](super::Message) named it in `from`.
    pub to: String,
    /// The same on every retry of this delivery.
    pub key: String,
    /// What to say, as plain text. With blocks it says the same as they do, and with a file it is the caption.
    pub text: String,
}

/// A file to send to the platform.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct File {
    /// Its name, without folders.
    pub name: String,
    /// Its bytes.
    pub data: Vec<u8>,
}

impl<Config> Channel<Config> {
    /// Draws presentations. Without this, they reach `deliver` as text.
    pub fn deliver_blocks<Fut>(
        self,
        deliver: impl Fn(Delivery<Config>, Vec<Block>, Call) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<()>> + Send + 'static,
    {
        let deliver = move |(delivery, blocks), call| deliver(delivery, blocks, call).boxed();
        Self { deliver_blocks: Some(Box::new(deliver)), ..self }
    }

    /// Sends files. Without this, the channel is given none.
    pub fn deliver_file<Fut>(
        self,
        deliver: impl Fn(Delivery<Config>, File, Call) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<()>> + Send + 'static,
    {
        let deliver = move |(delivery, file), call| deliver(delivery, file, call).boxed();
        Self { deliver_file: Some(Box::new(deliver)), ..self }
    }

    pub(super) async fn send(&self, request: ChannelDeliver, call: Call) -> Result<()>
    where
        Config: DeserializeOwned,
    {
        let ChannelDeliver { name, config, to, key, text, blocks, file } = request;
        let mut delivery = Delivery { config: decode(CONFIG, config)?, to, key, text };
        if let Some(file) = file {
            let refusal = || Error::new(format!("the channel `{name}` sends no files")).permanent();
            let deliver = self.deliver_file.as_ref().ok_or_else(refusal)?;
            if delivery.text.is_empty() {
                delivery.text = file.caption.unwrap_or_default();
            }
            return deliver((delivery, File { name: file.name, data: file.data.0.into() }), call).await;
        }
        match &self.deliver_blocks {
            Some(deliver) if !blocks.is_empty() => deliver((delivery, blocks), call).await,
            _ => (self.deliver)(delivery, call).await,
        }
    }
}
