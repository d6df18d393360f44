//! Holds what a plugin announces to the rules, to its manifest, and to what was agreed.

use std::collections::HashSet;

use gateway_protocol::messages::{Capabilities, ToolSpec};
use serde_json::Value;

use super::version::Version;
use crate::{
    error::{Error, Result},
    package::{
        Kind, Provide,
        scan::{Report, scan_announcements},
    },
    secrets,
    text::clip,
};

pub struct Announcement {
    pub capabilities: Capabilities,
    /// Of its files and of what it announces.
    pub scan: Report,
    pub warnings: Vec<String>,
}

impl Announcement {
    pub fn accept(mut capabilities: Capabilities, version: &Version) -> Result<Self> {
        let mut seen = HashSet::new();
        capabilities.interceptors.retain(|event| seen.insert(event.to_string()));
        let mut seen = HashSet::new();
        Provide::all_in(&capabilities).into_iter().try_for_each(|offer| check_name(offer, &mut seen))?;
        capabilities.system_prompt = capabilities.system_prompt.map(secrets::hidden);
        capabilities.tools.iter_mut().try_for_each(prepare)?;

        let ceiling = version.manifest.provides.as_deref();
        let mut warnings = ceiling.map_or(Ok(Vec::new()), |ceiling| cap(&mut capabilities, ceiling))?;
        if let Some(release) = &version.release {
            warnings.extend(release.cap(&mut capabilities).map_err(Error::invalid)?);
        }
        let mut scan = scan_announcements(&capabilities);
        warnings.extend(version.heed(&scan)?);
        scan.merge(version.scan.clone());
        Ok(Self { capabilities, scan, warnings })
    }

    /// An MCP server is not the operator's to mend, so a faulty tool costs only itself.
    pub fn of_mcp_server(
        listed: Vec<Result<ToolSpec, String>>,
        instructions: Option<String>,
        version: &Version,
    ) -> Result<Self> {
        let (mut seen, mut tools, mut faults) = (HashSet::new(), Vec::new(), Vec::new());
        for tool in listed {
            let checked = tool.map_err(Error::invalid).and_then(|mut tool| {
                check_name(Provide::new(Kind::Tool, &tool.name), &mut seen)?;
                prepare(&mut tool).map(|()| tool)
            });
            match checked {
                Ok(tool) => tools.push(tool),
                Err(fault) => faults.push(format!("a tool is left out: {}", fault.message)),
            }
        }
        let capabilities = Capabilities { tools, system_prompt: instructions, ..Capabilities::default() };
        let mut announcement = Self::accept(capabilities, version)?;
        announcement.warnings.extend(faults);
        Ok(announcement)
    }
}

fn check_name(offer: Provide, seen: &mut HashSet<Provide>) -> Result<()> {
    let fits = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
    if !(1..=128).contains(&offer.name.len()) || !offer.name.bytes().all(fits) {
        let (kind, name) = (offer.kind, clip(&offer.name, 140));
        return Err(Error::invalid(format!(
            "`{name}` cannot name a {kind}; use up to 128 letters, digits, `_`, `.` and `-`"
        )));
    }
    seen.replace(offer).map_or(Ok(()), |offer| Err(Error::invalid(format!("it announces `{offer}` twice"))))
}

fn prepare(tool: &mut ToolSpec) -> Result<()> {
    tool.description = secrets::hidden(std::mem::take(&mut tool.description));
    secrets::hide_in_schema(&mut tool.input_schema);
    tool.input_schema.entry("type").or_insert("object".into());
    jsonschema::validator_for(&Value::Object(tool.input_schema.clone())).map(drop).map_err(|error| {
        Error::invalid(format!("the `input_schema` of tool `{}` is not a JSON Schema: {error}", tool.name))
    })
}

/// Leaves out what the manifest's `provides` does not list, and returns a warning for each.
fn cap(capabilities: &mut Capabilities, ceiling: &[Provide]) -> Result<Vec<String>> {
    let announced = Provide::all_in(capabilities);
    // Leaving out a guard would be a way to skip it, so the two lists must agree on those.
    if let Some(guard) = ceiling.iter().find(|promise| promise.is_guard() && !announced.contains(promise)) {
        return Err(Error::invalid(format!(
            "the manifest's `provides` lists `{guard}`, which the plugin does not announce"
        )));
    }
    let extras: Vec<_> = announced.iter().filter(|offer| !ceiling.contains(offer)).collect();
    if let Some(guard) = extras.iter().find(|extra| extra.is_guard()) {
        return Err(Error::invalid(format!("it announces `{guard}`; add that to the manifest's `provides`")));
    }
    Provide::retain_in(capabilities, |offer| ceiling.contains(offer));
    let left_out = |extra| format!("`{extra}` is left out, as the manifest's `provides` does not list it");
    Ok(extras.into_iter().map(left_out).collect())
}
