//! A term is one unbroken period of a node's membership. When it lapses, its connections can no longer be used.

use std::{
    collections::BTreeSet,
    future::poll_fn,
    pin::pin,
    task::Poll,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use sqlx::{Connection, PgConnection, PgPool, postgres::PgPoolOptions};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::base::error::{Error, ErrorKind, Result};

/// How long a term lasts after it was last renewed, by the database's clock.
pub const TERM_LENGTH: Duration = Duration::from_secs(10);
/// How long the node itself treats its term as live. The margin lets it stop listening before another node starts.
const LOCAL_TERM_LENGTH: Duration = Duration::from_secs(8);
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(5);
/// A connection that has been idle this long is pinged before use, as the server may have restarted.
const PING_AFTER_IDLE: Duration = Duration::from_millis(500);

/// A paused node must not hold rows locked for long, and what is acknowledged must be on the disk. No statement
/// gains by being compiled.
pub const SETTINGS: &str =
    "SET idle_in_transaction_session_timeout = '5s'; SET client_min_messages = warning; SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

/// Each connection holds its term's advisory lock in shared mode. Getting it exclusively proves that none is left.
const LOCK_TERM: &str = "SELECT 1 FROM pg_advisory_lock_shared('nodes'::regclass::oid::int, $1)";
const IS_LIVE: &str = "SELECT 1 FROM nodes WHERE id = $1 AND expires_at > now()";

pub struct Term {
    pub id: i32,
    pub pool: PgPool,
    pub tickets: Mutex<Tickets>,
    deadline: Mutex<Instant>,
    ended: CancellationToken,
    work: TaskTracker,
}

/// The tickets of the leases that the node holds or is requesting. A ticket numbers one request for a lease.
#[derive(Default, Clone)]
pub struct Tickets {
    pub last: i64,
    pub held: BTreeSet<i64>,
}

impl Term {
    /// `asked_at` is taken before the database is asked for the term, so this node's deadline is earlier than the
    /// database's.
    pub fn new(id: i32, asked_at: Instant, url: &str, connections: u32) -> Result<Self> {
        let options = PgPoolOptions::new()
            .max_connections(connections)
            .acquire_timeout(ACQUIRE_TIMEOUT)
            .test_before_acquire(false)
            .after_connect(move |connection, _| Box::pin(register_connection(connection, id)))
            .before_acquire(|connection, metadata| {
                Box::pin(
                    async move { Ok(metadata.idle_for < PING_AFTER_IDLE || connection.ping().await.is_ok()) },
                )
            });
        Ok(Self {
            id,
            pool: options.connect_lazy(url)?,
            tickets: Mutex::default(),
            deadline: Mutex::new(asked_at + LOCAL_TERM_LENGTH),
            ended: CancellationToken::new(),
            work: TaskTracker::new(),
        })
    }

    pub fn deadline(&self) -> Instant {
        *self.deadline.lock()
    }

    pub fn is_live(&self) -> bool {
        Instant::now() < self.deadline() && !self.ended.is_cancelled()
    }

    /// A term that has lapsed stays so.
    pub fn renew(&self, asked_at: Instant) {
        if self.is_live() {
            *self.deadline.lock() = asked_at + LOCAL_TERM_LENGTH;
        }
    }

    /// Abandons `work` when the term lapses. The clock is read before each poll, as after a pause `work` may be
    /// woken ahead of the timer.
    pub async fn run<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let (_counted, mut work) = (self.work.token(), pin!(work));
        let checked = poll_fn(|context| match self.is_live() {
            true => work.as_mut().poll(context),
            false => Poll::Ready(Err(lapsed())),
        });
        self.ended.run_until_cancelled(checked).await.unwrap_or_else(|| Err(lapsed()))
    }

    /// Ends the term, and waits for its work to stop, so that none of it can use the next term's connections.
    pub async fn end(&self) {
        self.ended.cancel();
        self.work.close();
        // Closing may wait on a dead socket.
        let pool = self.pool.clone();
        tokio::spawn(async move { tokio::time::timeout(TERM_LENGTH, pool.close()).await });
        self.work.wait().await;
    }
}

async fn register_connection(connection: &mut PgConnection, id: i32) -> Result<(), sqlx::Error> {
    sqlx::raw_sql(SETTINGS).execute(&mut *connection).await?;
    sqlx::query(LOCK_TERM).bind(id).execute(&mut *connection).await?;
    sqlx::query(IS_LIVE).bind(id).fetch_one(connection).await.map(drop)
}

pub fn lapsed() -> Error {
    Error::new(ErrorKind::StoreUnavailable, "this node has lost touch with the database; try again")
}
