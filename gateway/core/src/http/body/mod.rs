//! Reads a request's body within the limits on its size and time.
//!
//! Start with this file.

mod unfinished;
mod upload;

use std::{fmt::Display, time::Duration};

use axum::body::HttpBody;
use bytes::{Bytes, BytesMut};
use futures_util::FutureExt;
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use self::unfinished::PartialBody;
pub use self::upload::Upload;
use super::server::waiting_for_client;
use crate::base::{
    config::{Limits, Size},
    error::{Error, ErrorKind, Result},
    text::read_located,
};

/// How long the rest of a refused body is read and discarded. A client that is disconnected while still sending
/// would never see the response.
const DISCARD_FOR: Duration = Duration::from_secs(5);
/// Parsing more than this takes long enough for other requests to notice.
pub const MAX_INLINE_BYTES: usize = 64 << 10;

/// A request body of either axum or hyper.
pub trait Body: HttpBody<Data = Bytes, Error: Display> + Unpin + Send + 'static {}

impl<B: HttpBody<Data = Bytes, Error: Display> + Unpin + Send + 'static> Body for B {}

pub async fn bytes(mut body: impl Body, limits: &Limits) -> Result<Bytes> {
    // A small body arrives with its headers, and needs no timer.
    let first = body.frame().now_or_never().flatten().transpose().map_err(read_error)?;
    match first.and_then(|frame| frame.into_data().ok()).unwrap_or_default() {
        whole if body.is_end_stream() && whole.len() <= limits.server.body.0 => Ok(whole),
        start => {
            let mut whole = BytesMut::from(start);
            let bounds = Bounds {
                budget: &unfinished::IN_MEMORY,
                all: (limits.server.unfinished_bodies, "unfinished_bodies"),
                each: (limits.server.body, "body"),
            };
            let length = whole.len();
            let keep = |chunk: Bytes| {
                whole.extend_from_slice(&chunk);
                std::future::ready(Ok(()))
            };
            Box::pin(waiting_for_client(rest(length, body, bounds, limits, keep))).await?;
            Ok(whole.freeze())
        }
    }
}

/// Each size comes with its key in `[limits]`.
struct Bounds {
    budget: &'static parking_lot::Mutex<unfinished::Budget>,
    all: (Size, &'static str),
    each: (Size, &'static str),
}

/// Gives `keep` what follows the first `length` bytes.
async fn rest<Kept: Future<Output = Result<()>>>(
    mut length: usize,
    mut body: impl Body,
    Bounds { budget, all, each }: Bounds,
    limits: &Limits,
    mut keep: impl FnMut(Bytes) -> Kept,
) -> Result<()> {
    let unfinished = PartialBody::begin(budget);
    let read = async {
        while (length as u64).saturating_add(body.size_hint().lower()) <= each.0.0 as u64 {
            unfinished.grow_to(length, all.0);
            let Some(frame) = body.frame().await else { return Ok(true) };
            let chunk = frame.map_err(read_error)?.into_data().unwrap_or_default();
            length += chunk.len();
            keep(chunk).await?;
        }
        Ok::<_, Error>(false)
    };
    let timeout_message = || {
        format!(
            "the request's body did not arrive within {} (`limits.body_timeout`)",
            limits.server.body_timeout
        )
    };
    let read = timeout(limits.server.body_timeout.0, unfinished.evicted.run_until_cancelled(read)).await;
    let refusal = match read.map_err(|_| Error::invalid(timeout_message()))?.transpose()? {
        Some(true) => return Ok(()),
        Some(false) => Error::new(
            ErrorKind::TooLarge,
            format!("the request's body is over {} (`limits.{}`)", each.0, each.1),
        ),
        None => Error::new(
            ErrorKind::Unavailable,
            format!("too many bodies are arriving at once (`limits.{}`); send it again", all.1),
        ),
    };
    tokio::spawn(timeout(DISCARD_FOR, async move {
        while body.frame().await.is_some_and(|frame| frame.is_ok()) {}
    }));
    Err(refusal)
}

/// An empty body reads as `{}`.
pub async fn json<T: DeserializeOwned + Send + 'static>(body: impl Body, limits: &Limits) -> Result<T> {
    match bytes(body, limits).await? {
        bytes if bytes.len() <= MAX_INLINE_BYTES => parse(&bytes),
        bytes => tokio::task::spawn_blocking(move || parse(&bytes)).await.map_err(Error::internal)?,
    }
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let json = match bare_json(bytes) {
        b"" => b"{}",
        json if json.starts_with(b"{") => json,
        _ => return Err(Error::invalid("the request's body must be a JSON object")),
    };
    // Locating the error takes a second parse, so it is done only after the first has failed.
    serde_json::from_slice(json).map_err(|error| {
        let located = read_located::<T>(&mut serde_json::Deserializer::from_slice(json)).err();
        Error::invalid(format!(
            "the request's body is not as expected: {}",
            located.unwrap_or(error.to_string())
        ))
    })
}

/// Strips a byte-order mark and surrounding whitespace, so that the first byte shows the JSON type.
pub fn bare_json(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii()
}

fn read_error(error: impl Display) -> Error {
    Error::invalid(format!("the request's body broke off: {error}"))
}
