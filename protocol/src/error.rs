use std::fmt::Display;

use jsonrpsee::types::{ErrorObjectOwned, error as codes};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The `error` member of a reply.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
pub struct RpcError {
    pub code: i32,
    pub message: String,
    /// May hold `retry_after_ms`, or `permanent: true`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
}

impl RpcError {
    pub const METHOD_NOT_FOUND: i32 = codes::METHOD_NOT_FOUND_CODE;
    pub const INVALID_PARAMS: i32 = codes::INVALID_PARAMS_CODE;
    /// The handler ran and failed.
    pub const FAILED: i32 = codes::CALL_EXECUTION_FAILED_CODE;
    /// The handler was stopped by `$/cancel`.
    pub const CANCELLED: i32 = -32800;

    pub fn new(code: i32, message: impl Display) -> Self {
        Self { code, message: message.to_string(), data: None }
    }

    pub fn failed(message: impl Display) -> Self {
        Self::new(Self::FAILED, message)
    }

    pub fn invalid_params(message: impl Display) -> Self {
        Self::new(Self::INVALID_PARAMS, message)
    }

    /// Says that trying again cannot help.
    pub fn permanent(self) -> Self {
        Self { data: Some(json!({"permanent": true})), ..self }
    }

    /// Says how long to wait before trying again.
    pub fn retry_after_ms(self, milliseconds: u64) -> Self {
        Self { data: Some(json!({"retry_after_ms": milliseconds})), ..self }
    }

    pub fn is_unknown_method(&self) -> bool {
        self.code == Self::METHOD_NOT_FOUND
    }

    pub fn is_permanent(&self) -> bool {
        self.data.as_ref().is_some_and(|data| data["permanent"] == true)
    }

    /// The wait that the other end asked for.
    pub fn retry_after(&self) -> Option<std::time::Duration> {
        let milliseconds = self.data.as_ref()?["retry_after_ms"].as_f64()?;
        std::time::Duration::try_from_secs_f64(milliseconds / 1000.0).ok()
    }
}

impl From<RpcError> for ErrorObjectOwned {
    fn from(error: RpcError) -> Self {
        Self::owned(error.code, error.message, error.data)
    }
}
