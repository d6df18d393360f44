//! The ways in over HTTP.

mod access;
mod agents;
mod body;
mod errors;
mod openai;
mod realtime;
mod relayed;
mod routes;
mod rpc;
mod server;
mod streaming;
mod tools;
mod webhooks;

use std::{net::SocketAddr, sync::Arc};

use axum::{
    Router,
    extract::State,
    http::{Method, Uri},
    routing::{any, get, post},
};

use self::access::Access;
pub use self::server::serve;
use crate::{
    admin::{self, Gateway},
    error::{Code, Error, Result},
};

pub fn router(gateway: Arc<Gateway>, address: SocketAddr) -> Result<Router> {
    let access = Access::new(gateway.settings.clone(), address)?;
    let operations = admin::rpc_module(gateway.clone()).into();
    let realtime = realtime::routes(access.clone());
    let guarded = Router::new()
        .route("/v1/tools", get(tools::list))
        .route("/v1/tools/{name}", post(tools::call))
        .route("/v1/agents/{agent}/messages", post(agents::message))
        .route("/v1/chat/completions", post(openai::complete))
        .route("/v1/models", get(openai::models))
        .route("/rpc", post(rpc::call).with_state((gateway.clone(), operations)))
        .route_layer(tower::layer::layer_fn(move |route| access.guard(route)));
    let open = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/plugin-routes/{*path}", any(routes::call))
        .route("/webhooks/{project}/{provider}/{connection}", get(webhooks::verify).post(webhooks::receive));
    Ok(guarded
        .merge(realtime)
        .merge(open)
        .fallback(no_route)
        .method_not_allowed_fallback(wrong_method)
        .with_state(gateway))
}

async fn ready(State(gateway): State<Arc<Gateway>>) -> Result<&'static str> {
    gateway
        .host
        .is_ready()
        .then_some("ready\n")
        .ok_or_else(|| Error::new(Code::Unavailable, "plugins are still starting"))
}

async fn no_route(uri: Uri) -> Error {
    Error::not_found(format!("there is no route {}", crate::text::clip(uri.path(), 200)))
}

async fn wrong_method(method: Method) -> Error {
    Error::new(
        Code::MethodNotAllowed,
        format!("this route does not take {method}; the Allow header says what it takes"),
    )
}
