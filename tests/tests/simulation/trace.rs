//! Requests and rows as a trace shows them.

use std::hash::{DefaultHasher, Hash, Hasher};

use viewkeep::{
    CqlType,
    internals::model::{Cell, Change, ColumnDef, Mutation, StoredRow, TableDef, Timestamp, Value, value},
};

use crate::cluster::EPOCH;

pub fn is_claims(table: &str) -> bool {
    table.starts_with("viewkeep_claims_")
}

pub fn is_ledger(table: &str) -> bool {
    table.starts_with("viewkeep_ledger_")
}

pub fn is_catalog(table: &TableDef) -> bool {
    table.name().starts_with("viewkeep_") && !is_claims(table.name())
}

pub fn mutation(mutation: &Mutation) -> String {
    let table = &mutation.table;
    let cells = |first: usize, cells: &[Cell]| {
        let cells = table.columns()[first..].iter().zip(cells).filter_map(|(column, cell)| match cell {
            Cell::Unset => None,
            Cell::Null => Some(format!("{}=null", column.name)),
            Cell::Value(value) => Some(format!("{}={}", column.name, cell_value(column, value))),
        });
        cells.collect::<Vec<_>>().join(" ")
    };
    let change = match &mutation.change {
        Change::Insert { cells: all, ttl: 0 } => cells(table.key_len(), all),
        Change::Update { cells: all, .. } if is_claims(table.name()) => cells(table.key_len(), all),
        Change::Insert { cells: all, ttl } => format!("{} for {ttl} s", cells(table.key_len(), all)),
        Change::Delete => "delete".into(),
        Change::Update { cells: all, ttl } => format!("set {} for {ttl} s", cells(table.key_len(), all)),
        Change::Parts { column, edit, ttl } => format!("{} {edit:?} for {ttl} s", table.columns()[*column].name),
        Change::Entry { key, value: Some(_), .. } => format!("claim {}", tag(key)),
        Change::Entry { key, value: None, .. } => format!("withdraw {}", tag(key)),
    };
    format!("{} @{} {change}", key(table, &mutation.key), time(mutation.timestamp))
}

pub fn row(table: &TableDef, row: &StoredRow) -> String {
    let cells = table.columns().iter().zip(&row.cells).skip(table.key_len());
    let mut words: Vec<_> = cells
        .filter_map(|(column, cell)| Some(format!("{}={}", column.name, cell_value(column, cell.as_ref()?))))
        .collect();
    words.extend(row.stamp.map(|stamp| format!("@{}", time(stamp))));
    words.extend(row.ttl.map(|ttl| format!("for {ttl} s")));
    format!("{} {}", key(table, &table.key_of(&row.cells)), words.join(" "))
}

pub fn key(table: &TableDef, key: &[Value]) -> String {
    let parts: Vec<_> = table.columns().iter().zip(key).map(|(column, part)| cell_value(column, part)).collect();
    format!("{}({})", table.name().trim_start_matches("viewkeep_"), parts.join(", "))
}

fn cell_value(column: &ColumnDef, cell: &Value) -> String {
    match &column.ty {
        CqlType::Uuid => {
            uuid::Uuid::from_slice(cell).map_or_else(|_| tag(cell), |id| format!("#{:x}", id.as_u128() as u32))
        }
        CqlType::Blob => tag(cell),
        CqlType::Map(_, held) if **held == CqlType::Blob => {
            let ids = value::entries(&column.ty, cell).unwrap_or_default();
            format!("[{}]", ids.iter().map(|(id, _)| tag(id)).collect::<Vec<_>>().join(" "))
        }
        ty => value::display(ty, cell),
    }
}

/// A short name by which opaque bytes can be followed through a trace.
fn tag(bytes: &[u8]) -> String {
    let mut hasher = DefaultHasher::new();
    bytes.hash(&mut hasher);
    format!("{:04x}", hasher.finish() as u16)
}

fn time(timestamp: Timestamp) -> String {
    format!("{:.6}", (timestamp - EPOCH) as f64 / 1e6)
}
