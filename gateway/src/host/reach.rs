//! The files that a sandboxed plugin can reach. All paths here have their links resolved.

use std::path::{Path, PathBuf};

use super::rights::Rights;
use crate::{
    config::{Config, Home},
    error::{Error, Result},
    package::{Manifest, Source},
    sandbox::paths,
};

#[derive(Default)]
pub struct Reach {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub warnings: Vec<String>,
    /// The home, and wherever its parts are linked to.
    private: Vec<PathBuf>,
}

impl Reach {
    /// Fails if a grant would expose the home, or let the plugin rewrite a plugin.
    pub fn of(
        rights: &Rights,
        manifest: &Manifest,
        source: &Source,
        home: &Home,
        config: &Config,
    ) -> Result<Self> {
        let mut asked = manifest.permissions.read.iter().chain(&manifest.permissions.write);
        if let Some(path) = asked.find(|path| !path.is_absolute() && !path.starts_with("~")) {
            let path = path.display();
            return Err(Error::invalid(format!(
                "`permissions` names `{path}`; start the path with `/` or `~/`"
            )));
        }
        let named = config.discovery.dirs.iter().chain(config.plugins.values().flat_map(|entry| &entry.path));
        let code =
            named.map(|path| home.resolve(path)).chain([source.path.clone()]).chain(std::env::current_exe());
        let code: Vec<_> = code.map(|path| path.canonicalize().unwrap_or(path)).collect();
        let workspaces = home.workspaces();

        let mut reach = Self { private: home.private_paths(), ..Self::default() };
        let writable: Vec<_> = rights
            .write
            .iter()
            .chain([&home.data(&source.name)])
            .flat_map(|path| path.canonicalize())
            .collect();
        for (path, is_write) in
            rights.read.iter().map(|path| (path, false)).chain(rights.write.iter().map(|path| (path, true)))
        {
            // It has that already, and could have made the rest of the path a link to anywhere.
            if passes_through(path, &writable) {
                continue;
            }
            let real = path.canonicalize();
            let place = real.as_ref().unwrap_or(path);
            let overlaps = |others: &[PathBuf]| {
                others.iter().any(|other| other.starts_with(place) || place.starts_with(other))
            };
            if overlaps(&reach.private) && !(real.is_ok() && place.starts_with(&workspaces)) {
                let (path, home) = (path.display(), home.root().display());
                return Err(Error::invalid(format!(
                    "the grant of {path} would expose the home, {home}; name a folder apart from it"
                )));
            }
            if is_write && overlaps(&code) {
                let path = path.display();
                return Err(Error::invalid(format!(
                    "writing {path} would let it change a plugin or the gateway; name a narrower folder"
                )));
            }
            match real {
                Ok(real) if is_write => reach.write.push(real),
                Ok(real) => reach.read.push(real),
                Err(error) => reach
                    .warnings
                    .push(format!("{} is not granted until a reload finds it: {error}", path.display())),
            }
        }
        reach.read.extend(paths::system(&reach.private));
        Ok(reach)
    }

    /// What it takes to run a program that the operator chose, which may be inside the home.
    pub fn interpreter(&self, program: &Path) -> Vec<PathBuf> {
        let apart: Vec<_> =
            self.private.iter().filter(|private| !program.starts_with(private)).cloned().collect();
        paths::installation(program, &apart)
    }

    /// What it takes to run a program that the manifest chose. One that a plugin could have laid out
    /// gets nothing, as its `lib` might lead anywhere.
    pub fn program(&self, program: &Path) -> Vec<PathBuf> {
        if !program.is_absolute()
            || passes_through(program, &self.private)
            || passes_through(program, &self.write)
        {
            return Vec::new();
        }
        paths::installation(program, &self.private)
    }
}

fn passes_through(path: &Path, folders: &[PathBuf]) -> bool {
    let mut parents = path.ancestors().skip(1).flat_map(Path::canonicalize);
    parents.any(|parent| folders.iter().any(|folder| parent.starts_with(folder)))
}
