//! How each reply reads on a terminal.

use std::{
    io::{IsTerminal, Write, stdout},
    process::ExitCode,
};

use comfy_table::{Table, presets};
use serde::Serialize;

use crate::{
    admin::{
        Done, Reply,
        agents::AgentView,
        approvals::ApprovalView,
        connections::ConnectionView,
        models::ModelView,
        plugin_config::FieldView,
        plugins::PluginView,
        policies::PolicyView,
        routes::RouteView,
        slots::SlotView,
        tools::{ResultView, ToolView},
    },
    config::{Network, Size, Trust},
    host::{Enforced, LogLine, Rights},
    store::DeadLetter,
    text::{clip, printable},
};

pub trait Show: Serialize {
    fn text(&self) -> String;

    fn is_failure(&self) -> bool {
        false
    }
}

pub fn print(reply: &impl Show, as_json: bool) -> ExitCode {
    let text = match as_json {
        true => format!("{:#}", serde_json::json!(reply)),
        false if stdout().is_terminal() => printable(&reply.text()),
        false => reply.text(),
    };
    // Whoever closed the pipe has read enough.
    _ = writeln!(stdout(), "{text}");
    if reply.is_failure() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

impl Show for Done {
    fn text(&self) -> String {
        self.0.clone()
    }
}

impl Show for Reply {
    fn text(&self) -> String {
        self.text.clone()
    }
}

impl Show for ResultView {
    fn text(&self) -> String {
        self.text.clone()
    }

    fn is_failure(&self) -> bool {
        self.is_error
    }
}

impl Show for Vec<LogLine> {
    fn text(&self) -> String {
        self.iter()
            .map(|line| format!("{} {:5} {}", line.time, line.level, line.text))
            .collect::<Vec<_>>()
            .join("\n")
    }
}

impl Show for Vec<PluginView> {
    fn text(&self) -> String {
        let header = ["NAME", "VERSION", "STATE", "PID", "RESTARTS", "TRUST", "PROVIDES"];
        let rows = self.iter().map(|plugin| {
            let PluginView { name, version, state, pid, restarts, trust, provides, .. } = plugin;
            let provides = clip(&provides.join(", "), 70).into();
            [
                name.clone(),
                or_dash(version),
                state.to_string(),
                or_dash(pid),
                restarts.to_string(),
                trust.to_string(),
                provides,
            ]
        });
        let notes = self.iter().flat_map(|plugin| {
            let problems = plugin.error.iter().chain(&plugin.warnings);
            problems.map(|problem| {
                let (name, summary) = (&plugin.name, first_line(problem));
                let more = if summary.len() < problem.len() {
                    format!("; see `gateway plugin info {name}`")
                } else {
                    String::new()
                };
                format!("\n{name}: {summary}{more}")
            })
        });
        table(header, rows, "No plugins. Drop a .py, .js or .ts file into the home's plugins folder.")
            + &String::from_iter(notes)
    }
}

impl Show for PluginView {
    fn text(&self) -> String {
        let rows = [
            ("name", self.name.clone()),
            ("version", or_dash(&self.version)),
            ("description", self.description.clone()),
            ("state", self.state.to_string()),
            ("pid", or_dash(&self.pid)),
            ("restarts", self.restarts.to_string()),
            ("provides", self.provides.join("\n")),
            ("path", or_dash(&self.path)),
            ("source", self.installed.as_ref().map(|it| it.origin.source.clone()).unwrap_or_default()),
            ("sha-256", self.installed.as_ref().and_then(|it| it.origin.sha256.clone()).unwrap_or_default()),
            ("hash", or_dash(&self.hash)),
            ("error", self.error.clone().unwrap_or_default()),
            (
                "last exit",
                self.last_exit.clone().filter(|_| self.last_exit != self.error).unwrap_or_default(),
            ),
            ("asked", rights(&self.asked)),
            ("granted", rights(&self.granted)),
            ("enforced", self.enforced.as_ref().map_or("nothing, as it does not run".into(), enforcement)),
            ("scan", self.scan.as_ref().map(Show::text).unwrap_or_default()),
            ("warnings", self.warnings.join("\n")),
        ];
        fields(rows)
    }
}

fn rights(rights: &Rights) -> String {
    let Rights { trust, classification, endpoints, network, read, write, env, subprocess } = rights;
    let mut lines = vec![format!("{trust}, {classification}")];
    lines.extend(env.iter().map(|name| format!("variable {name}")));
    // A trusted plugin has all of these anyway.
    if *trust == Trust::Sandboxed {
        lines.extend(endpoints.iter().map(|endpoint| format!("connect to {endpoint}")));
        lines.extend((*network == Network::Any).then(|| "connect to anything".into()));
        lines.extend(read.iter().map(|path| format!("read {}", path.display())));
        lines.extend(write.iter().map(|path| format!("write {}", path.display())));
        lines.extend(subprocess.then(|| "start processes".into()));
    }
    lines.join("\n")
}

fn enforcement(Enforced { landlock_abi, limits, .. }: &Enforced) -> String {
    let sandbox = landlock_abi
        .map_or("no sandbox: it has all the rights of the gateway's user".into(), |abi| {
            format!("the sandbox, by Landlock {abi} and seccomp")
        });
    let memory = limits.memory_bytes.map(|bytes| format!("at most {} of memory", Size(bytes as usize)));
    let counts = [(limits.processes, "processes"), (limits.sockets, "open sockets")];
    let counts = counts.into_iter().filter_map(|(most, what)| Some(format!("at most {} {what}", most?)));
    [sandbox].into_iter().chain(memory).chain(counts).collect::<Vec<_>>().join("\n")
}

impl Show for Vec<FieldView> {
    fn text(&self) -> String {
        let rows = self.iter().map(|FieldView { field, value }| {
            let unset = || match &field.default {
                Some(default) => format!("({default} by default)"),
                None => if field.required { "(required)" } else { "-" }.into(),
            };
            let about = Vec::from_iter(field.label.iter().chain(&field.hint).cloned()).join(": ");
            [field.key.clone(), value.clone().unwrap_or_else(unset), about]
        });
        table(["KEY", "VALUE", "ABOUT"], rows, "It has no settings.")
    }
}

impl Show for Vec<ToolView> {
    fn text(&self) -> String {
        let rows =
            self.iter().map(|tool| [tool.name.clone(), clip(first_line(&tool.description), 80).into()]);
        table(["NAME", "DESCRIPTION"], rows, "No tools.")
    }
}

impl Show for Vec<AgentView> {
    fn text(&self) -> String {
        let rows = self.iter().map(|AgentView { name, default, project, models, tools, hooks, .. }| {
            let name = if *default { format!("{name} (default)") } else { name.clone() };
            [name, project.clone(), models.join(", "), hooks.join(", "), tools.join(", ")]
        });
        table(
            ["NAME", "PROJECT", "MODELS", "HOOKS", "TOOLS"],
            rows,
            "No agents. Add one with `gateway agent add NAME`.",
        )
    }
}

impl Show for Vec<ModelView> {
    fn text(&self) -> String {
        let rows = self
            .iter()
            .map(|it| [it.name.clone(), it.api.clone(), or_dash(&it.model), or_dash(&it.base_url)]);
        table(["NAME", "API", "MODEL", "BASE URL"], rows, "No models. Add one with `gateway model add NAME`.")
    }
}

impl Show for Vec<ConnectionView> {
    fn text(&self) -> String {
        let rows = self.iter().map(|ConnectionView { name, agent, url, error, .. }| {
            [name.clone(), if error.is_some() { "off" } else { "on" }.into(), or_dash(agent), url.clone()]
        });
        let notes = self.iter().filter_map(|connection| Some(format!("\n{}", connection.error.as_ref()?)));
        let empty = "No connections. Add one with `gateway connection add NAME`.";
        table(["NAME", "STATE", "AGENT", "WEBHOOK"], rows, empty) + &String::from_iter(notes)
    }
}

impl Show for Vec<PolicyView> {
    fn text(&self) -> String {
        let rows =
            self.iter().map(|PolicyView { name, plugin, state, tools, checks_runs, agents, projects }| {
                let mut checks = tools.clone().unwrap_or(vec!["all tools".into()]);
                checks.extend(checks_runs.then(|| "turns".into()));
                let agents = agents.iter().map(|agent| format!("agent {agent}"));
                let scope: Vec<_> =
                    agents.chain(projects.iter().map(|project| format!("project {project}"))).collect();
                let scope = if scope.is_empty() { "everywhere".into() } else { scope.join(", ") };
                [name.clone(), plugin.clone(), state.to_string(), checks.join(", "), scope]
            });
        table(["NAME", "PLUGIN", "STATE", "CHECKS", "SCOPE"], rows, "No policies.")
    }
}

impl Show for Vec<RouteView> {
    fn text(&self) -> String {
        let rows = self.iter().map(|RouteView { prefix, plugin, state, enabled, url }| {
            [
                prefix.clone(),
                plugin.clone(),
                state.to_string(),
                if *enabled { url } else { "not enabled" }.into(),
            ]
        });
        table(["PREFIX", "PLUGIN", "STATE", "URL"], rows, "No plugin offers a route.")
    }
}

impl Show for Vec<SlotView> {
    fn text(&self) -> String {
        let rows = self.iter().map(|SlotView { slot, occupant, projects, agents, available }| {
            let projects = projects.iter().map(|(project, name)| format!("{name} in project {project}"));
            let agents = agents.iter().map(|(agent, name)| format!("{name} for agent {agent}"));
            let chosen: Vec<_> = [occupant.clone()].into_iter().chain(projects).chain(agents).collect();
            [slot.to_string(), chosen.join("\n"), available.join(", ")]
        });
        table(["SLOT", "FILLED BY", "AVAILABLE"], rows, "")
    }
}

/// Not a table, as the arguments must be shown whole.
impl Show for Vec<ApprovalView> {
    fn text(&self) -> String {
        let entries =
            self.iter().map(|ApprovalView { id, agent, tool, args, reason, expires_at, .. }| {
                let (agent, tool) =
                    (agent.as_deref().unwrap_or("the operator"), tool.as_deref().unwrap_or("a message"));
                let reason = reason.as_ref().map(|reason| format!("\n  {reason}")).unwrap_or_default();
                format!("{id}  {tool} for {agent}, until {expires_at}\n  {args}{reason}")
            });
        entries.reduce(|all, next| format!("{all}\n{next}")).unwrap_or("No approvals are waiting.".into())
    }
}

impl Show for Vec<DeadLetter> {
    fn text(&self) -> String {
        let rows =
            self.iter().map(|DeadLetter { id, mailbox, connection, conversation, attempts, error }| {
                [
                    id.to_string(),
                    mailbox.clone(),
                    connection.clone(),
                    conversation.clone(),
                    attempts.to_string(),
                    error.clone(),
                ]
            });
        table(["ID", "FROM", "CONNECTION", "CONVERSATION", "ATTEMPTS", "ERROR"], rows, "No dead letters.")
    }
}

fn table<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
    if_empty: &str,
) -> String {
    let mut table = plain_table();
    table.set_header(header).add_rows(rows);
    if table.is_empty() { if_empty.into() } else { table.trim_fmt() }
}

/// Names and their values, less those that are empty.
pub fn fields<const N: usize>(rows: [(&str, String); N]) -> String {
    let rows = rows.into_iter().filter(|row| !row.1.is_empty()).map(|(name, value)| [name.into(), value]);
    plain_table().add_rows(rows).trim_fmt()
}

fn plain_table() -> Table {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table
}

fn or_dash(value: &Option<impl ToString>) -> String {
    value.as_ref().map_or("-".into(), ToString::to_string)
}

fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
}
