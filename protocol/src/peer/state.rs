//! What a peer holds under its one lock: bytes to write, and the calls open in each direction.

use std::{collections::HashMap, sync::Arc};

use serde::Serialize;
use serde_json::{Value, value::RawValue};
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{CallError, Extras};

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
    pub serving: HashMap<Value, CancellationToken>,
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
