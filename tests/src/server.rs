use std::{fs, process::ExitStatus};

use reqwest::{Client, Method, RequestBuilder};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::process::{Child, Command};

use crate::{Home, eventually};

/// A running `gateway serve`, killed when dropped. A failing test prints its log.
pub struct Server {
    pub url: String,
    pub token: String,
    pub pid: i32,
    /// Sends nothing by default, not even the token.
    pub client: Client,
    process: Child,
    log: NamedTempFile,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    /// A body that is not JSON is a string.
    pub body: Value,
}

impl Server {
    /// Serves `home` with `command`, which is the gateway with its `--home`.
    pub async fn start(home: &Home, mut command: Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        _ = fs::remove_file(home.path("run/address"));
        command.args(["serve", "--listen", "127.0.0.1:0"]).stderr(log.reopen().unwrap());
        let mut process = command.spawn().unwrap();
        let address = eventually("the gateway to listen", async || {
            assert!(
                process.try_wait().unwrap().is_none(),
                "it exited: {}",
                fs::read_to_string(&log).unwrap()
            );
            Some(home.read("run/address")).filter(|address| !address.is_empty())
        });
        Self {
            url: format!("http://{}", address.await.trim()),
            token: home.read("token").trim().into(),
            pid: process.id().unwrap().cast_signed(),
            client: Client::builder().no_proxy().tls_certs_only([]).build().unwrap(),
            process,
            log,
        }
    }

    /// A request with the operator's token.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url)).bearer_auth(&self.token)
    }

    pub async fn get(&self, path: &str) -> Answer {
        Answer::to(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Answer {
        Answer::to(self.request(Method::POST, path).json(&body)).await
    }

    /// Calls a tool as the operator.
    pub async fn call(&self, tool: &str, args: Value) -> Answer {
        self.post(&format!("/v1/tools/{tool}"), json!({"args": args})).await
    }

    /// Runs one turn.
    pub async fn say(&self, agent: &str, session: &str, text: &str) -> Answer {
        self.post(&format!("/v1/agents/{agent}/messages"), json!({"text": text, "session": session})).await
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
    }

    pub async fn wait_for_log(&self, text: &str) {
        crate::until(&format!("the log to say {text:?}"), async || self.log().contains(text)).await;
    }

    pub fn has_exited(&mut self) -> bool {
        self.process.try_wait().unwrap().is_some()
    }

    pub async fn exited(&mut self) -> ExitStatus {
        eventually("the gateway to exit", async || self.process.try_wait().unwrap()).await
    }

    /// Stops it with SIGTERM.
    pub async fn stop(mut self) {
        signal(self.pid, Signal::TERM);
        assert!(self.exited().await.success());
    }

    /// Ends it with SIGKILL.
    pub async fn kill(mut self) {
        self.process.kill().await.unwrap();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The gateway's log:\n{}", self.log());
        }
    }
}

impl Answer {
    pub async fn to(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let (status, text) = (response.status().as_u16(), response.text().await.unwrap());
        Self { status, body: serde_json::from_str(&text).unwrap_or(text.into()) }
    }

    /// The `text` of an answer that must be a 200.
    #[track_caller]
    pub fn text(&self) -> &str {
        assert_eq!(self.status, 200, "{self:?}");
        self.body["text"].as_str().unwrap()
    }

    /// Checks that this is the given error, and that its message holds each of `phrases`.
    #[track_caller]
    pub fn assert_error(&self, status: u16, code: &str, phrases: &[&str]) {
        assert_eq!((self.status, &self.body["error"]["code"]), (status, &json!(code)), "{self:?}");
        let message = self.body["error"]["message"].as_str().unwrap();
        phrases.iter().for_each(|phrase| assert!(message.contains(phrase), "no {phrase:?} in {message:?}"));
    }
}

/// Signals a process that the test's own gateway started.
pub fn signal(pid: i32, signal: Signal) {
    kill_process(Pid::from_raw(pid).unwrap(), signal).unwrap();
}

/// A zombie counts as alive.
pub fn is_alive(pid: i32) -> bool {
    rustix::process::test_kill_process(Pid::from_raw(pid).unwrap()).is_ok()
}
