//! Keeps the config and the plugins in step with the disk.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use notify::{Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::Host;

/// A save is many events; this much quiet means that it is over.
const QUIET: Duration = Duration::from_millis(60);
const LONGEST_BURST: Duration = Duration::from_secs(2);
/// Some file systems send no events, and neither does a folder that does not exist yet.
const RESCAN: Duration = Duration::from_secs(5);
/// How long an emptied config must stay empty to be believed.
const EMPTY_CONFIG_WAIT: Duration = Duration::from_secs(1);

impl Host {
    /// Never returns.
    pub async fn follow_disk(&self) {
        let settings = &self.services.settings;
        let changed = Arc::new(Notify::new());
        let mut watches = Watches::new(settings.home().root(), changed.clone());
        let mut config_error = None;
        loop {
            // A place that is watched only from now on may have changed just before.
            if !watches.cover(self.places().await) && timeout(RESCAN, changed.notified()).await.is_ok() {
                let began = Instant::now();
                while began.elapsed() < LONGEST_BURST && timeout(QUIET, changed.notified()).await.is_ok() {}
            }
            if settings.is_emptied() {
                sleep(EMPTY_CONFIG_WAIT).await;
            }
            let error = settings.reload().err();
            if let Some(error) = error.as_ref().filter(|_| error != config_error) {
                tracing::error!("the last good config stays in force: {error}");
            }
            config_error = error;
            self.sync().await;
        }
    }
}

struct Watches {
    watcher: Option<RecommendedWatcher>,
    home: PathBuf,
    watched: BTreeSet<PathBuf>,
}

impl Watches {
    fn new(home: &Path, changed: Arc<Notify>) -> Self {
        let root = home.to_owned();
        // The store is in the home too, and is written all the time.
        let matters = move |path: &PathBuf| {
            path.parent() != Some(&root) || path.ends_with("gateway.toml") || path.ends_with("plugins")
        };
        let on_event = move |event: notify::Result<Event>| {
            if !event.is_ok_and(|event| !event.need_rescan() && !event.paths.iter().any(&matters)) {
                changed.notify_one();
            }
        };
        let options =
            notify::Config::default().with_event_kinds(EventKindMask::CORE).with_follow_symlinks(false);
        let watcher = RecommendedWatcher::new(on_event, options)
            .and_then(|mut watcher| watcher.watch(home, RecursiveMode::NonRecursive).map(|()| watcher))
            .inspect_err(|error| tracing::warn!("changes will take up to {RESCAN:?} to be seen: {error}"));
        Self { watcher: watcher.ok(), home: home.to_owned(), watched: BTreeSet::new() }
    }

    /// Watches exactly these places, and returns whether any is new.
    fn cover(&mut self, mut places: Vec<PathBuf>) -> bool {
        let Some(watcher) = &mut self.watcher else { return false };
        places.sort();
        places.dedup_by(|inner, outer| inner.starts_with(outer));
        let wanted = BTreeSet::from_iter(places);
        // Editors replace a file when they save it, so it is its folder that is watched.
        let target = |place: &PathBuf| match place.parent() {
            Some(folder) if !place.is_dir() => (folder.to_owned(), RecursiveMode::NonRecursive),
            _ => (place.clone(), RecursiveMode::Recursive),
        };
        for place in self.watched.difference(&wanted).filter(|place| **place != self.home) {
            _ = watcher.unwatch(place);
        }
        let added: Vec<_> = wanted.difference(&self.watched).map(target).collect();
        for (path, mode) in &added {
            if let Err(error) = watcher.watch(path, *mode) {
                tracing::warn!(
                    "changes in {} will take up to {RESCAN:?} to be seen: {error}",
                    path.display()
                );
            }
        }
        self.watched = wanted;
        !added.is_empty()
    }
}
