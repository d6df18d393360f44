//! Who may use the guarded routes. Nothing is trusted for being local: a web page can reach a
//! loopback port, by its own origin or by rebinding a name to it.

use std::{
    future::{Ready, ready},
    net::{IpAddr, SocketAddr},
    sync::Arc,
    task::{Context, Poll},
};

use axum::{
    extract::Request,
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use futures_util::future::Either;
use subtle::ConstantTimeEq;
use tower::Service;
use url::Url;

use crate::{
    config::{Server, Settings},
    error::{Code, Error, Result},
    text::clip,
};

pub struct Access {
    settings: Arc<Settings>,
    token: String,
    listening_on: IpAddr,
}

/// A route that only the operator's token opens.
#[derive(Clone)]
pub struct Guarded<S> {
    access: Arc<Access>,
    route: S,
}

impl Access {
    pub fn new(settings: Arc<Settings>, address: SocketAddr) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { token: settings.home().token()?, settings, listening_on: address.ip() }))
    }

    pub fn guard<S>(self: &Arc<Self>, route: S) -> Guarded<S> {
        Guarded { access: self.clone(), route }
    }

    fn check(&self, headers: &HeaderMap) -> Result<()> {
        let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
        let (server, host) = (&self.settings.get().server, text(header::HOST).unwrap_or_default());
        if !allows_host(server, self.listening_on, host) {
            let host = clip(host, 200);
            return Err(Error::denied(format!(
                "the Host `{host}` is not allowed; add it to `server.allowed_hosts`"
            )));
        }
        if let Some(origin) = text(header::ORIGIN).filter(|origin| !allows_origin(server, host, origin)) {
            let origin = clip(origin, 200);
            return Err(Error::denied(format!(
                "the Origin `{origin}` is not allowed; add it to `server.allowed_origins`"
            )));
        }
        match text(header::AUTHORIZATION).and_then(|value| value.split_once(' ')) {
            Some((scheme, token))
                if scheme.eq_ignore_ascii_case("bearer")
                    && token.trim().as_bytes().ct_eq(self.token.as_bytes()).into() =>
            {
                Ok(())
            }
            _ => Err(Error::new(
                Code::Unauthorized,
                "send `Authorization: Bearer TOKEN`, with the home's `token` file",
            )),
        }
    }
}

fn allows_host(server: &Server, listening_on: IpAddr, host: &str) -> bool {
    let name = host
        .rsplit_once(':')
        .filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()))
        .map_or(host, |(name, _)| name);
    let is_own =
        |address: IpAddr| address.is_loopback() || (address == listening_on && !address.is_unspecified());
    name.trim_matches(['[', ']']).parse().is_ok_and(is_own)
        || name.eq_ignore_ascii_case("localhost")
        || server
            .public_url
            .as_ref()
            .and_then(Url::host_str)
            .is_some_and(|public| public.eq_ignore_ascii_case(name))
        || server
            .allowed_hosts
            .iter()
            .any(|allowed| allowed.eq_ignore_ascii_case(name) || allowed.eq_ignore_ascii_case(host))
}

/// A page on another local port is as foreign as any.
fn allows_origin(server: &Server, host: &str, origin: &str) -> bool {
    origin.split_once("://").is_some_and(|(_, authority)| authority.eq_ignore_ascii_case(host))
        || server
            .public_url
            .as_ref()
            .is_some_and(|url| url.origin().ascii_serialization().eq_ignore_ascii_case(origin))
        || server
            .allowed_origins
            .iter()
            .any(|allowed| allowed.trim_end_matches('/').eq_ignore_ascii_case(origin))
}

impl<S: Service<Request, Response = Response>> Service<Request> for Guarded<S> {
    type Response = Response;
    type Error = S::Error;
    type Future = Either<S::Future, Ready<Result<Response, S::Error>>>;

    fn poll_ready(&mut self, context: &mut Context) -> Poll<Result<(), S::Error>> {
        self.route.poll_ready(context)
    }

    fn call(&mut self, request: Request) -> Self::Future {
        match self.access.check(request.headers()) {
            Ok(()) => Either::Left(self.route.call(request)),
            Err(refusal) => Either::Right(ready(Ok(refusal.into_response()))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_names_and_configured_ones_are_hosts() {
        let public_url = "https://bot.example.com".parse().ok();
        let server = Server { public_url, allowed_hosts: vec!["Inside".into()], ..Server::default() };
        let allows = |host| allows_host(&server, [192, 0, 2, 1].into(), host);
        for host in
            ["127.0.0.1:1", "[::1]:1", "[::1]", "LOCALHOST", "192.0.2.1:1", "bot.example.com", "inside:1"]
        {
            assert!(allows(host), "{host}");
        }
        for host in
            ["", "localhost.example.com", "127.0.0.1.example.com", "localhost:1@example.com", "192.0.2.2"]
        {
            assert!(!allows(host), "{host}");
        }
    }
}
