//! Shares the places for turns, or for deliveries, among the connections.
//!
//! Half of the places are reserved, in equal parts for each connection. The rest go to whoever asks first.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::base::tally::Tally;

pub struct Places {
    total: usize,
    users: Mutex<HashMap<String, User>>,
    freed: Notify,
    /// By connection, how often it has found no place that it may take.
    pub waits: Tally,
}

#[derive(Default)]
struct User {
    held: usize,
    /// Only the first in its line is woken when a place is freed.
    line: Arc<tokio::sync::Mutex<()>>,
}

/// It is freed when dropped.
pub struct Place<'a> {
    places: &'a Places,
    connection: &'a str,
}

impl Places {
    pub fn new(total: usize) -> Self {
        Self { total, users: Mutex::default(), freed: Notify::new(), waits: Tally::default() }
    }

    /// `connections` says how many there are.
    pub async fn take<'a>(&'a self, connection: &'a str, connections: impl Fn() -> usize) -> Place<'a> {
        let line = self.users.lock().entry(connection.into()).or_default().line.clone();
        let mut has_waited = line.try_lock().is_err();
        if has_waited {
            self.waits.add(connection);
        }
        let _first_in_line = line.lock().await;
        loop {
            let freed = self.freed.notified();
            if self.try_take(connection, connections().max(1)) {
                return Place { places: self, connection };
            }
            if !std::mem::replace(&mut has_waited, true) {
                self.waits.add(connection);
            }
            freed.await;
        }
    }

    fn try_take(&self, connection: &str, connections: usize) -> bool {
        let (mut users, part) = (self.users.lock(), (self.total / 2 / connections).max(1));
        let free = self.total - users.values().map(|user| user.held).sum::<usize>();
        let parts_in_use = users.values().map(|user| user.held.min(part)).sum::<usize>();
        let reserved = (part * connections).saturating_sub(parts_in_use).min(self.total / 2);
        let Some(user) = users.get_mut(connection) else { return false };
        let may_take = free > if user.held < part { 0 } else { reserved };
        user.held += usize::from(may_take);
        may_take
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.places.users.lock().get_mut(self.connection).into_iter().for_each(|user| user.held -= 1);
        self.places.freed.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn take_all<'a>(places: &'a Places, connection: &'a str, connections: usize) -> Vec<Place<'a>> {
        std::iter::from_fn(|| places.take(connection, || connections).now_or_never()).collect()
    }

    #[test]
    fn a_connection_keeps_its_part_however_many_others_hang() {
        for (total, expected) in
            [(256, &[256][..]), (256, &[192, 64]), (256, &[160, 32, 32, 32]), (2, &[1, 1]), (1, &[1, 0])]
        {
            let places = Places::new(total);
            let held = ["a", "b", "c", "d"][..expected.len()]
                .iter()
                .map(|name| take_all(&places, name, expected.len()));
            assert_eq!(Vec::from_iter(held.collect::<Vec<_>>().iter().map(Vec::len)), expected);
            assert_eq!(places.waits.counts()["a"], 1);
            assert_eq!(take_all(&places, "a", 1).len(), total);
        }
    }
}
