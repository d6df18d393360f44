//! Decides when old rows are pruned, and by which node.

use std::time::Duration;

use crate::{
    base::{config::Config, error::Result},
    store::{Retention, Store},
};

const INTERVAL: Duration = Duration::from_hours(1);

/// Returns how long to wait until the next call. Pruning reads whole tables, so a cluster does it once in each
/// interval, however many nodes it has and however often they start.
pub async fn prune_if_due(store: &Store, config: &Config) -> Result<Duration> {
    // Prune nothing on a blank config: the lost one may have kept data for longer than the defaults do.
    if config.is_blank() {
        return Ok(INTERVAL);
    }
    let Some(lease) = store.try_lease("pruning").await? else { return Ok(INTERVAL) };
    if store.is_shared()
        && let Some(wait) = store.time_since_pruning().await?.and_then(|since| INTERVAL.checked_sub(since))
    {
        return Ok(wait);
    }
    let limits = &config.limits.retention;
    let retention = Retention {
        messages: limits.keep_messages.0,
        sessions: limits.keep_sessions.0,
        audit: limits.keep_audit.0,
        attachments: limits.keep_attachments.0,
        usage: limits.keep_usage.0,
        history: limits.keep_history.get(),
    };
    lease.run(store.prune(&retention)).await.map(|()| INTERVAL)
}
