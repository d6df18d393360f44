//! Writes a backup: a gzipped tar of the home's files and a copy of its store.

use std::{
    fs::{File, OpenOptions},
    io::{self, ErrorKind, Seek, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::Path,
    time::SystemTime,
};

use flate2::{Compression, write::GzEncoder};
use rustix::fs::OFlags;
use serde_json::json;
use tar::{Builder, Header};
use tempfile::{NamedTempFile, TempDir};
use walkdir::{DirEntry, WalkDir};

use super::{FILES, FORMAT, LABEL, Label, STORE};
use crate::{
    base::{
        config::{Home, Part, store_settings},
        error::{Error, IoContext, Result},
        text::{clip, timestamp},
    },
    cluster::open_store,
    store::AuditEntry,
};

/// Writes the backup to `target` atomically, readable only by its owner, and never over another file. Returns a
/// description of each thing in the home that was left out.
pub async fn back_up(home: &Home, target: &Path) -> Result<Vec<String>> {
    if home.is_new() {
        return Err(Error::invalid(format!("{} is no gateway's home; check --home", home.root().display())));
    }
    let target = &std::path::absolute(target).cannot("write", target)?;
    let folder = target.parent().unwrap_or(target).canonicalize().cannot("write", target)?;
    if target.exists()
        || FILES
            .iter()
            .flat_map(|part| home.root().join(part).canonicalize())
            .any(|it| folder.starts_with(it))
    {
        let target = target.display();
        return Err(Error::invalid(format!(
            "{target} exists, or lies in what is backed up; choose another name"
        )));
    }
    let _no_half_installs = home.lock(Part::Plugins)?;
    let scratch = TempDir::new_in(home.run()).cannot("write in", &home.run())?;
    let draft = NamedTempFile::new_in(&folder).cannot("write", target)?;
    let mut archive = Builder::new(GzEncoder::new(draft, Compression::fast()));
    archive.follow_symlinks(false);
    add_label(&mut archive, scratch.path()).cannot("write", target)?;
    let mut omissions = unknown_entries(home.root());
    for part in FILES {
        omissions.extend(add_part(&mut archive, home.root(), part, scratch.path())?);
    }

    // The store comes last: a file's level is stored before the file is written, so the copy has the level of every
    // archived file.
    let (store, copy) = (open_store(home, &store_settings(home)?).await?, scratch.path().join(STORE));
    store.audit(AuditEntry::change("home", "backed up", target.display()));
    let copied = store.copy_to(&copy).await;
    store.close().await;
    copied?;
    let finish = || -> io::Result<()> {
        std::fs::set_permissions(&copy, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        archive.append_path_with_name(&copy, STORE)?;
        let draft = archive.into_inner()?.finish()?;
        draft.as_file().sync_all()?;
        draft.persist_noclobber(target).map(drop).map_err(Into::into)
    };
    finish().cannot("write", target).map(|()| omissions)
}

/// Describes what the operator has added to the home beyond its standard parts, such as another folder of plugins.
fn unknown_entries(home: &Path) -> Vec<String> {
    const OWN: [&str; 5] = ["run", "audit", "environments", "cluster", "restoring"];
    let is_own = |name: &String| {
        FILES.iter().chain(&OWN).any(|part| part == name)
            || [STORE, ".", "before-restore-"].iter().any(|start| name.starts_with(start))
    };
    let names =
        home.read_dir().into_iter().flatten().flatten().map(|it| it.file_name().to_string_lossy().into());
    names.filter(|name| !is_own(name)).map(|name| format!("{name}, which is no part of a home")).collect()
}

fn add_label(archive: &mut Builder<impl Write>, scratch: &Path) -> io::Result<()> {
    let (made_at, gateway_version) = (timestamp(SystemTime::now()), env!("CARGO_PKG_VERSION").into());
    std::fs::write(
        scratch.join(LABEL),
        json!(Label { format: FORMAT, made_at, gateway_version }).to_string(),
    )?;
    archive.append_path_with_name(scratch.join(LABEL), LABEL)
}

/// The part itself may be a symlink, which is followed. Symlinks within it may be a plugin's, so they are archived
/// as links.
fn add_part(
    archive: &mut Builder<impl Write>,
    home: &Path,
    part: &str,
    scratch: &Path,
) -> Result<Vec<String>> {
    let Ok(root) = home.join(part).canonicalize() else { return Ok(Vec::new()) };
    let (mut omissions, mut holes) = (Vec::new(), 0);
    // A plugin or an agent must not be able to stop every backup.
    let (is_foreign, mut entries) =
        (["data", "workspace"].contains(&part), WalkDir::new(&root).sort_by_file_name().into_iter());
    while let Some(entry) = entries.next() {
        let path = entry.as_ref().map_or_else(|it| it.path().unwrap_or(&root), DirEntry::path).to_owned();
        let name = Path::new(part).iter().chain(path.strip_prefix(&root).unwrap_or(&path));
        let name = std::path::PathBuf::from_iter(name);
        if let Some((entry, flaw)) = entry
            .as_ref()
            .ok()
            .filter(|_| is_foreign)
            .and_then(|it| Some((it, flaw_of(it, &name, &mut holes)?)))
        {
            omissions.push(format!("{}, {flaw}", clip(&name.to_string_lossy(), 200)));
            if entry.file_type().is_dir() {
                entries.skip_current_dir();
            }
            continue;
        }
        match entry.map_err(io::Error::from).and_then(|entry| add(archive, &entry, &name, scratch)) {
            // It was deleted meanwhile.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) if error.kind() == ErrorKind::PermissionDenied && is_foreign => {
                omissions.push(format!("{}, which cannot be read", name.display()));
            }
            outcome => outcome.cannot("back up", &path)?,
        }
    }
    Ok(omissions)
}

/// Why an entry could not be restored, or would make the backup take for ever. `holes` adds up those of one
/// plugin's or agent's sparse files.
fn flaw_of(entry: &DirEntry, name: &Path, holes: &mut u64) -> Option<&'static str> {
    const MAX_PATH_BYTES: usize = 2048;
    const MAX_DEPTH: usize = 128;
    const MAX_HOLE_BYTES: u64 = 1 << 30;
    if name.as_os_str().len() > MAX_PATH_BYTES || entry.depth() > MAX_DEPTH {
        return Some("which is nested too deeply");
    }
    if entry.depth() == 1 {
        *holes = 0;
    }
    // A file system that compresses gives ordinary files fewer blocks too, but seldom so few.
    let file = entry.metadata().ok().filter(|it| it.len() > (it.blocks() * 512 * 16).max(1 << 20))?;
    let with_these = holes.saturating_add(file.len() - file.blocks() * 512);
    if with_these > MAX_HOLE_BYTES {
        return Some("a sparse file that takes its folder past 1 GiB of holes");
    }
    *holes = with_these;
    None
}

fn add(archive: &mut Builder<impl Write>, entry: &DirEntry, name: &Path, scratch: &Path) -> io::Result<()> {
    let mut header = Header::new_gnu();
    header.set_metadata(&entry.metadata()?);
    match entry.file_type() {
        kind if kind.is_dir() => archive.append_data(&mut header, name, io::empty()),
        kind if kind.is_symlink() => archive.append_link(&mut header, name, entry.path().read_link()?),
        kind if kind.is_file() => {
            let mut copy = stable_copy(entry.path(), scratch)?;
            header.set_size(copy.metadata()?.len());
            archive.append_data(&mut header, name, &mut copy)
        }
        _socket_or_pipe => Ok(()),
    }
}

/// Copies the file first, as a tar entry's size precedes its bytes, and a file in use may change size in between.
fn stable_copy(file: &Path, scratch: &Path) -> io::Result<File> {
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
    let mut copy = tempfile::tempfile_in(scratch)?;
    io::copy(&mut OpenOptions::new().read(true).custom_flags(flags).open(file)?, &mut copy)?;
    copy.rewind().map(|()| copy)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holes_add_up_within_one_plugins_folder() {
        let data = tempfile::tempdir().unwrap();
        for name in ["a/1", "a/2", "b/1"] {
            let path = data.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::File::create(path).unwrap().set_len(600 << 20).unwrap();
        }
        let (entries, mut holes) = (walkdir::WalkDir::new(data.path()).sort_by_file_name(), 0);
        let entries = entries.into_iter().map(Result::unwrap);
        let flawed = entries.filter(|entry| flaw_of(entry, entry.path(), &mut holes).is_some());
        assert_eq!(Vec::from_iter(flawed.map(DirEntry::into_path)), [data.path().join("a/2")]);
    }
}
