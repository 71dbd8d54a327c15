//! Whether the server will take a row with all its view rows.

use super::*;
use crate::error::{ErrorKind, Result};

/// The base row counts for 74 bytes and 8 for each tag, and each view row for 54.
fn by_tag() -> Layout {
    layout_of("id | | tags:frozen<set<int>> note:text", [View::new("by_tag", "tag | id").each("tag", "tags")])
}

fn grow(layout: &Layout, old: &str, new: &str, limit: usize) -> Result<()> {
    let [old, new] = [old, new].map(|row| Image::new(layout, parse_expiring_row(&layout.base, row).0));
    check_growth(layout, &key(&[0]), &old, &new, limit)
}

#[test]
fn a_row_may_not_outgrow_one_batch_however_small_the_step() {
    assert!(grow(&by_tag(), "tags=1", "tags=1,2", 198).is_ok());
    assert!(grow(&by_tag(), "tags=1,2", "tags=1,2 note=x", 198).is_err());
    let error = grow(&by_tag(), "tags=1", "tags=1,2", 197).unwrap_err();
    let ErrorKind::BatchTooLarge { size, limit, shares } = error.kind() else { panic!("{error}") };
    assert_eq!((*size, *limit, &shares[..]), (198, 197, &[("base".into(), 90), ("by_tag".into(), 108)][..]));
}

#[test]
fn a_row_that_was_too_large_already_may_change_but_gain_no_view_rows() {
    let is_allowed =
        ["tags=1,2", "tags=4,5,6 note=x", "tags=1,2,3,4"].map(|new| grow(&by_tag(), "tags=1,2,3", new, 100).is_ok());
    assert_eq!(is_allowed, [true, true, false]);
}

#[test]
fn a_row_with_no_view_rows_is_one_partition_and_has_only_the_limit_of_a_mutation() {
    let (layout, absent) = (by_tag(), || Image::new(&by_tag(), None));
    let is_allowed = |mebibytes: usize| {
        let row = vec![Some(int(0)), None, Some(vec![0; mebibytes << 20].into())];
        check_growth(&layout, &key(&[0]), &absent(), &Image { row: Some(row), ..absent() }, 100).is_ok()
    };
    assert_eq!([14, 16].map(is_allowed), [true, false]);
}

#[test]
fn the_base_row_of_a_large_write_must_still_fit_one_mutation() {
    let layout = layout_of("id | | a body:blob", [View::new("ids", "a | id")]);
    let is_allowed = |mebibytes: usize| {
        let row = vec![Some(int(0)), Some(int(1)), Some(vec![0; mebibytes << 20].into())];
        let [old, new] = [None, Some(row)].map(|row| Image::new(&layout, row));
        check_growth(&layout, &key(&[0]), &old, &new, MAX_LARGE_WRITE).is_ok()
    };
    assert_eq!([14, 16].map(is_allowed), [true, false]);
}

#[test]
fn many_small_cells_count_for_far_more_than_their_bytes() {
    let list = layout_of("id | | list:list<int>", [View::new("ids", "id")]);
    assert!(grow(&list, "none", &format!("list={}", "1,".repeat(100)), 4000).is_err());
    let each_column = |suffix| String::from_iter((0..300).map(|at| format!("c{at}{suffix} ")));
    let wide = layout_of(&format!("id | | {}", each_column(":text")), [View::new("ids", "id")]);
    assert!(grow(&wide, "none", &each_column("="), 6000).is_err());
}

#[test]
fn equal_partition_keys_of_different_tables_are_one_partition() {
    let row = |name, id| delete(&table(name, "id"), &key(&[id]), 0);
    let batches: [&[_]; 3] = [&[], &[row("base", 1), row("view", 1)], &[row("base", 1), row("base", 2)]];
    assert_eq!(batches.map(spans_partitions), [false, false, true]);
}
