//! The wire protocol between the gateway and its plugins: JSON-RPC 2.0, one message a line.
//!
//! [`messages`] holds the types, one file a capability. [`Peer`] is the two-way connection that
//! both ends use, and [`Methods`] is the table of what one end answers.

mod any_case;
mod error;
pub mod messages;
mod methods;
mod peer;
mod schema;

pub use error::RpcError;
pub use methods::{Incoming, Methods};
pub use peer::{CallError, Ended, Extras, OnProgress, Peer, ProgressListener};
pub use schema::json_schema;

use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

/// The one version of the protocol that exists so far.
pub const PROTOCOL_VERSION: u32 = 1;

/// The longest line either end accepts, unless `initialize` names another limit.
pub const DEFAULT_MAX_FRAME_BYTES: usize = 16 << 20;

/// The parameters of a method that is answered.
pub trait Request: Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static {
    const METHOD: &'static str;
    type Reply: Serialize + DeserializeOwned + JsonSchema + Clone + Send + 'static;
}

/// The parameters of a method that is never answered.
pub trait Notification: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    const METHOD: &'static str;
}
