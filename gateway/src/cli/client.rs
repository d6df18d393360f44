use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::{Duration, Instant},
};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    admin::{self, Gateway, Operation},
    config::{Home, Settings},
    error::{Code, Error, Result, with_causes},
};

/// A server that is starting has no address yet, and one that is draining has closed it.
const SERVER_WAIT: Duration = Duration::from_secs(40);
const POLL: Duration = Duration::from_millis(20);

/// Where a command's operations run.
pub enum Client {
    Server { url: String, token: String },
    Alone(Arc<Gateway>),
}

impl Client {
    pub async fn connect(home: Home) -> Result<Self> {
        let began = Instant::now();
        while home.has_server()? {
            if let Some(address) = home.address().map(reachable)
                && tokio::net::TcpStream::connect(address).await.is_ok()
            {
                return Ok(Self::Server { url: format!("http://{address}/rpc"), token: home.token()? });
            }
            if began.elapsed() > SERVER_WAIT {
                let home = home.root().display();
                return Err(Error::new(
                    Code::Unavailable,
                    format!("a gateway holds {home}, but cannot be reached"),
                ));
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(Self::Alone(Gateway::open(Settings::load(home)?).await?))
    }

    pub fn has_server(&self) -> bool {
        matches!(self, Self::Server { .. })
    }

    pub async fn perform<O: Operation>(&self, operation: O) -> Result<O::Reply> {
        let (url, token) = match self {
            Self::Alone(gateway) => return Box::pin(admin::perform(operation, gateway)).await,
            Self::Server { url, token } => (url, token),
        };
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": O::METHOD, "params": operation});
        let answer = post(url, token, &request).await.map_err(|error| {
            Error::new(Code::Unavailable, format!("the gateway did not answer: {}", with_causes(&error)))
        })?;
        if let Some(message) = answer["error"]["message"].as_str() {
            return Err(Error::new(
                Code::deserialize(&answer["error"]["data"]).unwrap_or(Code::Internal),
                message,
            ));
        }
        O::Reply::deserialize(&answer["result"]).map_err(|error| {
            Error::internal(format!(
                "the gateway's answer is not as expected ({error}); is it another version?"
            ))
        })
    }

    pub async fn close(&self) {
        if let Self::Alone(gateway) = self {
            gateway.close().await;
        }
    }
}

async fn post(url: &str, token: &str, request: &Value) -> reqwest::Result<Value> {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    client.post(url).bearer_auth(token).json(request).send().await?.json().await
}

fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    address
}
