//! Runs one worker task for each queue with waiting messages, which keeps a conversation in order. Across nodes, a
//! lease on each attempt keeps the order.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    time::Duration,
};

use parking_lot::Mutex;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::places::{Place, Places};
use crate::store::{Conversation, Mailbox};

pub struct Workers {
    /// False in a command that runs with no server. That only stores messages, and the server answers and delivers
    /// them.
    is_open: AtomicBool,
    active: Mutex<HashMap<Key, Worker>>,
    pub turns: Places,
    pub deliveries: Places,
    /// For commands such as /stop, which must not wait for the turns or deliveries that hang.
    pub commands: Places,
    pub tasks: TaskTracker,
    pub draining: CancellationToken,
}

pub type Key = (Mailbox, Conversation);

#[derive(Clone, Default)]
pub struct Worker {
    /// A message was stored since the worker last read its queue.
    has_new_work: bool,
    pub interrupt: CancellationToken,
    /// Ends the worker's wait early, without cancelling an attempt.
    pub nudge: CancellationToken,
}

/// What a worker does after checking its queue.
pub enum Next {
    Again,
    Wait(Duration),
    Idle,
}

impl Workers {
    pub fn new(concurrency: usize) -> Self {
        Self {
            is_open: AtomicBool::new(false),
            active: Mutex::default(),
            turns: Places::new(concurrency),
            deliveries: Places::new(concurrency),
            commands: Places::new(concurrency),
            tasks: TaskTracker::new(),
            draining: CancellationToken::new(),
        }
    }

    pub fn open(&self) {
        self.is_open.store(true, SeqCst);
    }

    pub fn is_open(&self) -> bool {
        self.is_open.load(SeqCst)
    }

    /// Tells the queue's worker of a new message, or starts one.
    pub fn wake<Work: Future<Output = ()> + Send + 'static>(&self, key: Key, work: impl FnOnce(Key) -> Work) {
        match self.active.lock().entry(key) {
            _ if !self.is_open() => {}
            Entry::Occupied(worker) => worker.into_mut().has_new_work = true,
            Entry::Vacant(entry) => {
                self.tasks.spawn(work(entry.key().clone()));
                entry.insert(Worker::default());
            }
        }
    }

    /// `None` for a turn once the gateway is stopping. Replies still go out then.
    pub async fn place_for<'a>(
        &'a self,
        (mailbox, chat): &'a Key,
        connections: impl Fn() -> usize,
    ) -> Option<Place<'a>> {
        match mailbox {
            Mailbox::Inbox => {
                self.draining.run_until_cancelled(self.turns.take(&chat.connection, connections)).await
            }
            Mailbox::Urgent => Some(self.commands.take(&chat.connection, connections).await),
            Mailbox::Outbox => Some(self.deliveries.take(&chat.connection, connections).await),
        }
    }

    pub fn interrupt(&self, mailboxes: &[Mailbox], conversation: &Conversation) {
        let active = self.active.lock();
        let workers = mailboxes.iter().filter_map(|&mailbox| active.get(&(mailbox, conversation.clone())));
        workers.for_each(|worker| worker.interrupt.cancel());
    }

    /// Makes the conversation's inbox worker check its queue again, as a command may have dropped the message that
    /// it waits to retry.
    pub fn nudge(&self, conversation: &Conversation) {
        self.active
            .lock()
            .get(&(Mailbox::Inbox, conversation.clone()))
            .inspect(|worker| worker.nudge.cancel());
    }

    pub async fn drain(&self) {
        self.draining.cancel();

        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Resets the worker's state before it checks its queue.
    pub fn begin(&self, key: &Key) -> Worker {
        let worker = Worker::default();
        self.active.lock().insert(key.clone(), worker.clone());
        worker
    }

    /// Ends the worker, unless a message arrived while it was checking its queue.
    pub fn try_retire(&self, key: &Key) -> bool {
        let mut active = self.active.lock();
        !active.get(key).is_some_and(|worker| worker.has_new_work) && active.remove(key).is_some()
    }
}
