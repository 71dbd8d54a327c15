//! Which columns can be copied from a parent, and what a child then holds.

use super::*;
use crate::model::Value;

#[test]
fn a_copy_needs_regular_columns_of_one_type_and_the_whole_key_of_its_parent() {
    let child = table("child", "id | at | user shown:text code:ascii big:bigint | group");
    let problem = |column, by, parent| copy_of_name(&child, column, by, parent).err();
    assert_eq!(problem("shown", "user", "id | | name:text"), None);
    assert_eq!(problem("shown", "id code", "id | code:text | name:text"), None);
    for (column, by, parent, cause) in [
        ("at", "user", "id | | name", "`child` has no regular column `at`"),
        ("shown", "user", "name:text | |", "`parent` has no regular column `name`"),
        ("code", "user", "id | | name:text", "`code` is `ascii`, and `name` of `parent` is `text`"),
        ("shown", "big", "id | | name:text", "`big` is `bigint`, and `id` of `parent` is `int`"),
        ("shown", "code", "id | | name:text", "`code` is `ascii`, and `id` of `parent` is `int`"),
        ("shown", "user", "id | at | name:text", "`by` has 1 columns, and the key of `parent` has 2"),
        ("shown", "group", "id | | name:text", "`child` has no regular or key column `group`"),
    ] {
        assert_eq!(problem(column, by, parent).as_deref(), Some(cause));
    }
    let child = table("child", "id | | point:frozen<xy> shown:text");
    assert!(copy_of_name(&child, "shown", "point", "id:frozen<xyz> | | name:text").is_err());
}

#[test]
fn a_child_holds_its_parents_value_and_has_no_parent_under_an_impossible_key() {
    let child = table("child", "id | | user:text shown");
    let copy = copy_of_name(&child, "shown", "user", "id:text | | other name").unwrap();
    let parent_of = |row| copy.parent_key(&parse_row(&child, row));
    assert_eq!(
        [parent_of("user=ada"), parent_of("user="), parent_of("")],
        [Some(vec![Value::from("ada")]), None, None]
    );
    let value_of = |row| copy.value_of(Some(parse_row(&copy.parent, row)));
    assert_eq!([value_of("name=7"), value_of(""), copy.value_of(None)], [Some(int(7)), None, None]);
    assert_eq!(copy.parent.columns().len(), 2);
}

#[test]
fn children_and_parents_have_follow_ups_and_only_children_may_expire() {
    let (mut child, mut parent) = (layout_of("id | | a b", []), layout_of("id | | name", []));
    child.copies.push(copy_of_name(&child.base, "b", "a", "id | | name").unwrap());
    parent.copied.push(CopiedColumn { position: 1, child: "child".into() });
    assert!(child.has_follow_ups() && parent.has_follow_ups());
    assert_eq!(child.refuses_expiry(), None);
    assert_eq!(parent.refuses_expiry().unwrap(), "`child` would keep its copies");
}
