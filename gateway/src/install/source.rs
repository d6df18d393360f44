//! Where plugins come from.

use std::path::{Path, PathBuf};

use crate::{
    error::{IoContext, Result},
    host::Origin,
};

pub struct Fetched {
    /// The plugin's file or folder. Where no manifest names the plugin, this name does.
    pub path: PathBuf,
    pub origin: Origin,
}

pub fn fetch(spec: &str) -> Result<Fetched> {
    let path = Path::new(spec).canonicalize().cannot("read", spec.as_ref())?;
    Ok(Fetched { origin: Origin { source: path.display().to_string(), ..Origin::default() }, path })
}
