//! The standing check.

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::future::BoxFuture;

use super::Keyspace;
use crate::{
    context::Context,
    error::{ErrorKind, Result},
    follow_up::{self, FollowUps},
    inventory::{Inventory, Scope},
    upkeep::{self, HandKept, Mapping, WatchEvent, WatchSettings, WatchedKeyspace},
};

impl Keyspace {
    /// Checks the keyspace's views without end, native ones too, and reports through metrics.
    ///
    /// It goes on from where the last watch stopped, and shares the work with those of other processes. For that it
    /// writes to the catalog, which it creates if there is none. It finishes the follow-ups that dead writers owed, and
    /// mends nothing else without [`repair`](Watch::repair).
    /// A computed view can be checked only once [`table`](Self::table) has given this keyspace its code.
    pub fn watch(&self) -> Watch {
        Watch { keyspace: self.clone(), names: Vec::new(), settings: WatchSettings::default() }
    }
}

/// A standing check with its settings, which starts when it is awaited. Dropping it at any point is safe.
///
/// It ends when the keyspace is closed, and fails only if it cannot start. Later failures are reported and tried again.
#[must_use = "a watch does nothing unless awaited"]
pub struct Watch {
    keyspace: Keyspace,
    names: Vec<String>,
    settings: WatchSettings,
}

impl Watch {
    /// Covers this view, or this table's views, in place of all. Call it for each. A table that is given to
    /// [`hand_kept`](Self::hand_kept) is covered in any case, and can be named here to cover nothing else.
    pub fn only(mut self, table_or_view: impl Into<String>) -> Self {
        self.names.push(table_or_view.into());
        self
    }

    /// Also covers a table that the application keeps by hand, as [`Keyspace::verify_pair_with`] does.
    pub fn hand_kept(mut self, base: impl Into<String>, table: impl Into<String>, mapping: Mapping) -> Self {
        self.settings.selection.hand_kept.push(HandKept { base: base.into(), table: table.into(), mapping });
        self
    }

    /// Also mends what it finds in the views that viewkeep keeps and that are ready. The others are only reported.
    pub fn repair(mut self) -> Self {
        self.settings.selection.repairs = true;
        self
    }

    /// The most rows that this process checks in a second, at least 1. The default is 1,000.
    pub fn rate(mut self, rows_per_second: u32) -> Self {
        self.settings.control.rate = Some(rows_per_second.max(1));
        self
    }

    /// The least time from the start of one pass over a view to that of the next. The default is a minute.
    pub fn interval(mut self, interval: Duration) -> Self {
        self.settings.interval = interval;
        self
    }

    /// How many token ranges this process works on at once, from 1 to 256. The default is 4.
    pub fn parallelism(mut self, ranges: usize) -> Self {
        self.settings.control.set_parallelism(ranges);
        self
    }

    /// How long a difference must last before it counts. See [`Job::settle_time`](upkeep::Job::settle_time).
    pub fn settle_time(mut self, time: Duration) -> Self {
        self.settings.control.set_settle_time(time);
        self
    }

    /// The most examples of each kind in a [`WatchEvent::Found`]. The default is 10.
    pub fn examples(mut self, examples: usize) -> Self {
        self.settings.control.examples = examples;
        self
    }

    /// Calls `observer` with each finding, failure and end of a pass. It must not block.
    pub fn on_event(mut self, observer: impl Fn(WatchEvent<'_>) + Send + Sync + 'static) -> Self {
        self.settings.observer = Box::new(observer);
        self
    }

    async fn run(self) -> Result<()> {
        let Self { keyspace, names, mut settings } = self;
        let selection = &mut settings.selection;
        let refuse = |message| Err(ErrorKind::InvalidArgument(message).into());
        if let Some(pair) = selection.hand_kept.iter().find(|pair| pair.base == pair.table) {
            return refuse(format!("`{}` is given as its own base; name the table that it copies", pair.table));
        }
        let is_bare = |inventory: &Inventory| inventory.views().is_empty() && inventory.copied_columns().is_empty();
        // A check that is aimed at nothing must not pass.
        if names.is_empty() && selection.hand_kept.is_empty() && is_bare(&keyspace.inventory().await?) {
            return refuse(format!("keyspace `{}` has no view to watch", keyspace.name()));
        }
        for name in names {
            if selection.hand_kept.iter().any(|pair| pair.table == name) {
                selection.tables.push(name);
                continue;
            }
            let inventory = keyspace.inventory_of(&name).await?;
            match (inventory.scope(), inventory.views()) {
                _ if is_bare(&inventory) => return refuse(format!("`{name}` has no view to watch")),
                (Scope::View, [view]) => selection.tables.push(view.name.clone()),
                (Scope::View, _) => {
                    selection.tables.extend(inventory.copied_columns().iter().map(|copy| copy.name.clone()))
                }
                _ => selection.tables.push(name),
            }
        }
        upkeep::watch(&keyspace, &settings).await
    }
}

impl IntoFuture for Watch {
    type Output = Result<()>;
    type IntoFuture = BoxFuture<'static, Result<()>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").field("keyspace", &self.keyspace).field("only", &self.names).finish_non_exhaustive()
    }
}

#[async_trait]
impl WatchedKeyspace for Keyspace {
    fn context(&self) -> &Arc<Context> {
        Keyspace::context(self)
    }

    async fn open(&self, base: &str) -> Result<Arc<FollowUps>> {
        let follow_ups = Keyspace::open(self, base).await?.follow_ups;
        follow_up::watch_for_dead_writers(&follow_ups);
        Ok(follow_ups)
    }

    async fn finish_follow_ups(&self) -> Result<()> {
        Keyspace::finish_follow_ups(self).await
    }

    async fn is_closed(&self) -> bool {
        Keyspace::is_closed(self).await
    }
}
