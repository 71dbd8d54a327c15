//! What the passes of one build share.

use std::sync::{Arc, Mutex};

use tokio::time::Instant;

use crate::{
    catalog::{self, Cluster, ViewEntry, WriterEntry, measure_cluster},
    error::{Error, Result},
    follow_up::FollowUps,
    model::{TableDef, Value},
    plan::{Layout, ViewState},
    schema::SchemaCache,
    upkeep::{
        control::{Control, Stage, lock},
        report::BuildReport,
        scan::{Columns, Unread},
        views::projected,
    },
    write::Writer,
};

/// Whether anyone has written the base through viewkeep without the view.
#[derive(Clone, Copy, PartialEq)]
pub enum EarlierWriters {
    Possible,
    /// The table is new to the catalog, and had no writer just before the build.
    None,
}

/// This process's part in one build.
pub struct Build<'a> {
    pub cache: &'a SchemaCache,
    pub writer: &'a Arc<Writer>,
    pub follow_ups: &'a FollowUps,
    pub control: &'a Control,
    pub entry: &'a ViewEntry,
    pub cluster: Cluster,
    pub earlier_writers: EarlierWriters,
    /// When every writer was seen to keep the view.
    pub followed_at: Instant,
    pub report: Mutex<BuildReport>,
    /// What its passes could not read.
    pub unread: Unread,
    /// When the earliest row that this run noted as its first copy was read.
    pub first_copy_read_at: tokio::sync::Mutex<Option<Instant>>,
}

impl<'a> Build<'a> {
    /// Waits until every writer keeps the view.
    pub async fn begin(
        follow_ups: &'a FollowUps,
        control: &'a Control,
        entry: &'a ViewEntry,
        mut earlier_writers: EarlierWriters,
    ) -> Result<Self> {
        let writer = &follow_ups.writer;
        let (cache, context) = (&**writer.cache(), writer.context());
        control.report(&entry.def.table, Stage::Waiting, 0.0, 0, None);
        if earlier_writers == EarlierWriters::None
            && WriterEntry::read_all(context, cache.table()).await?.iter().any(|(_, writer)| writer.epoch < entry.since)
        {
            earlier_writers = EarlierWriters::Possible;
        }
        cache.poll().await?;
        let cluster = measure_cluster(context).await?;
        catalog::await_writers(context, cache.table(), entry.since).await?;
        let (report, unread, first_copy_read_at) = Default::default();
        Ok(Self {
            cache,
            writer,
            follow_ups,
            control,
            entry,
            cluster,
            earlier_writers,
            followed_at: Instant::now(),
            report,
            unread,
            first_copy_read_at,
        })
    }

    /// Whether the view is filled from the base. An adopted table has most of its rows.
    pub fn is_copied(&self) -> bool {
        self.entry.state == ViewState::Building
    }

    /// What a copy by this layout reads of the base.
    pub async fn columns(&self, layout: &Layout) -> Result<Columns> {
        let (view, projection) = projected(layout, self.entry)?;
        Columns::for_views(self.cache.context(), &layout.base, &[(&view.def, projection)]).await
    }

    pub fn note_failure(&self, base: &TableDef, key: &[Value], error: &Error) {
        lock(&self.report).note_failure(self.control.examples, base, key, error);
    }
}
