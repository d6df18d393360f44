//! Duplex audio. After `realtime/start`, either end sends the other three requests.
//!
//! The gateway sends a stream's next request only once the last is answered. It takes a plugin's in the
//! order sent, and answers each once there is room for it, so a plugin that awaits them cannot outrun
//! its listener.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Base64, Context, Done, Object, is_default, or_default};
use crate::Request;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RealtimeSpec {
    pub name: String,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub accepts_text: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RealtimeStart {
    pub name: String,
    /// Unique to this stream.
    pub stream: String,
    /// The rest of what the client joined with.
    #[serde(default, deserialize_with = "or_default")]
    pub options: Object,
    #[serde(default, deserialize_with = "or_default")]
    pub ctx: Context,
}

impl Request for RealtimeStart {
    const METHOD: &'static str = "realtime/start";
    type Reply = Done;
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RealtimeAudio {
    pub stream: String,
    pub data: Base64,
}

impl Request for RealtimeAudio {
    const METHOD: &'static str = "realtime/audio";
    type Reply = Done;
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RealtimeText {
    pub stream: String,
    pub text: String,
}

impl Request for RealtimeText {
    const METHOD: &'static str = "realtime/text";
    type Reply = Done;
}

/// Ends a stream. The end that sends it is sent none.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RealtimeStop {
    pub stream: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Request for RealtimeStop {
    const METHOD: &'static str = "realtime/stop";
    type Reply = Done;
}
