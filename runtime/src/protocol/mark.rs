//! The record of the last commit in a slot.

use serde::{Deserialize, Serialize};

use super::{
    claim::{Claim, ClaimId},
    encoding::{decode, encode, life},
    slot::Slot,
};
use crate::{
    error::Result,
    model::{Cell, Change, Key, Mutation, SECOND, Timestamp, Value},
    plan::{BaseWrite, Epoch, Expiries, Expiry, Image, KeepsAlive, Layout, ViewKeys, digest},
};

/// The most entries in [`MarkDetail::later_digests`].
const LATER_DIGESTS: usize = 8;

/// The last commit in a slot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// The claim that committed. It stays in the slot until the next commit.
    #[serde(with = "postcard::fixint::be")]
    pub claim: ClaimId,
    /// Its write time.
    pub timestamp: Timestamp,
    /// Who committed.
    #[serde(with = "postcard::fixint::be")]
    pub process: u64,
    /// How many of that process's commits to the table had ended in doubt by then.
    pub doubts: u32,
    /// The epoch of the layout that it wrote by.
    pub epoch: Epoch,
    /// The [digest] of the row that it left.
    #[serde(with = "postcard::fixint::be")]
    pub digest: u64,
    /// When that row expires, in seconds since 1970 on the cluster's clock.
    pub expires: Option<i64>,
    /// The view keys that it deleted.
    pub deleted: ViewKeys,
    /// In a unique view's slot, the base row that took the key.
    pub owner: Option<Key>,
    /// What older writers do not say.
    #[serde(skip)]
    pub detail: MarkDetail,
}

/// The rest of a [`Mark`]. Release 0.1.0 does not write it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MarkDetail {
    /// What the commit did to the base row.
    pub base: BaseWrite,
    /// Whether [`Mark::expires`] is a guess.
    pub is_guess: bool,
    /// Whether the row has cells whose expiry is neither readable nor known.
    pub has_unreadable: bool,
    /// The first seconds at which cells expire before the row, each with the digest of what is then left.
    pub later_digests: Vec<(i64, u64)>,
    /// In a unique view's slot, how many rows have taken the key, one after another, since the view was ready.
    pub takes: u32,
    /// Whether the row lasts, and each of its view rows was written whole by this commit or by an acknowledged one before it.
    pub has_whole_view_rows: bool,
}

impl Mark {
    /// The mark of `claim`, saying nothing of a row.
    pub fn of(claim: &Claim, doubts: u32) -> Self {
        let Claim { id, timestamp, process, epoch, .. } = *claim;
        let (deleted, owner, detail) = (ViewKeys::default(), claim.owner.clone(), MarkDetail::default());
        Self { claim: id, timestamp, process, doubts, epoch, digest: 0, expires: None, deleted, owner, detail }
    }

    /// Reads a stored one.
    pub(super) fn decode(bytes: &Value) -> Result<Self> {
        let (mark, detail): (Self, Option<MarkDetail>) = decode(bytes)?;
        // Release 0.1.0 writes all of a row that expires, but only the difference to one that lasts.
        let of_release = || match mark.digest == 0 || mark.expires.is_some() {
            true => MarkDetail::default(),
            false => MarkDetail { base: BaseWrite::Rewritten, has_unreadable: true, ..MarkDetail::default() },
        };
        Ok(Self { detail: detail.unwrap_or_else(of_release), ..mark })
    }

    /// Says that its commit leaves `image` with these expiries. Gives the seconds for which it must say so.
    pub fn describe(&mut self, layout: &Layout, image: &Image, expiries: &Expiries, now: i64) -> u32 {
        self.digest = image.digest;
        let (base, Some(row)) = (&layout.base, &image.row) else { return 0 };
        let seconds = expiries.seconds().into_iter().take(LATER_DIGESTS);
        let later = seconds.map(|second| (second, digest(base, Some(&expiries.row_at(base, row, second)))));
        self.detail.later_digests = later.collect();
        (self.detail.is_guess, self.detail.has_unreadable) = (expiries.is_guess, expiries.has_unreadable());
        self.expires = expiries.row.second();
        // Nothing else would tell that such a row did not get the table's default TTL.
        let is_only_record = layout.default_ttl > 0
            && expiries.row == Expiry::Never
            && expiries.keeps_alive(base, row) < KeepsAlive::Yes;
        if is_only_record { u32::MAX } else { expiries.row.ttl(now) }
    }

    /// The seconds at which it says that anything expires.
    pub fn expiry_seconds(&self) -> impl Iterator<Item = i64> {
        self.detail.later_digests.iter().map(|(second, _)| *second).chain(self.expires)
    }

    /// Puts it in a slot, where it outlives a row that lives for `ttl`.
    ///
    /// Writing null to the map leaves a tombstone one below the write time. That prunes every older
    /// claim and withdrawal, so a slot stays one small row however often it is written.
    pub fn place(&self, layout: &Layout, slot: &Slot, now: Timestamp, ttl: u32) -> Mutation {
        let ttl = life(layout, (self.timestamp - now).max(i64::from(ttl) * SECOND));
        let change = Change::Update { cells: vec![Cell::Null, Cell::Value(encode(self, &Some(&self.detail)))], ttl };
        Mutation { table: layout.claims.clone(), key: slot.key(), timestamp: self.timestamp, change }
    }
}
