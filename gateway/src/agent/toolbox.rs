//! An agent's tools as its model sees them, and the model's calls on their way to the gate.

use std::collections::{HashMap, HashSet};

use futures_util::future::join_all;
use gateway_protocol::messages::{ChatTool, ChatToolCall, FunctionSpec, Object, ToolResult};
use indexmap::IndexSet;
use sha2::{Digest, Sha256};

use super::workspace::Workspace;
use crate::{
    config::{Agent, Size},
    dispatch::{Audience, Caller, Dispatcher, Journal, Unscreened},
    error::Result,
    package::Kind,
    store::Store,
    text::clip,
};

const MAX_NAME_BYTES: usize = 64;

pub struct Toolbox {
    pub definitions: Vec<ChatTool>,
    /// What the tools' plugins want the model to know, each once.
    pub prompts: IndexSet<String>,
    full_name_by_alias: HashMap<String, String>,
    withheld: HashSet<String>,
}

impl Toolbox {
    pub async fn of(agent: &Agent, dispatcher: &Dispatcher, caller: &Caller) -> Self {
        let grants: Vec<_> = agent.tools.iter().map(|grant| (Kind::Tool, grant.as_str())).collect();
        let tables = dispatcher.tables_for(&grants).await;
        // A tool that is granted in the middle of a turn is there from its next step.
        let agent = tables.config.agents.get(&agent.name).map_or(agent, |current| current);
        let tools: Vec<_> = tables.tools.offered_to(Some(agent)).collect();
        let mut toolbox = Self {
            definitions: Vec::new(),
            prompts: tools.iter().filter_map(|tool| tool.system_prompt().map(Into::into)).collect(),
            full_name_by_alias: HashMap::new(),
            withheld: HashSet::new(),
        };
        let definitions = join_all(tools.iter().map(|tool| tables.define_tool(tool, caller))).await;
        for (tool, definition) in tools.iter().zip(definitions) {
            let alias = alias(&tool.full_name);
            toolbox.full_name_by_alias.insert(alias.clone(), tool.full_name.clone());
            match definition {
                Some(function) => toolbox.definitions.push(ChatTool {
                    function: FunctionSpec { name: alias, ..function },
                    ..ChatTool::default()
                }),
                None => _ = toolbox.withheld.insert(tool.full_name.clone()),
            }
        }
        toolbox
    }

    /// What a model calls the tool that goes by `name`.
    pub fn alias_of(name: &str, dispatcher: &Dispatcher) -> String {
        let tables = dispatcher.tables();
        let valid = |character: char| {
            if character.is_ascii_alphanumeric() || character == '-' { character } else { '_' }
        };
        tables.tools.get(name).map_or_else(
            || name.chars().map(valid).take(MAX_NAME_BYTES).collect(),
            |tool| alias(&tool.full_name),
        )
    }

    /// Runs one of the model's calls.
    pub async fn run(
        &self,
        call: &ChatToolCall,
        dispatcher: &Dispatcher,
        caller: &Caller,
        audience: &Audience,
        journal: &dyn Journal,
    ) -> Result<ToolResult, Box<Unscreened>> {
        let name = self.full_name_by_alias.get(&call.function.name).unwrap_or(&call.function.name);
        // A model may remember a tool that it is no longer shown.
        if dispatcher.tables().tools.get(name).is_some_and(|tool| self.withheld.contains(&tool.full_name)) {
            return Ok(ToolResult::error(format!("`{name}` is withheld by an interceptor, so nothing ran")));
        }
        match arguments_of(call) {
            Ok(args) => dispatcher.call_tool_for_model(name, args, caller, audience, journal).await,
            Err(fault) => Ok(ToolResult::error(format!(
                "the arguments are not a JSON object ({fault}), so nothing ran"
            ))),
        }
    }
}

/// What the model is told of a result. A long one is cut, and left whole in the workspace.
pub async fn tell(result: ToolResult, limit: Size, caller: &Caller, store: &Store) -> String {
    let text = if result.is_error { format!("Error: {}", result.text) } else { result.text };
    if text.len() <= limit.0 {
        return text;
    }
    let whereabouts = match async { Workspace::of(caller, store)?.keep_result(&text).await }.await {
        Ok(file) => format!("the whole result is in the workspace file {file}"),
        Err(_) => "the rest could not be saved".into(),
    };
    format!("{}\n[Cut at {limit} of {}; {whereabouts}]", clip(&text, limit.0), Size(text.len()))
}

/// No arguments at all are `{}`.
pub fn arguments_of(call: &ChatToolCall) -> serde_json::Result<Object> {
    match call.function.arguments.trim() {
        "" | "null" => Ok(Object::new()),
        json => serde_json::from_str(json),
    }
}

/// A name that every provider accepts. It depends on the full name alone, so it never changes.
fn alias(full_name: &str) -> String {
    if full_name.len() <= MAX_NAME_BYTES && !full_name.contains('.') {
        return full_name.into();
    }
    let digest = hex::encode(&Sha256::digest(full_name)[..6]);
    let stem: String = full_name.replace('.', "_").chars().take(MAX_NAME_BYTES - 1 - digest.len()).collect();
    format!("{stem}_{digest}")
}
