//! Files of this home that another node's have replaced, and that the store has no copy of.

use std::{
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use crate::{
    config::Home,
    error::{IoContext, Result},
};

pub const REMEDY: &str = "Take what you need, and delete it.";
const PREFIX: &str = "replaced-";

/// Has `write` put the item `path` in a place of its own, and returns that.
pub(super) fn keep(home: &Home, path: &str, write: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let moment = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
    let place = home.cluster().join(format!("{PREFIX}{moment}")).join(path);
    place.parent().iter().try_for_each(|folder| fs::create_dir_all(folder).cannot("create", folder))?;
    write(&place)?;
    tracing::warn!("{}", news(path, &place));
    Ok(place)
}

pub(super) fn news(path: &str, place: &Path) -> String {
    format!("another node's `{path}` has replaced this one's, which is kept as {}", place.display())
}

/// A warning for each that the operator has yet to look at, the oldest first.
pub fn warnings(home: &Home) -> Vec<String> {
    let entries = fs::read_dir(home.cluster()).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX));
    let parts = folders.flat_map(|folder| fs::read_dir(folder.path()).into_iter().flatten().flatten());
    let warn = |part: fs::DirEntry| format!("{} holds what another node has replaced", part.path().display());
    let mut warnings = Vec::from_iter(parts.map(warn));
    warnings.sort();
    warnings
}
