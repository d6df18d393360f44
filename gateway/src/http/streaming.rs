//! A turn as server-sent events.

use std::{convert::Infallible, sync::Arc};

use axum::response::{
    IntoResponse, Response, Sse,
    sse::{Event, KeepAlive},
};
use futures_util::{Stream, StreamExt, stream};
use gateway_protocol::OnProgress;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    admin::Reply,
    error::{Error, Result},
};

pub enum News {
    Delta(String),
    End(Result<Reply>),
}

/// Starts a turn, which is abandoned with the stream. One that fails before its first word is an
/// ordinary error, so that it gets an ordinary status.
pub async fn follow<T>(turn: impl FnOnce(OnProgress) -> T) -> Result<impl Stream<Item = News> + 'static>
where
    T: Future<Output = Result<Reply>> + Send + 'static,
{
    // The way out limits how much text a turn can put in this channel.
    let (sender, mut news) = mpsc::unbounded_channel();
    let deltas = sender.clone();
    let turn = turn(Arc::new(move |delta| _ = deltas.send(News::Delta(delta.into()))));
    let turn = AbortOnDropHandle::new(tokio::spawn(async move { _ = sender.send(News::End(turn.await)) }));
    let first = match news.recv().await.ok_or_else(|| Error::internal("the turn ended without a reply"))? {
        News::End(Err(error)) => return Err(error),
        first => first,
    };
    let rest = stream::poll_fn(move |context| {
        let _ends_with_the_stream = &turn;
        news.poll_recv(context)
    });
    Ok(stream::iter([first]).chain(rest))
}

pub fn respond(events: impl Stream<Item = Event> + Send + 'static) -> Response {
    Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default()).into_response()
}
