//! Every fault at every step, once and for good.

use std::time::Duration;

use futures::future::join_all;
use scylla::{
    errors::{DbError, WriteType},
    statement::Consistency,
};
use scylla_proxy::{Reaction, RequestReaction};
use viewkeep::{ErrorKind, Outcome};

use super::{
    Order, Shop,
    proxy::{ALWAYS, HASTY, ONCE, PATIENT, Step, Wire, delivered},
};

const STEPS: [Step; 5] = [Step::Read, Step::Claim, Step::Validate, Step::Commit, Step::Withdraw];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    ReadTimeout,
    ReadFailure,
    SimpleWriteTimeout,
    BatchLogTimeout,
    BatchTimeout,
    WriteFailure,
    Unavailable,
    Bootstrapping,
    Overloaded,
    ServerError,
    LostRequest,
    LostReply,
    ClosedBefore,
    ClosedAfter,
    Evicted,
}

use Fault::*;

const FAULTS: [Fault; 15] = [
    ReadTimeout,
    ReadFailure,
    SimpleWriteTimeout,
    BatchLogTimeout,
    BatchTimeout,
    WriteFailure,
    Unavailable,
    Bootstrapping,
    Overloaded,
    ServerError,
    LostRequest,
    LostReply,
    ClosedBefore,
    ClosedAfter,
    Evicted,
];

impl Fault {
    fn reaches_node(self) -> bool {
        matches!(self, SimpleWriteTimeout | BatchTimeout | WriteFailure | LostReply | ClosedAfter)
    }

    pub fn at(self, wire: &Wire, step: Step, times: usize) -> (Step, usize, RequestReaction) {
        let (consistency, received, required, numfailures) = (Consistency::Quorum, 1, 2, 1);
        let forge = RequestReaction::forge_with_error;
        let timeout = |write_type| forge(DbError::WriteTimeout { consistency, received, required, write_type });
        let reaction = match self {
            ReadTimeout => forge(DbError::ReadTimeout { consistency, received, required, data_present: true }),
            ReadFailure => {
                forge(DbError::ReadFailure { consistency, received, required, numfailures, data_present: true })
            }
            SimpleWriteTimeout => timeout(WriteType::Simple),
            BatchLogTimeout => timeout(WriteType::BatchLog),
            BatchTimeout => timeout(WriteType::Batch),
            WriteFailure => forge(DbError::WriteFailure {
                consistency,
                received,
                required,
                numfailures,
                write_type: WriteType::Batch,
            }),
            Unavailable => forge(DbError::Unavailable { consistency, required, alive: 1 }),
            Bootstrapping => forge(DbError::IsBootstrapping),
            Overloaded => forge(DbError::Overloaded),
            ServerError => forge(DbError::ServerError),
            LostRequest | LostReply => RequestReaction::drop_frame(),
            ClosedBefore => RequestReaction::drop_connection(),
            ClosedAfter => RequestReaction::drop_connection_with_delay(Duration::from_millis(300)),
            Evicted => wire.eviction(step),
        };
        (step, times, if self.reaches_node() { delivered(reaction) } else { reaction })
    }
}

/// A write withdraws when its batch is turned down.
fn inject(wire: &mut Wire, fault: Fault, step: Step, times: usize) {
    let refusal = (step == Step::Withdraw).then(|| (Step::Commit, ALWAYS, RequestReaction::forge().invalid()));
    wire.inject(refusal.into_iter().chain([fault.at(wire, step, times)]));
}

/// Updates an order, and counts the runs of the closure.
async fn advance(wire: &Wire, order: &Order) -> (viewkeep::Result<Option<Order>>, usize) {
    let mut runs = 0;
    let result = wire.orders.update(order.id, |order| {
        runs += 1;
        order.advance();
    });
    (result.await, runs)
}

#[tokio::test]
async fn a_fault_that_passes_is_not_noticed() {
    let shop = &Shop::new().await;
    let run = async |(fault, steps): (Fault, &[Step])| {
        let mut wire = Wire::new(shop, PATIENT).await;
        for &step in steps {
            let (case, order) = (format!("{fault:?} once at {step:?}"), shop.new_order().await);
            inject(&mut wire, fault, step, ONCE);
            let (result, runs) = advance(&wire, &order).await;
            if step == Step::Withdraw {
                let error = result.expect_err(&case);
                assert!(matches!(error.kind(), ErrorKind::Refused(_)), "{case}: {error}");
                assert_eq!(error.outcome(), Outcome::NotApplied, "{case}");
                shop.assert_holds(&order, &case).await;
            } else {
                assert_eq!(result.expect(&case), Some(order.advanced()), "{case}");
                shop.assert_holds(&order.advanced(), &case).await;
            }
            assert_eq!(shop.open_claims(order.id).await, 0, "{case}");
            let sent = wire.sent().await;
            let attempts: Vec<_> = sent.iter().filter(|(at, _)| *at == Some(step)).map(|(_, frame)| frame).collect();
            assert!(attempts.len() >= 2, "{case}: the step was not sent again");
            if step == Step::Commit {
                assert!(attempts.iter().all(|frame| frame.body == attempts[0].body), "{case}: the batch changed");
                assert_eq!(runs, 1, "{case}");
            }
        }
    };
    // A loss takes the driver's whole timeout to notice, so those steps go side by side.
    let in_turn = |fault| if matches!(fault, LostRequest | LostReply) { 1 } else { STEPS.len() };
    let cases = FAULTS.into_iter().flat_map(|fault| STEPS.chunks(in_turn(fault)).map(move |steps| (fault, steps)));
    join_all(cases.map(run)).await;
}

#[tokio::test]
async fn a_fault_that_lasts_gives_an_honest_error() {
    let shop = &Shop::new().await;
    let faults = FAULTS.into_iter().filter(|fault| *fault != Evicted);
    let cases = join_all(faults.map(async |fault| (fault, Wire::new(shop, HASTY).await))).await;
    let run = async |(fault, mut wire): (Fault, Wire)| {
        for step in STEPS {
            let (case, order) = (format!("{fault:?} for good at {step:?}"), shop.new_order().await);
            inject(&mut wire, fault, step, ALWAYS);
            let (result, runs) = advance(&wire, &order).await;
            let (error, steps) = (result.expect_err(&case), wire.steps().await);
            assert!(steps.contains(&step), "{case}: the write never got there: {error}");

            let is_in_doubt = step == Step::Commit && !matches!(fault, Unavailable | Bootstrapping);
            assert_eq!(error.outcome(), if is_in_doubt { Outcome::Unknown } else { Outcome::NotApplied }, "{case}");
            let has_cause = match error.kind() {
                ErrorKind::Refused(_) => step == Step::Withdraw,
                ErrorKind::Unavailable(_) => step != Step::Withdraw && !matches!(fault, LostRequest | LostReply),
                ErrorKind::TimedOut { .. } => step != Step::Withdraw,
                _ => false,
            };
            assert!(has_cause, "{case}: {error}");
            if is_in_doubt {
                assert_eq!((runs, steps.contains(&Step::Withdraw)), (1, false), "{case}");
            } else if step < Step::Commit {
                assert!(!steps.contains(&Step::Commit), "{case}");
            }
            let left = if is_in_doubt && fault.reaches_node() { order.advanced() } else { order };
            shop.assert_comes_to_hold(&left, &case).await;

            // Whatever claim is left, another process gets past it.
            shop.orders.update(left.id, Order::advance).await.expect(&case);
            shop.assert_holds(&left.advanced(), &case).await;
        }
    };
    join_all(cases.into_iter().map(run)).await;
}

#[tokio::test]
async fn doubt_outlives_a_later_clear_answer() {
    let shop = &Shop::new().await;
    let run = async |(first, is_refused): (Fault, bool)| {
        let (mut wire, order) = (Wire::new(shop, HASTY).await, shop.new_order().await);
        let refusal = (Step::Commit, ALWAYS, RequestReaction::forge().invalid());
        let then = if is_refused { refusal } else { Unavailable.at(&wire, Step::Commit, ALWAYS) };
        wire.inject([first.at(&wire, Step::Commit, ONCE), then]);
        let (case, (result, runs)) = (format!("{first:?}, refused: {is_refused}"), advance(&wire, &order).await);
        let (error, steps) = (result.expect_err(&case), wire.steps().await);
        assert_eq!((error.outcome(), runs), (Outcome::Unknown, 1), "{case}: {error}");
        assert!(steps.ends_with(&[Step::Commit; 2]) && !steps.contains(&Step::Withdraw), "{case}: {steps:?}");
        let left = if first.reaches_node() { order.advanced() } else { order };
        shop.assert_comes_to_hold(&left, &case).await;
        assert_eq!(shop.open_claims(left.id).await, usize::from(!first.reaches_node()), "{case}");
    };
    join_all([(ClosedAfter, false), (ClosedBefore, false), (BatchTimeout, false), (ClosedAfter, true)].map(run)).await;
}

#[tokio::test]
async fn a_batch_that_arrives_after_its_successor_leaves_no_trace() {
    let shop = Shop::new().await;
    let (mut wire, order) = (Wire::new(&shop, HASTY).await, shop.new_order().await);
    let arrival = tokio::time::Instant::now() + 3 * HASTY.timeout;
    wire.inject([(Step::Commit, ONCE, RequestReaction::delay(3 * HASTY.timeout))]);
    assert!(advance(&wire, &order).await.0.unwrap_err().is_unknown());

    let successor = shop.orders.update(order.id, |order| order.total = 7).await.unwrap().unwrap();
    assert_eq!(successor, Order { total: 7, ..order }, "the late batch was not late enough");
    tokio::time::sleep_until(arrival + Duration::from_secs(2)).await;
    shop.assert_holds(&successor, "after the late batch").await;
}
