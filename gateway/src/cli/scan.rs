//! `gateway plugin scan`.

use std::path::{Path, PathBuf};

use clap::Args;

use super::{client::Client, output::Show};
use crate::{
    admin::plugins::Info,
    config::{Home, Limits, PluginSettings, Settings},
    error::{Error, IoContext, Result},
    package::{
        Manifest, Snapshot, Source,
        scan::{Declared, Report, Verdict, apart::scan_apart},
    },
    text::printable,
};

#[derive(Args)]
pub struct Scan {
    /// A file, a folder, or else the name of an installed plugin
    target: PathBuf,
}

impl Scan {
    pub async fn run(self, home: Option<PathBuf>) -> Result<Report> {
        let source = source_at(&self.target)?;
        let is_name = self.target.as_os_str() == source.name.as_str() && source.check_name().is_ok();
        if self.target.exists() || !is_name {
            self.target.metadata().cannot("read", &self.target)?;
            return report(&source, &Limits::default(), &PluginSettings::default()).await;
        }
        let (home, name) = (Home::open(home)?, source.name);
        let config = Settings::load(home.clone())?.get();
        let client = Client::connect(home).await?;
        let plugin = client.perform(Info { name: name.clone() }).await;
        client.close().await;
        let path = plugin?.path.ok_or_else(|| Error::invalid(format!("`{name}` has no files to scan")))?;
        let grants = config.plugins.get(&name).cloned().unwrap_or_default();
        report(&Source { name, path: path.into() }, &config.limits, &grants).await
    }
}

/// Whatever is at `path`, even if it lacks a plugin's form.
fn source_at(path: &Path) -> Result<Source> {
    // `.` and `..` do not say what the plugin is called.
    let path = if path.file_name().is_some() {
        path.to_owned()
    } else {
        path.canonicalize().cannot("read", path)?
    };
    let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    Ok(Source::at(&path).unwrap_or(Source { name, path }))
}

async fn report(source: &Source, limits: &Limits, grants: &PluginSettings) -> Result<Report> {
    let snapshot = Snapshot::take(source, &std::env::temp_dir(), limits)?;
    let manifest = Source::at(&source.path).map(|_| Manifest::read(&snapshot.source)).transpose();
    let manifest = manifest.unwrap_or_else(|error| {
        eprintln!(
            "warning: its manifest declares nothing until it is mended: {}",
            printable(&error.to_string())
        );
        None
    });
    let manifest = manifest.unwrap_or_default();
    Ok(scan_apart(&snapshot, Declared::by(&manifest, grants)).await)
}

impl Show for Report {
    fn text(&self) -> String {
        let Self { verdict, score, scanned_files, findings } = self;
        let files = if scanned_files.len() == 1 { "file" } else { "files" };
        let lines =
            findings.iter().map(|finding| format!("{finding} [{}, {}]\n", finding.category, finding.weight));
        format!(
            "{}{verdict}: score {score}, {} {files} scanned",
            lines.collect::<String>(),
            scanned_files.len()
        )
    }

    fn is_failure(&self) -> bool {
        self.verdict == Verdict::Danger
    }
}
