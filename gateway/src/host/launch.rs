//! The command line and environment that start one version of a plugin.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use super::{
    Services,
    interpreters::{Runtime, on_path},
    version::Version,
};
use crate::{
    error::{Code, Error, IoContext, Result},
    package::{Language, Start, typescript},
};

/// All that a plugin inherits of the gateway's environment.
const INHERITED: [&str; 5] = ["PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ"];

pub async fn command(version: &Version, services: &Services) -> Result<Command> {
    let Services { settings, scratch, interpreters, .. } = services;
    let Version { snapshot, recipe, .. } = version;
    let interpreter = |runtime| interpreters.find(runtime, &recipe.runtimes, settings.home());
    if snapshot
        .files
        .iter()
        .any(|file| Language::of(file).is_some_and(|language| language != Language::Python))
    {
        scratch.node_sdk().await?;
    }

    let mut command;
    match version.manifest.start()? {
        Start::Entry { file, language: Language::Python } => {
            command = Command::new(interpreter(Runtime::Python).await?);
            command.arg(scratch.python_sdk().join("gateway_load.py")).arg(snapshot.folder.join(file));
        }
        Start::Entry { file, .. } => {
            command = Command::new(interpreter(Runtime::Node).await?);
            command.args(["--experimental-detect-module", "--enable-source-maps", "--no-warnings"]);
            command.arg(scratch.node_sdk().await?.join("dist/load.js"));
            command.arg(snapshot.folder.join(typescript::compiled_name(file)));
        }
        Start::Command { program, arguments } => {
            command = Command::new(match Runtime::named(program) {
                Some(runtime) => interpreter(runtime).await?,
                None => find_program(program, &snapshot.folder)?,
            });
            command.args(arguments);
        }
    }

    let data = settings.home().data(&recipe.source.name);
    fs::create_dir_all(&data).cannot("create", &data)?;
    command.current_dir(&snapshot.folder).env_clear();
    command.envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command.env("HOME", &data).env("TMPDIR", &data);
    command
        .env("PYTHONPATH", scratch.python_sdk())
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .env("PYTHONUTF8", "1");
    command.envs(recipe.settings.env.iter().map(|(name, value)| (name, &value.0)));
    Ok(command)
}

fn find_program(program: &str, folder: &Path) -> Result<PathBuf> {
    let own = folder.join(program);
    if Path::new(program).is_absolute() || !(program.contains('/') || own.is_file()) {
        return on_path(Path::new(program));
    }
    which::which(&own).map_err(|_| {
        let problem =
            if own.exists() { "is not executable; run `chmod +x` on it" } else { "is not in its folder" };
        Error::new(Code::PluginUnavailable, format!("its command `{program}` {problem}"))
    })
}
