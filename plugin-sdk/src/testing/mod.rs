//! Test a plugin with no gateway.
//!
//! ```
//! use gateway_plugin_sdk::{NoArgs, Plugin, Result, json, testing::TestHost};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<()> {
//! let plugin = Plugin::new().tool("hello", "Say hello.", |_: NoArgs, _| async { Ok("Hello.") });
//! let host = TestHost::new().start(plugin, json!({})).await?;
//! assert_eq!(host.call_tool("hello", json!({})).await?.text(), "Hello.");
//! # Ok(())
//! # }
//! ```

mod answers;
mod link;
#[cfg(test)]
mod tests;

use std::{
    env, fs,
    hash::{BuildHasher, RandomState},
    ops::DerefMut,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use gateway_protocol::messages::{HostLog as Log, HostSend as SentMessage};
use gateway_protocol::{
    PROTOCOL_VERSION,
    messages::{self as wire, HookResult},
};
use serde::de::DeserializeOwned;

use self::{answers::Answers, link::Link};
use crate::{
    Error, Host, Object, Plugin, Result, Stage, ToolResult, Value, Verdict, channel::Fetched, json, session,
};

/// The gateway's default for a tool. The test host passes it on but does not enforce it.
const TIMEOUT_MS: u64 = 60_000;

/// Stands in for the gateway, on the test's Tokio runtime. Everything passes through the real wire format.
///
/// Dropping it disconnects the plugin and deletes its data folder.
pub struct TestHost {
    answers: Arc<Answers>,
    link: Option<Link>,
    data_dir: PathBuf,
    person: String,
    erases: bool,
}

impl TestHost {
    /// A host with empty storage and no plugin yet.
    pub fn new() -> Self {
        let data_dir =
            env::temp_dir().join(format!("gateway-test-host-{:x}", RandomState::new().hash_one(())));
        Self { answers: Arc::default(), link: None, data_dir, person: "operator".into(), erases: false }
    }

    /// Starts a plugin that you would otherwise [`run`](Plugin::run). `config` is an object.
    pub async fn start(self, plugin: Plugin, config: Value) -> Result<Self> {
        self.start_with(|_: &Object, _| async { Ok(plugin) }, config).await
    }

    /// Starts a plugin from a set-up function, like [`Plugin::run_with`]. It fails if the set-up does.
    pub async fn start_with<Config, Fut>(
        mut self,
        setup: impl FnOnce(&'static Config, &'static Host) -> Fut + Send + 'static,
        config: Value,
    ) -> Result<Self>
    where
        Config: DeserializeOwned + Send + Sync + 'static,
        Fut: Future<Output = Result<Plugin>> + Send + 'static,
    {
        fs::create_dir_all(&self.data_dir)?;
        self.link = Some(Link::open(session::configured(setup), self.answers.clone()));
        let handshake = json!({
            "protocol_versions": [PROTOCOL_VERSION],
            "name": "test",
            "config": config,
            "data_dir": self.data_dir.to_string_lossy(),
        });
        self.erases = self.request("initialize", handshake).await?["capabilities"]["erases"] == true;
        Ok(self)
    }

    /// Chooses whom later calls are for. At first that is `operator`.
    pub fn set_person(&mut self, person: impl Into<String>) {
        self.person = person.into();
    }

    /// Calls a tool. One that runs and fails gives a result with [`is_error`](ToolResult::is_error).
    pub async fn call_tool(&self, name: &str, args: Value) -> Result<ToolResult> {
        self.read("tool/call", json!({"name": name, "args": args})).await.map(ToolResult)
    }

    /// Runs a chat command, as if a user had typed `/name text`.
    pub async fn run_command(&self, name: &str, text: &str) -> Result<ToolResult> {
        self.call_tool(name, json!({"text": text})).await
    }

    /// Has a channel fetch an attachment. `config` is the connection's.
    pub async fn fetch(
        &self,
        channel: &str,
        source: impl Into<Value>,
        max_bytes: usize,
        config: Value,
    ) -> Result<Fetched> {
        let params =
            json!({"name": channel, "config": config, "source": source.into(), "max_bytes": max_bytes});
        let fetched: wire::Fetched = self.read("channel/fetch", params).await?;
        Ok(fetched.data.map_or(Fetched::TooLarge, |data| Fetched::Data(data.0.into())))
    }

    /// Runs a hook, and gives the new text.
    pub async fn run_hook(&self, name: &str, stage: Stage, text: &str) -> Result<String> {
        let params = json!({"name": name, "stage": stage, "text": text});
        Ok(self.read::<HookResult>("hook/run", params).await?.text)
    }

    /// Asks a policy about a call of `tool`, which is both its full name and its short one.
    pub async fn check_policy(&self, name: &str, tool: &str, args: Value) -> Result<Verdict> {
        self.read("policy/check", json!({"name": name, "tool": tool, "short_name": tool, "args": args})).await
    }

    /// Deletes the keys and files whose names hold `person`, as the gateway would, and then runs any `on_erase` handler.
    pub async fn erase(&self, person: Option<&str>, sessions: &[&str]) -> Result<()> {
        if let Some(person) = person {
            self.storage().retain(|key, _| !key.contains(person));
            delete_named(&self.data_dir, person)?;
        }
        if self.erases {
            self.request("data/erase", json!({"person": person, "sessions": sessions})).await?;
        }
        Ok(())
    }

    /// Sends any request of the protocol, with a plain `ctx` unless `params` has one, and gives its result.
    pub async fn request(&self, method: &str, mut params: Value) -> Result<Value> {
        let link = self.link.as_ref().ok_or_else(|| Error::new("start a plugin on this host first"))?;
        if let Some(params) = params.as_object_mut() {
            params.entry("ctx").or_insert_with(
                || json!({"person": self.person, "taint": "PUBLIC", "timeout_ms": TIMEOUT_MS}),
            );
        }
        link.request(method, params).await
    }

    /// Answers the plugin's `method`, such as `host/tool` or `host/model`, from its parameters.
    ///
    /// An error refuses the request, with the code `denied`.
    pub fn answer(&self, method: &str, script: impl FnMut(Value) -> Result<Value> + Send + 'static) {
        self.answers.scripts.lock().insert(method.into(), Box::new(script));
    }

    /// The plugin's storage, to read or to fill. It is locked, so do not hold it across an `await`.
    pub fn storage(&self) -> impl DerefMut<Target = Object> {
        self.answers.storage.lock()
    }

    /// What the plugin has logged, oldest first.
    pub fn logs(&self) -> Vec<Log> {
        self.answers.logs.lock().clone()
    }

    /// What the plugin has sent with [`Host::send`], oldest first.
    pub fn sent(&self) -> Vec<SentMessage> {
        self.answers.sent.lock().clone()
    }

    /// The plugin's data folder, which exists from the start on.
    pub fn data_dir(&self) -> &Path {
        &self.data_dir
    }

    async fn read<Reply: DeserializeOwned>(&self, method: &str, params: Value) -> Result<Reply> {
        Ok(serde_json::from_value(self.request(method, params).await?)?)
    }
}

impl Default for TestHost {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for TestHost {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.data_dir);
    }
}

fn delete_named(folder: &Path, person: &str) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        match (entry.file_name().to_string_lossy().contains(person), entry.file_type()?.is_dir()) {
            (true, true) => fs::remove_dir_all(entry.path())?,
            (true, false) => fs::remove_file(entry.path())?,
            (false, true) => delete_named(&entry.path(), person)?,
            (false, false) => {}
        }
    }
    Ok(())
}
