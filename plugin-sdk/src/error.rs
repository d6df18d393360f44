use std::{fmt, iter, time::Duration};

use gateway_protocol::{CallError, RpcError};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Object;

/// What every handler returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a handler failed. `?` makes one from any other error.
///
/// ```
/// use gateway_plugin_sdk::{Error, Result};
///
/// fn seats(text: &str) -> Result<u32> {
///     match text.parse()? {
///         0 => Err(Error::new("Book at least one seat.")),
///         seats => Ok(seats),
///     }
/// }
/// assert_eq!(seats("two").unwrap_err().to_string(), "invalid digit found in string");
/// ```
#[derive(Debug)]
pub struct Error {
    /// Boxed, so that every `Result` stays small.
    reply: Box<RpcError>,
    /// Set for a failure that the author did not plan, whose details go to the log.
    cause: Option<Cause>,
    code: Option<Box<str>>,
}

impl Error {
    /// A deliberate failure: the message is the answer, and nothing is logged.
    pub fn new(message: impl fmt::Display) -> Self {
        Self { reply: RpcError::failed(message).into(), cause: None, code: None }
    }

    /// Tells the gateway that trying again cannot help.
    #[must_use]
    pub fn permanent(self) -> Self {
        Self { reply: self.reply.permanent().into(), ..self }
    }

    /// Asks the gateway to wait this long before it tries again.
    #[must_use]
    pub fn retry_after(self, wait: Duration) -> Self {
        let milliseconds = wait.as_millis().try_into().unwrap_or(u64::MAX);
        Self { reply: self.reply.retry_after_ms(milliseconds).into(), ..self }
    }

    /// The gateway's error code, such as `denied`, if this is its refusal of a request.
    pub fn code(&self) -> Option<&str> {
        self.code.as_deref()
    }

    pub(crate) fn with_code(self, code: Option<&str>) -> Self {
        Self { code: code.map(Into::into), ..self }
    }

    pub(crate) fn from_gateway(failure: CallError) -> Self {
        let CallError::Remote(RpcError { message, data, .. }) = failure else {
            return Self::new(format!("the request to the gateway failed: {failure}"));
        };
        Self::new(message).with_code(data.unwrap_or_default()["code"].as_str())
    }

    pub(crate) fn is_bad_json(&self) -> bool {
        self.cause.as_ref().is_some_and(|cause| cause.is::<serde_json::Error>())
    }

    /// Logs an unplanned failure, and gives the reply.
    pub(crate) fn report(self) -> RpcError {
        if let Some(cause) = self.cause {
            eprintln!("A handler failed: {cause:?}");
        }
        *self.reply
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.reply.fmt(formatter)
    }
}

// `Error` is no `std::error::Error` itself, or this would overlap with `From<T> for T`.
impl<E: Into<Cause>> From<E> for Error {
    fn from(cause: E) -> Self {
        let cause = cause.into();
        let sources = iter::successors(cause.source(), |source| source.source());
        let message = sources.fold(cause.to_string(), |message, source| format!("{message}: {source}"));
        Self { cause: Some(cause), ..Self::new(message) }
    }
}

/// Reads an object as the author's type. The error starts with `what`, and names the field at fault.
pub(crate) fn decode<T: DeserializeOwned>(what: &str, object: Object) -> Result<T> {
    serde_path_to_error::deserialize(Value::Object(object))
        .map_err(|error| Error::new(format!("invalid {what}: {error}")))
}
