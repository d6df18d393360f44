//! Folds a channel's steps into the three methods of the wire.

use futures_util::future::BoxFuture;
use gateway_protocol::{
    Incoming, RpcError,
    messages::{Base64, ChannelDeliver, ChannelReceive, ChannelVerify, Done, Pairs, Received, Verified},
};
use serde::de::DeserializeOwned;

use super::{Channel, Delivery, Webhook};
use crate::{Call, Context, Error, Result, error::decode, registry::Registry, session::Session};

pub(crate) type Channels = Registry<Box<dyn Steps>>;

const CONFIG: &str = "connection config";

/// A channel, whatever the type of its config.
pub(crate) trait Steps: Send + Sync {
    fn receive(&self, request: ChannelReceive, call: Call) -> BoxFuture<'_, Result<Received>>;
    fn verify(&self, request: ChannelVerify, call: Call) -> BoxFuture<'_, Result<Verified>>;
    fn deliver(&self, request: ChannelDeliver, call: Call) -> BoxFuture<'_, Result<()>>;
}

impl<Config: DeserializeOwned + Send + Sync> Steps for Channel<Config> {
    fn receive(&self, request: ChannelReceive, call: Call) -> BoxFuture<'_, Result<Received>> {
        // Sending the same body again cannot mend it.
        let blame_body = |error: Error| if error.is_bad_json() { error.permanent() } else { error };
        Box::pin(async move {
            let ChannelReceive { config, headers, query, body, .. } = request;
            let webhook = Webhook::new(decode(CONFIG, config)?, headers, query, body);
            if !(self.authenticate)(webhook.clone(), call.clone()).await? {
                return Ok(Received::default());
            }
            let response = match &self.respond {
                Some(respond) => respond(webhook.clone(), call.clone()).await.map_err(blame_body)?,
                None => None,
            };
            Ok((self.parse)(webhook, call).await.map_err(blame_body)?.into_reply(response))
        })
    }

    fn verify(&self, request: ChannelVerify, call: Call) -> BoxFuture<'_, Result<Verified>> {
        Box::pin(async move {
            let Some(verify) = &self.verify else { return Ok(Verified::default()) };
            let config = decode(CONFIG, request.config)?;
            let webhook = Webhook::new(config, Pairs::new(), request.query, Base64::default());
            Ok(Verified { challenge: verify(webhook, call).await? })
        })
    }

    fn deliver(&self, request: ChannelDeliver, call: Call) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let ChannelDeliver { config, to, key, text, .. } = request;
            (self.deliver)(Delivery { config: decode(CONFIG, config)?, to, key, text }, call).await
        })
    }
}

pub(crate) async fn receive(
    session: &Session,
    request: ChannelReceive,
    incoming: Incoming,
) -> Result<Received, RpcError> {
    let channel = session.plugin.channels.get(&request.name)?;
    channel.receive(request, session.call(incoming, Context::default())).await.map_err(Error::report)
}

pub(crate) async fn verify(
    session: &Session,
    request: ChannelVerify,
    incoming: Incoming,
) -> Result<Verified, RpcError> {
    let channel = session.plugin.channels.get(&request.name)?;
    channel.verify(request, session.call(incoming, Context::default())).await.map_err(Error::report)
}

pub(crate) async fn deliver(
    session: &Session,
    request: ChannelDeliver,
    incoming: Incoming,
) -> Result<Done, RpcError> {
    let channel = session.plugin.channels.get(&request.name)?;
    channel.deliver(request, session.call(incoming, Context::default())).await.map_err(Error::report)?;
    Ok(Done {})
}
