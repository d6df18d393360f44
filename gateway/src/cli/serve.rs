//! `gateway serve`, from claiming the home to draining.

use std::{num::NonZeroUsize, sync::Arc};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    net::TcpListener,
    runtime::{Builder, Runtime},
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;

use super::logging;
use crate::{
    admin::Gateway,
    config::{Home, Settings},
    error::{Error, Result},
    http,
};

const DEFAULT_LISTEN: &str = "127.0.0.1:4000";

pub fn run(home: Home, listen: Option<String>, log_level: &str) -> Result<()> {
    let _log = logging::start(log_level)?;
    let _claim = home.claim_for_server()?;
    let settings = Settings::load(home)?;
    let server = &settings.get().server;
    let listen = listen.or(server.listen.clone()).unwrap_or(DEFAULT_LISTEN.into());
    // The usual soft limit of 1,024 files is a few hundred plugins, or a few hundred clients.
    let most_files = getrlimit(Resource::Nofile).maximum;
    _ = setrlimit(
        Resource::Nofile,
        Rlimit { current: most_files.map(|most| most.min(65_536)), maximum: most_files },
    );

    runtime(server.threads.map_or_else(default_threads, NonZeroUsize::get))?.block_on(async {
        let listener = TcpListener::bind(&listen).await.map_err(|error| {
            Error::invalid(format!(
                "cannot listen on {listen}: {error}; pass another address, such as --listen 127.0.0.1:4001"
            ))
        })?;
        let gateway = Gateway::open(settings).await?;
        let outcome = tokio::spawn(serve(gateway.clone(), listener)).await.map_err(Error::internal);
        gateway.close().await;
        outcome?
    })
}

/// The plugins do the work and need the cores, and a wake-up across threads costs more than a call.
fn default_threads() -> usize {
    (std::thread::available_parallelism().map_or(1, NonZeroUsize::get) / 4).clamp(1, 8)
}

pub fn runtime(threads: usize) -> Result<Runtime> {
    let mut builder = if threads == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    builder.worker_threads(threads).enable_all().build().map_err(Error::internal)
}

async fn serve(gateway: Arc<Gateway>, listener: TcpListener) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate()).map_err(Error::internal)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::internal)?;
    let mut stop_signal =
        async move || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };

    let (home, address) = (gateway.settings.home(), listener.local_addr().map_err(Error::internal)?);
    let router = http::router(gateway.clone(), address)?;
    gateway.host.start().await;
    home.publish_address(address)?;
    tracing::info!("serving {} on http://{address}", home.root().display());

    let (config, stopping) = (gateway.settings.get(), CancellationToken::new());
    let background = async {
        let announce = async {
            gateway.host.until_ready().await;
            tracing::info!("ready");
            gateway.report_unusable_names().await;
        };
        tokio::join!(announce, gateway.host.follow_disk(), gateway.messaging.run())
    };
    let work = async {
        let messages = async {
            stopping.cancelled().await;
            gateway.messaging.drain().await;
        };
        tokio::join!(http::serve(listener, router, &config.limits, &stopping), messages)
    };
    let patience = async {
        stop_signal().await;
        let drain = gateway.settings.get().limits.drain;
        tracing::info!("stopping; work under way has {drain} to finish");
        stopping.cancel();
        _ = tokio::time::timeout(drain.0, stop_signal()).await;
        tracing::warn!("stopping with work under way; stored messages are taken up at the next start");
    };
    tokio::select! {
        biased;
        _ = background => {}
        _ = work => {}
        () = patience => {}
    }
    Ok(())
}
