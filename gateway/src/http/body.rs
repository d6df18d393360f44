//! Reads a request's body within the limits on its size and time.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::{Bytes, BytesMut};
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use crate::{
    config::Limits,
    error::{Code, Error, Result},
    text::read_located,
};

/// How long the rest of a refused body is read and thrown away. Hanging up on a client that is
/// still sending would lose it the answer.
const DISCARD_FOR: Duration = Duration::from_secs(5);

pub async fn bytes(mut body: Body, limits: &Limits) -> Result<Bytes> {
    let read = async {
        let mut whole = BytesMut::new();
        while whole.len() as u64 + body.size_hint().lower() <= limits.body.0 as u64 {
            let Some(frame) = body.frame().await else { return Ok(Some(whole.freeze())) };
            let frame =
                frame.map_err(|error| Error::invalid(format!("the request's body broke off: {error}")))?;
            match frame.into_data() {
                Ok(data) if whole.is_empty() && body.is_end_stream() && data.len() <= limits.body.0 => {
                    return Ok(Some(data));
                }
                Ok(data) => whole.extend_from_slice(&data),
                Err(_trailers) => {}
            }
        }
        Ok(None)
    };
    let late = || {
        format!("the request's body did not arrive within {} (`limits.body_timeout`)", limits.body_timeout)
    };
    let whole: Result<_> = timeout(limits.body_timeout.0, read).await.map_err(|_| Error::invalid(late()))?;
    whole?.ok_or_else(|| {
        tokio::spawn(timeout(DISCARD_FOR, async move { while let Some(Ok(_)) = body.frame().await {} }));
        Error::new(Code::TooLarge, format!("the request's body is over {} (`limits.body`)", limits.body))
    })
}

/// An empty body reads as `{}`.
pub async fn json<T: DeserializeOwned>(body: Body, limits: &Limits) -> Result<T> {
    let bytes = bytes(body, limits).await?;
    let json = match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii() {
        b"" => b"{}",
        json if json.starts_with(b"{") => json,
        _ => return Err(Error::invalid("the request's body must be a JSON object")),
    };
    // Finding the fault's place costs a second pass, so only a bad request pays for it.
    serde_json::from_slice(json).map_err(|error| {
        let located = read_located::<T>(&mut serde_json::Deserializer::from_slice(json)).err();
        Error::invalid(format!(
            "the request's body is not as expected: {}",
            located.unwrap_or(error.to_string())
        ))
    })
}
