use clap::Args;
use gateway_protocol::messages::{Object, ToolResult};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Gateway, Operation};
use crate::{dispatch::Tables, error::Result};

#[derive(Debug, Serialize, Deserialize)]
pub struct ToolView {
    pub name: String,
    pub description: String,
    pub input_schema: Object,
}

/// All tools, or those of one agent.
pub fn views(tables: &Tables, agent: Option<&str>) -> Result<Vec<ToolView>> {
    let agent = agent.map(|agent| tables.config.agent(Some(agent))).transpose()?;
    let views = tables.tools.offered_to(agent.map(|agent| &**agent)).map(|tool| ToolView {
        name: tool.full_name.clone(),
        description: tool.spec().description.clone(),
        input_schema: tool.spec().input_schema.clone(),
    });
    Ok(views.collect())
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ResultView {
    pub text: String,
    pub is_error: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    content: Option<Vec<Value>>,
}

impl From<ToolResult> for ResultView {
    fn from(ToolResult { text, is_error, content, .. }: ToolResult) -> Self {
        Self { text, is_error, content }
    }
}

#[derive(Args, Serialize, Deserialize)]
pub struct List {
    /// Only the tools granted to this agent
    #[arg(long)]
    agent: Option<String>,
}

impl Operation for List {
    const METHOD: &'static str = "tool.list";
    type Reply = Vec<ToolView>;

    async fn run(self, gateway: &Gateway) -> Result<Self::Reply> {
        views(&*gateway.settled_tables().await, self.agent.as_deref())
    }
}

#[derive(Args, Serialize, Deserialize)]
pub struct Call {
    /// The tool's full or short name
    name: String,
    /// The arguments, as a JSON object
    #[arg(long, value_name = "JSON", default_value = "{}", value_parser = json_object)]
    args: Object,
    /// Call it as this agent, with its grants and hooks
    #[arg(long)]
    agent: Option<String>,
    /// Call it within this session
    #[arg(long)]
    session: Option<String>,
}

impl Operation for Call {
    const METHOD: &'static str = "tool.call";
    type Reply = ResultView;

    async fn run(self, gateway: &Gateway) -> Result<ResultView> {
        gateway.host.start().await;
        let caller = gateway.caller(self.agent.as_deref(), self.session.as_deref()).await?;
        let result = gateway.dispatcher.call_tool(&self.name, self.args, &caller).await;
        result.map(Into::into).map_err(|error| gateway.with_outages(error))
    }
}

fn json_object(argument: &str) -> Result<Object, String> {
    serde_json::from_str(argument)
        .map_err(|error| format!(r#"{error}; write an object such as '{{"text": "hi"}}'"#))
}
