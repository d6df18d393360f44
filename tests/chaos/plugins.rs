//! Sets up the plugins, whose code is `fixtures/plugins/chaos.rs`, and reads their results.

use gateway_tests::{TestGateway, binary};
use serde_json::json;

use crate::guests;

pub const CHANNEL: &str = "post";
pub const MODEL: &str = "brain";
pub const POLICY: &str = "warden";
pub const TOOL: &str = "till";
pub const SECRET: &str = "hush";

/// Retries are as the gateway ships them. Timeouts are short enough for a pause to exceed them.
const CONFIG: &str = "
    connections.main.provider = 'post'
    models.brain.api = 'brain'
    agents.clerk.models = ['brain']
    limits.attempts = 120
    limits.retry_min = '250ms'
    limits.retry_max = '30s'
    limits.handshake = '10s'
    limits.policy = '2s'
    limits.tool = '3s'
    limits.channel = '3s'
    limits.model = '3s'
    limits.restart_max = '1s'
    limits.history = 1000
    limits.turns_per_minute = 1000";

/// What the model was told of its call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Charged,
    Forbidden,
    PolicyDown,
    /// The call was interrupted, or the tool was down.
    Failed,
}

impl Outcome {
    pub fn of(result: &str) -> Self {
        match result {
            _ if result.starts_with("charged ") => Self::Charged,
            _ if result.contains("never a seven") => Self::Forbidden,
            _ if result.contains("could not be consulted") => Self::PolicyDown,
            _ => Self::Failed,
        }
    }
}

pub fn is_forbidden(text: &str) -> bool {
    text.ends_with('7')
}

pub async fn test_gateway(rounds: u32) -> TestGateway {
    let gateway = TestGateway::new(&[]).await;
    for (name, role) in [(CHANNEL, "channel"), (MODEL, "model"), (POLICY, "policy"), (TOOL, "tool")] {
        let manifest = json!({"name": name, "command": [binary("chaos-fixture"), role]});
        gateway.home.write(&format!("plugins/{name}/manifest.json"), manifest.to_string());
    }
    gateway.config(&format!("{CONFIG}\n{}", guests::config(rounds)));
    gateway
}
