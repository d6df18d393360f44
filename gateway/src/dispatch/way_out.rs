//! The one way out: a reply passes the outbound hooks, and then gets its real values back.

use std::sync::Arc;

use gateway_protocol::{OnProgress, messages::Stage};
use parking_lot::Mutex;

use super::{Caller, Dispatcher};
use crate::error::Result;

/// Carries one turn's reply to whoever is listening.
pub struct Outlet {
    listener: Option<OnProgress>,
    /// `None` while the reply must be held until it is whole.
    stream: Option<Arc<Stream>>,
}

struct Stream {
    listener: OnProgress,
    caller: Caller,
    max_bytes: usize,
    state: Mutex<Streamed>,
}

/// Of the model's current message.
#[derive(Default)]
struct Streamed {
    bytes: usize,
    /// What may be the start of a token.
    held: String,
}

impl Dispatcher {
    pub fn outlet(&self, caller: &Caller, listener: Option<OnProgress>) -> Outlet {
        let tables = self.tables();
        let can_stream = tables.hooks_at(Stage::Outbound, caller).next().is_none();
        let stream = listener.clone().filter(|_| can_stream).map(|listener| {
            let max_bytes = tables.config.limits.frame.0;
            Arc::new(Stream { listener, caller: caller.clone(), max_bytes, state: Mutex::default() })
        });
        Outlet { listener, stream }
    }

    /// The reply as the user gets it. A listener is given whatever of it has not been streamed.
    pub async fn send_out(&self, reply: String, outlet: Outlet, caller: &Caller) -> Result<String> {
        let reply = restored(&self.run_hooks(Stage::Outbound, reply, caller).await?, caller);
        if let Some(listener) =
            outlet.listener.as_ref().filter(|_| !outlet.has_streamed() && !reply.is_empty())
        {
            listener(&reply);
        }
        outlet.end_message("");
        Ok(reply)
    }
}

impl Outlet {
    /// Where a model puts its text as it comes, if anyone may hear it yet.
    pub fn sink(&self) -> Option<OnProgress> {
        let stream = self.stream.clone()?;
        Some(Arc::new(move |delta| stream.push(delta)))
    }

    /// Whether the current message has begun to reach the listener.
    pub fn has_streamed(&self) -> bool {
        self.stream.as_ref().is_some_and(|stream| stream.state.lock().bytes > 0)
    }

    /// Releases what was held back, and then `separator`, if anything was said.
    pub fn end_message(&self, separator: &str) {
        let Some(stream) = &self.stream else { return };
        let Streamed { bytes, held } = std::mem::take(&mut *stream.state.lock());
        if bytes > 0 {
            stream.emit(&(held + separator));
        }
    }
}

impl Stream {
    fn push(&self, delta: &str) {
        let mut state = self.state.lock();
        state.bytes += delta.len();
        if state.bytes <= self.max_bytes {
            state.held.push_str(delta);
            let settled =
                self.caller.redactions().map_or(state.held.len(), |map| map.settled_len(&state.held));
            self.emit(state.held.drain(..settled).as_str());
        }
    }

    fn emit(&self, text: &str) {
        if !text.is_empty() {
            (self.listener)(&restored(text, &self.caller));
        }
    }
}

fn restored(text: &str, caller: &Caller) -> String {
    caller.redactions().map_or_else(|| text.into(), |redactions| redactions.restore(text))
}
