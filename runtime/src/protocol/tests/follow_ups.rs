//! What a commit leaves for afterwards, and how a journal stores it.

use super::*;
use crate::plan::CopiedColumn;

fn count(group: i32) -> FollowUp {
    FollowUp::Count { total: 1, group: key(&[group]), member: Some(key(&[0])) }
}

#[test]
fn a_row_is_counted_again_in_each_group_to_which_it_adds_something_else() {
    let owed = |old, new| follow_ups(&update_in(layout_of("id | | a b c", [per_a()]), old, new));
    assert_eq!(owed("none", "a=1"), [count(1)]);
    assert_eq!(owed("a=1 b=1", "a=1 b=2"), [count(1)]);
    assert_eq!(owed("a=1 b=1", "a=2 b=1"), [count(1), count(2)]);
    assert_eq!(owed("a=1", "none"), [count(1)]);
    assert_eq!(owed("a=1 b=1 c=1", "a=1 b=1 c=2"), []);
}

/// A table whose `b` is a copy, from the parent that `a` names.
fn child() -> Layout {
    let mut layout = layout_of("id | | a b c", []);
    layout.copies.push(copy_of_name(&layout.base, "b", "a", "id | | name").unwrap());
    layout
}

#[test]
fn a_child_is_checked_when_its_parent_or_its_copy_changes() {
    for (old, new, is_checked) in [
        ("none", "a=1", true),
        ("a=1 b=1", "a=2 b=1", true),
        ("a=1 b=1", "a=1 b=2", true),
        ("a=1 b=1", "none", true),
        ("a=1 b=1 c=1", "a=1 b=1 c=2", false),
        ("b=1", "b=2", false),
    ] {
        let expected = Vec::from_iter(is_checked.then(|| FollowUp::CopyFromParents(key(&[0]))));
        assert_eq!(follow_ups(&update_in(child(), old, new)), expected, "{old} to {new}");
    }
}

#[test]
fn the_children_of_a_parent_are_checked_when_a_copied_column_changes() {
    let owed = |old, new| {
        let copied = vec![CopiedColumn { position: 2, child: "child".into() }];
        follow_ups(&update_in(Layout { copied, ..layout() }, old, new))
    };
    assert_eq!(owed("b=1", "b=2"), [FollowUp::CopyToChildren(key(&[0]))]);
    assert_eq!(owed("b=1", "none"), [FollowUp::CopyToChildren(key(&[0]))]);
    assert_eq!(owed("a=1 b=1", "a=2 b=1"), []);
}

#[test]
fn a_copy_may_be_filled_in_where_the_rows_expiry_is_only_a_guess() {
    let is_refused = |new| {
        let row = update_in(child(), "a=1 @ never a=50", new);
        let own = own_among(&row, SlotContents::default());
        plan_commit(&row, &own, &KeyRights::default(), &PROCESS, Fill::Thorough).is_err()
    };
    assert_eq!([is_refused("a=1 b=1"), is_refused("a=1 c=1")], [false, true]);
}

#[test]
fn an_entry_lies_in_its_journals_page_which_is_deleted_whole() {
    let (layout, position) = (layout(), JournalPosition { page: 2, number: 3 });
    let owed = Owed { since: NOW, unfenced: Some(key(&[0])), follow_ups: vec![count(1)] };
    let Mutation { key, timestamp, change, .. } = position.place(&layout, 1, owed.encode(), 7);
    assert_eq!(key, [&b"viewkeep journal\0\0\0\0\0\0\0\x01\0\0\0\x02"[..], b"\x04\0\0\0\0\0\0\0\x03"]);
    let Change::Update { cells, ttl: 0 } = change else { panic!("{change:?}") };
    let [Cell::Unset, Cell::Value(entry)] = &cells[..] else { panic!("{cells:?}") };
    let row = [Some(key[0].clone()), Some(key[1].clone()), None, Some(entry.clone())];
    assert_eq!((Owed::decode(&row).unwrap(), timestamp), (owed, 7));
    assert!(Slot::of(&row).is_in_journal());
    assert!(!Slot::row(&layout.base, &[int(0)]).unwrap().is_in_journal());

    let deleted = delete_journal_page(&layout, 1, 2, 8);
    assert_eq!((&deleted.key[..], deleted.timestamp, deleted.change), (&key[..1], 8, Change::Delete));
}
