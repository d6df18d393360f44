//! Where plugins come from.

use std::path::{Path, PathBuf};

use super::Progress;
use crate::{
    config::Settings,
    error::{IoContext, Result},
    host::Origin,
};

pub struct Fetched {
    /// The plugin's file or folder. Where no manifest names the plugin, this name does.
    pub path: PathBuf,
    pub origin: Origin,
}

/// Writes only into `staging`. With `is_fresh`, no cached catalog is believed.
pub async fn fetch(
    spec: &str,
    staging: &Path,
    settings: &Settings,
    is_fresh: bool,
    progress: &Progress,
) -> Result<Fetched> {
    _ = (staging, settings, is_fresh, progress);
    let path = Path::new(spec).canonicalize().cannot("read", spec.as_ref())?;
    Ok(Fetched { origin: Origin { source: path.display().to_string(), ..Origin::default() }, path })
}
