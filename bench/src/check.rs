//! Compares views with their base by plain CQL.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Mutex, PoisonError},
};

use anyhow::Result;
use futures::TryStreamExt;
use scylla::value::Row;

use crate::db::Db;

/// A table and its partition key's columns.
pub type Table = (String, String);

/// How many rows are in a view and not in the base, or the other way round. Each view copies every row.
pub async fn wrong_rows(db: &Db, columns: &str, base: &Table, views: &[Table]) -> Result<usize> {
    wrong_rows_where(db, columns, base, views, |_| true).await
}

/// The same, among the rows that are wanted.
pub async fn wrong_rows_where(
    db: &Db,
    columns: &str,
    base: &Table,
    views: &[Table],
    is_wanted: impl Fn(&Row) -> bool + Sync,
) -> Result<usize> {
    let expected = rows_where(db, base, columns, &is_wanted).await?;
    let mut wrong = 0;
    for view in views {
        wrong += rows_where(db, view, columns, &is_wanted).await?.symmetric_difference(&expected).count();
    }
    Ok(wrong)
}

/// The same for an index on the bigint `key`. Each value takes a query, so up to 100 random ones are tried.
pub async fn wrong_in_index(db: &Db, columns: &str, (table, partition): &Table, key: &str) -> Result<usize> {
    let (columns, groups) = (format!("{key}, {columns}"), Mutex::new(BTreeMap::<_, BTreeSet<_>>::new()));
    let keep = |row: Row| {
        if let Some(value) = row.columns[0].as_ref().and_then(|value| value.as_bigint()) {
            groups.lock().unwrap_or_else(PoisonError::into_inner).entry(value).or_default().insert(format!("{row:?}"));
        }
    };
    db.scan(table, partition, &columns, keep).await?;
    let select = db.prepare(format!("SELECT {columns} FROM {table} WHERE {key} = ?")).await?;
    let mut wrong = 0;
    for (value, expected) in fastrand::choose_multiple(groups.into_inner().unwrap_or_else(PoisonError::into_inner), 100)
    {
        let found = db.session.execute_iter(select.clone(), (value,)).await?.rows_stream::<Row>()?;
        let found: BTreeSet<_> = found.map_ok(|row| format!("{row:?}")).try_collect().await?;
        wrong += found.symmetric_difference(&expected).count();
    }
    Ok(wrong)
}

/// The distinct values of these columns, without their names.
pub async fn rows(db: &Db, table: &Table, columns: &str) -> Result<BTreeSet<String>> {
    rows_where(db, table, columns, |_| true).await
}

/// The same, of the rows that are wanted.
async fn rows_where(
    db: &Db,
    (table, partition): &Table,
    columns: &str,
    is_wanted: impl Fn(&Row) -> bool + Sync,
) -> Result<BTreeSet<String>> {
    let rows = Mutex::new(BTreeSet::new());
    let keep = |row| {
        if is_wanted(&row) {
            rows.lock().unwrap_or_else(PoisonError::into_inner).insert(format!("{row:?}"));
        }
    };
    db.scan(table, partition, columns, keep).await?;
    Ok(rows.into_inner().unwrap_or_else(PoisonError::into_inner))
}
