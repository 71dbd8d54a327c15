//! Reading single rows of a base table.

use std::sync::Arc;

use crate::{
    error::{ErrorKind, Result},
    model::{Key, SECOND, StoredRow},
    plan::{Expiries, Image, Layout},
    protocol::{Slot, SlotContents},
    schema::SchemaCache,
    settings::ReadConsistency,
    store::{self, Detail, Read, Rows, group::Reads},
    telemetry::ReadMetrics,
};

/// What all the reads of one base table and its views share.
pub struct TableReader {
    /// What this process knows of the table.
    pub cache: Arc<SchemaCache>,
    pub metrics: ReadMetrics,
    rows: Reads,
}

impl TableReader {
    /// The tasks that group its reads by key end when it is dropped.
    pub fn new(cache: Arc<SchemaCache>) -> Self {
        let rows = Reads::new(&cache.context().store, Detail::Stamps);
        Self { metrics: ReadMetrics::new(cache.table()), rows, cache }
    }

    /// That of the user's reads, unless a query has its own.
    pub fn consistency(&self) -> ReadConsistency {
        self.cache.context().settings.read_consistency
    }

    /// The row at `key` with its stamp, and the layout that it was read by. Reads that wait together share a request.
    pub async fn get(&self, key: Key, consistency: ReadConsistency) -> Result<(Arc<Layout>, Option<StoredRow>)> {
        let (mut layout, deadline) = (self.cache.layout(), self.cache.context().deadline());
        // No row has such a key, and the server would refuse to look.
        if layout.base.check_key(&key).is_err() {
            return Ok((layout, None));
        }
        let mut row = self.rows.get_at(&layout.base, key.clone(), consistency, deadline).await;
        // A column may have been dropped under our statement.
        if row.as_ref().is_err_and(|error| matches!(error.kind(), ErrorKind::Refused(_))) {
            layout = Box::pin(self.cache.refresh()).await?;
            row = self.rows.get_at(&layout.base, key, consistency, deadline).await;
        }
        Ok((layout, row?))
    }

    /// The seconds that a row has left, which its slot may know better than CQL does.
    pub async fn row_ttl(&self, layout: &Layout, row: &StoredRow) -> Result<Option<u32>> {
        let Some(claims) = layout.claims_in_use().filter(|_| row.stamp.is_none() || row.ttl.is_some()) else {
            return Ok(row.ttl);
        };
        let (context, slot) = (self.cache.context(), Slot::row(&layout.base, &layout.base.key_of(&row.cells))?);
        let read = Read::new(claims.clone(), Rows::Keys(vec![slot.key()]), Detail::Cells).at(self.consistency());
        let slot = store::retry(context.deadline(), || context.store.read(&read)).await?.rows.pop();
        let contents = SlotContents::decode(&slot.unwrap_or_default().cells)?;
        if contents.mark.as_ref().is_none_or(|mark| row.ttl.is_some() && mark.expires.is_some()) {
            return Ok(row.ttl);
        }
        let now = context.cluster_time().await?;
        let freshness = contents.freshness(&Image::new(layout, Some(row.cells.clone())), row.stamp, now);
        let expiry = contents.expiries(Expiries::read(&layout.base, row, now / SECOND, 0), freshness, row.stamp, 0).row;
        Ok(expiry.second().map(|_| expiry.ttl(now / SECOND)))
    }
}
