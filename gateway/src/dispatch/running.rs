//! A turn under way, as the calls within it and the messages after it see it.

use gateway_protocol::messages::{Object, ToolResult};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::{Audience, Caller, OnApproval};
use crate::{
    error::{Code, Error, Result},
    host::Clock,
};

/// Past this, a message waits for a turn of its own.
const MAX_JOINING: usize = 100;

pub struct Running {
    pub clock: Clock,
    pub audience: Audience,
    /// Set if the operator is there to be asked.
    pub on_approval: Option<OnApproval>,
    pub stop: CancellationToken,
    joining: Mutex<Vec<Joining>>,
}

/// A message that is offered to a turn under way. If that ends first, the message gets a turn of its own.
pub struct Joining {
    pub text: String,
    pub sender: Option<String>,
    pub receipt: Receipt,
}

/// What to do once the turn has stored the message.
pub enum Receipt {
    Consume { letter: i64 },
    Tell(oneshot::Sender<()>),
}

/// Takes a harness's tool calls to the turn that it drives, which stores each before it runs.
#[derive(Clone)]
pub struct ToolRelay(pub mpsc::Sender<HarnessCall>);

pub struct HarnessCall {
    pub name: String,
    pub args: Object,
    pub caller: Caller,
    pub reply: oneshot::Sender<Result<ToolResult>>,
}

impl Running {
    pub fn new(clock: Clock, audience: Audience, on_approval: Option<OnApproval>) -> Self {
        Self { clock, audience, on_approval, stop: CancellationToken::new(), joining: Mutex::default() }
    }

    pub fn offer(&self, message: Joining) {
        let mut joining = self.joining.lock();
        if joining.len() < MAX_JOINING {
            joining.push(message);
        }
    }

    pub fn take_joining(&self) -> Vec<Joining> {
        std::mem::take(&mut self.joining.lock())
    }
}

impl ToolRelay {
    pub async fn call_tool(&self, name: String, args: Object, caller: Caller) -> Result<ToolResult> {
        let (reply, replied) = oneshot::channel();
        _ = self.0.send(HarnessCall { name, args, caller, reply }).await;
        replied
            .await
            .unwrap_or_else(|_| Err(Error::new(Code::Timeout, "the turn that this was for has ended")))
    }
}
