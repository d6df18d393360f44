//! One way to write a query for both kinds of database. Parameters are `$1`, `$2` and so on.
//!
//! Start with [`Query`], below. `value.rs` has what goes in and what comes out.

mod value;

use std::{borrow::Cow, ops::Range};

pub use self::value::{FromRow, FromValue, Row, Value};
use crate::base::error::{Error, Result};

/// Writing more than this takes long enough to be worth another thread.
const MAX_INLINE_BYTES: usize = 64 << 10;

pub trait Executor {
    fn run(self, statement: Statement) -> impl Future<Output = Result<Output>> + Send;
}

/// A statement, and how to read each row that it returns.
pub struct Query<T> {
    statement: Statement,
    read: fn(Row) -> Result<T>,
}

#[derive(Default)]
pub struct Statement {
    pub sql: Cow<'static, str>,
    pub values: Vec<Value>,
    /// Several statements, with no parameters. Only PostgreSQL returns their rows.
    pub is_script: bool,
    /// PostgreSQL plans it for these very values.
    pub is_planned_afresh: bool,
    /// The rows end before the one that would take their size past this.
    max_bytes: Option<usize>,
    is_inline: bool,
}

#[derive(Default)]
pub struct Output {
    pub rows: Vec<Row>,
    pub changed: u64,
}

pub fn query(sql: impl Into<Cow<'static, str>>) -> Query<Row> {
    Query::new(sql, Ok)
}

pub fn query_as<T: FromRow>(sql: impl Into<Cow<'static, str>>) -> Query<T> {
    Query::new(sql, T::from_row)
}

pub fn query_scalar<T: FromValue>(sql: impl Into<Cow<'static, str>>) -> Query<T> {
    Query::new(sql, |mut row| row.take())
}

pub fn script(sql: &'static str) -> Query<Row> {
    query(sql).into_script()
}

pub fn script_as<T: FromRow>(sql: &'static str) -> Query<T> {
    query_as(sql).into_script()
}

/// A list such as `$2, $3`, for the values at these positions from zero.
pub fn parameters(positions: Range<usize>) -> String {
    Vec::from_iter(positions.map(|position| format!("${}", position + 1))).join(", ")
}

impl<T> Query<T> {
    fn new(sql: impl Into<Cow<'static, str>>, read: fn(Row) -> Result<T>) -> Self {
        Self { statement: Statement { sql: sql.into(), ..Statement::default() }, read }
    }

    fn into_script(mut self) -> Self {
        self.statement.is_script = true;
        self
    }

    pub fn bind(mut self, value: impl Into<Value>) -> Self {
        self.statement.values.push(value.into());
        self
    }

    pub fn bind_all(mut self, values: Vec<Value>) -> Self {
        self.statement.values.extend(values);
        self
    }

    /// Lets SQLite run it on the calling thread, which costs less than the way to another. Only for a statement that
    /// touches a few rows, found by an index.
    pub fn inline(mut self) -> Self {
        self.statement.is_inline = true;
        self
    }

    pub fn up_to_bytes(mut self, max_bytes: usize) -> Self {
        self.statement.max_bytes = Some(max_bytes);
        self
    }

    pub fn planned_afresh(mut self) -> Self {
        self.statement.is_planned_afresh = true;
        self
    }

    /// Returns how many rows it has changed.
    pub async fn execute(self, on: impl Executor) -> Result<u64> {
        Ok(on.run(self.statement).await?.changed)
    }

    pub async fn fetch_all(self, on: impl Executor) -> Result<Vec<T>> {
        on.run(self.statement).await?.rows.into_iter().map(self.read).collect()
    }

    pub async fn fetch_optional(self, on: impl Executor) -> Result<Option<T>> {
        on.run(self.statement).await?.rows.into_iter().next().map(self.read).transpose()
    }

    pub async fn fetch_one(self, on: impl Executor) -> Result<T> {
        self.fetch_optional(on)
            .await?
            .ok_or_else(|| Error::internal("the store lacks a row that it must have"))
    }
}

impl Statement {
    /// Says of each next row whether it is still wanted.
    pub fn row_filter(&self) -> impl FnMut(&Row) -> bool + use<> {
        let (max_bytes, mut bytes) = (self.max_bytes, 0);
        move |row| {
            max_bytes.is_none_or(|max_bytes| {
                bytes += row.size();
                bytes <= max_bytes
            })
        }
    }

    pub fn runs_inline(&self) -> bool {
        self.is_inline && self.values.iter().map(Value::size).sum::<usize>() <= MAX_INLINE_BYTES
    }
}

impl<T> From<Query<T>> for Statement {
    fn from(query: Query<T>) -> Self {
        query.statement
    }
}
