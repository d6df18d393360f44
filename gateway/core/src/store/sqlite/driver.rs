//! Opens connections and runs the store's statements through rusqlite. Everything here blocks.

use std::{ops::ControlFlow, path::Path};

use rusqlite::{
    Connection, OpenFlags,
    config::DbConfig,
    types::{ToSqlOutput, ValueRef},
};

use crate::{
    base::error::{Error, ErrorKind, Result},
    store::sql::{Output, Row, Statement, Value},
};

/// More than the store has statements in constant use.
const CACHED_STATEMENTS: usize = 96;

pub fn connect(path: &Path) -> Result<Connection> {
    let connection = Connection::open_with_flags(
        path,
        OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    // Otherwise SQLite compiles a statement again whenever a `LIMIT` or a partial index meets a newly bound value.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    Ok(connection)
}

/// SQLite allocates with the C library. Once glibc has freed one attachment, it keeps that much in every thread's arena,
/// unless it is given a fixed threshold.
#[allow(unsafe_code)]
pub fn return_large_blocks() {
    // SAFETY: it takes two integers, and may be called at any time.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10);
    }
}

pub fn run(connection: &Connection, statement: &Statement) -> Result<Output> {
    let mut rows = Vec::new();
    if statement.is_script {
        connection.execute_batch(&statement.sql)?;
    } else {
        let mut is_wanted = statement.row_filter();
        for_each_row(connection, statement, |row| {
            if !is_wanted(&row) {
                return ControlFlow::Break(());
            }
            rows.push(row);
            ControlFlow::Continue(())
        })?;
    }
    Ok(Output { rows, changed: connection.changes() })
}

/// For a statement with no parameters and no rows.
pub fn execute(connection: &Connection, sql: &str) -> rusqlite::Result<()> {
    connection.prepare_cached(sql)?.raw_execute().map(drop)
}

pub fn for_each_row(
    connection: &Connection,
    Statement { sql, values, .. }: &Statement,
    mut take: impl FnMut(Row) -> ControlFlow<()>,
) -> Result<()> {
    let mut statement = connection.prepare_cached(sql)?;
    for index in 1..=statement.parameter_count() {
        // To SQLite `$2` is a name, whose index depends on where it first appears.
        let number = statement.parameter_name(index).and_then(|name| name[1..].parse::<usize>().ok());
        let value = number.and_then(|number| values.get(number - 1)).expect("every parameter is bound");
        statement.raw_bind_parameter(index, ToSqlOutput::Borrowed(to_sqlite(value)))?;
    }
    let width = statement.column_count();
    let mut rows = statement.raw_query();
    while let Some(row) = rows.next()? {
        if take(Row::new((0..width).map(|index| from_sqlite(row.get_ref_unwrap(index))).collect())).is_break()
        {
            break;
        }
    }
    Ok(())
}

pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)
}

pub fn failure(reason: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::StoreUnavailable, format!("the store failed: {reason}"))
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        failure(error)
    }
}

fn to_sqlite(value: &Value) -> ValueRef<'_> {
    match value {
        Value::Integer(number) => number.map_or(ValueRef::Null, ValueRef::Integer),
        Value::Text(text) => text.as_deref().map_or(ValueRef::Null, Into::into),
        Value::Blob(bytes) => ValueRef::Blob(bytes),
    }
}

fn from_sqlite(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::NULL,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => Value::Blob(number.to_string().into()),
        ValueRef::Text(bytes) => str::from_utf8(bytes).map_or_else(|_| bytes.into(), Into::into),
        ValueRef::Blob(bytes) => bytes.into(),
    }
}
