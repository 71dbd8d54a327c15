//! One look at a suspect: reading its base row and its view rows by key.

use std::{collections::BTreeMap, ops::Bound};

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use tokio::time::Instant;

use super::{
    difference::ExpectedCells,
    subject::{Verification, Writes},
    sums::digest,
    wide_rows::WideRows,
    wrong_row::WrongRow,
};
use crate::{
    error::Result,
    model::{Key, Row, SECOND, StoredRow, Timestamp, Value},
    plan::{Expiry, RowOwner},
    protocol::EXPIRY_SLACK,
    read::weight,
    store::{self, Detail, Read, Rows, Slice},
    upkeep::{
        expected::{ExpectedRows, Presence, TimedRow},
        report::DriftKind,
        scan::{Columns, LookUps, Unread, detach, patient_deadline},
    },
};

/// The most base rows that are checked for holding one key of a unique view.
pub const MAX_HOLDERS: usize = 20;

/// How many view rows of one base row are read at once.
const ROWS_AT_ONCE: usize = 32;

/// Where drift may be.
pub struct Suspect {
    /// Absent for a view row that names no row that could exist.
    pub base_key: Option<Key>,
    question: Question,
    /// The base row, until the first look, if the scan had it.
    pub(super) row: Option<Box<TimedRow>>,
    /// The weight of the row that the scan found.
    pub(super) bytes: usize,
}

/// Each view row falls under one question only, so that it is counted once.
enum Question {
    /// Do these views have the rows that the base row calls for?
    Rows(Vec<usize>),
    /// Does the base row call for the row that this view has under this key?
    Stray(usize, Key),
    /// The same for several keys of a base row that has many.
    Strays(usize, Vec<Key>),
    /// Does this shared view have a row under this key, which the base row calls for until this expiry?
    SharedRow(usize, Key, Expiry),
}

impl Suspect {
    pub(super) fn base_row(key: &[Value], views: Vec<usize>, row: TimedRow) -> Self {
        let bytes = weight(&row.row.cells);
        Self { base_key: Some(detach(key)), question: Question::Rows(views), row: Some(Box::new(row)), bytes }
    }

    pub(super) fn view_row(verification: &Verification<'_>, at: usize, row: &Row) -> Self {
        let view = &verification.views[at];
        let base_key = verification.owner(view, row).map(|key| detach(&key));
        Self { base_key, question: Question::Stray(at, detach(&view.identity(row))), row: None, bytes: weight(row) }
    }

    pub(super) fn shared_row(base_key: &[Value], view: usize, key: &[Value], expiry: Expiry, bytes: usize) -> Self {
        let question = Question::SharedRow(view, detach(key), expiry);
        Self { base_key: Some(detach(base_key)), question, row: None, bytes }
    }
}

/// A key of a unique view, and base rows that seem to hold it.
pub struct ContestedKey {
    pub view: usize,
    pub key: Key,
    pub holders: Vec<Key>,
}

/// What one look showed.
pub struct Look {
    /// The cluster's time before its reads.
    pub began: Timestamp,
    pub base: Option<TimedRow>,
    pub wrong: Vec<WrongRow>,
    /// The base row's unique keys whose view row is another holder's.
    pub(super) contested: Vec<ContestedKey>,
}

impl Look {
    /// The base row, and what lies under the keys that are wrong.
    pub(super) fn rows(&self) -> impl Iterator<Item = Option<&TimedRow>> {
        [self.base.as_ref()].into_iter().chain(self.wrong.iter().map(|wrong| wrong.found.as_ref()))
    }

    /// The wrong rows by their view and key.
    pub fn wrong_by_key(&self) -> BTreeMap<(usize, &Key), &WrongRow> {
        self.wrong.iter().map(|wrong| ((wrong.view, &wrong.key), wrong)).collect()
    }

    /// Differs if any of the rows was written between two looks.
    pub(super) fn fingerprint(&self) -> u64 {
        let of = |TimedRow { row, .. }: &TimedRow| digest(&[], &row.cells) ^ row.stamp.unwrap_or(0) as u64;
        self.rows().fold(1, |sum: u64, row| sum.rotate_left(7).wrapping_add(row.map_or(0, of)))
    }

    /// A digest of each thing that is wrong, in order.
    pub(super) fn symptoms(&self) -> Vec<u64> {
        let mut symptoms: Vec<_> = self.wrong.iter().flat_map(WrongRow::symptoms).collect();
        symptoms.sort_unstable();
        symptoms
    }
}

/// Reads the rows of a verification by key.
pub struct RowReader<'a> {
    pub verification: &'a Verification<'a>,
    pub base: &'a Columns,
    rows: LookUps<'a>,
    wide_rows: WideRows,
    /// The cluster's time at one instant. A check needs no good clock of its own.
    clock: (Timestamp, Instant),
}

impl<'a> RowReader<'a> {
    pub(super) async fn new(verification: &'a Verification<'a>, base: &'a Columns, unread: &'a Unread) -> Result<Self> {
        let context = verification.context;
        let now = match verification.writes {
            Writes::ByOthers => context.clock.now(),
            _ => context.cluster_time().await?,
        };
        Ok(Self {
            verification,
            base,
            rows: LookUps::new(context, Detail::Stamps, unread),
            wide_rows: WideRows::default(),
            clock: (now, Instant::now()),
        })
    }

    /// The cluster's time.
    pub fn now(&self) -> Timestamp {
        self.time(Instant::now())
    }

    fn time(&self, at: Instant) -> Timestamp {
        self.clock.0 + at.saturating_duration_since(self.clock.1).as_micros() as Timestamp
    }

    pub(super) fn second(&self, at: Instant) -> i64 {
        self.time(at) / SECOND
    }

    pub(super) fn time_base_row(&self, row: StoredRow, read_at: Instant) -> TimedRow {
        TimedRow::new(&self.verification.base, row, self.second(read_at), self.verification.default_ttl)
    }

    async fn base_row(&self, key: &[Value]) -> Result<Option<TimedRow>> {
        Ok(self.base.get(&self.rows, key).await?.map(|row| self.time_base_row(row, Instant::now())))
    }

    pub async fn view_row(&self, at: usize, key: &Key) -> Result<Option<TimedRow>> {
        let view = &self.verification.views[at];
        let found = self.rows.get(view.table(), key).await?.filter(|row| view.identity(&row.cells) == *key);
        Ok(found.map(|row| TimedRow::new(view.table(), row, self.second(Instant::now()), 0)))
    }

    /// Whether a base row calls for a row under a key of a unique view.
    pub(super) async fn holds(&self, at: usize, base_key: &[Value], unique_key: &[Value]) -> Result<bool> {
        let projection = self.verification.views[at].projection;
        let rows = self.base_row(base_key).await?.map(|base| projection.project(&base.row.cells).rows);
        Ok(rows.unwrap_or_default().keys().any(|key| key.starts_with(unique_key)))
    }

    pub async fn look(&self, suspect: &Suspect) -> Result<Look> {
        self.look_with(suspect, None, || false).await
    }

    /// The same, which spares a read if the scan had the base row, or an earlier look has answered the question.
    pub(super) async fn first_look(&self, suspect: &mut Suspect) -> Result<Look> {
        let scanned = suspect.row.take().map(|row| *row);
        self.look_with(suspect, scanned, || self.is_stray_and(suspect, WideRows::was_called_for)).await
    }

    /// The same, which finds nothing in a view row that it leaves for [`gathered`](Self::gathered).
    pub(super) async fn first_look_or_gather(&self, suspect: &mut Suspect) -> Result<Look> {
        let scanned = suspect.row.take().map(|row| *row);
        let is_seen_to =
            || self.is_stray_and(suspect, WideRows::was_called_for) || self.is_stray_and(suspect, WideRows::gather);
        self.look_with(suspect, scanned, is_seen_to).await
    }

    /// A suspect for each base row whose view rows were left to be looked at together.
    pub(super) fn gathered(&self) -> impl Iterator<Item = Suspect> + use<> {
        self.wide_rows.take_gathered().into_iter().map(|((view, base_key), keys)| {
            let bytes = keys.iter().flatten().map(Value::len).sum();
            Suspect { base_key: Some(base_key), question: Question::Strays(view, keys), row: None, bytes }
        })
    }

    fn is_stray_and(&self, suspect: &Suspect, test: fn(&WideRows, usize, &[Value], &[Value]) -> bool) -> bool {
        let (Question::Stray(view, key), Some(base_key)) = (&suspect.question, &suspect.base_key) else { return false };
        test(&self.wide_rows, *view, base_key, key)
    }

    async fn look_with(
        &self,
        suspect: &Suspect,
        scanned: Option<TimedRow>,
        is_seen_to: impl Fn() -> bool,
    ) -> Result<Look> {
        let mut look = Look { began: self.now(), base: None, wrong: Vec::new(), contested: Vec::new() };
        let base = match (scanned, &suspect.base_key) {
            _ if is_seen_to() => return Ok(look),
            (None, Some(key)) => self.base_row(key).await?,
            (scanned, _) => scanned,
        };
        match (&suspect.question, &base) {
            // Another look may have projected the row while we read it.
            _ if is_seen_to() => {}
            (Question::Rows(_), None) => {}
            (Question::Rows(views), Some(base)) => {
                for &view in views {
                    self.check_expected_rows(view, base, &mut look).await?;
                }
            }
            (Question::Stray(view, key), _) => {
                look.wrong = self.check_strays(*view, std::slice::from_ref(key), suspect, base.as_ref()).await?;
            }
            (Question::Strays(view, keys), _) => {
                look.wrong = self.check_strays(*view, keys, suspect, base.as_ref()).await?
            }
            // It is missing even if this base row has gone meanwhile, as others may need it.
            (Question::SharedRow(view, key, expiry), _) => {
                if self.view_row(*view, key).await?.is_none()
                    && *expiry > Expiry::At(self.now() / SECOND + EXPIRY_SLACK)
                {
                    look.wrong.push(wrong_row(*view, key, DriftKind::Missing, None));
                }
            }
        }
        Ok(Look { base, ..look })
    }

    async fn check_strays(
        &self,
        at: usize,
        keys: &[Key],
        suspect: &Suspect,
        base: Option<&TimedRow>,
    ) -> Result<Vec<WrongRow>> {
        let (verification, view) = (self.verification, &self.verification.views[at]);
        let expected = base.map(|base| self.expected(at, base));
        let is_called_for = |key: &Key| {
            expected.as_ref().is_some_and(|expected| {
                let presence = || expected.presence(key, verification.context.settings.max_clock_skew);
                expected.is_uncomputed() || expected.projected.rows.contains_key(key) && presence() != Presence::Expired
            })
        };
        let keys = keys.iter().filter(|key| !is_called_for(key)).collect();
        let (mut rows, mut wrong) = (self.view_rows(at, keys), Vec::new());
        while let Some((key, found)) = rows.try_next().await? {
            let found = found.filter(|found| match &suspect.base_key {
                Some(base_key) => verification.is_owned_by(view, &found.row.cells, base_key),
                None => verification.owner(view, &found.row.cells).is_none(),
            });
            wrong.extend(found.is_some().then(|| wrong_row(at, key, DriftKind::Orphaned, found)));
        }
        Ok(wrong)
    }

    /// What lies under each key, in their order.
    fn view_rows<'k>(&'k self, at: usize, keys: Vec<&'k Key>) -> BoxStream<'k, Result<(&'k Key, Option<TimedRow>)>> {
        let read = move |key: &'k Key| async move { Ok((key, self.view_row(at, key).await?)) };
        stream::iter(keys).map(read).buffered(ROWS_AT_ONCE).boxed()
    }

    fn expected<'b>(&'b self, at: usize, base: &'b TimedRow) -> ExpectedRows<'b> {
        let view = &self.verification.views[at];
        let expected = view.expected(base);
        // Under a `ttl`, a row that the base gives may be a stray all the same.
        if view.def.ttl.is_none() {
            self.wide_rows.remember(at, &self.verification.base.key_of(&base.row.cells), &expected.projected.rows);
        }
        expected
    }

    async fn check_expected_rows(&self, at: usize, base: &TimedRow, look: &mut Look) -> Result<()> {
        let (verification, view) = (self.verification, &self.verification.views[at]);
        let (expected, base_key) = (self.expected(at, base), verification.base.key_of(&base.row.cells));
        let is_required =
            |key: &&Key| expected.presence(key, verification.context.settings.max_clock_skew) == Presence::Required;
        let mut rows = self.view_rows(at, expected.projected.rows.keys().filter(is_required).collect());
        while let Some((key, found)) = rows.try_next().await? {
            let cells = &expected.projected.rows[key];
            match found {
                Some(_) if view.is_shared() => {}
                Some(found) if verification.is_owned_by(view, &found.row.cells, &base_key) => {
                    let (expiries, source) = (expected.projected.expiries(key), &*expected.source);
                    let differences = ExpectedCells { view, cells, expiries, source }.differences(verification, &found);
                    if !differences.is_empty() {
                        look.wrong
                            .push(WrongRow { differences, ..wrong_row(at, key, DriftKind::Different, Some(found)) });
                    }
                }
                found => match self.find_other_holder(at, key, &base_key, found.as_ref()).await? {
                    Some(contested) => look.contested.push(contested),
                    None => look.wrong.push(wrong_row(at, key, DriftKind::Missing, found)),
                },
            }
        }
        Ok(())
    }

    /// Where rows pass between base rows, one that a base row lacks may rightly be another's.
    async fn find_other_holder(
        &self,
        at: usize,
        key: &Key,
        base_key: &Key,
        found: Option<&TimedRow>,
    ) -> Result<Option<ContestedKey>> {
        let (verification, view) = (self.verification, &self.verification.views[at]);
        let Some(len) = view.def.unique_len().filter(|_| view.projection.row_owner() == RowOwner::InCells) else {
            return Ok(None);
        };
        let mut rows = Vec::from_iter(found.map(|found| found.row.clone()));
        if len < key.len() {
            let (lower, upper, page_size) = (Bound::Unbounded, Bound::Unbounded, MAX_HOLDERS as u32);
            let slice = Slice { prefix: key[..len].to_vec(), lower, upper, reversed: false, page_size };
            let read = Read::new(view.table().clone(), Rows::Slice(slice), Detail::Cells);
            let mut pages = store::pages(&*verification.context.store, read, patient_deadline(verification.context));
            rows.extend(pages.try_next().await?.unwrap_or_default());
        }
        for row in rows.iter().filter(|row| !verification.is_owned_by(view, &row.cells, base_key)) {
            if let Some(holder) = verification.owner(view, &row.cells)
                && self.holds(at, &holder, &key[..len]).await?
            {
                return Ok(Some(ContestedKey {
                    view: at,
                    key: key[..len].to_vec(),
                    holders: vec![holder, base_key.clone()],
                }));
            }
        }
        Ok(None)
    }
}

fn wrong_row(view: usize, key: &Key, kind: DriftKind, found: Option<TimedRow>) -> WrongRow {
    WrongRow { view, key: key.clone(), kind, found, differences: Vec::new() }
}
