//! Leases: named locks that let only one node at a time do a piece of work.

use std::{sync::Arc, time::Duration};

use tokio::runtime::Handle;

use super::term::Term;
use crate::{
    base::error::Result,
    store::{Conversation, Mailbox, Store, sql},
};

const RETRY_DELAY: Duration = Duration::from_millis(50);

/// A node can always retake its own lease, so holders within one process must exclude each other.
const TAKE: &str = "INSERT INTO leases VALUES ($1, $2, $3)
    ON CONFLICT (name) DO UPDATE SET ticket = $3 WHERE leases.node = $2";

/// Takes the lease only if a message is waiting, and no other node has the lease `$8`.
const TAKE_QUEUE: &str = "INSERT INTO leases SELECT $1, $2, $3
    WHERE EXISTS (
        SELECT FROM mail
        WHERE mailbox = $4 AND is_urgent = $5 AND connection = $6 AND conversation = $7 AND state = 'pending'
    ) AND NOT EXISTS (SELECT FROM leases WHERE name = $8 AND node <> $2)
    ON CONFLICT (name) DO UPDATE SET ticket = $3 WHERE leases.node = $2";

/// A release waits for no flush: if a crash undoes it, a heartbeat frees the lease.
const RELEASE: &str = "DELETE FROM leases WHERE name = $1 AND node = $2 AND ticket = $3
    AND set_config('synchronous_commit', 'off', true) IS NOT NULL";

/// It must build a lease's name exactly as [`name_of`] does. A queue changes faster than its statistics, so the
/// planner is left only the scan whose cost follows the number of waiting messages.
pub const UNLEASED_QUEUES: &str = "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;
    SELECT * FROM (
        SELECT DISTINCT mailbox, is_urgent, connection, conversation FROM mail WHERE state = 'pending'
    ) AS waiting WHERE NOT EXISTS (
        SELECT FROM leases WHERE name = mailbox || '/' || is_urgent || '/' || connection || '/' || conversation
    )";

/// Released when dropped. A store that is not shared always grants the default, which is never lost.
#[derive(Default)]
pub struct Lease(Option<Held>);

struct Held {
    term: Arc<Term>,
    name: String,
    ticket: i64,
    is_granted: bool,
}

impl Lease {
    /// Abandons `work` if the lease is lost.
    pub async fn run<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        match &self.0 {
            Some(held) => held.term.run(work).await,
            None => work.await,
        }
    }
}

impl Store {
    /// `None` while another node has it.
    pub async fn try_lease(&self, name: &str) -> Result<Option<Lease>> {
        let Some(node) = self.node() else { return Ok(Some(Lease::default())) };
        Held::new(node.live_term()?, name.into()).acquire(TAKE, |take| take).await
    }

    /// Waits while another node has it.
    pub async fn lease(&self, name: &str) -> Result<Lease> {
        loop {
            match Box::pin(self.try_lease(name)).await? {
                Some(lease) => return Ok(lease),
                None => tokio::time::sleep(RETRY_DELAY).await,
            }
        }
    }

    /// `None` if the queue is empty, or another node has it. An urgent message concerns the running turn, so only
    /// the node that runs that turn gets its lease.
    pub async fn lease_queue(&self, mailbox: Mailbox, conversation: &Conversation) -> Result<Option<Lease>> {
        let Some(node) = self.node() else { return Ok(Some(Lease::default())) };
        let held = Held::new(node.live_term()?, name_of(mailbox, conversation));
        let leading = if mailbox == Mailbox::Urgent { Mailbox::Inbox } else { mailbox };
        let acquire = held.acquire(TAKE_QUEUE, |take| {
            let take = take.bind(mailbox.name()).bind(mailbox.urgency()).bind(&conversation.connection);
            take.bind(&conversation.id).bind(name_of(leading, conversation))
        });
        Box::pin(acquire).await
    }

    /// Whether another node is answering the conversation.
    pub async fn is_answered_elsewhere(&self, conversation: &Conversation) -> Result<bool> {
        self.is_leased_elsewhere(&name_of(Mailbox::Inbox, conversation)).await
    }

    pub async fn is_leased_elsewhere(&self, name: &str) -> Result<bool> {
        let Some(id) = self.node_id() else { return Ok(false) };
        let query = sql::query("SELECT 1 FROM leases WHERE name = $1 AND node <> $2").bind(name).bind(id);
        Ok(query.fetch_optional(&self.readers()).await?.is_some())
    }
}

type Query = sql::Query<sql::Row>;

impl Held {
    fn new(term: Arc<Term>, name: String) -> Self {
        let ticket = {
            let mut tickets = term.tickets.lock();
            let ticket = tickets.last + 1;
            tickets.last = ticket;
            tickets.held.insert(ticket);
            ticket
        };
        Self { term, name, ticket, is_granted: false }
    }

    /// If the answer is lost and the lease was granted, a heartbeat frees it.
    async fn acquire(
        mut self,
        take: &'static str,
        bind_rest: impl FnOnce(Query) -> Query,
    ) -> Result<Option<Lease>> {
        let take = bind_rest(sql::query(take).bind(&self.name).bind(self.term.id).bind(self.ticket));
        let taken =
            self.term.run(take.execute(&crate::store::Pool::Postgres(self.term.pool.clone()))).await?;
        self.is_granted = taken > 0;
        Ok(self.is_granted.then_some(Lease(Some(self))))
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.term.tickets.lock().held.remove(&self.ticket);
        if let (true, Ok(runtime)) = (self.is_granted, Handle::try_current()) {
            let release = sql::query(RELEASE).bind(&self.name).bind(self.term.id).bind(self.ticket);
            let pool = crate::store::Pool::Postgres(self.term.pool.clone());
            runtime.spawn(async move { release.execute(&pool).await });
        }
    }
}

fn name_of(mailbox: Mailbox, Conversation { connection, id }: &Conversation) -> String {
    format!("{}/{}/{connection}/{id}", mailbox.name(), mailbox.urgency())
}
