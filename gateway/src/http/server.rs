use std::{pin::pin, sync::Arc, time::Duration};

use axum::{Router, http::Request};
use hyper::{body::Incoming, server::conn::http1};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    net::TcpListener,
    sync::{OwnedSemaphorePermit, Semaphore},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tower::util::MapRequest;

use crate::config::Limits;

/// Also how long an idle connection is kept. Load balancers expect more than a minute.
const HEADER_TIMEOUT: Duration = Duration::from_secs(75);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// A connection's share of `limits.sockets`. Each request has it, so that a WebSocket can keep it.
#[derive(Clone)]
pub struct Place {
    _permit: Arc<OwnedSemaphorePermit>,
}

/// Serves until `stopping`, and then until the requests under way are answered.
pub async fn serve(listener: TcpListener, router: Router, limits: &Limits, stopping: &CancellationToken) {
    let (sockets, connections) =
        (Arc::new(Semaphore::new(limits.sockets.get() as usize)), TaskTracker::new());
    let accept = async || (sockets.clone().acquire_owned().await, listener.accept().await);
    while let Some((place, accepted)) = stopping.run_until_cancelled(accept()).await {
        let socket = match accepted {
            Ok((socket, _)) => socket,
            Err(error) => {
                tracing::warn!("a connection could not be accepted: {error}");
                tokio::time::sleep(ACCEPT_RETRY).await;
                continue;
            }
        };
        _ = socket.set_nodelay(true);
        let place = Place { _permit: Arc::new(place.expect("the semaphore is never closed")) };
        let routes = MapRequest::new(router.clone(), move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(place.clone());
            request
        });
        let (service, stopping) = (TowerToHyperService::new(routes), stopping.child_token());
        connections.spawn(async move {
            let mut builder = http1::Builder::new();
            builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
            let mut connection =
                pin!(builder.serve_connection(TokioIo::new(socket), service).with_upgrades());
            tokio::select! {
                biased;
                _ = &mut connection => {}
                () = stopping.cancelled() => {
                    connection.as_mut().graceful_shutdown();
                    _ = connection.await;
                }
            }
        });
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}
