use std::sync::{Arc, OnceLock, Weak};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{Change, Config, Editor, Home, Part, Sharing, changes, own_keys, read, write_atomically};
use crate::error::{Error, Result};

/// The config in force: the last good reading of `gateway.toml`.
pub struct Settings {
    home: Home,
    current: ArcSwap<Config>,
    /// The text behind `current`. Its lock makes readings take turns.
    text: Mutex<String>,
    changed: watch::Sender<()>,
    on_change: OnceLock<Box<dyn Fn(Change) + Send + Sync>>,
    pub(super) sharing: OnceLock<Weak<dyn Sharing>>,
}

impl Settings {
    pub fn load(home: Home) -> Result<Self> {
        let text = read::text_of(&home.config())?;
        let current = ArcSwap::from_pointee(read::parse(&home.config(), &text)?);
        Ok(Self {
            home,
            current,
            text: Mutex::new(text),
            changed: watch::Sender::default(),
            on_change: OnceLock::new(),
            sharing: OnceLock::new(),
        })
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn get(&self) -> Arc<Config> {
        self.current.load_full()
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Has `listener` told of each key that changes from now on.
    pub fn on_change(&self, listener: impl Fn(Change) + Send + Sync + 'static) {
        _ = self.on_change.set(Box::new(listener));
    }

    /// A part of the config in force, with its `${VARIABLE}` references as they are written.
    pub fn written(&self, path: &[&str]) -> Option<toml_edit::Item> {
        Editor::new(&self.text.lock()).ok()?.get(path).cloned()
    }

    /// The text behind the config in force.
    pub fn text(&self) -> String {
        self.text.lock().clone()
    }

    /// Whether the file has just lost all its text, as it does for a moment while some editors save.
    pub fn is_emptied(&self) -> bool {
        !self.text.lock().is_empty() && read::text_of(&self.home.config()).is_ok_and(|text| text.is_empty())
    }

    /// Reads the file again, and returns whether it changed. On an error the last good config stays.
    pub fn reload(&self) -> Result<bool> {
        let mut known = self.text.lock();
        let text = read::text_of(&self.home.config())?;
        if text == *known {
            return Ok(false);
        }
        self.current.store(Arc::new(read::parse(&self.home.config(), &text)?));
        if let Some(listener) = self.on_change.get() {
            changes::between(&known, &text).into_iter().for_each(listener);
        }
        *known = text;
        self.changed.send_replace(());
        tracing::info!("the config was reloaded");
        Ok(true)
    }

    /// Puts another node's config in force, with this one's own keys. That node has told of its changes.
    pub fn adopt(&self, shared: &str) -> Result<()> {
        let (mut known, file) = (self.text.lock(), self.home.config());
        let text = own_keys::with_own_keys(shared, &known)?;
        read::parse_unsaved(&text).map_err(|error| error.within("the shared config does not load"))?;
        let config = read::parse(&file, &text)?;
        write_atomically(&file, &text)?;
        self.current.store(Arc::new(config));
        *known = text;
        self.changed.send_replace(());
        tracing::info!("the config was taken from the store");
        Ok(())
    }

    /// As [`Settings::reload`], but leaves an emptied file for the watcher, which can wait and see.
    pub fn refresh(&self) -> Result<bool> {
        if self.is_emptied() { Ok(false) } else { self.reload() }
    }

    /// Applies `change` to the file and puts it in force. A change that would not load is not written.
    pub async fn edit<T>(&self, change: impl FnOnce(&mut Editor) -> Result<T>) -> Result<T> {
        self.change(Part::Config, async { self.rewrite(change) }).await
    }

    /// The config that `change` would make.
    pub fn preview(&self, change: impl FnOnce(&mut Editor) -> Result<()>) -> Result<Config> {
        let mut editor = Editor::new(&self.text())?;
        change(&mut editor)?;
        read::parse_unsaved(&editor.finish())
    }

    fn rewrite<T>(&self, change: impl FnOnce(&mut Editor) -> Result<T>) -> Result<T> {
        let file = self.home.config();
        let before = read::text_of(&file)?;
        read::parse(&file, &before)
            .map_err(|error| Error { field: None, ..error.within("mend the config first") })?;
        let mut editor = Editor::new(&before)?;
        let outcome = change(&mut editor)?;
        let after = editor.finish();
        if after != before {
            read::parse(&file, &after)
                .map_err(|error| error.within("nothing was changed, as it would break"))?;
            write_atomically(&file, &after)?;
        }
        self.reload()?;
        Ok(outcome)
    }
}
