//! What a commit writes, by how far it can trust what it read.

use super::*;
use crate::error::{ErrorKind, Result};

fn commit(row: &Transition, slot: SlotContents, fill: Fill) -> Result<RowCommit> {
    plan_commit(row, &own_among(row, slot), &KeyRights::default(), &PROCESS, fill)
}

fn statements(row: &Transition, slot: SlotContents) -> String {
    show_statements(&commit(row, slot, Fill::Thorough).unwrap().planned.mutations, NOW)
}

fn alone(row: &Transition) -> String {
    statements(row, SlotContents::default())
}

/// The values of `a` whose view rows a commit deletes.
fn deleted(row: &Transition, slot: SlotContents, fill: Fill) -> Vec<u8> {
    written_mark(&commit(row, slot, fill).unwrap().mark).deleted.unpack(&row.key).map(|(_, key)| key[0][3]).collect()
}

/// A slot whose last commit left `left`, all of which expires in 50 s.
fn expiring(left: &str) -> SlotContents {
    with_mark(committed(left, BaseWrite::Replaced), |mark| mark.expires = Some(THIS_SECOND + 50))
}

#[test]
fn with_no_rival_only_the_difference_is_written() {
    assert_eq!(alone(&update()), "update base(0) a=2; insert by_a(2, 0) b=1; delete by_a(1, 0)");
    let row = update_of("a=1 b=1", "a=1 b=2");
    assert_eq!(alone(&row), "update base(0) b=2; insert by_a(1, 0) b=2");
    let least = commit(&row, SlotContents::default(), Fill::Least).unwrap().planned;
    assert_eq!(show_statements(&least.mutations, NOW), "update base(0) b=2; update by_a(1, 0) b=2");
}

/// Of a table `(id, a, b, c, d)` whose view has `b` and `c`.
fn update_of_wide(old: &str, new: &str) -> Transition {
    update_in(layout_of("id | | a b c d", [View::new("by_a", "a | id | b c")]), old, new)
}

/// A slot whose last commit was ours, was acknowledged, and left the view rows of the old row whole.
fn whole(row: &Transition) -> SlotContents {
    with_mark(acknowledged(committed("a=1", BaseWrite::Replaced)), |mark| {
        (mark.digest, mark.detail.has_whole_view_rows) = (row.old.image.digest, true)
    })
}

#[test]
fn a_view_row_gets_only_changed_cells_where_this_process_knows_it_to_be_whole() {
    let row = update_of_wide("a=1 b=1 c=1", "a=1 b=2 c=1");
    assert_eq!(statements(&row, whole(&row)), "update base(0) b=2; insert by_a(1, 0) b=2");
    let doubts: [fn(&mut Mark); 5] = [
        |mark| mark.detail.has_whole_view_rows = false,
        |mark| (mark.process, mark.timestamp) = (THEM, NOW - 1800 * SECOND),
        |mark| (mark.doubts, mark.timestamp) = (1, NOW - 1800 * SECOND),
        |mark| mark.epoch -= 1,
        |mark| (mark.digest, mark.timestamp) = (1, NOW - 7200 * SECOND),
    ];
    for (at, doubt) in doubts.into_iter().enumerate() {
        let statements = statements(&row, with_mark(whole(&row), doubt));
        assert!(statements.contains("insert by_a(1, 0) b=2 c=1"), "{at}: {statements}");
    }
}

#[test]
fn a_mark_says_that_view_rows_are_whole_only_if_they_were_written_so() {
    let says_whole =
        |row: &Transition, slot, fill| written_mark(&commit(row, slot, fill).unwrap().mark).detail.has_whole_view_rows;
    let (in_view, beside_view) = (update_of_wide("a=1 b=1", "a=1 b=2"), update_of_wide("a=1 d=1", "a=1 d=2"));
    assert!(says_whole(&in_view, SlotContents::default(), Fill::Thorough));
    assert!(!says_whole(&in_view, SlotContents::default(), Fill::Least));
    assert!(!says_whole(&beside_view, SlotContents::default(), Fill::Thorough));
    assert!(says_whole(&beside_view, whole(&beside_view), Fill::Thorough));
    let mut expiring = as_put(in_view);
    expiring.change.ttl = Some(50);
    assert!(!says_whole(&expiring, whole(&expiring), Fill::Thorough));
}

#[test]
fn passing_a_rival_writes_every_cell_and_deletes_its_view_keys() {
    let expected = "insert base(0) a=2 b=1; insert by_a(2, 0) b=1; delete by_a(1, 0); delete by_a(9, 0)";
    assert_eq!(statements(&update(), pending(rival(-1, -1))), expected);
    assert_eq!(statements(&update(), committed("a=9 b=1", BaseWrite::Replaced)), expected);
}

#[test]
fn a_repair_and_whoever_passes_one_leave_the_base_alone() {
    let mut repair = repair_of("a=1 b=1");
    assert_eq!(alone(&repair), "insert by_a(1, 0) b=1");
    let dead_repair = pending(Claim { reach: Reach::Views, ..rival(-1, -1) });
    assert_eq!(statements(&repair, dead_repair), "insert by_a(1, 0) b=1; delete by_a(9, 0)");
    repair.change.repair = Some(Repair { above: NOW + 5, strays: vec![(1, key(&[8, 0]))] });
    assert_eq!(alone(&repair), "insert by_a(1, 0) b=1 at 6; delete by_a(8, 0) at 6");
}

#[test]
fn a_claim_says_how_much_of_the_row_its_commit_may_change() {
    let repair = |change: fn(&mut Transition)| {
        let mut repair = repair_of("a=1 b=1");
        change(&mut repair);
        repair
    };
    for (row, reach, is_repair) in [
        (update(), Reach::Cells, false),
        (update_of("a=1", "a=1"), Reach::Cells, false),
        (repair(|_| {}), Reach::Views, true),
        (repair(|row| row.new = update().new), Reach::Cells, false),
        (repair(|row| row.change.replaces = true), Reach::Row, false),
        (repair(|row| row.change.ttl = Some(5)), Reach::Row, false),
    ] {
        assert_eq!((own(&mut contention(), &row).claim.reach, row.is_repair()), (reach, is_repair), "{:?}", row.change);
    }
    let mut passing = contention();
    passing.must_write_base = true;
    assert_eq!(own(&mut passing, &repair(|_| {})).claim.reach, Reach::Cells);
}

#[test]
fn each_cell_keeps_its_expiry_and_a_view_row_goes_with_its_key() {
    let change = |old| alone(&update_of(old, "a=2 b=1"));
    let expected = "update base(0) a=2 ttl 50; insert by_a(2, 0) b=1 ttl 50; delete by_a(1, 0)";
    assert_eq!(change("a=1 b=1 @ never a=50 b=90"), expected);
    let expected = "update base(0) a=2; insert by_a(2, 0); update by_a(2, 0) b=1 ttl 90; delete by_a(1, 0)";
    assert_eq!(change("a=1 b=1 @ never b=90"), expected);
}

#[test]
fn a_row_that_is_known_to_expire_as_one_is_written_as_one_or_not_at_all() {
    let (old, whole) = ("a=1 b=1 @ 50", |b| format!("insert base(0) a=1 b={b} ttl 50; insert by_a(1, 0) b={b} ttl 50"));
    assert_eq!(statements(&update_of(old, "a=1 b=2"), acknowledged(expiring(old))), whole(2));
    // The base shows a commit that the views may lack.
    let mut idle = update_of(old, old);
    idle.old.stamp = Some(LAST_COMMIT);
    assert_eq!(statements(&idle, doubted(expiring(old))), whole(1));
    assert_eq!(statements(&update_of(old, old), acknowledged(expiring(old))), "");
    assert_eq!(statements(&repair_of(old), acknowledged(expiring(old))), "insert by_a(1, 0) b=1 ttl 50");
}

#[test]
fn a_new_life_rewrites_the_row_but_static_columns_get_no_marker() {
    let renew = |layout, row| Transition {
        change: NetChange { ttl: Some(70), ..NetChange::default() },
        ..update_in(layout, row, row)
    };
    assert_eq!(alone(&renew(layout(), "b=1")), "insert base(0) b=1 ttl 70");
    let statics = || layout_of("id | c | | s", []).of_statics();
    assert_eq!(alone(&renew(statics(), "s=1")), "update base(0) s=1 ttl 70");
    assert_eq!(statements(&update_in(statics(), "s=1", "s=2"), pending(rival(-1, -1))), "update base(0) s=2");
}

#[test]
fn a_marker_is_guessed_only_against_a_rival_that_could_take_the_row() {
    let tokens = |default_ttl| update_in(Layout { default_ttl, ..layout() }, "b=1 @ 50", "b=2");
    let passing = |row, reach| statements(&row, pending(Claim { reach, keys: ViewKeys::default(), ..rival(-1, -1) }));
    assert_eq!(passing(tokens(0), Reach::Cells), "update base(0) a=null b=2 ttl 50");
    assert_eq!(passing(tokens(0), Reach::Row), "insert base(0) a=null; update base(0) b=2 ttl 50");
    assert_eq!(passing(tokens(60), Reach::Row), "insert base(0) a=null b=2 ttl 50");
}

#[test]
fn a_takeover_gives_unreadable_elements_the_rows_expiry_unless_that_is_an_unfounded_guess() {
    for (default_ttl, ttl, expected) in [
        (0, None, "update base(0) tags={1}; update base(0) a=2 ttl 50"),
        (60, None, "update base(0) a=2 tags={1} ttl 50"),
        (0, Some(70), "insert base(0) a=2 tags={1} ttl 70"),
    ] {
        let layout = Layout { default_ttl, ..layout_of("id | | a tags:set<int>", []) };
        let mut row = update_in(layout, "a=1 tags=1 @ 50 tags=?", "a=2 tags=1");
        row.change.ttl = ttl;
        assert_eq!(statements(&row, pending(rival(-1, -1))), expected);
    }
}

#[test]
fn a_write_that_follows_a_commit_in_doubt_repeats_its_deletes() {
    // That commit moved the row from 9 to 1.
    let theirs = || with_mark(committed("a=1 b=1", BaseWrite::Replaced), |mark| mark.deleted = rival(0, 0).keys);
    let (same, delete) = (|| update_of("a=1 b=1", "a=1 b=1"), as_put(update_of("a=1 b=1", "none")));
    let with_own_keys =
        |row: &Transition, slot: SlotContents, fill| deleted(row, SlotContents { committed: None, ..slot }, fill);
    assert_eq!(with_own_keys(&update(), doubted(theirs()), Fill::Thorough), [1, 9]);
    assert_eq!(with_own_keys(&update(), doubted(theirs()), Fill::Least), [1]);
    // Only what looks like a retry finishes the commit of another process.
    assert_eq!(with_own_keys(&as_put(same()), theirs(), Fill::Thorough), [9]);
    assert_eq!(with_own_keys(&delete, theirs(), Fill::Thorough), [1, 9]);
    assert_eq!(with_own_keys(&put(), theirs(), Fill::Thorough), [1]);
    assert_eq!(with_own_keys(&same(), theirs(), Fill::Thorough), [0; 0]);
    assert_eq!(with_own_keys(&delete, acknowledged(theirs()), Fill::Thorough), [1]);
}

#[test]
fn the_view_keys_of_the_last_commit_are_deleted_if_the_old_rows_cannot_be_worked_out() {
    let (mut row, slot) = (update(), committed("a=1 b=1", BaseWrite::Replaced));
    assert_eq!(deleted(&row, slot.clone(), Fill::Least), [1]);
    row.old.image.fault = Some(ErrorKind::CodePanicked { view: "by_a".into() }.into());
    assert_eq!(deleted(&row, slot, Fill::Least), [1, 9]);
}

#[test]
fn deleted_keys_of_more_than_a_kibibyte_go_in_a_claim_and_not_in_the_mark() {
    // Each key takes 8 bytes.
    for (strays, in_mark, in_claim) in [(128, 128, None), (129, 0, Some(129))] {
        let mut repair = repair_of("none");
        repair.change.repair = Some(Repair { above: 0, strays: (1..=strays).map(|a| (1, key(&[a, 0]))).collect() });
        let commit = commit(&repair, SlotContents::default(), Fill::Thorough).unwrap();
        let count = |keys: ViewKeys| keys.unpack(&repair.key).count();
        assert_eq!(count(written_mark(&commit.mark).deleted), in_mark);
        assert_eq!(commit.listing.map(|claim| count(claim.keys)), in_claim);
    }
}

#[test]
fn a_process_that_lacks_a_views_functions_may_not_write_the_base() {
    let commit = |new| {
        let mut layout = layout();
        layout.views[0].projection = None;
        commit(&update_in(layout, "a=1", new), SlotContents::default(), Fill::Thorough)
    };
    assert!(matches!(commit("a=2").unwrap_err().kind(), ErrorKind::MissingCode { view } if view == "by_a"));
    assert!(commit("a=1").is_ok());
}

#[test]
fn a_write_that_changes_nothing_commits_while_an_earlier_one_may_land() {
    let (idle, slot) = (update_of("a=1 b=1", "a=1 b=1"), committed("a=1 b=1", BaseWrite::Replaced));
    assert!(idle.is_idle() && !update().is_idle() && !repair_of("a=1").is_idle());
    assert!(idle.is_at_rest(&slot, &PROCESS));
    for slot in [doubted(slot), pending(rival(-1, -1)), committed("a=9", BaseWrite::Changed)] {
        assert!(!idle.is_at_rest(&slot, &PROCESS));
    }
}
