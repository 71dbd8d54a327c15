//! Claims and marks against format 1, as release 0.1.0 reads and writes it.

use super::*;
use crate::model::value;

/// The fields of a mark and of a claim in that release.
type ReleaseMark = ([u8; 8], i64, [u8; 8], u32, u32, [u8; 8], Option<i64>, Vec<u8>, Option<Vec<u8>>);
type ReleaseClaim = (i64, [u8; 8], u32, u32, (i64, u16), u32, Vec<u8>, Option<Vec<u8>>);

fn slot(claims: &[(ClaimId, Value)], mark: Option<Value>) -> SlotContents {
    let entries: Vec<_> =
        claims.iter().map(|(id, claim)| (id.to_be_bytes().to_vec().into(), Some(claim.clone()))).collect();
    SlotContents::decode(&[None, None, Some(value::from_entries(&entries)), mark]).unwrap()
}

fn stored(mutation: Mutation) -> Value {
    match mutation.change {
        Change::Entry { value: Some(claim), .. } => claim,
        Change::Update { mut cells, .. } => {
            cells.pop().and_then(|cell| if let Cell::Value(mark) = cell { Some(mark) } else { None }).unwrap()
        }
        other => panic!("{other:?}"),
    }
}

#[test]
fn the_release_reads_what_is_written_now() {
    let row = update_of("a=1 b=1 @ never b=5", "a=1 b=2");
    let own = own_among(&row, SlotContents::default());
    let mark = stored(plan_commit(&row, &own, &KeyRights::default(), &PROCESS, Fill::Thorough).unwrap().mark);
    let (claim, digest) = (10_i64.to_be_bytes(), row.new.digest.to_be_bytes());
    let expected: ReleaseMark = (claim, NOW, US.to_be_bytes(), 0, 1, digest, None, Vec::new(), None);
    assert_eq!((mark[0], postcard::from_bytes(&mark[1..]).unwrap()), (1, expected));

    let claim = Claim { keys: ViewKeys::default(), ..own.claim };
    let bytes = stored(claim.place(&row.layout, &own.slot, NOW));
    let expected: ReleaseClaim = (NOW, US.to_be_bytes(), 1, 3000, (NOW, 0), 0, Vec::new(), None);
    assert_eq!((bytes[0], postcard::from_bytes(&bytes[1..]).unwrap()), (1, expected));
    assert_eq!(slot(&[(10, bytes)], None).pending, [claim]);
}

#[test]
fn what_the_release_wrote_promises_no_more_than_it_knew() {
    let claim: ReleaseClaim = (NOW, THEM.to_be_bytes(), 1, 3000, (NOW, 0), 0, Vec::new(), None);
    let claim = postcard::to_extend(&claim, vec![1]).unwrap();
    assert_eq!(slot(&[(20, claim.into())], None).pending[0].reach, Reach::Row);
    for (digest, expires, base) in
        [(7, None, BaseWrite::Rewritten), (7, Some(9), BaseWrite::Replaced), (0, None, BaseWrite::Replaced)]
    {
        let mark: ReleaseMark = ([0; 8], NOW, [0; 8], 0, 1, u64::to_be_bytes(digest), expires, Vec::new(), None);
        let mark = postcard::to_extend(&mark, vec![1]).unwrap();
        let detail = slot(&[], Some(mark.into())).mark.unwrap().detail;
        assert_eq!((detail.base, detail.has_unreadable), (base, base == BaseWrite::Rewritten));
    }
}

#[test]
fn a_long_list_of_deleted_keys_is_read_from_its_own_claim() {
    let (row, keys) = (update(), rival(0, 0).keys);
    let own = own(&mut contention(), &row);
    let listing = own.claim.listing_deletes(keys.clone());
    let claims = [&own.claim, &listing].map(|claim| (claim.id, stored(claim.place(&row.layout, &own.slot, NOW))));
    assert_eq!(slot(&claims, None).pending.len(), 2);
    let committed = slot(&claims, Some(stored(Mark::of(&own.claim, 0).place(&row.layout, &own.slot, NOW, 0))));
    assert_eq!((committed.pending.len(), committed.mark.unwrap().deleted), (0, keys));
}

#[test]
fn a_listing_has_an_id_of_its_own_and_wants_no_unique_key() {
    let listing = |id| Claim { id, owner: Some(key(&[0])), ..rival(0, 0) }.listing_deletes(ViewKeys::default());
    assert_eq!([10, 11].map(listing).map(|listing| (listing.id, listing.owner)), [(11, None), (10, None)]);
    assert_eq!(listing(10).keys, ViewKeys::default());
}

#[test]
fn only_a_claim_above_the_mark_may_still_land() {
    let own = own(&mut contention(), &update());
    let claim = |id, above, stage| (id, stored(Claim { stage, ..rival(above, 0) }.place(&layout(), &own.slot, NOW)));
    let claims = [
        claim(10, 0, Stage::First),
        claim(20, 0, Stage::First),
        claim(30, 1, Stage::Contended),
        claim(40, 1, Stage::Waiting),
    ];
    let slot = slot(&claims, Some(stored(Mark::of(&own.claim, 0).place(&layout(), &own.slot, NOW, 0))));
    let ids = |claims: &[Claim]| Vec::from_iter(claims.iter().map(|claim| claim.id));
    assert_eq!([slot.committed.as_slice(), &slot.pending, &slot.waiting].map(ids), [[10], [30], [40]]);
}

#[test]
fn a_withdrawal_clears_the_claims_entry_at_its_own_write_time() {
    let own = own(&mut contention(), &update());
    let withdrawal = own.claim.key().withdraw(&layout(), &own.slot);
    let cleared = Change::Entry { column: 2, key: vec![0, 0, 0, 0, 0, 0, 0, 10].into(), value: None, ttl: 0 };
    assert_eq!((withdrawal.timestamp, withdrawal.change), (NOW, cleared));
}

#[test]
fn a_claim_or_mark_lives_until_its_batch_can_no_longer_be_replayed() {
    let slot = own(&mut contention(), &update()).slot;
    for (gc_grace, seconds_ahead, ttl) in [
        (864_000, 0, 864_001),
        (864_000, 30, 864_031),
        (864_000, -30, 864_001),
        (0, 0, 3601),
        // The server refuses an expiry past 2038, so more than a year is for ever.
        (31_535_999, 0, 31_536_000),
        (31_536_000, 0, 0),
    ] {
        let (layout, claim) = (Layout { gc_grace, ..layout() }, rival(seconds_ahead * SECOND, 0));
        let placed = [claim.place(&layout, &slot, NOW), Mark::of(&claim, 0).place(&layout, &slot, NOW, 0)];
        assert_eq!(placed.map(|placed| placed.change.ttl()), [ttl; 2], "{gc_grace} and {seconds_ahead}");
    }
    assert_eq!(Claim { stage: Stage::Waiting, ..rival(0, 0) }.place(&layout(), &slot, NOW).change.ttl(), 60);
}

#[test]
fn a_mark_that_cannot_be_read_is_an_error_and_never_taken_for_none() {
    for (bytes, reason) in [(vec![], "it is empty"), (vec![2], "it is in format 2; upgrade viewkeep"), (vec![1, 0], "")]
    {
        let error = SlotContents::decode(&[None, None, None, Some(bytes.into())]).unwrap_err().to_string();
        assert!(error.starts_with(&format!("cannot read a claim: {reason}")), "{error}");
    }
}
