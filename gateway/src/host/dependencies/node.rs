//! The `dependencies` of a `package.json`, installed by an npm that can start no process.

use std::{env, fs, path::Path};

use gateway_protocol::messages::Object;
use serde_json::{Value, json};
use tokio::process::Command;

use super::{Dependencies, Runtime, SDK, read_if_present, refusal, run};
use crate::{
    error::{Error, IoContext, Result},
    host::interpreters::on_path,
};

pub const PACKAGES: &str = "node_modules";
const PACKAGE: &str = "package.json";
const LOCK: &str = "package-lock.json";

/// In spite of `--ignore-scripts`, npm prepares a repository that some package depends on.
const NO_PROCESSES: &str = "require('node:child_process').ChildProcess.prototype.spawn = () => {
  throw new Error('a package needs a repository or a build, and neither is allowed');
};";

pub fn declared(plugin: &Path) -> Result<Dependencies> {
    let package = if plugin.join(PACKAGES).is_dir() { None } else { read_json(plugin, PACKAGE)? };
    let mut wanted: Object =
        package.and_then(|it| it["dependencies"].as_object().cloned()).unwrap_or_default();
    wanted.remove(SDK);
    if let Some((name, range)) = wanted.iter().find(|(name, range)| !is_name(name) || !is_range(range)) {
        return Err(refusal(&format!("{name}: {range}")));
    }
    let (names, root) = (wanted.keys().cloned().collect(), json!({"dependencies": wanted}));
    let mut files = vec![(PACKAGE, root.to_string())];
    if !wanted.is_empty()
        && let Some(lock) = read_json(plugin, LOCK)?
    {
        files.push((LOCK, pins(&lock, root)?.to_string()));
    }
    Ok(Dependencies { runtime: Runtime::Node, names, files })
}

/// The lock's versions and checksums, without its addresses: the operator chooses the registry.
fn pins(lock: &Value, root: Value) -> Result<Value> {
    let outdated = || Error::invalid(format!("{LOCK} has no `packages`; write it again with npm 7 or later"));
    let mut packages = Object::from_iter([(String::new(), root)]);
    for (place, entry) in lock["packages"].as_object().ok_or_else(outdated)? {
        let Some(inner) = place.strip_prefix("node_modules/") else { continue };
        if inner == SDK || entry["dev"] == true {
            continue;
        }
        let is_published = entry["resolved"].as_str().is_none_or(|address| address.starts_with("http"));
        let is_plain = inner.split("/node_modules/").all(is_name) && is_range(&entry["version"]);
        let mut pin = entry.as_object().cloned().unwrap_or_default();
        if !is_published || !is_plain || pin.contains_key("link") {
            return Err(refusal(inner).within(LOCK));
        }
        pin.remove("resolved");
        packages.insert(place.clone(), pin.into());
    }
    Ok(json!({"lockfileVersion": 3, "packages": packages}))
}

fn is_name(name: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
            && part.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it))
    };
    match name.strip_prefix('@').and_then(|scoped| scoped.split_once('/')) {
        Some((scope, name)) => is_part(scope) && is_part(name),
        None => is_part(name),
    }
}

/// Versions or a tag, and nothing that npm would take for a place.
fn is_range(range: &Value) -> bool {
    range.as_str().is_some_and(|range| {
        range.chars().all(|it| it.is_ascii_alphanumeric() || " .*+-^~<>=|".contains(it))
            && !range.trim_start().starts_with('.')
            && ![".tgz", ".tar"].iter().any(|archive| range.to_lowercase().contains(archive))
    })
}

fn read_json(plugin: &Path, file: &str) -> Result<Option<Value>> {
    let text = read_if_present(&plugin.join(file))?;
    text.map(|text| serde_json::from_str(&text).map_err(|error| Error::invalid(error).within(file)))
        .transpose()
}

pub async fn install(folder: &Path, temporary: &Path) -> Result<()> {
    let preload = temporary.join("no-processes.cjs");
    fs::write(&preload, NO_PROCESSES).cannot("write", &preload)?;
    let own_options = env::var("NODE_OPTIONS").unwrap_or_default();
    let mut command = Command::new(on_path("npm".as_ref())?);
    command.env("NODE_OPTIONS", format!("{own_options} --require {}", json!(preload.to_string_lossy())));
    command.args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]);
    run(command.args(["--package-lock", "--loglevel=error", "--prefix=."]), folder, temporary).await
}
