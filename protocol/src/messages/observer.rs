use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Done, Object, or_default};
use crate::Request;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ObserverSpec {
    pub name: String,
    pub subscriptions: Vec<RunEvent>,
}

/// Something that happened in a turn. Each has its `payload`'s fields beside it.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RunEvent {
    RunStart,
    /// `{tool}`, and never its arguments.
    ToolCall,
    /// `{tool, reason}`
    ToolDenied,
    /// `{tool, text, is_error}`
    ToolResult,
    /// `{text}`
    Assistant,
    /// `{text}`
    AssistantDelta,
    /// `{from, to}`
    Failover,
    /// The model ran out of room for its reply.
    OutputCap,
    /// `{input_tokens, output_tokens}`
    Usage,
    /// `{text}`: a message joined a turn under way.
    Inline,
    /// `{text}`
    Done,
    /// `{message}`
    Error,
    RunEnd,
}

impl RunEvent {
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;
}

/// Tells an observer of one event. The next is sent only once this is answered.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ObserverEvent {
    pub name: String,
    pub event: RunEvent,
    #[serde(default, deserialize_with = "or_default")]
    pub payload: Object,
    #[serde(default, deserialize_with = "or_default")]
    pub ctx: Context,
}

impl Request for ObserverEvent {
    const METHOD: &'static str = "observer/event";
    type Reply = Done;
}
