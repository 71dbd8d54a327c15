//! Which views a write keeps, and what claims and marks say of a row.

use super::*;
use crate::model::Mutability;

#[test]
fn a_view_is_kept_before_it_answers_reads() {
    for (state, name, is_kept, is_readable) in [
        (ViewState::Declared, "declared", false, false),
        (ViewState::Building, "building", true, false),
        (ViewState::Adopted, "adopted", true, true),
        (ViewState::Ready, "ready", true, true),
        (ViewState::Retired, "retired", false, false),
    ] {
        let mut layout = layout_of("id | | a b", [by_a().unique().in_state(state)]);
        assert_eq!((&*state.to_string(), state.is_readable()), (name, is_readable));
        assert_eq!((layout.kept().count() == 1, layout.has_unique()), (is_kept, is_kept), "{state}");
        assert!(layout.lacking().next().is_none());
        layout.views[0].projection = None;
        assert_eq!((layout.kept().count(), layout.lacking().next().is_some()), (0, is_kept), "{state}, with no code");
    }
}

#[test]
fn a_view_is_found_by_its_name() {
    let layout = layout_of("id | | a b", [by_a(), View::new("by_b", "b | id")]);
    assert_eq!(["by_b", "by_c"].map(|name| layout.view(name).map(|view| view.id)), [Some(2), None]);
}

#[test]
fn a_clustering_value_with_several_spellings_is_loose_only_where_it_partitions_a_view() {
    let view = View::new("v", "id:decimal n d:decimal point:frozen<xy> | other:decimal");
    let layout = layout_of("id:decimal | n d:decimal point:frozen<xy> other:decimal", [view]);
    assert_eq!(Vec::from_iter(layout.loose_key_columns()), [2, 3]);
}

#[test]
fn the_name_of_a_claims_table_is_cut_to_what_the_server_takes_and_stays_distinct() {
    let name = |suffix| claims_table(&format!("{}{suffix}", "x".repeat(32))).name().to_owned();
    assert_eq!(name(""), format!("viewkeep_claims_{}", "x".repeat(32)));
    assert!(name("a").starts_with(&format!("viewkeep_claims_{}_", "x".repeat(23))));
    assert_eq!((name("a").len(), name("a") == name("b")), (48, false));
}

#[test]
fn claims_are_unfrozen_so_that_each_writer_sets_only_its_own() {
    assert_eq!(
        claims_table("t"),
        *table("viewkeep_claims_t", "part:blob | slot:blob | claims:map<bigint,blob> mark:blob")
    );
}

#[test]
fn a_digest_tells_rows_apart_whichever_null_columns_a_process_knows_of() {
    let of = |columns, row| {
        let base = table("base", columns);
        digest(&base, parse_expiring_row(&base, row).0.as_ref())
    };
    let digests = ["none", "", "a=1", "b=1", "a=2", "a=1 b=2", "a=2 b=1"].map(|row| of("id | | a b", row));
    assert_eq!(std::collections::HashSet::from(digests).len(), digests.len());
    assert_eq!(of("id | | b added a", "a=1 b=2"), of("id | | a b", "a=1 b=2"));
}

#[test]
fn listed_view_keys_leave_out_the_bases_partition_key() {
    let layout = layout_of("id | c | a b", [View::new("by_a", "a | c id"), View::new("by_b", "b | c id")]);
    let base_key = key(&[5, 6]);
    let keys = Image::new(&layout, Some(parse_row(&layout.base, "id=5 c=6 a=1"))).view_keys(&layout, &base_key);
    assert_eq!(Vec::from_iter(keys.unpack(&base_key)), [(1, key(&[1, 6, 5]))]);
    assert_eq!(keys.size(), 6 + 6 + 2);
    // To have no rows in a view is not the same as never to have heard of it.
    assert_eq!([1, 2, 3].map(|view| keys.lists(view)), [true, true, false]);
    assert_eq!([keys, ViewKeys::default()].map(|keys| keys.covers(&layout)), [true, false]);
}

#[test]
fn a_renamed_column_of_a_view_is_traced_to_the_bases() {
    let layout = layout_of("id | | a b", [View::new("v", "b | id").rename("a", "b")]);
    assert_eq!([None, layout.view("v")].map(|view| layout.base_position(view, "b")), [Some(2), Some(1)]);
    assert_eq!(layout.base_position(layout.view("v"), "a"), None);
}

#[test]
fn an_immutable_table_has_no_claims() {
    let has_claims = |mutability| Layout { mutability, ..layout_of("id", []) }.claims_in_use().cloned();
    assert_eq!(has_claims(Mutability::Mutable).unwrap().name(), "viewkeep_claims_base");
    assert_eq!(has_claims(Mutability::Immutable), None);
}

#[test]
fn static_columns_are_a_row_with_no_views_and_no_default_ttl() {
    let statics = Layout { default_ttl: 60, ..layout_of("id | c | a | s", [View::new("v", "a | id c")]) }.of_statics();
    assert_eq!((statics.base.position("s"), statics.views.len(), statics.default_ttl), (Some(1), 0, 0));
}

#[test]
fn a_row_holds_the_keys_of_its_unique_views() {
    let layout = layout_of("id | | a b", [by_a(), View::new("by_b", "b | id |").unique()]);
    assert_eq!(Image::new(&layout, Some(parse_row(&layout.base, "a=1 b=2"))).unique_keys(&layout), [(2, key(&[2]))]);
}
