//! A plugin's own packages. They are fetched outside the sandbox, so none of their code may run meanwhile.

mod environment;
mod node;
mod python;

use std::{collections::BTreeSet, fs, io, os::unix::fs::symlink, path::Path, process::Stdio};

use tokio::{process::Command, time::timeout};

pub use self::environment::Environment;
use super::{Services, interpreters::Runtime, version::Version};
use crate::{
    error::{Code, Error, IoContext, Result},
    package::{Language, Manifest, Source, Start},
    text::clip,
};

/// The gateway carries it.
const SDK: &str = "gateway-sdk";

pub struct Dependencies {
    runtime: Runtime,
    names: BTreeSet<String>,
    /// All that the package manager gets to read, by file name. The gateway has written each anew.
    files: Vec<(&'static str, String)>,
}

impl Dependencies {
    /// `None` if there is nothing to fetch. It only reads files.
    pub fn of(source: &Source, manifest: &Manifest) -> Result<Option<Self>> {
        let (runtime, script) = match manifest.start()? {
            Start::Entry { file, .. } => (runtime_of(file), Some(file)),
            Start::Command { program, arguments } => {
                let mut words = [program].into_iter().chain(arguments.iter().map(String::as_str));
                let script = words.find(|word| Language::of(word.as_ref()).is_some()).map(Path::new);
                (Runtime::named(program).or(runtime_of(program.as_ref())), script)
            }
        };
        let declared = match runtime {
            Some(Runtime::Python) => python::declared(&source.path, script)?,
            Some(Runtime::Node) => node::declared(&source.path)?,
            None => return Ok(None),
        };
        Ok(Some(declared).filter(|declared| !declared.names.is_empty()))
    }

    /// What must be agreed to.
    pub fn phrases(&self) -> impl Iterator<Item = String> {
        self.names.iter().map(|name| format!("use the package {name}, which is not scanned"))
    }

    pub fn warning(&self) -> String {
        format!("its dependencies are not scanned: {}", self.list())
    }

    /// Finds their environment, or else builds it.
    pub(super) async fn provide(&self, version: &Version, services: &Services) -> Result<Environment> {
        let (home, limit) = (services.settings.home(), version.recipe.limits.dependencies);
        let interpreter = services.interpreters.find(self.runtime, &version.recipe.runtimes, home).await?;
        let late = |_| Error::new(Code::Unavailable, format!("it took over {limit} (`limits.dependencies`)"));
        let environment = timeout(limit.0, Environment::obtain(self, &interpreter, home))
            .await
            .map_err(late)
            .and_then(|obtained| obtained)
            .map_err(|error| error.within(format!("cannot fetch its dependencies ({})", self.list())))?;
        if self.runtime == Runtime::Node {
            // Node looks upwards from the snapshot, whose parent folder is this version's alone.
            let link = version.snapshot.folder.with_file_name(node::PACKAGES);
            symlink(environment.folder.join(node::PACKAGES), &link).cannot("create", &link)?;
        }
        Ok(environment)
    }

    async fn install(&self, interpreter: &Path, folder: &Path, temporary: &Path) -> Result<()> {
        for (name, text) in &self.files {
            fs::write(folder.join(name), text).cannot("write in", folder)?;
        }
        match self.runtime {
            Runtime::Python => python::install(interpreter, folder, temporary).await,
            Runtime::Node => node::install(folder, temporary).await,
        }
    }

    fn list(&self) -> String {
        clip(&Vec::from_iter(self.names.iter().map(String::as_str)).join(", "), 500).to_string()
    }
}

fn runtime_of(file: &Path) -> Option<Runtime> {
    Language::of(file)
        .map(|language| if language == Language::Python { Runtime::Python } else { Runtime::Node })
}

fn read_if_present(file: &Path) -> Result<Option<String>> {
    match fs::read_to_string(file) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(None)
        }
        text => Ok(Some(text.cannot("read", file)?.trim_start_matches('\u{feff}').into())),
    }
}

fn refusal(dependency: &str) -> Error {
    Error::invalid(format!(
        "the dependency `{}` is refused, as options, folders, repositories and URLs could run code outside \
         the sandbox or redirect the download; give a published package's name and version",
        clip(dependency, 200)
    ))
}

/// Runs a package manager, with the operator's variables.
async fn run(command: &mut Command, folder: &Path, temporary: &Path) -> Result<()> {
    command.current_dir(folder).env("TMPDIR", temporary).stdin(Stdio::null()).kill_on_drop(true);
    let output = command.output().await.cannot("run", command.as_std().get_program().as_ref())?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let lines = Vec::from_iter(said.trim().lines());
    let end = lines[lines.len().saturating_sub(12)..].join("\n");
    Err(Error::new(Code::Unavailable, format!("{}\n{}", output.status, clip(&end, 2000))))
}
