//! A plugin's life on the wire: the handshake, then its capabilities' methods, then the exit.

use std::{io, process, sync::OnceLock, time::Duration};

use futures_util::future::BoxFuture;
use gateway_protocol::{
    Incoming, Methods, PROTOCOL_VERSION, Peer, Request, RpcError,
    messages::{Initialize, Initialized, Ping, Shutdown},
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::io::AsyncWriteExt;
use tokio_util::sync::CancellationToken;

use crate::{
    Call, Context, Error, Host, Plugin, Result,
    capabilities::{self, channel::Listening, realtime::wire::Streams},
    error::decode,
    handler::catch_panic,
    json, stdio,
};

/// How long the exit waits for a gateway that has stopped reading.
const EXIT_GRACE: Duration = Duration::from_secs(1);
/// More than the calls that can be open at once, so that no blocking handler waits for a thread.
const MAX_BLOCKING_THREADS: usize = 8192;

pub(crate) type Setup = Box<dyn FnOnce(&'static Host) -> BoxFuture<'static, Result<Plugin>> + Send>;

/// Filled by the handshake. It is never freed, as a process has one wire unless it is a test.
pub(crate) type SessionCell = &'static OnceLock<Session>;

/// A plugin whose handshake has succeeded.
pub(crate) struct Session {
    pub plugin: Plugin,
    pub host: &'static Host,
    pub listening: Listening,
    pub streams: Streams,
}

impl Session {
    pub fn call(&self, incoming: Incoming, context: Context) -> Call {
        Call::new(self.host, incoming, context)
    }
}

/// Answers the request `R` once the handshake is over.
pub(crate) fn route<R: Request, Fut>(
    methods: &mut Methods,
    cell: SessionCell,
    answer: fn(&'static Session, R, Incoming) -> Fut,
) where
    Fut: Future<Output = Result<R::Reply, RpcError>> + Send + 'static,
{
    methods.on(move |request: R, incoming| async move {
        let too_early = || RpcError::failed(format!("`initialize` must succeed before `{}`", R::METHOD));
        let session = cell.get().ok_or_else(too_early)?;
        catch_panic(answer(session, request, incoming)).await.map_err(Error::report)?
    });
}

/// An author's set-up function, given the config as its own type.
pub(crate) fn configured<Config, Fut>(
    setup: impl FnOnce(&'static Config, &'static Host) -> Fut + Send + 'static,
) -> Setup
where
    Config: DeserializeOwned + Send + Sync + 'static,
    Fut: Future<Output = Result<Plugin>> + Send + 'static,
{
    Box::new(|host| {
        Box::pin(async move {
            let config = decode("config", host.config().clone())?;
            setup(Box::leak(Box::new(config)), host).await
        })
    })
}

pub(crate) fn run(setup: Setup) -> ! {
    stdio::refuse_terminal();
    // One thread answers fastest, since no call has to wake another.
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let served =
        builder.enable_all().max_blocking_threads(MAX_BLOCKING_THREADS).build().and_then(|runtime| {
            let served = runtime.block_on(serve(setup));
            runtime.shutdown_background();
            served
        });
    if let Err(error) = served {
        eprintln!("The plugin cannot use its stdin and stdout: {error}");
        process::exit(1);
    }
    process::exit(0)
}

async fn serve(setup: Setup) -> io::Result<()> {
    let stop = CancellationToken::new();
    let (input, mut output) = stdio::claim(stop.clone())?;
    let methods = methods(setup, stop.clone());
    // The gateway holds its own lines to a limit, which is not known until it has sent one.
    let peer = Peer::new(usize::MAX);

    let last_replies = async {
        stop.cancelled().await;
        // Tasks start in order, so every request already read has its turn before this one.
        let peer = peer.clone();
        _ = tokio::time::timeout(EXIT_GRACE, tokio::spawn(async move { peer.flush().await })).await;
    };
    tokio::select! {
        _ = peer.run(input, &mut output, &methods, |_junk| {}) => {}
        () = last_replies => {}
    }
    peer.close("the plugin is stopping", 0);
    _ = tokio::time::timeout(EXIT_GRACE, output.flush()).await;
    Ok(())
}

pub(crate) fn methods(setup: Setup, stop: CancellationToken) -> Methods {
    let cell: SessionCell = Box::leak(Box::default());
    let setup = Mutex::new(Some(setup));
    let mut methods = Methods::default();
    methods
        .on(move |hello: Initialize, incoming| initialize(hello, incoming.peer, setup.lock().take(), cell))
        .on(|_: Ping, _| async { Ok(json!({})) })
        .on(move |_: Shutdown, _| {
            stop.cancel();
            async { Ok(json!({})) }
        });
    capabilities::route_all(&mut methods, cell);
    methods
}

async fn initialize(
    hello: Initialize,
    peer: Peer,
    setup: Option<Setup>,
    cell: SessionCell,
) -> Result<Initialized, RpcError> {
    let setup = setup.ok_or_else(|| RpcError::failed("`initialize` was already sent"))?;
    if !hello.protocol_versions.contains(&PROTOCOL_VERSION) {
        return Err(RpcError::invalid_params(format!(
            "this plugin speaks protocol version {PROTOCOL_VERSION}, but the gateway offers {:?}: \
             rebuild it with a newer gateway-plugin-sdk",
            hello.protocol_versions
        )));
    }
    let host = &*Box::leak(Box::new(Host::new(peer, hello)));
    let plugin = catch_panic(setup(host)).await.flatten().map_err(Error::report)?;
    if !plugin.mistakes.is_empty() {
        return Err(RpcError::failed(plugin.mistakes.join("; ")));
    }
    let session = Session { plugin, host, listening: Listening::default(), streams: Streams::default() };
    let capabilities = cell.get_or_init(|| session).plugin.declared.clone();
    Ok(Initialized { protocol_version: PROTOCOL_VERSION, capabilities })
}
