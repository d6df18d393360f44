//! An agent's files. Each carries the taint of whoever wrote it, and reading it counts as a tool of that level.

use std::{
    io,
    path::{Component, Path},
};

use bytes::Bytes;
use gateway_protocol::messages::Classification;
use rustix::io::Errno;
use uuid::Uuid;

use super::{beneath::Beneath, ledger::Ledger};
use crate::{
    dispatch::Caller,
    error::{Code, Error, Result},
    store::Store,
    text::clip,
};

/// As base64, that still fits in a frame.
const MAX_FILE_BYTES: usize = 8 << 20;
const RESULTS_FOLDER: &str = "tool-results";
const KEPT_RESULTS: usize = 64;

pub struct Workspace<'a> {
    store: &'a Store,
    caller: &'a Caller,
    agent: &'a str,
    root: &'a Path,
}

impl<'a> Workspace<'a> {
    pub fn of(caller: &'a Caller, store: &'a Store) -> Result<Self> {
        let (agent, root) = caller.agent.as_ref().zip(caller.workspace.as_ref()).ok_or_else(|| {
            Error::invalid("a workspace belongs to an agent, and this call has none; name an `agent`")
        })?;
        Ok(Self { store, caller, agent: &agent.name, root })
    }

    pub fn agent(&self) -> &'a str {
        self.agent
    }

    pub fn root(&self) -> &Path {
        self.root
    }

    pub async fn read(&self, path: &str) -> Result<Vec<u8>> {
        let names = self.names_in(path)?;
        let (_reading, held) = self.ledger().begin_reading().await?;
        let bytes = self.at(&names, |file| file.read(MAX_FILE_BYTES)).await?;
        let path = names.join("/");
        let level = self.store.file_level(self.agent, &path).await?.max(held);
        self.caller.receive(&format!("`{path}`"), level).await?;
        Ok(bytes)
    }

    pub async fn write(&self, path: &str, bytes: Bytes) -> Result<()> {
        let names = self.names_in(path)?;
        let writing = match self.caller.taint() {
            Classification::Public => None,
            taint => Some(self.ledger().begin_writing(&names.join("/"), taint).await?),
        };
        // The lock goes with the write, which is finished even if this call is dropped.
        self.at(&names, move |file| file.write(&bytes).map(|()| drop(writing))).await
    }

    /// Runs a command that may read and change any file. That counts as reading them all, and what it
    /// changes gets the caller's taint.
    pub async fn lend<T>(&self, command: impl Future<Output = Result<T>>) -> Result<T> {
        let admit = |highest| async move {
            self.caller.receive("a file in the workspace, which a command could read,", highest).await?;
            Ok(self.caller.taint())
        };
        let running = self.ledger().begin_command(admit).await?;
        let outcome = command.await;
        let met = self.ledger().end_command(running).await?;
        self.caller
            .receive("the command ran, but its result is withheld: a file written meanwhile", met)
            .await?;
        outcome
    }

    /// Sorted, with `/` after a folder's name. A file that the caller may not read is left out.
    pub async fn list(&self, path: &str) -> Result<Vec<String>> {
        let names = self.names_in(path)?;
        let (_reading, held) = self.ledger().begin_reading().await?;
        let entries = self.at(&names, |folder| folder.list()).await?;
        let (levels, mut listed) = (self.store.file_levels(self.agent).await?, Vec::new());
        let folder: String = names.iter().flat_map(|name| [name, "/"]).collect();
        for entry in entries {
            let level = levels.get(&format!("{folder}{}", entry.name)).copied().unwrap_or_default().max(held);
            if self.caller.may_receive(level) {
                // A name is its writer's words too.
                self.caller.receive(&entry.name, level).await?;
                listed.push(if entry.is_folder { entry.name + "/" } else { entry.name });
            }
        }
        listed.sort();
        Ok(listed)
    }

    /// Saves a tool's long result among the latest few, and returns its path.
    pub async fn keep_result(&self, text: &str) -> Result<String> {
        let path = format!("{RESULTS_FOLDER}/{}.txt", Uuid::new_v4().simple());
        self.write(&path, Bytes::copy_from_slice(text.as_bytes())).await?;
        let mut kept = self.at(&[RESULTS_FOLDER.into()], |folder| folder.list()).await?;
        kept.sort_by_key(|entry| std::cmp::Reverse(entry.modified));
        for old in kept.into_iter().skip(KEPT_RESULTS) {
            let _alone = self.ledger().alone().await?;
            let names = [RESULTS_FOLDER.into(), old.name];
            if self.at(&names, |file| file.remove()).await.is_ok() {
                self.store.forget_files(self.agent, &[names.join("/")]).await?;
            }
        }
        Ok(path)
    }

    fn ledger(&self) -> Ledger<'a> {
        Ledger { store: self.store, agent: self.agent, root: self.root }
    }

    /// A path may be relative to the workspace, or absolute and inside it.
    fn names_in(&self, path: &str) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for part in Path::new(path).strip_prefix(self.root).unwrap_or(Path::new(path)).components() {
            match part {
                Component::Normal(name) => names.push(name.to_string_lossy().into_owned()),
                Component::CurDir => {}
                Component::ParentDir if names.pop().is_some() => {}
                _ => {
                    return Err(Error::invalid(format!(
                        "`{}` is outside the workspace; write a path relative to it",
                        clip(path, 200)
                    )));
                }
            }
        }
        Ok(names)
    }

    async fn at<T: Send + 'static>(
        &self,
        names: &[String],
        act: impl FnOnce(Beneath) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (root, owned) = (self.root.to_owned(), names.to_vec());
        let outcome = tokio::task::spawn_blocking(move || act(Beneath { root: &root, names: &owned })).await;
        outcome.map_err(Error::internal)?.map_err(|error| explain(&error, &clip(&names.join("/"), 200)))
    }
}

fn explain(error: &io::Error, path: &str) -> Error {
    match (error.kind(), Errno::from_io_error(error)) {
        (io::ErrorKind::NotFound, _) => Error::not_found(format!("there is no `{path}` in the workspace")),
        (io::ErrorKind::FileTooLarge, _) => Error::new(Code::TooLarge, format!("`{path}` is over 8 MiB")),
        (_, Some(Errno::LOOP | Errno::NOTDIR)) => Error::invalid(format!(
            "`{path}` leads through a file or a link, and links are not followed in the workspace"
        )),
        _ => Error::invalid(format!("`{path}` cannot be used: {error}")),
    }
}
