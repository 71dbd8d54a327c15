//! Writers that lack the functions of a view which says what they read.

use super::*;
use crate::model::Condition;

/// A view of `(id, a, b, c)` that is keyed by a function of `a`, and has `b`.
fn computed() -> View {
    View::new("by_n", "n | id | b").computed("n", "int", |row| row[1].clone())
}

fn lacking(view: View) -> Layout {
    let mut layout = layout_of("id | | a b c", [view]);
    layout.views[0].projection = None;
    layout
}

fn may_commit(row: &Transition, slot: SlotContents) -> bool {
    plan_commit(row, &own_among(row, slot), &KeyRights::default(), &PROCESS, Fill::Thorough).is_ok()
}

#[test]
fn a_writer_without_the_functions_may_change_only_what_the_view_does_not_depend_on() {
    let may_write = |view, new| may_commit(&update_in(lacking(view), "a=1 b=1 c=1", new), SlotContents::default());
    assert!(may_write(computed().reads("a"), "a=1 b=1 c=2"));
    for new in ["a=2 b=1 c=1", "a=1 b=2 c=1", "none"] {
        assert!(!may_write(computed().reads("a"), new), "{new}");
    }
    for view in [
        computed(),
        computed().reads("a").filter("c", Condition::In(vec![number(1)])),
        View::new("per_n", "n | |").computed("n", "int", |row| row[1].clone()).reads("a").total(""),
    ] {
        assert!(!may_write(view, "a=1 b=1 c=2"));
    }
    let spread = View::new("by_n", "n | id |").each("n", "ns").filter_by_code(|_| true).reads("");
    let layout = layout_of("id | | a ns:list<int>", [spread]);
    assert_eq!(Vec::from_iter(layout.views[0].inputs(&layout.base)), [2]);
}

#[test]
fn it_may_not_change_when_the_row_expires() {
    let mut row = update_in(lacking(computed().reads("a")), "a=1 c=1", "a=1 c=2");
    row.change.ttl = Some(50);
    assert!(!may_commit(&row, SlotContents::default()));
}

#[test]
fn it_may_pass_only_rivals_that_lacked_the_view_too() {
    let row = update_in(lacking(computed().reads("a")), "a=1 b=1 c=1", "a=1 b=1 c=2");
    let after_rival = |rival| {
        let last = with_mark(committed("a=1", BaseWrite::Replaced), |mark| mark.digest = row.old.image.digest);
        may_commit(&row, SlotContents { pending: vec![rival], ..last })
    };
    let like = Claim { keys: ViewKeys::default(), ..rival(-1, -1) };
    assert!(after_rival(like.clone()));
    assert!(!after_rival(Claim { epoch: 0, ..like }), "it had not heard of the view");
    assert!(!after_rival(rival(-1, -1)), "it lists keys of the view");
    assert!(!may_commit(&row, committed("a=9 b=1", BaseWrite::Replaced)), "the read missed a commit");
    let long_ago = with_mark(committed("a=9 b=1", BaseWrite::Replaced), |mark| mark.timestamp = NOW - 7200 * SECOND);
    assert!(may_commit(&row, long_ago), "the row was written after that commit");
}

#[test]
fn a_writer_with_the_functions_notices_that_they_read_more_than_they_say() {
    let problem = |reads, new| {
        let row = update_in(layout_of("id | | a b c", [computed().reads(reads)]), "a=1 b=1 c=1", new);
        row.new.check_declared_reads(&row.layout, &row.old.image).err().map(|error| error.to_string())
    };
    assert!(problem("c", "a=2 b=1 c=1").unwrap().contains("a change to `a` changes view `by_n`"));
    assert_eq!([problem("a", "a=2 b=1 c=1"), problem("a", "a=1 b=1 c=2")], [None, None]);
}
