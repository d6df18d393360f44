//! Moves a peer's bytes: reads and routes what arrives, and writes what is queued.

use std::io;

use futures_util::{FutureExt, StreamExt};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    task::coop::unconstrained,
};
use tokio_util::{codec::FramedRead, sync::CancellationToken};

use super::{
    CallError, Peer,
    frame::{self, Answer, Frame},
    lines::{Line, Lines},
    state::Outcome,
};
use crate::{
    Incoming, Methods, Notification, RpcError,
    messages::{Cancel, Progress},
};

/// The capacity of a pipe. Buffers return to this size after a large message.
const BUFFER_BYTES: usize = 64 << 10;

/// Why reading stopped.
#[derive(Debug, thiserror::Error)]
pub enum Ended {
    #[error("closed its output")]
    Closed,
    #[error("sent a line longer than the frame limit of {0} bytes")]
    LineTooLong(usize),
    #[error("could not be read from: {0}")]
    Failed(io::Error),
}

impl Peer {
    /// Serves `methods` and carries calls until the input ends; the owner then calls [`Peer::close`].
    /// Lines that are not messages go to `on_junk`.
    pub async fn run(
        &self,
        input: impl AsyncRead + Unpin,
        output: impl AsyncWrite + Unpin,
        methods: &Methods,
        on_junk: impl Fn(&str),
    ) -> Ended {
        // A flood of input uses up the task's budget each time, and would leave the writer none.
        let writing = unconstrained(self.write(output));
        tokio::select! {
            biased;
            ended = self.read(input, methods, on_junk) => ended,
            // Replies may still be on their way when the other end stops listening.
            _ = async { (writing.await, std::future::pending::<()>().await) } => Ended::Closed,
        }
    }

    async fn write(&self, mut output: impl AsyncWrite + Unpin) -> io::Result<()> {
        let mut batch = Vec::new();
        loop {
            self.0.queued.notified().await;
            std::mem::swap(&mut batch, &mut self.0.state.lock().outgoing);
            let mut rest = batch.as_slice();
            while !rest.is_empty() {
                let count = output.write_buf(&mut rest).await?;
                if count == 0 {
                    return Err(io::ErrorKind::WriteZero.into());
                }
                self.0.state.lock().written += count as u64;
            }
            output.flush().await?;
            self.0.written.notify_waiters();
            batch.clear();
            batch.shrink_to(BUFFER_BYTES);
        }
    }

    async fn read(&self, input: impl AsyncRead + Unpin, methods: &Methods, on_junk: impl Fn(&str)) -> Ended {
        let mut lines = FramedRead::new(input, Lines::new(self.0.max_frame_bytes));
        loop {
            let bytes = match lines.next().await {
                Some(Ok(Line::Whole(bytes))) => bytes,
                Some(Ok(Line::TooLong)) => return Ended::LineTooLong(self.0.max_frame_bytes),
                Some(Err(error)) => return Ended::Failed(error),
                None => return Ended::Closed,
            };
            let text = String::from_utf8_lossy(&bytes);
            let line = text.trim_start_matches('\u{feff}').trim_ascii();
            if !line.is_empty() && !self.route(line, methods) {
                on_junk(line);
            }
            if bytes.len() > BUFFER_BYTES {
                *lines.read_buffer_mut() = lines.read_buffer()[..].into();
            }
        }
    }

    /// Returns false for a line that was not understood.
    fn route(&self, line: &str, methods: &Methods) -> bool {
        match Frame::parse(line) {
            Frame::Reply { id, outcome } => {
                self.complete_call(id, outcome.map(ToOwned::to_owned).map_err(CallError::Remote));
                true
            }
            Frame::BrokenReply { id, cause } => {
                self.complete_call(id, Err(CallError::Malformed(cause)));
                false
            }
            Frame::Request { id, method, params } => {
                self.serve(id, &method, params, methods);
                true
            }
            Frame::Notification { method, params } => match &*method {
                Cancel::METHOD => parse(params).map(|cancel| self.cancel(cancel)).is_some(),
                Progress::METHOD => parse(params).map(|progress| self.progress(progress)).is_some(),
                _ => methods.deliver(&method, params),
            },
            Frame::Junk => false,
        }
    }

    fn complete_call(&self, id: u64, outcome: Outcome) {
        let waiter = self.0.state.lock().waiting.remove(&id);
        if let Some(waiter) = waiter {
            _ = waiter.reply.send(outcome);
        }
    }

    fn cancel(&self, Cancel { id }: Cancel) {
        if let Some((handler, _)) = self.0.state.lock().serving.get(&id) {
            handler.cancel();
        }
    }

    fn progress(&self, progress: Progress) {
        let listener = |id| self.0.state.lock().waiting.get(&id)?.extras.on_progress.clone();
        progress.id.as_u64().and_then(listener).into_iter().for_each(|listener| listener(&progress));
    }

    fn serve(&self, raw_id: &RawValue, method: &str, params: Option<&RawValue>, methods: &Methods) {
        let (id, cancelled) = (frame::id_value(raw_id), CancellationToken::new());
        let mut state = self.0.state.lock();
        if let Err(refusal) = state.begin_serving(&id, &cancelled, params.map_or(0, |it| it.get().len())) {
            let has_room = state.has_room();
            drop(state);
            if has_room {
                self.answer(raw_id, Err(&RpcError::failed(refusal)));
            }
            return;
        }
        drop(state);

        let incoming = Incoming { id: id.clone(), peer: self.clone(), cancelled: cancelled.clone() };
        let mut handler = methods.answer(method, params, incoming);
        if methods.is_in_order(method)
            && let Some(outcome) = (&mut handler).now_or_never()
        {
            if self.0.state.lock().has_room() {
                self.0.state.lock().end_serving(&id);
                return self.answer(raw_id, outcome.as_deref());
            }
            handler = std::future::ready(outcome).boxed();
        }
        let (peer, raw_id) = (self.clone(), raw_id.to_owned());
        tokio::spawn(async move {
            let outcome = tokio::select! {
                biased;
                () = cancelled.cancelled() => Err(RpcError::new(RpcError::CANCELLED, "cancelled")),
                outcome = handler => outcome,
            };
            peer.wait_for_room().await;
            peer.0.state.lock().end_serving(&id);
            peer.answer(&raw_id, outcome.as_deref());
        });
    }

    fn answer(&self, id: &RawValue, outcome: Result<&RawValue, &RpcError>) {
        let mut state = self.0.state.lock();
        if state.closed.is_some() {
            return;
        }
        if let Err(error) = state.queue(&Answer::new(id, outcome)) {
            _ = state.queue_within(&Answer::new(id, Err(&RpcError::failed(error))), usize::MAX);
        }
        self.0.queued.notify_one();
    }
}

fn parse<T: DeserializeOwned>(params: Option<&RawValue>) -> Option<T> {
    serde_json::from_str(params?.get()).ok()
}
