//! Runs the store's statements through sqlx.

use futures_util::TryStreamExt;
use sqlx::{
    AssertSqlSafe, Either, PgConnection, PgExecutor, Postgres, Row as _, TypeInfo, ValueRef,
    postgres::{PgArguments, PgRow},
};
use tokio::sync::mpsc;

use crate::{
    base::error::Result,
    store::sql::{Output, Row, Statement, Value},
};

pub async fn run<'c, E: PgExecutor<'c>>(executor: E, statement: Statement) -> Result<Output> {
    let mut is_wanted = statement.row_filter();
    let mut results = match statement.is_script {
        true => executor.fetch_many(sqlx::raw_sql(AssertSqlSafe(statement.sql))),
        false => executor.fetch_many(query_of(statement)),
    };
    let mut output = Output::default();
    while let Some(result) = results.try_next().await? {
        match result {
            Either::Left(done) => output.changed += done.rows_affected(),
            Either::Right(row) => output.rows.extend(Some(row_of(&row)?).filter(&mut is_wanted)),
        }
    }
    Ok(output)
}

pub async fn send_rows(
    connection: &mut PgConnection,
    statement: Statement,
    to: mpsc::Sender<Row>,
) -> Result<()> {
    let mut rows = query_of(statement).fetch(connection);
    while let Some(row) = rows.try_next().await? {
        if to.send(row_of(&row)?).await.is_err() {
            break;
        }
    }
    Ok(())
}

fn query_of(statement: Statement) -> sqlx::query::Query<'static, Postgres, PgArguments> {
    let query = sqlx::query(AssertSqlSafe(statement.sql)).persistent(!statement.is_planned_afresh);
    statement.values.into_iter().fold(query, |query, value| match value {
        Value::Integer(number) => query.bind(number),
        Value::Text(text) => query.bind(text),
        Value::Blob(bytes) => query.bind(bytes),
    })
}

fn row_of(row: &PgRow) -> Result<Row> {
    let value_at = |index| {
        let raw = row.try_get_raw(index)?;
        Ok(match raw.type_info().name() {
            _ if raw.is_null() => Value::NULL,
            "INT8" => Value::Integer(row.try_get(index)?),
            "INT4" => row.try_get::<i32, _>(index)?.into(),
            "BYTEA" => Value::Blob(row.try_get(index)?),
            _ => Value::Text(row.try_get(index)?),
        })
    };
    (0..row.len()).map(value_at).collect::<Result<_>>().map(Row::new)
}
