//! The one step that changes the home, and the way back from it.

use std::{
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::{Candidate, Installer, remove::delete};
use crate::{
    error::{Error, IoContext, Result},
    host::{Record, Release},
    package::{Snapshot, Source},
};

/// In `plugins/`, so that one rename can put it in place, and hidden, so that it is no plugin till then.
const INCOMING: &str = ".incoming";
const PREVIOUS: &str = "previous";
const RECORD: &str = "_release.json";

/// The plugin that is on disk under a name.
pub struct Installed {
    pub source: Source,
    /// Of its files as they are now.
    pub release: Release,
    pub is_edited: bool,
}

impl Installer<'_> {
    pub fn installed(&self, name: &str) -> Result<Option<Installed>> {
        let Some(source) = self.host.find_on_disk(name) else { return Ok(None) };
        // Files that cannot be read as a plugin can still be replaced by one.
        let hash =
            self.copy(&source, self.host.temporary()?.path()).map(|copy| copy.hash).unwrap_or_default();
        let recorded = Release::governing(self.settings.home(), name, &hash)?;
        let is_edited = recorded.as_ref().is_some_and(|release| release.hash != hash);
        Ok(Some(Installed { source, release: Release { hash, ..recorded.unwrap_or_default() }, is_edited }))
    }

    /// Puts a candidate in place, once it has been agreed to.
    pub async fn install(&self, candidate: &mut Candidate) -> Result<()> {
        self.prove(candidate).await?;
        let (_alone, name) = (self.lock().await?, candidate.name());
        let hash_of = |installed: &Option<Installed>| installed.as_ref().map(|it| it.release.hash.clone());
        let installed = self.installed(name)?;
        if ![hash_of(&candidate.replaces), Some(candidate.release.hash.clone())]
            .contains(&hash_of(&installed))
        {
            return Err(Error::invalid(format!(
                "`{name}` was changed meanwhile, so nothing was installed; try again"
            )));
        }
        self.switch(&candidate.staged.source, &candidate.release, installed)
    }

    /// Brings back the version before the last install. Doing it twice undoes it.
    pub async fn roll_back(&self, name: &str) -> Result<Release> {
        let absent = || {
            Error::not_found(format!(
                "no earlier version of `{name}` is kept; `gateway plugin list` shows the plugins"
            ))
        };
        let _alone = self.lock().await?;
        let installed = self.installed(name)?.ok_or_else(absent)?;
        let previous = self.settings.home().installed(name).join(PREVIOUS);
        let release = Release::read(&previous.join(RECORD))?.ok_or_else(absent)?;
        let mut entries = fs::read_dir(&previous).cannot("read", &previous)?.flatten();
        let kept = entries.find_map(|entry| Source::at(&entry.path())).ok_or_else(absent)?;
        let shelf = self.host.temporary()?;
        let copy = self.copy(&kept, shelf.path())?;
        if copy.hash != release.hash {
            return Err(Error::invalid(format!(
                "the earlier version in {} has been changed",
                previous.display()
            )));
        }
        self.switch(&copy.source, &release, Some(installed)).map(|()| release)
    }

    fn switch(&self, new: &Source, release: &Release, old: Option<Installed>) -> Result<()> {
        let (home, name) = (self.settings.home(), &new.name);
        let folder =
            old.as_ref().and_then(|old| old.source.path.parent()).map_or(home.plugins(), Path::to_owned);
        if !folder.starts_with(home.plugins()) {
            return Err(Error::invalid(format!(
                "a plugin `{name}` is loaded from {}, outside the home; take it out of the config first",
                folder.display()
            )));
        }
        let incoming = folder.join(INCOMING);
        let entry = self.place(new, &incoming)?;
        let target = folder.join(entry.file_name().unwrap_or_default());
        let is_replacing = old.as_ref().is_some_and(|old| old.source.path == target);
        if !is_replacing && target.symlink_metadata().is_ok() {
            delete(&incoming)?;
            return Err(Error::invalid(format!(
                "{} is in the way, and is no plugin; move it",
                target.display()
            )));
        }
        old.iter()
            .filter(|old| old.release.hash != release.hash)
            .try_for_each(|old| self.keep_as_previous(old))?;

        let [next, current] = [Record::Next, Record::Current].map(|record| record.file(home, name));
        // An earlier install was killed just after its switch.
        if old.as_ref().is_some_and(|old| {
            Release::read(&next).is_ok_and(|it| it.is_some_and(|it| it.hash == old.release.hash))
        }) {
            fs::rename(&next, &current).cannot("write", &current)?;
        }
        release.write(&next)?;
        let flags = if is_replacing { RenameFlags::EXCHANGE } else { RenameFlags::NOREPLACE };
        renameat_with(CWD, &entry, CWD, &target, flags).cannot("replace", &target)?;
        old.iter().filter(|_| !is_replacing).try_for_each(|old| delete(&old.source.path))?;
        File::open(&folder).and_then(|folder| folder.sync_all()).cannot("write", &folder)?;
        fs::rename(&next, &current).cannot("write", &current)?;
        delete(&incoming)
    }

    fn keep_as_previous(&self, Installed { source, release, is_edited }: &Installed) -> Result<()> {
        // A rollback must not make changed files pass for the registry's.
        if release.hash.is_empty() || (*is_edited && release.origin.is_registry) {
            return Ok(());
        }
        let records = self.settings.home().installed(&source.name);
        let (fresh, previous) = (records.join(INCOMING), records.join(PREVIOUS));
        self.place(source, &fresh)?;
        let offers = release.offers.clone().filter(|_| !is_edited || release.agent.is_some());
        Release { offers, is_forced: release.is_forced && !is_edited, ..release.clone() }
            .write(&fresh.join(RECORD))?;
        delete(&previous)?;
        fs::rename(&fresh, &previous).cannot("write", &previous)
    }

    /// Empties `folder`, and puts a durable copy of the plugin in it, which its owner can edit.
    fn place(&self, source: &Source, folder: &Path) -> Result<PathBuf> {
        delete(folder)?;
        fs::create_dir_all(folder).cannot("create", folder)?;
        let copy = self.copy(source, folder)?;
        for file in copy.files.iter().map(|file| copy.folder.join(file)).filter(|file| !file.is_symlink()) {
            let finish = |file: File| {
                file.set_permissions(PermissionsExt::from_mode(
                    file.metadata()?.permissions().mode() | 0o200,
                ))?;
                file.sync_all()
            };
            File::open(&file).and_then(finish).cannot("write", &file)?;
        }
        let entry = folder.join(if source.path.is_dir() {
            source.name.as_ref()
        } else {
            copy.source.path.file_name().unwrap_or_default()
        });
        fs::rename(&copy.source.path, &entry).cannot("write", &entry).map(|()| entry)
    }

    fn copy(&self, source: &Source, shelf: &Path) -> Result<Snapshot> {
        Snapshot::take(source, shelf, &self.settings.get().limits)
    }

    pub(super) async fn lock(&self) -> Result<File> {
        let home = self.settings.home().clone();
        tokio::task::spawn_blocking(move || home.lock("install")).await.map_err(Error::internal)?
    }
}
