//! What a peer holds under its one lock: bytes to write, and the calls open in each direction.

use std::{collections::HashMap, sync::Arc};

use serde::Serialize;
use serde_json::{Value, value::RawValue};
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{CallError, Extras};

/// More requests than the gateway ever has open, so only a runaway sender reaches it.
const MAX_SERVING: usize = 4096;

pub type Outcome = Result<Box<RawValue>, CallError>;

#[derive(Default)]
pub struct State {
    /// Whole lines that wait for the writer, which takes them all at once.
    pub outgoing: Vec<u8>,
    /// Positions in the outgoing stream: how far it has been queued, and how far written.
    pub queued: u64,
    pub written: u64,
    /// The longest line that the other end reads.
    pub max_sent_bytes: usize,
    pub last_id: u64,
    pub waiting: HashMap<u64, Waiter>,
    /// The other end's open requests, each with the size of its parameters.
    pub serving: HashMap<Value, (CancellationToken, usize)>,
    pub served_bytes: usize,
    pub max_served_bytes: Option<usize>,
    pub closed: Option<Arc<str>>,
}

pub struct Waiter {
    pub reply: oneshot::Sender<Outcome>,
    pub extras: Extras,
    /// Made only if someone asks to know when the call ends.
    pub ended: Option<DropGuard>,
    /// The position just past the request's closing brace.
    pub ends_at: u64,
}

impl State {
    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn backlog(&self) -> u64 {
        self.queued - self.written
    }

    pub fn has_room(&self) -> bool {
        self.backlog() <= self.max_sent_bytes as u64
    }

    /// The error says why the request is refused. A lone one may have any size.
    pub fn begin_serving(
        &mut self,
        id: &Value,
        cancelled: &CancellationToken,
        bytes: usize,
    ) -> Result<(), String> {
        if self.serving.len() >= MAX_SERVING || self.serving.contains_key(id) {
            return Err(format!("id {id} is in use, or {MAX_SERVING} requests are already open"));
        }
        if let Some(limit) = self.max_served_bytes
            && self.served_bytes > 0
            && self.served_bytes + bytes > limit
        {
            return Err(format!(
                "open requests may take {limit} bytes in all; wait for the answers to earlier ones"
            ));
        }
        self.served_bytes += bytes;
        self.serving.insert(id.clone(), (cancelled.clone(), bytes));
        Ok(())
    }

    pub fn end_serving(&mut self, id: &Value) {
        self.served_bytes -= self.serving.remove(id).map_or(0, |(_, bytes)| bytes);
    }

    /// Appends one line, or nothing at all.
    pub fn queue(&mut self, message: &impl Serialize) -> Result<(), CallError> {
        self.queue_within(message, self.max_sent_bytes)
    }

    pub fn queue_within(&mut self, message: &impl Serialize, max_bytes: usize) -> Result<(), CallError> {
        let start = self.outgoing.len();
        let encoded = serde_json::to_writer(&mut self.outgoing, message);
        let bytes = self.outgoing.len() - start;
        if encoded.is_err() || bytes > max_bytes {
            self.outgoing.truncate(start);
            encoded.map_err(|error| CallError::Malformed(error.to_string()))?;
            return Err(CallError::TooLarge { bytes, limit: max_bytes });
        }
        self.outgoing.push(b'\n');
        self.queued += bytes as u64 + 1;
        Ok(())
    }
}
