//! Bounds the attachments that each connection's turns hold in memory. Each has a share of its own, as its downloads
//! may hang.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::base::tally::Tally;

const SHARE_KIB: usize = 32 << 10;

#[derive(Default)]
pub struct AttachmentMemory {
    shares: Mutex<HashMap<String, Arc<Semaphore>>>,
    /// By connection, how often a file has had to wait.
    pub waits: Tally,
}

impl AttachmentMemory {
    /// Waits until the connection's share has room. A file that is larger than the share takes all of it.
    pub async fn take(&self, connection: &str, bytes: usize) -> OwnedSemaphorePermit {
        let new_share = || Semaphore::new(SHARE_KIB).into();
        let share = self.shares.lock().entry(connection.into()).or_insert_with(new_share).clone();
        if share.available_permits() < kib(bytes) {
            self.waits.add(connection);
        }
        share.acquire_many_owned(kib(bytes) as u32).await.expect("the semaphore is never closed")
    }
}

/// Gives back all but `bytes`.
pub fn shrink(memory: &mut OwnedSemaphorePermit, bytes: usize) {
    drop(memory.split(memory.num_permits().saturating_sub(kib(bytes))));
}

fn kib(bytes: usize) -> usize {
    bytes.div_ceil(1024).min(SHARE_KIB)
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_connection_that_has_used_its_share_waits_alone_and_is_counted() {
        let memory = AttachmentMemory::default();
        let mut held = memory.take("busy", 100 << 20).await;
        assert!(memory.take("busy", 1).now_or_never().is_none());
        assert!(memory.take("quiet", 32 << 20).now_or_never().is_some());
        shrink(&mut held, 1 << 20);
        assert!(memory.take("busy", 31 << 20).now_or_never().is_some());
        assert_eq!(memory.waits.counts(), [("busy".into(), 1)].into());
    }
}
