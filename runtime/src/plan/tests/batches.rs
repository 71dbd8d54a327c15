//! The statements that take a base row and its view rows from one state to another.

use super::*;
use crate::model::{Key, ViewKind};

const TIMESTAMP: i64 = 100;

/// How a change differs from an update of a row that every table is known to hold.
type Kind = fn(&mut RowChange<'_>);

const UPDATE: Kind = |_| {};
const PUT: Kind = |change| change.replaces = true;
const SPARING: Kind = |change| change.view_cells = ViewCells::Changed;
const VIEWS_IN_DOUBT: Kind = |change| change.trust = Trust::Base;
const ALL_IN_DOUBT: Kind = |change| change.trust = Trust::Nothing;

fn plan(layout: &Layout, old: &str, new: &str, stale: &[(ViewId, Key)], kind: Kind) -> Planned {
    let [(old, old_expiries), (new, new_expiries)] = [old, new].map(|row| parse_expiring_row(&layout.base, row));
    let (old, new, key) = (Image::new(layout, old), Image::new(layout, new), key(&[0]));
    let mut change = RowChange::put(layout, &key, &old, &new);
    (change.old_expiries, change.new_expiries, change.stale) = (&old_expiries, &new_expiries, stale);
    (change.timestamp, change.replaces, change.marker) = (TIMESTAMP, false, Marker::Left);
    kind(&mut change);
    change.plan()
}

/// Checks the statements for `base`, and what the mark will say of them.
fn check_base(cases: &[(Kind, &str, &str, &str, BaseWrite)]) {
    let layout = layout_of("id | | a b note:text tags:set<int>", []);
    for &(kind, old, new, expected, base) in cases {
        let planned = plan(&layout, old, new, &[], kind);
        let found = show_statements(&planned.mutations, TIMESTAMP);
        assert_eq!((&*found, planned.base), (expected, base), "{old} to {new}");
    }
}

/// Checks the statements for the view.
fn check_view(view: View, cases: &[(Kind, &str, &str, &str)]) {
    let layout = layout_of("id | | a b c point:frozen<xy>", [view]);
    for &(kind, old, new, expected) in cases {
        let mut mutations = plan(&layout, old, new, &[], kind).mutations;
        mutations.retain(|mutation| mutation.table != layout.base);
        assert_eq!(show_statements(&mutations, TIMESTAMP), expected, "{old} to {new}");
    }
}

#[test]
fn an_update_writes_only_the_cells_that_differ_in_value_or_expiry() {
    check_base(&[
        (UPDATE, "a=1 b=1", "a=2 b=1", "update base(0) a=2", BaseWrite::Changed),
        (UPDATE, "a=1 b=1", "a=1", "update base(0) b=null", BaseWrite::Changed),
        (UPDATE, "a=1 b=1 @ never a=50", "a=1 b=1 @ never a=60", "update base(0) a=1 ttl 60", BaseWrite::Rewritten),
        (UPDATE, "a=1", "a=1", "", BaseWrite::Untouched),
        (UPDATE, "none", "none", "", BaseWrite::Untouched),
        (UPDATE, "a=1", "none", "delete base(0)", BaseWrite::Replaced),
        (VIEWS_IN_DOUBT, "a=1 b=1", "a=2 b=1", "update base(0) a=2", BaseWrite::Changed),
    ]);
}

#[test]
fn a_put_or_delete_is_written_even_if_it_changes_nothing() {
    check_base(&[
        (PUT, "none", "a=1", "insert base(0) a=1", BaseWrite::Replaced),
        (PUT, "a=1 b=1", "a=1", "insert base(0) a=1 b=null", BaseWrite::Replaced),
        (PUT, "none", "none", "delete base(0)", BaseWrite::Replaced),
        // A column that the struct lacks keeps its earlier expiry.
        (PUT, "a=1 b=1 @ 90 b=50", "a=1 b=1 @ 90 b=50", "insert base(0) a=1 ttl 90", BaseWrite::Rewritten),
    ]);
}

#[test]
fn against_a_write_that_may_yet_land_every_cell_is_written() {
    check_base(&[
        (ALL_IN_DOUBT, "a=1", "a=1", "update base(0) a=1 b=null note=null tags=null", BaseWrite::Rewritten),
        (ALL_IN_DOUBT, "none", "a=1", "delete base(0) at -1; insert base(0) a=1", BaseWrite::Rewritten),
        (ALL_IN_DOUBT, "none", "none", "delete base(0)", BaseWrite::Replaced),
    ]);
}

#[test]
fn a_collection_is_edited_only_where_its_elements_have_expiries_to_keep() {
    let old = "tags=1,2 @ never tags=50,never";
    check_base(&[
        (UPDATE, "tags=1", "tags=1,2", "update base(0) tags={1, 2}", BaseWrite::Changed),
        (UPDATE, old, "tags=2", "remove base(0) tags={1}", BaseWrite::Changed),
        (UPDATE, old, "tags=1,2", "update base(0) tags={1, 2}", BaseWrite::Rewritten),
        (PUT, old, "tags=2", "insert base(0) tags={2}", BaseWrite::Replaced),
    ]);
}

#[test]
fn an_edit_with_no_readable_write_time_rewrites_the_smallest_of_the_cells_that_last_longest() {
    let with = |cells: &str| format!("b=1 note=hello {cells} @ never a=50 tags=?");
    let old = &with("a=1 tags=1");
    check_base(&[
        (UPDATE, old, &with("a=1 tags=1,2"), "update base(0) b=1; add base(0) tags={2}", BaseWrite::Changed),
        (UPDATE, old, &with("a=2 tags=1,2"), "update base(0) a=2 ttl 50; add base(0) tags={2}", BaseWrite::Changed),
        (UPDATE, old, old, "", BaseWrite::Untouched),
    ]);
}

#[test]
fn a_lasting_row_that_loses_its_last_lasting_cell_gets_a_marker() {
    check_base(&[
        (UPDATE, "a=1", "", "insert base(0) a=null", BaseWrite::Changed),
        (UPDATE, "a=1 b=1 @ never b=50", "b=1 @ never b=50", "insert base(0) a=null", BaseWrite::Changed),
        (UPDATE, "a=1", "@ 90", "update base(0) a=null ttl 90", BaseWrite::Changed),
    ]);
    // The static columns of a partition can have none.
    let statics = layout_of("id | c | | s", []).of_statics();
    assert_eq!(show_statements(&plan(&statics, "s=1", "", &[], UPDATE).mutations, TIMESTAMP), "update base(0) s=null");
}

#[test]
fn a_view_row_that_changes_is_written_whole_unless_the_batch_must_be_small() {
    check_view(
        View::new("by_a", "a | id | b c"),
        &[
            (UPDATE, "a=1 b=1", "a=2 b=1", "insert by_a(2, 0) b=1; delete by_a(1, 0)"),
            (UPDATE, "a=1 b=1 c=1", "a=1 c=1", "insert by_a(1, 0) b=null c=1"),
            (SPARING, "a=1 b=1 c=1", "a=1 c=1", "update by_a(1, 0) b=null"),
            (UPDATE, "a=1 b=1", "b=1", "delete by_a(1, 0)"),
        ],
    );
}

#[test]
fn a_view_row_that_stays_is_written_again_only_for_its_expiry() {
    check_view(
        by_a(),
        &[
            (UPDATE, "a=1 c=1", "a=1 c=2", ""),
            (PUT, "a=1 c=1", "a=1 c=2", ""),
            (UPDATE, "a=1 c=1 @ 90", "a=1 c=2 @ 90", ""),
            (UPDATE, "a=1 c=1 @ never c=50", "a=1 c=1 @ never c=60", ""),
            (PUT, "a=1 @ 90", "a=1 @ 90", "insert by_a(1, 0) ttl 90"),
            (UPDATE, "a=1 @ 90", "a=1 @ 60", "insert by_a(1, 0) ttl 60"),
            (UPDATE, "a=1 b=1 @ never b=50", "a=1 b=1", "insert by_a(1, 0) b=1"),
        ],
    );
}

#[test]
fn a_view_that_may_hold_anything_under_the_key_is_overwritten() {
    let overwritten = "delete by_a(1, 0) at -1; insert by_a(1, 0)";
    check_view(by_a(), &[(VIEWS_IN_DOUBT, "a=1", "a=1", overwritten)]);
    check_view(by_a().in_state(ViewState::Building), &[(UPDATE, "a=1", "a=1", overwritten)]);
    check_view(by_a().in_state(ViewState::Adopted), &[(UPDATE, "a=1", "a=1", overwritten)]);
    check_view(by_a().in_state(ViewState::Retired), &[(UPDATE, "a=1", "a=2", "")]);
}

#[test]
fn a_view_row_under_a_key_that_lacks_a_later_field_moves_to_the_full_key() {
    let moved = "insert by_point({x: 1, y: null}, 0); delete by_point({x: 1}, 0)";
    check_view(View::new("by_point", "point:frozen<xy> | id"), &[(UPDATE, "point=1", "point=1", moved)]);
}

#[test]
fn stale_keys_are_deleted_once_unless_they_stay_or_do_not_fit_the_view() {
    let layout = layout_of("id | | a b c", [by_a(), View::new("by_b", "b | id"), View::new("by_c", "c | id")]);
    // A key that is too short would delete a whole partition.
    let stale = [(1, key(&[1, 0])), (1, key(&[2, 0])), (1, key(&[9, 0])), (1, key(&[8])), (7, key(&[7, 0]))];
    let planned = plan(&layout, "a=1 c=1", "a=2 b=5 c=1", &stale, UPDATE);
    let by_a = "insert by_a(2, 0) b=5; delete by_a(1, 0); delete by_a(9, 0)";
    let expected = format!("update base(0) a=2 b=5; {by_a}; insert by_b(5, 0)");
    assert_eq!(show_statements(&planned.mutations, TIMESTAMP), expected);
    assert_eq!(Vec::from_iter(planned.deleted.unpack(&key(&[0]))), [(1, key(&[1, 0])), (1, key(&[9, 0]))]);
    assert_eq!(planned.counts, [(1, 1, 2), (2, 1, 0)]);
}

#[test]
fn a_view_row_that_another_base_row_may_have_left_is_overwritten() {
    check_view(
        lookup(),
        &[
            (UPDATE, "a=1", "a=2", "delete lookup(2) at -1; insert lookup(2) id=0; delete lookup(1)"),
            (UPDATE, "a=1 b=1", "a=1", "insert lookup(1) id=0 b=null"),
        ],
    );
}

#[test]
fn a_shared_view_row_is_always_overwritten_and_never_deleted() {
    check_view(
        View::new("latest", "a | | b").of_kind(ViewKind::Shared),
        &[(PUT, "a=1", "a=1", "delete latest(1) at -1; insert latest(1)"), (PUT, "a=1", "none", "")],
    );
}

#[test]
fn nothing_is_written_or_deleted_under_a_key_that_another_row_holds() {
    let layout = layout_of("id | | a b", [by_a().unique()]);
    let [old, new] = ["a=1", "a=2"].map(|row| Image::new(&layout, Some(parse_row(&layout.base, row))));
    for (view, held, expected) in
        [(1, 1, "insert by_a(2, 0)"), (1, 2, "delete by_a(1, 0)"), (7, 2, "insert by_a(2, 0); delete by_a(1, 0)")]
    {
        let (base_key, held_by_others) = (key(&[0]), &[(view, key(&[held]))]);
        let change = RowChange { held_by_others, ..RowChange::put(&layout, &base_key, &old, &new) };
        assert_eq!(show_statements(&change.plan().mutations[1..], change.timestamp), expected);
    }
}

#[test]
fn a_views_ttl_shortens_the_life_of_its_rows_and_cells_and_never_lengthens_it() {
    check_view(
        by_a().ttl(60),
        &[
            (PUT, "none", "a=1", "insert by_a(1, 0) ttl 60"),
            (PUT, "none", "a=1 @ 50", "insert by_a(1, 0) ttl 50"),
            (PUT, "none", "a=1 b=1 @ 90 b=70", "insert by_a(1, 0) b=1 ttl 60"),
            (PUT, "none", "a=1 b=1 @ 90 b=50", "insert by_a(1, 0) ttl 60; update by_a(1, 0) b=1 ttl 50"),
        ],
    );
}

#[test]
fn a_kept_view_row_is_overwritten_while_it_may_be_that_of_a_duplicate() {
    let mut layout = layout_of("id | | a b", [lookup()]);
    layout.views[0].has_duplicates = true;
    let mutations = plan(&layout, "a=1", "a=1", &[], UPDATE).mutations;
    assert_eq!(show_statements(&mutations, TIMESTAMP), "delete lookup(1) at -1; insert lookup(1) id=0");
}
