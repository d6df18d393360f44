use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::{Duration, Instant},
};

use eventsource_stream::{Event, Eventsource};
use futures_util::{
    StreamExt, TryFutureExt, TryStreamExt,
    stream::{self, BoxStream},
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    admin::{self, Gateway, Message, News, Operation},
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
                return Ok(Self::Server { url: format!("http://{address}"), token: home.token()? });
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
        let answer: Value =
            post(format!("{url}/rpc"), token.clone(), request).await?.json().await.map_err(unanswered)?;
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

    /// Starts an interactive turn. Its last news is its end.
    pub fn follow(&self, message: Message) -> BoxStream<'static, News> {
        let (url, token) = match self {
            Self::Alone(gateway) => return gateway.clone().follow(message, true).boxed(),
            Self::Server { url, token } => {
                (format!("{url}/v1/agents/{}/messages", message.agent), token.clone())
            }
        };
        let request =
            json!({"text": message.text, "session": message.session, "stream": true, "interactive": true});
        let events = async {
            let response = post(url, token, request).await?;
            if !response.status().is_success() {
                return Err(error_in(&response.json().await.map_err(unanswered)?));
            }
            Ok(response
                .bytes_stream()
                .eventsource()
                .map_err(unanswered)
                .and_then(async |event| news_in(event)))
        };
        // Exactly one end, whatever becomes of the connection.
        let next = async |events: Option<BoxStream<'static, Result<News>>>| {
            let mut events = events?;
            let cut = || Err(Error::new(Code::Unavailable, "the gateway stopped before the turn ended"));
            let news = events.next().await.unwrap_or_else(cut).unwrap_or_else(|error| News::End(Err(error)));
            let rest = (!matches!(news, News::End(_))).then_some(events);
            Some((news, rest))
        };
        stream::unfold(Some(events.try_flatten_stream().boxed()), next).boxed()
    }

    pub async fn close(&self) {
        if let Self::Alone(gateway) = self {
            gateway.close().await;
        }
    }
}

async fn post(url: String, token: String, request: Value) -> Result<reqwest::Response> {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().map_err(unanswered)?;
    client.post(url).bearer_auth(token).json(&request).send().await.map_err(unanswered)
}

fn unanswered(error: impl std::error::Error) -> Error {
    Error::new(Code::Unavailable, format!("the gateway did not answer: {}", with_causes(&error)))
}

fn error_in(answer: &Value) -> Error {
    let code = Code::deserialize(&answer["error"]["code"]).unwrap_or(Code::Internal);
    Error::new(code, answer["error"]["message"].as_str().unwrap_or_default())
}

fn news_in(Event { event, data, .. }: Event) -> Result<News> {
    let data: Value = serde_json::from_str(&data).map_err(unanswered)?;
    let field = |name| data[name].as_str().unwrap_or_default().to_owned();
    match event.as_str() {
        "delta" => Ok(News::Delta(field("text"))),
        "approval" => Ok(News::Approval { id: field("id"), text: field("text") }),
        "done" => Ok(News::End(Deserialize::deserialize(&data).map_err(unanswered))),
        _ => Err(error_in(&data)),
    }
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
