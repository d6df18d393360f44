//! The one connection that writes, with group commits.
//!
//! A [`Transaction`] is a savepoint within SQLite's own transaction, which is the group. Transactions run one at a time.
//! The first to end queues the group's commit, so all that were waiting by then share one flush of the disk. None
//! returns before that flush, and readers see none of them until then.

use std::{
    ops::ControlFlow,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use rusqlite::{Connection, ErrorCode};
use tokio::sync::{Mutex, OwnedMutexGuard, mpsc, oneshot};

use super::driver::{self, execute, off_thread};
use crate::{
    base::error::{Error, Result},
    store::sql::{Output, Row, Statement},
};

/// How long another process may hold the write lock before a transaction here fails.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
const BUSY_RETRY: Duration = Duration::from_millis(2);

#[derive(Clone)]
pub struct Writer {
    group: Arc<Mutex<Group>>,
    /// Other transactions queue here first, so that arriving messages wait behind one of them at most.
    others: Arc<Mutex<()>>,
    has_failed: Arc<AtomicBool>,
}

struct Group {
    /// `None` once it is closed.
    connection: Option<Connection>,
    /// The transactions that have ended, and wait for the commit.
    ended: Vec<oneshot::Sender<Result<()>>>,
    /// One queued commit serves whatever has ended by its turn. More would cut the queue into small groups.
    is_commit_queued: bool,
    has_failed: Arc<AtomicBool>,
}

pub struct Transaction {
    writer: Writer,
    /// `None` while another thread has it.
    savepoint: Option<Savepoint>,
    is_ahead: bool,
}

/// It is rolled back when dropped, unless it has been released.
struct Savepoint {
    group: OwnedMutexGuard<Group>,
    is_released: bool,
}

impl Writer {
    pub fn new(connection: Connection) -> Result<Self> {
        // SQLite would wait by sleeping, on the serving thread.
        connection.busy_timeout(Duration::ZERO)?;
        let has_failed = Arc::<AtomicBool>::default();
        let group = Group {
            connection: Some(connection),
            ended: Vec::new(),
            is_commit_queued: false,
            has_failed: has_failed.clone(),
        };
        Ok(Self { group: Arc::new(Mutex::new(group)), others: Arc::default(), has_failed })
    }

    pub async fn begin(&self) -> Result<Transaction> {
        self.begin_in(self.queue().await, "BEGIN IMMEDIATE").await
    }

    /// Its commit does not wait for the others either.
    pub async fn begin_ahead_of_others(&self) -> Result<Transaction> {
        let transaction = self.begin_in(self.group.clone().lock_owned().await, "BEGIN IMMEDIATE").await?;
        Ok(Transaction { is_ahead: true, ..transaction })
    }

    /// For a connection that only reads, and must see one state throughout.
    pub async fn begin_reading(&self) -> Result<Transaction> {
        self.begin_in(self.queue().await, "BEGIN").await
    }

    pub async fn run(&self, statement: Statement) -> Result<Output> {
        let mut transaction = self.begin().await?;
        let output = transaction.run(statement).await?;
        transaction.commit().await.map(|()| output)
    }

    /// Runs what no transaction may enclose, on another thread.
    pub async fn run_alone<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut group = self.queue().await;
        off_thread(move || {
            group.commit();
            let connection = group.connection()?;
            connection.busy_timeout(BUSY_TIMEOUT)?;
            let outcome = work(connection);
            connection.busy_timeout(Duration::ZERO)?;
            Ok(outcome?)
        })
        .await?
    }

    /// Switching a new file to WAL takes a lock that SQLite does not wait for, whatever its busy timeout.
    pub async fn configure(&self, pragmas: &'static str) -> Result<()> {
        let began = Instant::now();
        self.run_alone(move |connection| {
            loop {
                match connection.execute_batch(pragmas) {
                    Err(error) if should_retry(&error, began) => std::thread::sleep(BUSY_RETRY),
                    outcome => return outcome,
                }
            }
        })
        .await
    }

    /// Once a write has failed, as on a full disk, this fails until a write as large as `probe` works again.
    pub async fn check(&self, probe: Statement) -> Result<()> {
        if self.has_failed.load(Relaxed) {
            self.run(probe).await?;
            self.has_failed.store(false, Relaxed);
        }
        Ok(())
    }

    pub async fn close(&self) {
        let mut group = self.queue().await;
        _ = off_thread(move || {
            group.commit();
            group.connection = None;
        })
        .await;
    }

    async fn queue(&self) -> OwnedMutexGuard<Group> {
        let _first_in_line = self.others.lock().await;
        self.group.clone().lock_owned().await
    }

    async fn begin_in(&self, group: OwnedMutexGuard<Group>, begin: &str) -> Result<Transaction> {
        let (savepoint, began) = (Savepoint { group, is_released: false }, Instant::now());
        while savepoint.group.connection()?.is_autocommit() {
            let outcome = execute(savepoint.group.connection()?, begin);
            match outcome {
                Err(error) if should_retry(&error, began) => tokio::time::sleep(BUSY_RETRY).await,
                outcome => outcome.inspect_err(|_| self.has_failed.store(true, Relaxed))?,
            }
        }
        execute(savepoint.group.connection()?, "SAVEPOINT member")?;
        Ok(Transaction { writer: self.clone(), savepoint: Some(savepoint), is_ahead: false })
    }

    async fn commit_group(self) {
        let mut group = self.queue().await;
        group.is_commit_queued = false;
        if !group.ended.is_empty() {
            tokio::task::spawn_blocking(move || group.commit());
        }
    }
}

impl Transaction {
    pub async fn run(&mut self, statement: Statement) -> Result<Output> {
        if !statement.runs_inline() {
            return self.run_off_thread(move |connection| driver::run(connection, &statement)).await;
        }
        tokio::task::consume_budget().await;
        self.savepoint.as_mut().ok_or_else(abandoned)?.run(|connection| driver::run(connection, &statement))
    }

    pub async fn send_rows(&mut self, statement: Statement, rows: mpsc::Sender<Row>) -> Result<()> {
        let send = move |row| rows.blocking_send(row).map_or(ControlFlow::Break(()), ControlFlow::Continue);
        self.run_off_thread(move |connection| driver::for_each_row(connection, &statement, send)).await
    }

    pub async fn commit(self) -> Result<()> {
        let (mut savepoint, (ended, committed)) = (self.savepoint.ok_or_else(abandoned)?, oneshot::channel());
        savepoint.run(|connection| Ok(execute(connection, "RELEASE member")?))?;
        savepoint.is_released = true;
        savepoint.group.ended.push(ended);
        if self.is_ahead {
            tokio::task::spawn_blocking(move || savepoint.commit_group());
        } else if !savepoint.leave() {
            tokio::spawn(self.writer.commit_group());
        }
        committed.await.map_err(|_| super::closed())?
    }

    async fn run_off_thread<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut savepoint = self.savepoint.take().ok_or_else(abandoned)?;
        let (outcome, savepoint) = off_thread(move || (savepoint.run(work), savepoint)).await?;
        self.savepoint = Some(savepoint);
        outcome
    }
}

impl Savepoint {
    /// Some errors, such as a full disk, make SQLite roll back the whole group.
    fn run<T>(&mut self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let connection =
            self.group.connection().ok().filter(|it| !it.is_autocommit()).ok_or_else(abandoned)?;
        let outcome = work(connection);
        if let (Err(error), true) = (&outcome, connection.is_autocommit()) {
            self.group.end(&Err(error.clone()));
        }
        outcome
    }

    /// Lets the next transaction begin, and returns whether a commit was queued already.
    fn leave(mut self) -> bool {
        std::mem::replace(&mut self.group.is_commit_queued, true)
    }

    fn commit_group(mut self) {
        self.group.commit();
    }
}

impl Drop for Savepoint {
    fn drop(&mut self) {
        let Some(connection) =
            self.group.connection.as_ref().filter(|it| !self.is_released && !it.is_autocommit())
        else {
            return;
        };
        // With nothing to commit, nobody else would free the write lock.
        let undo =
            if self.group.ended.is_empty() { "ROLLBACK" } else { "ROLLBACK TO member; RELEASE member" };
        if let Err(error) = connection.execute_batch(undo) {
            self.group.end(&Err(error.into()));
        }
    }
}

impl Group {
    fn connection(&self) -> Result<&Connection> {
        self.connection.as_ref().ok_or_else(super::closed)
    }

    fn commit(&mut self) {
        if !self.ended.is_empty() {
            self.end(&self.connection().and_then(|connection| Ok(execute(connection, "COMMIT")?)));
        }
    }

    fn end(&mut self, outcome: &Result<()>) {
        if let (Err(_), Some(connection)) = (outcome, &self.connection) {
            _ = execute(connection, "ROLLBACK");
        }
        if outcome.is_err() {
            self.has_failed.store(true, Relaxed);
        }
        self.ended.drain(..).for_each(|ended| _ = ended.send(outcome.clone()));
    }
}

fn should_retry(error: &rusqlite::Error, began: Instant) -> bool {
    error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && began.elapsed() < BUSY_TIMEOUT
}

fn abandoned() -> Error {
    driver::failure("the transaction has been rolled back")
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures_util::future::join_all;
    use tempfile::TempDir;

    use super::*;
    use crate::store::{Store, sql};

    #[tokio::test]
    async fn a_group_keeps_each_transaction_that_was_committed_and_nothing_of_the_others() {
        let folder = TempDir::new().unwrap();
        let store = Store::open(&folder.path().join("gateway.db")).await.unwrap();
        let stored = async || -> Vec<i64> {
            sql::query_scalar("SELECT length FROM clock_jumps ORDER BY length")
                .fetch_all(&store.readers())
                .await
                .unwrap()
        };
        let write = async |number: i64| {
            let (mut transaction, insert) =
                (store.begin().await.unwrap(), sql::query("INSERT INTO clock_jumps VALUES ($1, $1)"));
            if number % 2 == 0 { insert.inline() } else { insert }
                .bind(number)
                .execute(&mut transaction)
                .await
                .unwrap();
            assert!(!stored().await.contains(&number));
            match number % 3 {
                0 => drop(transaction),
                1 => assert!(
                    sql::query("INSERT INTO migrations VALUES (1)").execute(&mut transaction).await.is_err()
                ),
                _ => {
                    transaction.commit().await.unwrap();
                    assert!(stored().await.contains(&number));
                }
            }
        };
        join_all((0..30).map(write)).await;
        assert_eq!(stored().await, Vec::from_iter((2..30).step_by(3)));
        // No write lock is left behind.
        Store::open(&folder.path().join("gateway.db")).await.unwrap();
    }

    #[tokio::test]
    async fn a_new_store_waits_for_another_process_that_is_creating_it() {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("gateway.db");
        let other = Connection::open(&path).unwrap();
        other.execute_batch("BEGIN IMMEDIATE").unwrap();
        let mut opening = Box::pin(Store::open(&path));
        assert!(tokio::time::timeout(BUSY_RETRY * 50, &mut opening).await.is_err());
        drop(other);
        let mode = sql::query_scalar("PRAGMA journal_mode");
        let mode: String = mode.fetch_one(&opening.await.unwrap().readers()).await.unwrap();
        assert_eq!(mode, "wal");
    }

    #[tokio::test]
    async fn groups_stay_large_after_commits_that_went_ahead() {
        const WRITERS: usize = 50;
        const ROUNDS: usize = 40;
        let (writer, groups) = (Writer::new(Connection::open_in_memory().unwrap()).unwrap(), Cell::new(0));
        let write = async |_| {
            for round in 0..ROUNDS {
                let transaction = writer.begin().await.unwrap();
                let is_first = transaction.savepoint.as_ref().unwrap().group.ended.is_empty();
                groups.update(|count| count + usize::from(is_first && round >= ROUNDS / 2));
                transaction.commit().await.unwrap();
            }
        };
        let arrive = async {
            for _ in 0..WRITERS {
                writer.begin_ahead_of_others().await.unwrap().commit().await.unwrap();
            }
        };
        tokio::join!(join_all((0..WRITERS).map(write)), arrive);
        assert!(groups.get() <= 2 * ROUNDS, "{} groups", groups.get());
    }
}
