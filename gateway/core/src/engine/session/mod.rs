//! The part of a session that every call in it shares. Its history belongs to the agent.
//!
//! Where other nodes share the store, its taint and its redactions are read again by each request.
//!
//! Start with [`Session`], below.

mod active_turn;
mod redactions;
mod scope;

use std::{
    collections::HashMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use arc_swap::ArcSwap;
use gateway_protocol::messages::{Classification, Replacement};
use tokio::sync::{Mutex, MutexGuard};

pub use self::{
    active_turn::{ActiveTurn, InlineMessage, Receipt},
    redactions::{Redactions, without_placeholders},
    scope::SessionScope,
};
use crate::{
    base::error::{Error, Result},
    store::{ConversationId, Lease, Signal, Store},
};

const MAX_NAME_BYTES: usize = 1024;

/// Hands everyone who is using a session the same [`Session`].
pub struct Sessions {
    store: Store,
    open: Arc<OpenSessions>,
}

type OpenSessions = parking_lot::Mutex<HashMap<String, Weak<Session>>>;

pub struct Session {
    /// Unique in the store.
    pub key: String,
    /// The key without the owner's prefix.
    pub name: String,
    store: Store,
    open: Arc<OpenSessions>,
    refreshes_begun: AtomicU64,
    /// The number of the last refresh to finish. Its lock keeps a refresh from undoing a later write.
    last_refresh: Mutex<u64>,
    taint: parking_lot::Mutex<Classification>,
    redactions: ArcSwap<Redactions>,
    turn: Mutex<()>,
    active_turn: parking_lot::Mutex<Weak<ActiveTurn>>,
    redacting: Mutex<()>,
}

/// Lets only one turn, or one update of the redactions, run in a session at a time, across all nodes.
pub struct SessionLock<'a> {
    pub lease: Lease,
    _local: MutexGuard<'a, ()>,
}

impl Sessions {
    pub fn new(store: Store) -> Self {
        Self { store, open: Arc::default() }
    }

    /// Names are scoped to their `owner`: an access token, or the connections.
    pub async fn open(&self, owner: &str, name: &str) -> Result<Arc<Session>> {
        if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains('\0') {
            let rule = format!("a session's name takes 1 to {MAX_NAME_BYTES} bytes, and no NUL character");
            return Err(Error::invalid(rule));
        }
        let session = self.shared(format!("{owner}/{name}"), name);
        session.refresh().await.map(|()| session)
    }

    pub async fn of_conversation(&self, id: &ConversationId) -> Result<Arc<Session>> {
        let key = id.session_key();
        let (owner, name) = key.split_once('/').unwrap_or_default();
        self.open(owner, name).await
    }

    /// Resets every session of `owner` whose name begins with `prefix`.
    pub async fn reset_all_under(&self, owner: &str, prefix: &str) -> Result<()> {
        for key in self.store.sessions_under(&format!("{owner}/{prefix}")).await? {
            self.open(owner, &key[owner.len() + 1..]).await?.reset().await?;
        }
        Ok(())
    }

    /// Ends the turn that this node runs in the session, if it runs one.
    pub fn stop_turn_in(&self, key: &str) {
        let session = self.open.lock().get(key).and_then(Weak::upgrade);
        session.and_then(|session| session.active_turn()).inspect(|turn| turn.stop.cancel());
    }

    fn shared(&self, key: String, name: &str) -> Arc<Session> {
        let mut open = self.open.lock();
        open.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let session = Arc::new(Session {
                key: key.clone(),
                name: name.into(),
                store: self.store.clone(),
                open: self.open.clone(),
                refreshes_begun: AtomicU64::default(),
                last_refresh: Mutex::default(),
                taint: parking_lot::Mutex::default(),
                redactions: ArcSwap::default(),
                turn: Mutex::default(),
                active_turn: parking_lot::Mutex::default(),
                redacting: Mutex::default(),
            });
            open.insert(key, Arc::downgrade(&session));
            session
        })
    }
}

impl Session {
    /// Waits until no other turn runs in the session, in order of arrival. `is_leased` is for a channel's turn, which
    /// already holds a lease.
    pub async fn take_turn(&self, is_leased: bool) -> Result<SessionLock<'_>> {
        match is_leased {
            true => Ok(SessionLock { _local: self.turn.lock().await, lease: Lease::default() }),
            false => self.lock(&self.turn, "turn").await,
        }
    }

    /// Ends the turn under way, on whichever node. Returns whether there was one.
    pub async fn stop_turn(&self) -> Result<bool> {
        if self.active_turn().inspect(|turn| turn.stop.cancel()).is_some() {
            return Ok(true);
        }
        let is_elsewhere = self.store.is_leased_elsewhere(&self.lease_name("turn")).await?;
        if is_elsewhere {
            self.store.signal(Signal::Stop(self.key.clone())).await?;
        }
        Ok(is_elsewhere)
    }

    pub fn active_turn(&self) -> Option<Arc<ActiveTurn>> {
        self.active_turn.lock().upgrade()
    }

    pub fn set_active_turn(&self, turn: Option<&Arc<ActiveTurn>>) {
        *self.active_turn.lock() = turn.map(Arc::downgrade).unwrap_or_default();
    }

    /// Deletes the history and the redactions, and clears the taint.
    pub async fn reset(&self) -> Result<()> {
        let _in_order = self.last_refresh.lock().await;
        self.store.while_connected(self.store.delete_session(&self.key)).await?;
        self.forget();
        Ok(())
    }

    /// For a session that has been deleted from the store.
    pub fn forget(&self) {
        self.redactions.store(Arc::default());
        *self.taint.lock() = Classification::default();
    }

    pub fn taint(&self) -> Classification {
        *self.taint.lock()
    }

    /// Whether the stored taint is certainly at least `level`. With a shared store, another node may have reset it.
    pub fn has_stored(&self, level: Classification) -> bool {
        level == Classification::Public || (!self.store.is_shared() && level <= self.taint())
    }

    /// Stores the taint. This must come before any data of that level is stored.
    pub async fn raise_taint(&self, level: Classification) -> Result<()> {
        let _in_order = self.last_refresh.lock().await;
        self.store.while_connected(self.store.raise_taint(&self.key, level)).await?;
        let mut taint = self.taint.lock();
        *taint = level.max(*taint);
        Ok(())
    }

    pub fn redactions(&self) -> Arc<Redactions> {
        self.redactions.load_full()
    }

    /// Hooks number new placeholders from the map, so parallel tool results must use it one at a time.
    pub async fn lock_redactions(&self) -> Result<SessionLock<'_>> {
        self.lock(&self.redacting, "redactions").await
    }

    /// Stores the replacements. This must come before any text with their placeholders is stored.
    pub async fn add_replacements(&self, added: Vec<Replacement>) -> Result<()> {
        let _in_order = self.last_refresh.lock().await;
        self.store.add_replacements(&self.key, &added).await?;
        let entries = [self.redactions().entries(), &added].concat();
        self.redactions.store(Arc::new(Redactions::new(entries)));
        Ok(())
    }

    async fn lock<'a>(&self, local: &'a Mutex<()>, purpose: &str) -> Result<SessionLock<'a>> {
        let guard = SessionLock {
            _local: local.lock().await,
            lease: self.store.lease(&self.lease_name(purpose)).await?,
        };
        self.refresh().await.map(|()| guard)
    }

    fn lease_name(&self, purpose: &str) -> String {
        format!("{purpose}/{}", self.key)
    }

    /// Loads the taint and the redactions from the store. Any refresh that began after this call will do, so concurrent
    /// callers share one.
    async fn refresh(&self) -> Result<()> {
        let stale = if self.store.is_shared() { self.refreshes_begun.load(SeqCst) } else { 0 };
        let mut last_refresh = self.last_refresh.lock().await;
        if *last_refresh <= stale {
            let number = self.refreshes_begun.fetch_add(1, SeqCst) + 1;
            let (taint, replacements) =
                self.store.while_connected(self.store.taint_and_replacements(&self.key)).await?;
            if replacements != self.redactions().entries() {
                self.redactions.store(Arc::new(Redactions::new(replacements)));
            }
            (*self.taint.lock(), *last_refresh) = (taint, number);
        }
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
