//! Interceptors: all that are installed see an event, one after another, and each may change or block it.

use gateway_protocol::messages::{
    FunctionSpec, Interception, InterceptorEvent as Event, InterceptorRun, Object, ToolResult,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    Caller, Outcome, StepKind, Tables, ToolEntry, approval::Question, endpoint::Endpoint, gate::guard_failed,
};
use crate::{
    config::{Config, OnError},
    error::{Code, Error, Result},
    host::{Lane, Registry},
    secrets,
    text::{clip, read_located},
};

pub(super) struct Interceptor {
    event: Event,
    endpoint: Endpoint,
    on_error: OnError,
}

/// In the config's order, and then by name.
pub(super) fn table(registry: &Registry, config: &Config) -> Vec<Interceptor> {
    let mut entries: Vec<_> = registry.entries().collect();
    entries.sort_by_key(|entry| config.plugins.get_index_of(&entry.plugin.name).unwrap_or(usize::MAX));
    let mut interceptors = Vec::new();
    for entry in entries {
        let chosen = config.plugins.get(&entry.plugin.name).and_then(|settings| settings.on_error);
        interceptors.extend(entry.capabilities.interceptors.iter().map(|&event| Interceptor {
            event,
            endpoint: Endpoint::new(entry, Lane::Guard, config.limits.hook, config),
            on_error: chosen.unwrap_or(if event == Event::ToolExecuteBefore {
                OnError::Closed
            } else {
                OnError::Open
            }),
        }));
    }
    interceptors
}

/// `tool.execute.after`, prepared while the arguments are still at hand.
pub(super) struct AfterTool<'a> {
    tables: &'a Tables,
    /// `None` if nobody listens.
    facts: Option<Value>,
}

impl Tables {
    pub(super) async fn before_tool(
        &self,
        tool: &ToolEntry,
        args: Object,
        caller: &Caller,
    ) -> Result<Object> {
        #[derive(Serialize, Deserialize)]
        struct Before {
            args: Object,
        }
        if !self.intercepts(Event::ToolExecuteBefore) {
            return Ok(args);
        }
        Ok(Box::pin(self.intercept(Event::ToolExecuteBefore, names_of(tool), Before { args }, caller))
            .await?
            .args)
    }

    pub(super) fn after_tool(&self, tool: &ToolEntry, args: &Object) -> AfterTool<'_> {
        let facts = self.intercepts(Event::ToolExecuteAfter).then(|| {
            let mut facts = names_of(tool);
            facts["args"] = args.clone().into();
            facts
        });
        AfterTool { tables: self, facts }
    }

    /// The tool as a model should see it, or `None` if an interceptor withholds it.
    pub async fn define_tool(&self, tool: &ToolEntry, caller: &Caller) -> Option<FunctionSpec> {
        #[derive(Serialize, Deserialize)]
        struct Definition {
            description: String,
            parameters: Object,
        }
        let spec = tool.spec();
        let written =
            Definition { description: spec.description.clone(), parameters: spec.input_schema.clone() };
        let Definition { description, mut parameters } =
            self.intercept(Event::ToolDefinition, names_of(tool), written, caller).await.ok()?;
        secrets::hide_in_schema(&mut parameters);
        Some(FunctionSpec {
            name: tool.full_name.clone(),
            description: secrets::hidden(description),
            parameters,
        })
    }

    pub(super) fn intercepts(&self, event: Event) -> bool {
        self.interceptors_of(event).next().is_some()
    }

    /// The event's data is `facts` and `subject` together, and only changes to `subject` count.
    pub(super) async fn intercept<T>(
        &self,
        event: Event,
        facts: Value,
        mut subject: T,
        caller: &Caller,
    ) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
    {
        for interceptor in self.interceptors_of(event) {
            subject = interceptor.apply(&facts, subject, caller).await?;
        }
        Ok(subject)
    }

    /// `permission.ask`: any interceptor may deny. Returns whether a trusted one has allowed it instead of
    /// a person, which none can do where a policy asked.
    pub(super) async fn on_permission(&self, question: &Question, caller: &Caller) -> Result<bool> {
        #[derive(Serialize, Deserialize)]
        struct Permission {
            allow: Option<bool>,
        }
        let (Question { tool, args, concerns }, mut is_allowed) = (question, false);
        let facts = json!({
            "category": tool.as_deref().unwrap_or("message"),
            "subject": json!(args).to_string(),
            "args": args,
            "reason": (!concerns.is_empty()).then(|| question.reasons().join("; ")),
        });
        for interceptor in self.interceptors_of(Event::PermissionAsk) {
            let Endpoint { plugin, exposure, .. } = &interceptor.endpoint;
            match interceptor.apply(&facts, Permission { allow: None }, caller).await?.allow {
                Some(false) => {
                    return Err(Error::denied(format!("plugin `{}` denied the permission", plugin.name)));
                }
                Some(true) if exposure.is_trusted => is_allowed = concerns.is_empty(),
                Some(true) => plugin.warn("only a trusted plugin's `permission.ask` can allow a call".into()),
                None => {}
            }
        }
        Ok(is_allowed)
    }

    fn interceptors_of(&self, event: Event) -> impl Iterator<Item = &Interceptor> {
        self.interceptors.iter().filter(move |interceptor| interceptor.event == event)
    }
}

impl AfterTool<'_> {
    /// The tool has run, so a block withholds its result and is no denial.
    pub async fn run(self, result: ToolResult, caller: &Caller) -> ToolResult {
        #[derive(Serialize, Deserialize)]
        struct After {
            result: String,
            is_error: Option<bool>,
        }
        let Some(facts) = self.facts else { return result };
        let after = After { result: result.text.clone(), is_error: Some(result.is_error) };
        let (text, is_error) =
            match Box::pin(self.tables.intercept(Event::ToolExecuteAfter, facts, after, caller)).await {
                Ok(after) => (after.result, after.is_error.unwrap_or(result.is_error)),
                Err(error) => (format!("the tool ran, but its result is withheld: {}", error.message), true),
            };
        let result = if text == result.text { result } else { result.rewritten(text) };
        ToolResult { is_error, ..result }
    }
}

enum Answer<T> {
    Unchanged,
    Changed(T),
    Blocked(String),
}

impl Interceptor {
    async fn apply<T: Serialize + DeserializeOwned>(
        &self,
        facts: &Value,
        subject: T,
        caller: &Caller,
    ) -> Result<T> {
        let (plugin, event) = (&self.endpoint.plugin.name, self.event);
        let data = fields(facts.clone()).chain(fields(json!(subject))).collect();
        let step = caller.step(StepKind::Interceptor, format_args!("{plugin} at {event}"));
        let answer = self.consult(data, caller).await;
        match &answer {
            Ok(Answer::Changed(changed)) if caller.timeline.is_some() && json!(changed) != json!(subject) => {
                step.end(Outcome::Changed, "");
            }
            Ok(Answer::Unchanged | Answer::Changed(_)) => step.end(Outcome::Ok, ""),
            Ok(Answer::Blocked(reason)) => step.end(Outcome::Deny, reason),
            Err(cause) => step.end(Outcome::Failed, &cause.message),
        }
        match answer {
            Ok(Answer::Unchanged) => Ok(subject),
            Ok(Answer::Changed(changed)) => Ok(changed),
            Ok(Answer::Blocked(reason)) => {
                tracing::info!(%plugin, "blocked {event}");
                Err(Error::denied(format!("plugin `{plugin}` blocked it: {}", clip(&reason, 2000))))
            }
            Err(cause) if self.on_error == OnError::Closed => {
                Err(guard_failed(&format!("an interceptor of {event}"), plugin, cause))
            }
            Err(cause) => {
                tracing::warn!(%plugin, "its interceptor of {event} was skipped: {}", cause.message);
                Ok(subject)
            }
        }
    }

    async fn consult<T: DeserializeOwned>(&self, data: Object, caller: &Caller) -> Result<Answer<T>> {
        match self.endpoint.consult(caller, |ctx| InterceptorRun { event: self.event, data, ctx }).await? {
            Interception { block: Some(reason), .. } => Ok(Answer::Blocked(reason)),
            Interception { data: Some(data), .. } => {
                read_located(data).map(Answer::Changed).map_err(|fault| {
                    Error::new(Code::PluginFailed, format!("the `data` it returned is malformed: {fault}"))
                })
            }
            Interception { .. } => Ok(Answer::Unchanged),
        }
    }
}

fn names_of(tool: &ToolEntry) -> Value {
    let mut names = json!({"tool_name": tool.full_name, "short_name": tool.spec().name});
    if let Some(plugin) = tool.plugin() {
        names["plugin"] = plugin.into();
    }
    names
}

fn fields(object: Value) -> serde_json::map::IntoIter {
    if let Value::Object(fields) = object { fields } else { Object::new() }.into_iter()
}
