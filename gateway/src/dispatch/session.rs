//! The part of a session that every call in it shares. Its history belongs to the agent.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use arc_swap::ArcSwap;
use gateway_protocol::messages::{Classification, Replacement};
use tokio::sync::{Mutex, MutexGuard, OnceCell};

use super::{Running, redactions::Redactions};
use crate::{
    error::{Error, Result},
    store::Store,
};

const MAX_NAME_BYTES: usize = 1024;

/// Hands everyone who is using a session the same [`Session`].
pub struct Sessions {
    store: Store,
    open: Arc<Open>,
}

type Open = parking_lot::Mutex<HashMap<String, Weak<Session>>>;

pub struct Session {
    /// Unique in the store.
    pub key: String,
    /// As its owner knows it.
    pub name: String,
    store: Store,
    open: Arc<Open>,
    loaded: OnceCell<()>,
    taint: parking_lot::Mutex<Classification>,
    redactions: ArcSwap<Redactions>,
    turn: Mutex<()>,
    running: parking_lot::Mutex<Weak<Running>>,
    redacting: Mutex<()>,
}

impl Sessions {
    pub fn new(store: Store) -> Self {
        Self { store, open: Arc::default() }
    }

    /// A name belongs to its `owner`: a token, or the connections.
    pub async fn open(&self, owner: &str, name: &str) -> Result<Arc<Session>> {
        if name.is_empty() || name.len() > MAX_NAME_BYTES {
            return Err(Error::invalid(format!("a session's name takes 1 to {MAX_NAME_BYTES} bytes")));
        }
        let session = self.shared(format!("{owner}/{name}"), name);
        let load = || async {
            session.redactions.store(Arc::new(Redactions::new(self.store.replacements(&session.key).await?)));
            *session.taint.lock() = self.store.taint(&session.key).await?;
            Ok::<_, Error>(())
        };
        session.loaded.get_or_try_init(load).await?;
        Ok(session)
    }

    fn shared(&self, key: String, name: &str) -> Arc<Session> {
        let mut open = self.open.lock();
        open.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let session = Arc::new(Session {
                key: key.clone(),
                name: name.into(),
                store: self.store.clone(),
                open: self.open.clone(),
                loaded: OnceCell::new(),
                taint: parking_lot::Mutex::default(),
                redactions: ArcSwap::default(),
                turn: Mutex::default(),
                running: parking_lot::Mutex::default(),
                redacting: Mutex::default(),
            });
            open.insert(key, Arc::downgrade(&session));
            session
        })
    }
}

impl Session {
    /// A session has one turn at a time, in the order that they arrive.
    pub async fn take_turn(&self) -> MutexGuard<'_, ()> {
        self.turn.lock().await
    }

    pub fn running(&self) -> Option<Arc<Running>> {
        self.running.lock().upgrade()
    }

    pub fn set_running(&self, turn: Option<&Arc<Running>>) {
        *self.running.lock() = turn.map(Arc::downgrade).unwrap_or_default();
    }

    /// Forgets all that was said, and so becomes clean.
    pub async fn start_afresh(&self) -> Result<()> {
        self.store.delete_session(&self.key).await?;
        self.redactions.store(Arc::default());
        *self.taint.lock() = Classification::default();
        Ok(())
    }

    pub(super) fn taint(&self) -> Classification {
        *self.taint.lock()
    }

    /// Stores the level before any data of it can be.
    pub(super) async fn raise_taint(&self, level: Classification) -> Result<()> {
        self.store.raise_taint(&self.key, level).await?;
        let mut taint = self.taint.lock();
        *taint = level.max(*taint);
        Ok(())
    }

    pub(super) fn redactions(&self) -> Arc<Redactions> {
        self.redactions.load_full()
    }

    /// Hooks number their tokens from the map, so parallel tool results take turns at it.
    pub(super) async fn lock_redactions(&self) -> MutexGuard<'_, ()> {
        self.redacting.lock().await
    }

    /// Stores the replacements before any text that holds their tokens can be.
    pub(super) async fn add_replacements(&self, added: Vec<Replacement>) -> Result<()> {
        self.store.add_replacements(&self.key, &added).await?;
        let entries = [self.redactions().entries(), &added].concat();
        self.redactions.store(Arc::new(Redactions::new(entries)));
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let mut open = self.open.lock();
        if open.get(&self.key).is_some_and(|session| session.strong_count() == 0) {
            open.remove(&self.key);
        }
    }
}
