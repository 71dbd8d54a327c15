//! What a row adds to a total, and how the figures are kept and shown.

use bigdecimal::BigDecimal;

use super::{super::figures::addend, *};
use crate::model::{CqlType, Value};

fn figures(members: i64, sums: &[&str]) -> Figures {
    Figures { members, sums: sums.iter().map(|sum| sum.parse().unwrap()).collect() }
}

fn image(layout: &Layout, row: &str) -> Image {
    Image::new(layout, Some(parse_row(&layout.base, row)))
}

#[test]
fn a_row_is_a_member_of_its_group_and_has_no_view_row_there() {
    let layout = layout_of("id | | a b c", [per_a(), by_a()]);
    let row = image(&layout, "a=1 b=5");
    assert_eq!(row.totals, [Contributions::from([(key(&[1]), figures(1, &["5"]))])]);
    assert_eq!(row.views.len(), 1);
    assert_eq!(image(&layout, "a=1").totals[0][&key(&[1])], figures(1, &["0"]));
    assert!(image(&layout, "b=5").totals[0].is_empty());
    let (total, projection) = layout.totals().next().unwrap();
    assert_eq!((total.id, [0, 1, 2, 3].map(|at| projection.needs(at))), (1, [false, true, true, false]));
    assert_eq!(projection.table().columns().len(), 1, "no column of the base is copied");
}

#[test]
fn a_row_counts_once_in_a_group_however_many_of_its_elements_fall_there() {
    let total = View::new("per_a", "a | | own:bigint elements:bigint").each("n", "ns").total("own=b elements=n");
    let layout = layout_of("id | | a b ns:list<int>", [total]);
    assert_eq!(image(&layout, "a=1 b=5 ns=10,20,20").totals[0][&key(&[1])], figures(1, &["5", "50"]));
}

#[test]
fn a_group_or_a_member_with_too_long_a_key_is_a_fault() {
    let layout = layout_of("id:text | | a:text", [View::new("per_a", "a:text | |").total("")]);
    let is_fault = |id: usize, a: usize| {
        let row = [id, a].map(|bytes| Some(Value::from("x".repeat(bytes))));
        Image::new(&layout, Some(row.into())).fault.is_some()
    };
    assert_eq!([is_fault(60_000, 60_000), is_fault(60_001, 1), is_fault(1, 60_001)], [false, true, true]);
}

#[test]
fn a_figure_needs_a_regular_column_of_its_type() {
    let base = table("base", "id | | a b price:decimal ratio:double");
    let problem = |columns, figures| {
        View::new("per_a", columns).total(figures).resolve(&base).err().map(|error| error.to_string())
    };
    assert_eq!(problem("a | | sum:decimal", "sum=price"), None);
    for (columns, figures, cause) in [
        ("a | | rows", "rows", "column `rows` is `int`, and its figure is `bigint`"),
        ("a | | sum:bigint", "sum=price", "its figure is `decimal`"),
        ("a | | sum:double", "sum=ratio", "only integers and decimals"),
        ("a | |", "a", "no regular column `a`"),
    ] {
        assert!(problem(columns, figures).unwrap().contains(cause), "{cause}");
    }
}

#[test]
fn figures_are_exact_past_the_size_of_their_column_and_come_back() {
    let largest = figures(1, &[&i64::MAX.to_string(), "-0.25"]);
    let mut sum = Figures::EMPTY;
    sum.add(&largest);
    sum.add(&largest);
    assert_eq!((sum.members, sum.sum_as(0, &CqlType::BigInt)), (2, None));
    assert_eq!(sum.sum_as(1, &CqlType::Decimal).unwrap(), [0, 0, 0, 2, -50i8 as u8][..]);
    assert_eq!(postcard::from_bytes::<Figures>(&postcard::to_allocvec(&sum).unwrap()).unwrap(), sum);
    sum.subtract(&largest);
    assert_eq!(sum, largest);
    assert_eq!(sum.sum_as(0, &CqlType::BigInt).unwrap(), i64::MAX.to_be_bytes()[..]);
}

#[test]
fn a_cell_adds_its_number_unless_that_would_take_too_much_memory() {
    let decimal =
        |scale: i32, digits: &[u8]| addend(&CqlType::Decimal, Some(&[&scale.to_be_bytes(), digits].concat().into()));
    assert_eq!(decimal(2, &[1, 0]), Ok("2.56".parse().unwrap()));
    assert_eq!(addend(&CqlType::Int, Some(&int(-7))), Ok(BigDecimal::from(-7)));
    assert_eq!(addend(&CqlType::Int, Some(&Value::new())), Ok(BigDecimal::from(0)));
    assert_eq!([-1001, -1000, 1000, 1001].map(|scale| decimal(scale, &[1]).is_ok()), [false, true, true, false]);
    assert_eq!([1000, 1001].map(|bytes| decimal(0, &vec![1; bytes]).is_ok()), [true, false]);
}

#[test]
fn a_group_is_shown_at_its_version_and_leaves_with_its_last_member() {
    let total = View::new("per_a", "a | | foreign of_c:bigint rows:bigint of_b:bigint").total("of_b=b rows of_c=c");
    let tables = TotalTables::new(&total.def, &total.table, true);
    let shown = |figures| show_statements(&[tables.publish(&key(&[1]), &figures, 7)], 0);
    assert_eq!(shown(figures(2, &["10", "20"])), "insert per_a(1) of_c=20 rows=2 of_b=10 at 7");
    assert_eq!(shown(figures(2, &["1e30", "20"])), "insert per_a(1) of_c=20 rows=2 of_b=null at 7");
    assert_eq!(shown(Figures::EMPTY), "delete per_a(1) at 7");
    let columns = |table: &crate::model::TableDef| Vec::from_iter(table.columns().iter().map(|one| one.name.clone()));
    assert_eq!(tables.ledger.name(), "viewkeep_ledger_per_a");
    assert_eq!(columns(&tables.ledger), ["part", "member", "figures", "waiting"]);
    assert_eq!(columns(&tables.ledger_figures), ["part", "member", "figures"]);
}

#[test]
fn rows_may_not_expire_under_a_total_that_is_not_retired() {
    let layout = |state| layout_of("id | | a b", [by_a(), per_a().in_state(state)]);
    assert!(layout(ViewState::Declared).refuses_expiry().unwrap().contains("the total `per_a`"));
    assert_eq!(layout(ViewState::Retired).refuses_expiry(), None);
    assert_eq!([ViewState::Ready, ViewState::Retired].map(|state| layout(state).has_follow_ups()), [true, false]);
}
