use std::{ops::Deref, sync::Arc};

use gateway_protocol::Incoming;

use crate::{Context, Host, Value};

/// The request that a handler is serving. It is cheap to clone, and dereferences to the [`Host`].
#[derive(Clone)]
pub struct Call(Arc<Serving>);

struct Serving {
    host: &'static Host,
    incoming: Incoming,
    context: Context,
}

impl Call {
    pub(crate) fn new(host: &'static Host, incoming: Incoming, context: Context) -> Self {
        Self(Arc::new(Serving { host, incoming, context }))
    }

    /// Who and what the call is for. A channel's calls belong to no session, so theirs is empty.
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// Sends news of the call before its answer. A model streams its text this way.
    pub fn progress(&self, text: impl Into<String>) {
        self.0.incoming.progress(text);
    }

    /// Whether the gateway has given up on the call.
    ///
    /// Cancelling drops the handler's future, so this is for the threads and tasks that it started.
    pub fn is_cancelled(&self) -> bool {
        self.0.incoming.cancelled.is_cancelled()
    }

    /// Waits until the gateway gives up on the call, which is never if the call is answered.
    pub async fn cancelled(&self) {
        self.0.incoming.cancelled.cancelled().await;
    }

    pub(crate) fn id(&self) -> &Value {
        &self.0.incoming.id
    }
}

impl Deref for Call {
    type Target = Host;

    fn deref(&self) -> &Host {
        self.0.host
    }
}
