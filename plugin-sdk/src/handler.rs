//! Runs the author's code.

use std::panic::{self, AssertUnwindSafe};

use futures_util::{FutureExt, future::BoxFuture};

use crate::{Call, Error, Result};

/// An author's async function, with its type erased.
pub(crate) type Handler<Input, Output, C = Call> =
    Box<dyn Fn(Input, C) -> BoxFuture<'static, Result<Output>> + Send + Sync>;

pub(crate) fn boxed<Input, C, Returned, Output, Fut>(
    handler: impl Fn(Input, C) -> Fut + Send + Sync + 'static,
) -> Handler<Input, Output, C>
where
    Fut: Future<Output = Result<Returned>> + Send + 'static,
    Returned: Into<Output>,
{
    Box::new(move |input, call| handler(input, call).map(|outcome| outcome.map(Into::into)).boxed())
}

/// Turns a panic into an error that holds its message.
pub(crate) async fn catch_panic<T>(work: impl Future<Output = T>) -> Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(|payload| {
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        let message = formatted.or_else(|| payload.downcast_ref().copied()).unwrap_or("no message");
        Error::new(format!("the handler panicked: {message}"))
    })
}

/// Runs slow or blocking work on a thread of its own, so that other calls go on meanwhile.
///
/// Cancelling cannot stop a thread, so long work should look at [`Call::is_cancelled`].
///
/// ```
/// use gateway_plugin_sdk::{Plugin, Stage, blocking};
///
/// let plugin = Plugin::new().hook("sign", [Stage::Outbound], |text, call| async move {
///     let path = call.data_dir().join("signature.txt");
///     let signature = blocking(move || std::fs::read_to_string(path)).await?;
///     Ok(text + &signature)
/// });
/// ```
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.unwrap_or_else(|failure| panic::resume_unwind(failure.into_panic()))
}
