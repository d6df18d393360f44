//! Checks what a plugin announces against the protocol's rules, its manifest, and what the operator agreed to.

use std::collections::HashSet;

use gateway_protocol::messages::{Capabilities, ToolSpec};

use crate::{
    base::{
        error::{Error, Result},
        schema, secrets,
        text::clip,
    },
    package::{
        Guard, Kind, Provide,
        scan::{Report, scan_announcements},
    },
    plugins::prepare::Version,
};

/// Each is a name that no other plugin can then have.
pub const MAX_OFFERS: usize = 10_000;

pub struct Announcement {
    pub capabilities: Capabilities,
    /// The scan of its files and of what it announces.
    pub scan: Report,
    pub warnings: Vec<String>,
}

impl Announcement {
    pub fn accept(mut capabilities: Capabilities, version: &Version) -> Result<Self> {
        let mut seen = HashSet::new();
        capabilities.interceptors.retain(|event| seen.insert(event.to_string()));
        let (offers, mut seen) = (Provide::all_in(&capabilities), HashSet::new());
        if offers.len() > MAX_OFFERS {
            return Err(Error::invalid(format!(
                "it announces {} names, and a plugin may have {MAX_OFFERS}",
                offers.len()
            )));
        }
        offers.into_iter().try_for_each(|offer| check_name(offer, &mut seen))?;
        capabilities.system_prompt = capabilities.system_prompt.map(secrets::hidden);
        let losses = capabilities.tools.iter_mut().map(prepare).collect::<Result<Vec<_>>>()?;

        let allowed = version.manifest.provides.as_deref();
        let mut warnings = allowed.map_or(Ok(Vec::new()), |allowed| restrict(&mut capabilities, allowed))?;
        warnings.extend(losses.into_iter().flatten());
        if let Some(release) = &version.release {
            warnings.extend(release.restrict(&mut capabilities).map_err(Error::invalid)?);
        }
        let mut scan = scan_announcements(&capabilities);
        warnings.extend(version.check_scan(&scan)?);
        scan.merge(version.scan.clone());
        Ok(Self { capabilities, scan, warnings })
    }

    /// The operator cannot fix an MCP server, so a faulty tool is left out and the others are kept.
    pub fn of_mcp_server(
        listed: Vec<Result<ToolSpec, String>>,
        mut faults: Vec<String>,
        instructions: Option<String>,
        version: &Version,
    ) -> Result<Self> {
        let (mut seen, mut tools) = (HashSet::new(), Vec::new());
        for tool in listed {
            let checked = tool.map_err(Error::invalid).and_then(|mut tool| {
                check_name(Provide::new(Kind::Tool, &tool.name), &mut seen)?;
                faults.extend(prepare(&mut tool)?);
                Ok(tool)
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
    if !offer.has_valid_name() {
        let (kind, name) = (offer.kind, clip(&offer.name, 140));
        return Err(Error::invalid(format!(
            "`{name}` cannot name a {kind}; use up to 128 letters, digits, `_`, `.` and `-`"
        )));
    }
    seen.replace(offer).map_or(Ok(()), |offer| Err(Error::invalid(format!("it announces `{offer}` twice"))))
}

/// Returns a warning if part of the schema cannot be checked.
fn prepare(tool: &mut ToolSpec) -> Result<Option<String>> {
    let ToolSpec { name, description, input_schema, .. } = tool;
    *description = secrets::hidden(std::mem::take(description));
    let losses = schema::normalise(input_schema);
    secrets::hide_in_schema(input_schema);
    input_schema.entry("type").or_insert("object".into());
    schema::Checker::new(input_schema).map_err(|fault| {
        Error::invalid(format!("the `input_schema` of tool `{name}` is not a JSON Schema: {fault}"))
    })?;
    let warning =
        || format!("part of the `input_schema` of tool `{name}` is not checked: {}", losses.join("; "));
    Ok((!losses.is_empty()).then(|| clip(&secrets::hidden(warning()), 1000).into()))
}

/// Leaves out what the manifest's `provides` does not list, and returns a warning for each.
fn restrict(capabilities: &mut Capabilities, allowed: &[Provide]) -> Result<Vec<String>> {
    let announced = Provide::all_in(capabilities);
    // Leaving out a guard would be a way to skip it, so the two lists must agree on those.
    if let Some(guard) = allowed.iter().find(|promise| promise.is_guard() && !announced.contains(promise)) {
        return Err(Error::invalid(format!(
            "the manifest's `provides` lists `{guard}`, which the plugin does not announce"
        )));
    }
    let extras: Vec<_> = announced.iter().filter(|offer| !allowed.contains(offer)).collect();
    if let Some(guard) = Guard::closed_in(capabilities, None).iter().find(|guard| extras.contains(guard)) {
        return Err(Error::invalid(format!("it announces `{guard}`; add that to the manifest's `provides`")));
    }
    Provide::retain_in(capabilities, |offer| allowed.contains(offer));
    let left_out = |extra| format!("`{extra}` is left out, as the manifest's `provides` does not list it");
    Ok(extras.into_iter().map(left_out).collect())
}
