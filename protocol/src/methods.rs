use std::{borrow::Cow, panic::AssertUnwindSafe, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use jsonrpsee::{
    ConnectionId, Extensions, MethodCallback, MethodResponse, RpcModule,
    types::{Id, Params},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};
use tokio_util::sync::CancellationToken;

use crate::{Notification, Peer, Request, RpcError, messages::Progress};

/// What one end of a connection answers. A later handler of a method replaces the earlier one.
#[derive(Clone)]
pub struct Methods {
    table: RpcModule<()>,
    in_order: Vec<&'static str>,
}

/// The request that a handler is serving.
#[derive(Clone)]
pub struct Incoming {
    pub id: Value,
    pub peer: Peer,
    /// Fires on `$/cancel` and when the connection closes. The handler's future is then dropped,
    /// so this is for the work it has handed to other tasks or threads.
    pub cancelled: CancellationToken,
}

impl Incoming {
    pub fn progress(&self, text: impl Into<String>) {
        self.peer.notify(&Progress { id: self.id.clone(), text: Some(text.into()), ..Progress::default() });
    }
}

impl Default for Methods {
    fn default() -> Self {
        Self { table: RpcModule::new(()), in_order: Vec::new() }
    }
}

impl Methods {
    /// Answers the request `R`. Handlers run concurrently.
    pub fn on<R, F, Fut>(&mut self, handler: F) -> &mut Self
    where
        R: Request,
        F: Fn(R, Incoming) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<R::Reply, RpcError>> + Send,
    {
        let handler = Arc::new(handler);
        self.table.remove_method(R::METHOD);
        self.in_order.retain(|method| *method != R::METHOD);
        let registered = self.table.register_async_method(R::METHOD, move |params, _, mut extensions| {
            let handler = handler.clone();
            async move {
                let incoming = extensions.remove().expect("`answer` attaches the request");
                handler(parse(&params)?, incoming).await
            }
        });
        registered.expect("the name was just freed");
        self
    }

    /// Like [`Methods::on`], but each handler runs up to its first wait before the next line is read.
    /// So that much of it happens in the order sent, and must not block.
    pub fn on_in_order<R, F, Fut>(&mut self, handler: F) -> &mut Self
    where
        R: Request,
        F: Fn(R, Incoming) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<R::Reply, RpcError>> + Send,
    {
        self.on(handler).in_order.push(R::METHOD);
        self
    }

    /// Takes the notification `N`. Handlers run in the order sent, and must not block.
    pub fn on_notification<N: Notification>(
        &mut self,
        handler: impl Fn(N) + Send + Sync + 'static,
    ) -> &mut Self {
        self.table.remove_method(N::METHOD);
        let registered =
            self.table.register_method(N::METHOD, move |params, _, _| parse(&params).map(&handler));
        registered.expect("the name was just freed");
        self
    }

    pub(crate) fn is_in_order(&self, method: &str) -> bool {
        self.in_order.contains(&method)
    }

    /// Delivers a notification; false if its parameters did not fit.
    pub(crate) fn deliver(&self, method: &str, params: Option<&RawValue>) -> bool {
        let Some(MethodCallback::Sync(callback)) = self.table.method(method) else { return true };
        callback(Id::Null, Params::new(params.map(RawValue::get)), usize::MAX, Extensions::new()).is_success()
    }

    /// Starts on a request. A handler that panics is an error reply, like any other failure.
    pub(crate) fn answer(
        &self,
        method: &str,
        params: Option<&RawValue>,
        incoming: Incoming,
    ) -> BoxFuture<'static, Result<Box<RawValue>, RpcError>> {
        let Some(MethodCallback::Async(callback)) = self.table.method(method) else {
            let error = RpcError::new(RpcError::METHOD_NOT_FOUND, format!("there is no method `{method}`"));
            return std::future::ready(Err(error)).boxed();
        };
        let mut extensions = Extensions::new();
        extensions.insert(incoming);
        let params = Params::new(params.map(RawValue::get)).into_owned();
        // jsonrpsee's ids cannot hold every number, so the peer keeps the real one.
        AssertUnwindSafe(callback(Id::Null, params, ConnectionId(0), usize::MAX, extensions))
            .catch_unwind()
            .map(|response| outcome(&response.map_err(|_| RpcError::failed("the handler panicked"))?))
            .boxed()
    }
}

fn parse<T: DeserializeOwned>(params: &Params) -> Result<T, RpcError> {
    serde_json::from_str(params.as_str().unwrap_or("{}")).map_err(RpcError::invalid_params)
}

fn outcome(response: &MethodResponse) -> Result<Box<RawValue>, RpcError> {
    #[derive(Deserialize)]
    struct Outcome<'a> {
        result: Option<Cow<'a, RawValue>>,
        error: Option<RpcError>,
    }
    let Outcome { result, error } =
        serde_json::from_str(response.as_json().get()).map_err(RpcError::failed)?;
    error.map_or_else(|| Ok(result.unwrap_or(Cow::Borrowed(RawValue::NULL)).into_owned()), Err)
}
