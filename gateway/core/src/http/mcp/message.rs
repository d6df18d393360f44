//! Parses JSON-RPC messages from an MCP client, and builds the replies.

use std::borrow::Cow;

use axum::http::StatusCode;
use gateway_protocol::messages::Object;
use rmcp::model::{ErrorCode, ErrorData, ProtocolVersion};
use serde::{Deserialize, Deserializer, Serialize, de::IgnoredAny};
use serde_json::{Value, json, value::RawValue};

use super::Answer;
use crate::{base::text::clip, http::body::MAX_INLINE_BYTES};

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Cow<'a, str>,
    #[serde(default, borrow, deserialize_with = "even_if_null")]
    id: Option<&'a RawValue>,
    #[serde(default, borrow)]
    method: Cow<'a, str>,
    params: Option<&'a RawValue>,
    #[serde(alias = "error")]
    result: Option<&'a RawValue>,
}

pub enum Message<'a> {
    Request {
        id: &'a RawValue,
        method: Cow<'a, str>,
        params: Option<&'a RawValue>,
    },
    Notification(Cow<'a, str>),
    /// To a tool's question. The `result` may also be an error.
    Response {
        id: Option<&'a RawValue>,
        result: &'a RawValue,
    },
}

/// The parameters of all supported methods. One type serves them all, so that a single parse also yields the
/// protocol generation.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Params {
    pub name: Option<String>,
    pub arguments: Option<Object>,
    pub uri: Option<String>,
    pub cursor: Option<IgnoredAny>,
    pub capabilities: Option<Box<Object>>,
    pub input_responses: Option<Box<Object>>,
    pub request_state: Option<String>,
    pub protocol_version: Option<ProtocolVersion>,
    pub notifications: Option<Box<Value>>,
    #[serde(rename = "_meta")]
    pub meta: Option<Box<Meta>>,
}

#[derive(Deserialize)]
pub struct Meta {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    pub version: Option<String>,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    pub capabilities: Option<Object>,
    #[serde(rename = "progressToken")]
    pub progress_token: Option<Value>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Generation {
    /// The revisions up to 2025, which begin with `initialize`.
    Handshaking,
    /// From 2026-07-28, each request stands alone.
    Stateless,
}

impl Generation {
    /// Adds what the newer generation wants of a result that a client could cache. None may be, as grants change.
    pub fn uncached(self, mut result: Value) -> Value {
        if self == Self::Stateless {
            (result["ttlMs"], result["cacheScope"]) = (0.into(), "private".into());
        }
        self.complete(result)
    }

    pub fn complete(self, mut result: Value) -> Value {
        if self == Self::Stateless {
            result["resultType"] = "complete".into();
        }
        result
    }
}

#[derive(Serialize)]
struct Outgoing<'a, T> {
    jsonrpc: &'static str,
    id: &'a RawValue,
    result: T,
}

fn even_if_null<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Option<&'a RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

impl<'a> Message<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self, Answer> {
        let Envelope { jsonrpc, id, method, params, result } =
            serde_json::from_slice(body).map_err(unreadable)?;
        let is_id = |id: &&RawValue| {
            id.get().starts_with(|first: char| first.is_ascii_digit() || "\"-".contains(first))
        };
        let fault = match id {
            // serde would also accept an array, and read it field by field.
            _ if jsonrpc != "2.0" || !body.starts_with(b"{") => {
                "a message is an object whose `jsonrpc` is \"2.0\""
            }
            _ if let Some(result) = result.filter(|_| method.is_empty()) => {
                return Ok(Self::Response { id, result });
            }
            _ if method.is_empty() => "a request needs a `method`",
            None => return Ok(Self::Notification(method)),
            Some(id) if is_id(&id) => return Ok(Self::Request { id, method, params }),
            Some(_) => "an `id` is a string or a number",
        };
        Err(refusal(id.filter(is_id), ErrorData::invalid_request(fault, None)))
    }
}

impl Params {
    /// Large ones are parsed on another thread.
    pub async fn read(params: Option<&RawValue>) -> Result<Self, ErrorData> {
        let Some(large) = params.filter(|it| it.get().len() > MAX_INLINE_BYTES).map(RawValue::to_owned)
        else {
            return Self::parse(params);
        };
        let parsed = tokio::task::spawn_blocking(move || Self::parse(Some(&large))).await;
        parsed.map_err(|error| ErrorData::internal_error(error.to_string(), None))?
    }

    pub fn parse(params: Option<&RawValue>) -> Result<Self, ErrorData> {
        let Some(params) = params.map(RawValue::get) else { return Ok(Self::default()) };
        let read =
            || serde_json::from_str(params).map_err(|error| clip(&error.to_string(), 300).into_owned());
        let read = if params.starts_with('{') { read() } else { Err("they must be an object".into()) };
        read.map_err(|fault| ErrorData::invalid_params(format!("`params`: {fault}"), None))
    }
}

pub fn result(id: &RawValue, result: impl Serialize) -> String {
    serde_json::to_string(&Outgoing { jsonrpc: "2.0", id, result }).expect("its keys are all strings")
}

pub fn error(id: Option<&RawValue>, error: &ErrorData) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{},"error":{}}}"#, id.unwrap_or(RawValue::NULL), json!(error))
}

pub fn request(id: &str, method: &str, params: impl Serialize) -> String {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string()
}

/// Whether a client with these capabilities takes questions as forms.
pub fn takes_forms(capabilities: Option<&Object>) -> bool {
    let modes = capabilities.and_then(|it| it.get("elicitation")?.as_object());
    modes.is_some_and(|modes| modes.is_empty() || modes.contains_key("form"))
}

pub fn notification(method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string()
}

/// A 400 response, for a request that is invalid whatever its method.
pub fn refusal(id: Option<&RawValue>, fault: ErrorData) -> Answer {
    Answer::Whole(StatusCode::BAD_REQUEST, error(id, &fault))
}

pub fn unreadable(fault: serde_json::Error) -> Answer {
    let code = if fault.is_data() { ErrorCode::INVALID_REQUEST } else { ErrorCode::PARSE_ERROR };
    refusal(None, ErrorData::new(code, clip(&fault.to_string(), 300).into_owned(), None))
}
