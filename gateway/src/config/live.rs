use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{Config, Editor, Home, read, write_atomically};
use crate::error::Result;

/// The config in force: the last good reading of `gateway.toml`.
pub struct Settings {
    home: Home,
    current: ArcSwap<Config>,
    /// The text behind `current`. Its lock makes readings take turns.
    text: Mutex<String>,
    changed: watch::Sender<()>,
}

impl Settings {
    pub fn load(home: Home) -> Result<Self> {
        let text = read::text_of(&home.config())?;
        let current = ArcSwap::from_pointee(read::parse(&home.config(), &text)?);
        Ok(Self { home, current, text: Mutex::new(text), changed: watch::Sender::default() })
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
        *known = text;
        self.changed.send_replace(());
        tracing::info!("the config was reloaded");
        Ok(true)
    }

    /// As [`Settings::reload`], but leaves an emptied file for the watcher, which can wait and see.
    pub fn refresh(&self) -> Result<bool> {
        if self.is_emptied() { Ok(false) } else { self.reload() }
    }

    /// Applies `change` to the file and puts it in force. A change that would not load is not written.
    pub fn edit<T>(&self, change: impl FnOnce(&mut Editor) -> Result<T>) -> Result<T> {
        let file = self.home.config();
        let _lock = self.home.lock("config")?;
        let before = read::text_of(&file)?;
        read::parse(&file, &before).map_err(|error| error.within("mend the config first"))?;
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
