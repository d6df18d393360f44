//! Starts a process, and checks what it announces.

use std::{collections::HashSet, sync::Arc};

use gateway_protocol::{
    CallError, PROTOCOL_VERSION, Request,
    messages::{Capabilities, Initialize, Initialized, InterceptorEvent},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Plugin, Services, launch, process::Process, version::Version};
use crate::{
    error::{Code, Error},
    package::{
        Kind, Provide,
        scan::{Report, scan_announcements},
    },
    secrets,
    text::{clip, read_located},
};

/// A process that has answered `initialize` acceptably.
pub struct Greeted {
    pub process: Process,
    pub capabilities: Capabilities,
    /// Of its files and of what it announces.
    pub scan: Report,
    pub warnings: Vec<String>,
}

pub enum Failure {
    /// It did not get as far as an answer, which it may next time.
    Crashed(Error),
    /// Its answer is unacceptable. The guards in it are known all the same.
    Refused { error: Error, guards: Vec<Provide> },
}

/// `initialize` with its reply left untyped, so that a faulty one can still be searched for guards.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
struct Greeting(Initialize);

impl Request for Greeting {
    const METHOD: &'static str = Initialize::METHOD;
    type Reply = Value;
}

pub async fn start(
    version: Arc<Version>,
    plugin: Arc<Plugin>,
    services: Arc<Services>,
) -> Result<Greeted, Failure> {
    let limits = &version.recipe.limits;
    let greeting = Greeting(Initialize {
        protocol_versions: vec![PROTOCOL_VERSION],
        name: version.recipe.source.name.clone(),
        config: version.config.clone(),
        data_dir: version.recipe.data(services.settings.home()).display().to_string(),
        max_frame_bytes: Some(limits.frame.0),
    });
    let launch = launch::plan(&version, &services).await.map_err(Failure::Crashed)?;
    let process = Process::spawn(launch, version.clone(), plugin, services).map_err(Failure::Crashed)?;

    let problem = match tokio::time::timeout(limits.handshake.0, process.link.peer.request(&greeting)).await {
        Ok(Ok(answer)) => {
            let refuse = |error: Error| Failure::Refused {
                error: error.within("its answer to `initialize` was refused"),
                guards: guards_in(&answer),
            };
            let accepted = accept(&answer, version.manifest.provides.as_deref());
            let (mut capabilities, mut warnings) = accepted.map_err(Error::invalid).map_err(refuse)?;
            if let Some(release) = &version.release {
                warnings.extend(release.cap(&mut capabilities).map_err(Error::invalid).map_err(refuse)?);
            }
            let mut scan = scan_announcements(&capabilities);
            warnings.extend(version.heed(&scan).map_err(refuse)?);
            scan.merge(version.scan.clone());
            return Ok(Greeted { process, capabilities, scan, warnings });
        }
        Ok(Err(CallError::Closed { reason, .. })) => format!("it {reason} before it answered `initialize`"),
        Ok(Err(error)) => format!("it failed in `initialize`: {}", clip(&error.to_string(), 2000)),
        Err(_) => format!(
            "it did not answer `initialize` within {} (`limits.handshake`); \
             check that it writes one JSON line to stdout and flushes it",
            limits.handshake
        ),
    };
    Err(Failure::Crashed(process.link.with_stderr(Error::new(Code::PluginUnavailable, problem))))
}

fn accept(answer: &Value, ceiling: Option<&[Provide]>) -> Result<(Capabilities, Vec<String>), String> {
    let Initialized { protocol_version, mut capabilities } = read_located(answer)?;
    if protocol_version != PROTOCOL_VERSION {
        return Err(format!(
            "it speaks protocol version {protocol_version}, and this gateway {PROTOCOL_VERSION}"
        ));
    }
    let mut seen = HashSet::new();
    capabilities.interceptors.retain(|event| seen.insert(event.to_string()));
    let announced = Provide::all_in(&capabilities);
    check_names(&announced)?;
    capabilities.system_prompt = capabilities.system_prompt.map(secrets::hidden);
    for tool in &mut capabilities.tools {
        tool.description = secrets::hidden(std::mem::take(&mut tool.description));
        secrets::hide_in_schema(&mut tool.input_schema);
        tool.input_schema.entry("type").or_insert("object".into());
        jsonschema::validator_for(&Value::Object(tool.input_schema.clone())).map_err(|error| {
            format!("the `input_schema` of tool `{}` is not a JSON Schema: {error}", tool.name)
        })?;
    }

    let Some(ceiling) = ceiling else { return Ok((capabilities, Vec::new())) };
    // Leaving out a guard would be a way to skip it, so the two lists must agree on those.
    if let Some(guard) = ceiling.iter().find(|promise| promise.is_guard() && !announced.contains(promise)) {
        return Err(format!("the manifest's `provides` lists `{guard}`, which the plugin does not announce"));
    }
    let extras: Vec<_> = announced.iter().filter(|offer| !ceiling.contains(offer)).collect();
    if let Some(guard) = extras.iter().find(|extra| extra.is_guard()) {
        return Err(format!("it announces `{guard}`; add that to the manifest's `provides`"));
    }
    Provide::retain_in(&mut capabilities, |offer| ceiling.contains(offer));
    let left_out = |extra| format!("`{extra}` is left out, as the manifest's `provides` does not list it");
    Ok((capabilities, extras.into_iter().map(left_out).collect()))
}

fn check_names(announced: &[Provide]) -> Result<(), String> {
    let mut seen = HashSet::new();
    for offer in announced {
        let fits = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
        if !(1..=128).contains(&offer.name.len()) || !offer.name.bytes().all(fits) {
            let (kind, name) = (offer.kind, clip(&offer.name, 140));
            return Err(format!(
                "`{name}` cannot name a {kind}; use up to 128 letters, digits, `_`, `.` and `-`"
            ));
        }
        if !seen.insert(offer) {
            return Err(format!("it announces `{offer}` twice"));
        }
    }
    Ok(())
}

fn guards_in(answer: &Value) -> Vec<Provide> {
    let listed = |kind| answer["capabilities"][kind].as_array().into_iter().flatten();
    let policies =
        listed("policies").filter_map(|policy| Some(Provide::new(Kind::Policy, policy["name"].as_str()?)));
    let events = listed("interceptors").filter_map(|event| InterceptorEvent::deserialize(event).ok());
    policies
        .chain(events.map(|event| Provide::new(Kind::Interceptor, event)))
        .filter(Provide::is_guard)
        .collect()
}
