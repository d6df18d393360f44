//! Connects a chat platform that sends webhooks. Start at [`Channel`].

mod inbound;
mod steps;
mod webhook;

use gateway_protocol::messages::{ChannelFeature, ChannelSpec};
pub use gateway_protocol::messages::{ConfigField, FieldKind};
use serde::de::DeserializeOwned;

pub(crate) use self::steps::{Channels, deliver, receive, verify};
pub use self::{
    inbound::{Id, Inbound, Message},
    webhook::{Response, Webhook},
};
use crate::{
    Call, Plugin, Result,
    handler::{self, Handler},
};

/// The steps between a platform's webhook and its reply. `Config` is one connection's settings.
///
/// ```
/// use gateway_plugin_sdk::channel::{Channel, Delivery, Message, Webhook};
/// use gateway_plugin_sdk::{Call, LogLevel, Plugin, Result};
///
/// #[derive(serde::Deserialize)]
/// struct Config {
///     token: String,
/// }
///
/// async fn authenticate(webhook: Webhook<Config>, _: Call) -> Result<bool> {
///     Ok(webhook.header_matches("x-token", &webhook.config().token))
/// }
///
/// async fn parse(webhook: Webhook<Config>, _: Call) -> Result<Vec<Message>> {
///     webhook.json()
/// }
///
/// async fn deliver(reply: Delivery<Config>, call: Call) -> Result<()> {
///     call.log(LogLevel::Info, format!("To {}: {}", reply.to, reply.text));
///     Ok(())
/// }
///
/// let plugin = Plugin::new().channel("chat", Channel::new(authenticate, parse, deliver).max_text(4000));
/// ```
#[must_use = "a channel does nothing until it is added to a plugin"]
pub struct Channel<Config> {
    spec: ChannelSpec,
    authenticate: Handler<Webhook<Config>, bool>,
    parse: Handler<Webhook<Config>, Inbound>,
    deliver: Handler<Delivery<Config>, ()>,
    respond: Option<Handler<Webhook<Config>, Option<Response>>>,
    verify: Option<Handler<Webhook<Config>, Option<String>>>,
}

/// A reply to send to the platform.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Delivery<Config> {
    /// The connection's settings.
    pub config: Config,
    /// The conversation, as a [`Message`] named it in `from`.
    pub to: String,
    /// The same on every retry of this delivery.
    pub key: String,
    /// What to say.
    pub text: String,
}

impl<Config> Channel<Config> {
    /// Takes the three steps that every channel has.
    ///
    /// - `authenticate` judges the raw request. Unless it gives `true`, no other step sees it.
    /// - `parse` gives a [`Message`], a list of them or an [`Inbound`]. A JSON error is permanent.
    /// - `deliver` sends a reply. The gateway retries it unless the error is permanent.
    pub fn new<Authenticated, Parsed, Messages, Delivered>(
        authenticate: impl Fn(Webhook<Config>, Call) -> Authenticated + Send + Sync + 'static,
        parse: impl Fn(Webhook<Config>, Call) -> Parsed + Send + Sync + 'static,
        deliver: impl Fn(Delivery<Config>, Call) -> Delivered + Send + Sync + 'static,
    ) -> Self
    where
        Authenticated: Future<Output = Result<bool>> + Send + 'static,
        Parsed: Future<Output = Result<Messages>> + Send + 'static,
        Messages: Into<Inbound>,
        Delivered: Future<Output = Result<()>> + Send + 'static,
    {
        Self {
            spec: ChannelSpec::default(),
            authenticate: handler::boxed(authenticate),
            parse: handler::boxed(parse),
            deliver: handler::boxed(deliver),
            respond: None,
            verify: None,
        }
    }

    /// Answers the webhook itself, where the platform wants more than a plain 200.
    pub fn respond<Fut>(self, respond: impl Fn(Webhook<Config>, Call) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = Result<Option<Response>>> + Send + 'static,
    {
        Self { respond: Some(handler::boxed(respond)), ..self }
    }

    /// Answers the platform's GET handshake with its challenge, or with `None` to refuse it.
    ///
    /// The request has only a query, and has not been through `authenticate`.
    pub fn verify<Fut>(
        mut self,
        verify: impl Fn(Webhook<Config>, Call) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<Option<String>>> + Send + 'static,
    {
        self.spec.features = vec![ChannelFeature::Verify];
        Self { verify: Some(handler::boxed(verify)), ..self }
    }

    /// Describes the settings that the operator gives each connection.
    pub fn config(mut self, fields: impl IntoIterator<Item = ConfigField>) -> Self {
        self.spec.config.extend(fields);
        self
    }

    /// Sets the most characters that the platform takes in one message.
    pub fn max_text(mut self, characters: usize) -> Self {
        self.spec.max_text = Some(characters);
        self
    }

    /// Sets the status that makes the platform send a webhook again, where that is not 503.
    pub fn retry_status(mut self, status: u16) -> Self {
        self.spec.retry_status = Some(status);
        self
    }
}

impl Plugin {
    /// Adds a [`Channel`], which a connection names as its `provider`.
    pub fn channel<Config>(mut self, name: &str, channel: Channel<Config>) -> Self
    where
        Config: DeserializeOwned + Send + Sync + 'static,
    {
        self.declared.channels.push(ChannelSpec { name: name.into(), ..channel.spec.clone() });
        self.mistakes.extend(self.channels.add(name, Box::new(channel)));
        self
    }
}
