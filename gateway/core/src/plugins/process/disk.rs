//! Bounds the size of a plugin's data folder.

use std::{
    io::{self, ErrorKind},
    os::unix::fs::MetadataExt,
    path::PathBuf,
    time::{Duration, Instant},
};

use tokio::sync::Semaphore;
use walkdir::{DirEntry, WalkDir};

const SHORTEST_PAUSE: Duration = Duration::from_secs(3);
const START_PATIENCE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_mins(5);
/// Pauses this many times as long as measuring took, so that a large folder costs no more than a small one.
const PAUSE_FACTOR: u32 = 30;
/// An empty file takes no block, but an inode.
const LEAST_BYTES: u64 = 4096;

/// Plugins that started together are measured together, and would each take a thread.
static THREADS: Semaphore = Semaphore::const_new(2);

#[derive(Clone)]
pub struct DiskShare {
    pub folder: PathBuf,
    pub bytes: u64,
}

impl DiskShare {
    pub async fn is_exceeded(&self) -> bool {
        let Self { folder, bytes } = self.clone();
        let measure = move || {
            let mut total = 0_u64;
            WalkDir::new(folder).into_iter().map(size_of).any(|size| {
                total = total.saturating_add(size);
                total > bytes
            })
        };
        let _thread = THREADS.acquire().await;
        tokio::task::spawn_blocking(measure).await.unwrap_or(false)
    }

    /// A start does not wait long for a large folder, its own or another's, unless it `was_exceeded`.
    pub async fn forbids_start(&self, was_exceeded: bool) -> bool {
        let patience = if was_exceeded { Duration::MAX } else { START_PATIENCE };
        tokio::time::timeout(patience, self.is_exceeded()).await.unwrap_or(false)
    }

    pub async fn until_exceeded(&self) {
        let mut pause = SHORTEST_PAUSE;
        loop {
            tokio::time::sleep(pause).await;
            let began = Instant::now();
            if self.is_exceeded().await {
                return;
            }
            pause = (began.elapsed() * PAUSE_FACTOR).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        }
    }
}

/// What cannot be measured counts as too large, or a plugin could hide any amount there.
fn size_of(entry: walkdir::Result<DirEntry>) -> u64 {
    match entry.and_then(|entry| entry.metadata()).map_err(|error| io::Error::from(error).kind()) {
        Ok(file) => (file.blocks() * 512).max(LEAST_BYTES),
        Err(ErrorKind::PermissionDenied | ErrorKind::InvalidFilename) => u64::MAX,
        Err(_) => 0,
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[tokio::test]
    async fn what_cannot_be_measured_counts_as_too_large() {
        let folder = tempfile::TempDir::new().unwrap();
        let share = DiskShare { folder: folder.path().into(), bytes: 1 << 30 };
        let [nest, outer] = ["nest", "outer"].map(|name| folder.path().join(name));
        fs::create_dir(&nest).unwrap();
        assert!(!share.is_exceeded().await);
        for _ in 0..20 {
            fs::create_dir(&outer).unwrap();
            fs::rename(&nest, outer.join("d".repeat(250))).unwrap();
            fs::rename(&outer, &nest).unwrap();
        }
        assert!(share.is_exceeded().await);
    }
}
