//! Filling batches up to the sizes at which the server warns.

use super::Limits;
use crate::model::Value;

/// Puts items into batches, in the order in which they come.
pub struct Packer<T> {
    limits: Limits,
    closed: Vec<Vec<T>>,
    open: Vec<T>,
    bytes: usize,
    partitions: Vec<Value>,
}

impl<T> Packer<T> {
    pub fn new(limits: Limits) -> Self {
        Self { limits, closed: Vec::new(), open: Vec::new(), bytes: 0, partitions: Vec::new() }
    }

    /// Adds items that stay together. `partition` is theirs if the batch is unlogged, as only then does it count.
    pub fn add(&mut self, items: impl IntoIterator<Item = T>, bytes: usize, partition: Option<Value>) {
        if !self.fits(bytes, partition.as_ref()) {
            self.close();
        }
        self.partitions.extend(partition.filter(|partition| !self.partitions.contains(partition)));
        self.bytes += bytes;
        self.open.extend(items);
    }

    /// Whether [`add`](Self::add) would put such items into the open batch.
    pub fn fits(&self, bytes: usize, partition: Option<&Value>) -> bool {
        self.has_room(bytes, partition.is_some_and(|partition| !self.partitions.contains(partition)))
    }

    /// Whether the open batch can take this many more bytes, perhaps of another partition.
    pub fn has_room(&self, bytes: usize, is_new_partition: bool) -> bool {
        self.bytes + bytes <= self.limits.batch_warn
            && self.partitions.len() + usize::from(is_new_partition) <= self.limits.unlogged_partitions
    }

    /// Ends the open batch.
    pub fn close(&mut self) {
        self.closed.extend(Some(std::mem::take(&mut self.open)).filter(|batch| !batch.is_empty()));
        (self.bytes, self.partitions) = (0, Vec::new());
    }

    /// The closed batches, and the items of the open one.
    pub fn finish(self) -> (Vec<Vec<T>>, Vec<T>) {
        (self.closed, self.open)
    }

    /// All the batches.
    pub fn into_batches(mut self) -> Vec<Vec<T>> {
        self.close();
        self.closed
    }
}
