//! One end of a connection on which both ends send requests, many at once.
//!
//! Every call ends exactly once: a reply, a drop and a close all remove the same entry.

mod frame;
mod lines;
mod pipes;
mod state;
#[cfg(test)]
mod tests;

use std::{any::Any, sync::Arc};

use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;

use self::{
    frame::Outgoing,
    state::{State, Waiter},
};
use crate::{
    Notification, Request, RpcError,
    messages::{Cancel, Progress},
};
pub use pipes::Ended;

/// A handle for sending. Nothing moves until [`Peer::run`] is given the pipes.
#[derive(Clone)]
pub struct Peer(Arc<Shared>);

/// Receives each `$/progress` for one call, in order.
pub type ProgressListener = Arc<dyn Fn(&Progress) + Send + Sync>;
/// Like [`ProgressListener`], but receives only the text.
pub type OnProgress = Arc<dyn Fn(&str) + Send + Sync>;

/// Local state for one call. It is not sent to the other end.
#[derive(Clone, Default)]
pub struct Extras {
    pub on_progress: Option<ProgressListener>,
    /// For [`Peer::open_call`].
    pub attached: Option<Arc<dyn Any + Send + Sync>>,
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum CallError {
    #[error("{0}")]
    Remote(RpcError),
    #[error("its reply is malformed: {0}")]
    Malformed(String),
    #[error("the message is {bytes} bytes, over the frame limit of {limit}")]
    TooLarge { bytes: usize, limit: usize },
    /// The connection closed. If the request was never `delivered`, it is safe to send elsewhere.
    #[error("{reason}")]
    Closed { reason: Arc<str>, delivered: bool },
}

struct Shared {
    state: Mutex<State>,
    /// The longest line that this end reads.
    max_frame_bytes: usize,
    /// Tells the other end that a request has been given up.
    cancel: fn(&Peer, u64),
    queued: Notify,
    written: Notify,
}

impl Peer {
    pub fn new(max_frame_bytes: usize) -> Self {
        Self::cancelling_with(max_frame_bytes, |peer, id| peer.notify(&Cancel { id: id.into() }))
    }

    /// For another protocol over the same framing, which has its own way to `cancel` a request.
    pub fn cancelling_with(max_frame_bytes: usize, cancel: fn(&Self, u64)) -> Self {
        let state = Mutex::new(State { max_sent_bytes: max_frame_bytes, ..State::default() });
        Self(Arc::new(Shared {
            state,
            max_frame_bytes,
            cancel,
            queued: Notify::new(),
            written: Notify::new(),
        }))
    }

    /// Changes the longest line that this end sends. A plugin learns that only from `initialize`.
    pub fn limit_sent_frames(&self, max_bytes: usize) {
        self.0.state.lock().max_sent_bytes = max_bytes;
    }

    /// Refuses a request of the other end's that would take the parameters of its open ones past `max_bytes`.
    pub fn limit_served_bytes(&self, max_bytes: usize) {
        self.0.state.lock().max_served_bytes = Some(max_bytes);
    }

    /// Sends a request and waits for its reply. Dropping the future sends `$/cancel`.
    pub async fn request<R: Request>(&self, request: &R) -> Result<R::Reply, CallError> {
        self.request_with(request, Extras::default()).await
    }

    pub fn request_with<R: Request>(
        &self,
        request: &R,
        extras: Extras,
    ) -> impl Future<Output = Result<R::Reply, CallError>> + Send {
        self.call(R::METHOD, request, extras)
    }

    /// A request that has no type of its own.
    pub async fn call<Reply: DeserializeOwned>(
        &self,
        method: &str,
        params: &impl Serialize,
        extras: Extras,
    ) -> Result<Reply, CallError> {
        self.wait_for_room().await;
        let (reply, replied) = oneshot::channel();
        let id = {
            let mut state = self.0.state.lock();
            if let Some(reason) = &state.closed {
                return Err(CallError::Closed { reason: reason.clone(), delivered: false });
            }
            let id = state.next_id();
            state.queue(&Outgoing::new(Some(id), method, params))?;
            let ends_at = state.queued - 1;
            state.waiting.insert(id, Waiter { reply, extras, ended: None, ends_at });
            id
        };
        self.0.queued.notify_one();
        let _cancel_on_drop = OpenCall { peer: self, id };
        let result = replied.await.expect("only this call's own drop removes its waiter unanswered")?;
        // `null` means absent, and a result with every field absent is `{}`.
        let json = if result.get() == RawValue::NULL.get() { "{}" } else { result.get() };
        // serde would read a list as a struct's fields in order, and `["allow"]` as a verdict.
        if json.starts_with('[') {
            return Err(CallError::Malformed("it is a list, and not an object".into()));
        }
        serde_json::from_str(json).map_err(|error| CallError::Malformed(error.to_string()))
    }

    /// Sends a notification, unless it is too large or the other end has stopped reading.
    pub fn notify<N: Notification>(&self, notification: &N) {
        self.notify_of(N::METHOD, notification);
    }

    /// A notification that has no type of its own.
    pub fn notify_of(&self, method: &str, params: &impl Serialize) {
        self.send_if_possible(&Outgoing::new(None, method, params));
    }

    /// Sends a request whose reply is of no interest, and so is not waited for.
    pub fn post(&self, method: &str, params: &impl Serialize) {
        let id = self.0.state.lock().next_id();
        self.send_if_possible(&Outgoing::new(Some(id), method, params));
    }

    fn send_if_possible(&self, message: &impl Serialize) {
        let mut state = self.0.state.lock();
        if state.closed.is_none() && state.has_room() && state.queue(message).is_ok() {
            self.0.queued.notify_one();
        }
    }

    /// Fails every waiting call and cancels every handler.
    ///
    /// `unread` counts the bytes that were written but never taken from the pipe, where the owner
    /// can tell. The requests among them are reported as not delivered.
    pub fn close(&self, reason: &str, unread: u64) {
        let mut state = self.0.state.lock();
        let reason = state.closed.get_or_insert_with(|| reason.into()).clone();
        let read = state.written.saturating_sub(unread);
        state.outgoing = Vec::new();
        for (_, waiter) in state.waiting.drain() {
            let closed = CallError::Closed { reason: reason.clone(), delivered: waiter.ends_at <= read };
            _ = waiter.reply.send(Err(closed));
        }
        state.serving.drain().for_each(|(_, (handler, _))| handler.cancel());
        self.0.written.notify_waiters();
    }

    /// What is attached to a request that still waits for its reply, and a token that fires when it ends.
    pub fn open_call<T: Any + Send + Sync>(&self, id: &Value) -> Option<(Arc<T>, CancellationToken)> {
        let mut state = self.0.state.lock();
        let waiter = state.waiting.get_mut(&frame::our_id(&id.to_string())?)?;
        let attached = waiter.extras.attached.clone()?.downcast().ok()?;
        let ended = waiter.ended.get_or_insert_with(|| CancellationToken::new().drop_guard());
        Some((attached, ended.token().clone()))
    }

    /// The id of the latest request sent. Ids only increase, so any later request has a higher one.
    pub fn last_id(&self) -> u64 {
        self.0.state.lock().last_id
    }

    /// The id of the oldest request that still waits for its reply.
    pub fn oldest_waiting(&self) -> Option<u64> {
        self.0.state.lock().waiting.keys().min().copied()
    }

    /// Waits until everything queued has been written.
    pub async fn flush(&self) {
        self.until(|state| state.backlog() == 0).await;
    }

    /// Applies backpressure: waits while more than one maximum-size frame is queued for the other end.
    async fn wait_for_room(&self) {
        self.until(State::has_room).await;
    }

    async fn until(&self, condition: impl Fn(&State) -> bool) {
        let holds = || {
            let state = self.0.state.lock();
            state.closed.is_some() || condition(&state)
        };
        while !holds() {
            let written = self.0.written.notified();
            if !holds() {
                written.await;
            }
        }
    }
}

struct OpenCall<'a> {
    peer: &'a Peer,
    id: u64,
}

impl Drop for OpenCall<'_> {
    fn drop(&mut self) {
        let unanswered = self.peer.0.state.lock().waiting.remove(&self.id).is_some();
        if unanswered {
            (self.peer.0.cancel)(self.peer, self.id);
        }
    }
}
