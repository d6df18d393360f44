//! An agent's tools as its model sees them, and the model's calls on their way to the gate.

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::Path,
};

use futures_util::future::join_all;
use gateway_protocol::messages::{ChatTool, ChatToolCall, FunctionSpec, Object, ToolResult};
use indexmap::IndexSet;
use sha2::{Digest, Sha256};

use crate::{
    config::{Agent, Size},
    dispatch::{Caller, Dispatcher, Unscreened},
    error::Result,
    package::Kind,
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

    /// Runs one of the model's calls.
    pub async fn run(
        &self,
        call: &ChatToolCall,
        dispatcher: &Dispatcher,
        caller: &Caller,
    ) -> Result<ToolResult, Box<Unscreened>> {
        let name = self.full_name_by_alias.get(&call.function.name).unwrap_or(&call.function.name);
        // A model may remember a tool that it is no longer shown.
        if dispatcher.tables().tools.get(name).is_some_and(|tool| self.withheld.contains(&tool.full_name)) {
            return Ok(ToolResult::error(format!("`{name}` is withheld by an interceptor, so nothing ran")));
        }
        match arguments_of(call) {
            Ok(args) => dispatcher.call_tool_for_model(name, args, caller).await,
            Err(fault) => Ok(ToolResult::error(format!(
                "the arguments are not a JSON object ({fault}), so nothing ran"
            ))),
        }
    }
}

/// What the model is told of a result.
pub fn tell(result: ToolResult, limit: Size, caller: &Caller) -> String {
    let text = if result.is_error { format!("Error: {}", result.text) } else { result.text };
    capped(text, limit, caller.workspace.as_deref())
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

/// Cuts a long result, and leaves the whole of it in the workspace.
fn capped(text: String, limit: Size, workspace: Option<&Path>) -> String {
    if text.len() <= limit.0 {
        return text;
    }
    let whereabouts = match workspace.map(|workspace| spill(&text, workspace)) {
        Some(Ok(file)) => format!("the whole result is in the workspace file {file}"),
        _ => "the rest could not be saved".into(),
    };
    format!("{}\n[Cut at {limit} of {}; {whereabouts}]", clip(&text, limit.0), Size(text.len()))
}

/// Only the latest few are kept.
fn spill(text: &str, workspace: &Path) -> std::io::Result<String> {
    const FOLDER: &str = "tool-results";
    const KEPT: usize = 64;
    let folder = workspace.join(FOLDER);
    fs::create_dir_all(&folder)?;
    let modified = |entry: fs::DirEntry| Some((entry.metadata().ok()?.modified().ok()?, entry.path()));
    let mut earlier: Vec<_> = fs::read_dir(&folder)?.flatten().filter_map(modified).collect();
    earlier.sort();
    earlier.iter().rev().skip(KEPT - 1).for_each(|(_, path)| _ = fs::remove_file(path));
    let file = format!("{FOLDER}/{}.txt", uuid::Uuid::new_v4().simple());
    fs::write(workspace.join(&file), text)?;
    Ok(file)
}
