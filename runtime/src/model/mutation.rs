//! Changes to rows, and their size as the server counts it.

use std::{collections::HashSet, sync::Arc};

use super::{ColumnDef, CqlType, Key, TableDef, Timestamp, Value};

// What Cassandra 5.0 counts for each piece of a batch, besides its values.
const PARTITION: usize = 29;
const ROW: usize = 21;
const EXPIRY: usize = 12;
const CELL: usize = 20;
const COLLECTION: usize = 12;
const LIST_PATH: usize = 16;
const FIELD_PATH: usize = 2;

/// What a write does to one column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cell {
    /// Leaves it as it is, at no cost.
    Unset,
    /// Clears it, with a tombstone.
    Null,
    /// Sets it.
    Value(Value),
}

/// One statement: a change to one row at one timestamp.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mutation {
    /// The table.
    pub table: Arc<TableDef>,
    /// The whole primary key; for a [`Change::Delete`] of a partition, the partition key.
    pub key: Key,
    /// The write time.
    pub timestamp: Timestamp,
    /// The change.
    pub change: Change,
}

/// A change to a row. A `ttl` is in seconds, and 0 is for ever, whatever the table's default.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the variants describe their fields")]
pub enum Change {
    /// `INSERT`: a row marker, and a cell for each regular column.
    Insert { cells: Vec<Cell>, ttl: u32 },
    /// `UPDATE`: a cell for each regular column, and no row marker.
    Update { cells: Vec<Cell>, ttl: u32 },
    /// `DELETE` of the row or the partition.
    Delete,
    /// `UPDATE` of some parts of the unfrozen column at position `column`, which leaves its other parts alone.
    Parts { column: usize, edit: Edit, ttl: u32 },
    /// `UPDATE` of one entry of the unfrozen map at position `column`. `None` removes the entry.
    Entry { column: usize, key: Value, value: Option<Value>, ttl: u32 },
}

/// A change to some parts of an unfrozen column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit {
    /// Adds the elements of this collection. A list gets them at its end.
    Add(Value),
    /// Takes the elements of this set out of a set, or those keys out of a map.
    Remove(Value),
    /// Sets or clears the field of a user type at this position.
    Field(usize, Option<Value>),
}

/// The size of a batch as Cassandra 5.0 counts it, which is once for each partition and row.
pub fn batch_size<'a>(mutations: impl IntoIterator<Item = &'a Mutation>) -> usize {
    let (mut partitions, mut rows) = (HashSet::new(), HashSet::new());
    let size = |mutation: &'a Mutation| {
        let (table, key) = (&mutation.table, &mutation.key[..]);
        let is_new_partition = partitions.insert((table.name(), &key[..table.partition_len()]));
        let row = if rows.insert((table.name(), key)) { mutation.row_size() } else { 0 };
        usize::from(is_new_partition) * PARTITION + row + mutation.change_size()
    };
    mutations.into_iter().map(size).sum()
}

fn value_size(column: &ColumnDef, value: &Value) -> usize {
    if !column.unfrozen {
        return CELL + value.len();
    }
    let elements = value.first_chunk().map_or(0, |count| u32::from_be_bytes(*count) as usize);
    let (count, path) = match &column.ty {
        CqlType::User(user) => (user.fields.len(), FIELD_PATH),
        CqlType::List(_) => (elements, LIST_PATH),
        _ => (elements, 0),
    };
    // The value holds a length of four bytes for each element, which is not counted.
    COLLECTION + value.len() + count * (CELL + path - 4)
}

impl Change {
    /// The seconds that what it writes will live, or 0 for ever.
    pub fn ttl(&self) -> u32 {
        match *self {
            Self::Insert { ttl, .. } | Self::Update { ttl, .. } | Self::Parts { ttl, .. } | Self::Entry { ttl, .. } => {
                ttl
            }
            Self::Delete => 0,
        }
    }
}

impl Mutation {
    /// How much of its [`size`](Self::size) a batch is spared that has its table and partition already.
    pub const PARTITION_SIZE: usize = PARTITION;

    /// The bytes that it adds to a batch, as Cassandra 5.0 counts them, if it is alone in its partition.
    pub fn size(&self) -> usize {
        PARTITION + self.row_size() + self.change_size()
    }

    fn row_size(&self) -> usize {
        ROW + self.key[self.table.partition_len()..].iter().map(Value::len).sum::<usize>()
    }

    fn change_size(&self) -> usize {
        let columns = self.table.columns();
        let cells_size = |cells: &[Cell]| -> usize {
            let size = |(column, cell): (&ColumnDef, &Cell)| match cell {
                Cell::Unset => 0,
                Cell::Null if column.unfrozen => COLLECTION,
                Cell::Null => CELL,
                Cell::Value(value) => value_size(column, value),
            };
            columns[self.table.regular()].iter().zip(cells).map(size).sum()
        };
        let part_size =
            |path: usize, value: &Option<Value>| COLLECTION + CELL + path + value.as_ref().map_or(0, Value::len);
        match &self.change {
            Change::Insert { cells, ttl } => cells_size(cells) + if *ttl > 0 { EXPIRY } else { 0 },
            Change::Update { cells, .. } => cells_size(cells),
            Change::Delete => 0,
            Change::Parts { column, edit: Edit::Add(parts) | Edit::Remove(parts), .. } => {
                value_size(&columns[*column], parts)
            }
            Change::Parts { edit: Edit::Field(_, value), .. } => part_size(FIELD_PATH, value),
            Change::Entry { key, value, .. } => part_size(key.len(), value),
        }
    }

    /// Whether sending it twice leaves what sending it once does. An unfrozen list gets new cells each time.
    pub fn is_idempotent(&self) -> bool {
        let is_list = |column: &ColumnDef| column.unfrozen && matches!(column.ty, CqlType::List(_));
        match &self.change {
            Change::Insert { cells, .. } | Change::Update { cells, .. } => {
                let mut columns = self.table.columns()[self.table.regular()].iter().zip(cells);
                !columns.any(|(column, cell)| is_list(column) && matches!(cell, Cell::Value(_)))
            }
            Change::Parts { column, .. } => !is_list(&self.table.columns()[*column]),
            Change::Delete | Change::Entry { .. } => true,
        }
    }

    /// The partition that it changes. The server merges mutations with equal ones, across tables.
    pub fn partition(&self) -> Value {
        self.table.partition_bytes(&self.key)
    }
}
