//! What happened, as the platform and the plugins saw it. Only the dead letters come from the gateway.

use std::collections::HashSet;

use gateway_tests::Cluster;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    guests::GuestDelivery,
    injector::InjectedFault,
    nodes::NodeRun,
    plugins::{CHANNEL, MODEL, Outcome, POLICY, TOOL},
    traffic::Sent,
};

/// Notes are in the order of their times.
#[derive(Default)]
pub struct Evidence {
    pub sent: Vec<Sent>,
    pub injections: Vec<InjectedFault>,
    pub dead_letters: Vec<Value>,
    pub node_runs: Vec<NodeRun>,
    pub deliveries: Vec<Delivery>,
    pub requests: Vec<Request>,
    pub allows: Vec<Call>,
    pub runs: Vec<Call>,
    pub guests: Vec<GuestDelivery>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Delivery {
    #[serde(default)]
    pub node: usize,
    pub at: f64,
    pub to: String,
    pub key: String,
    pub reply: Reply,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct Reply {
    /// The text of the message that it answers.
    pub text: String,
    pub result: Option<String>,
    /// Whether the model saw each earlier message and reply, once and in order.
    pub is_history_whole: bool,
}

/// A request to the model.
#[derive(Debug, Deserialize)]
pub struct Request {
    #[serde(default)]
    pub node: usize,
    pub at: f64,
    pub text: String,
    /// The seconds for which it held its answer back.
    pub thinking: f64,
    pub result: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Call {
    pub node: usize,
    pub at: f64,
    pub text: String,
}

impl Evidence {
    pub fn collect_from(cluster: &Cluster) -> Self {
        Self {
            deliveries: notes(cluster, CHANNEL, "deliveries"),
            requests: notes(cluster, MODEL, "requests"),
            allows: notes(cluster, POLICY, "allows"),
            runs: notes(cluster, TOOL, "runs"),
            guests: notes(cluster, CHANNEL, "guests"),
            ..Self::default()
        }
    }

    /// The first reply to each message.
    pub fn first_deliveries(&self) -> Vec<&Delivery> {
        let mut seen = HashSet::new();
        self.deliveries.iter().filter(|delivery| seen.insert(&delivery.reply.text)).collect()
    }
}

impl Reply {
    pub fn outcome(&self) -> Option<Outcome> {
        self.result.as_deref().map(Outcome::of)
    }
}

fn notes<T: DeserializeOwned>(cluster: &Cluster, plugin: &str, name: &str) -> Vec<T> {
    let mut all = Vec::new();
    for (node, home) in cluster.homes().enumerate() {
        for mut note in home.notes(plugin, name) {
            note["node"] = node.into();
            all.push((note["at"].as_f64().unwrap(), serde_json::from_value(note).unwrap()));
        }
    }
    all.sort_by(|(first, _), (second, _)| first.total_cmp(second));
    all.into_iter().map(|(_, note)| note).collect()
}
