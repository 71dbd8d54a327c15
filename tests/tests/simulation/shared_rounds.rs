//! Writes and batches that share a round because they wait for one row, and what a round spares the views.

#![allow(dead_code, reason = "the views are read from the store, not through their handles")]

use std::collections::BTreeSet;

use futures::future::{join, join_all};
use tokio::time::sleep;
use viewkeep::{
    ErrorKind, Keyspace, MaterializedView, TryUpdateError,
    internals::{
        model::{Cell, Change, Mutation, batch_size},
        store::Limits,
    },
};

use crate::{
    builds::{select, start, until_crash},
    fate::{Fate, Rest, Share, secs},
    link::{Link, Step},
    world::{World, directed},
};

#[derive(MaterializedView, Clone, Debug, Default)]
#[table(accounts, key(id))]
#[view(by_branch, key(branch, id), select(balance, credit))]
#[view(by_handle, key(handle, id), extended, unique, select())]
struct Account {
    id: i32,
    branch: i32,
    balance: i32,
    credit: i32,
    handle: Option<i32>,
    /// No view has it.
    visits: i32,
}

#[derive(MaterializedView, Clone, Debug)]
#[table(transfers, key(id))]
#[view(by_amount, key(amount, id))]
struct Transfer {
    id: i32,
    amount: i32,
}

struct Bank {
    link: Link,
    keyspace: Keyspace,
    accounts: AccountTable,
    transfers: TransferTable,
}

impl Bank {
    async fn open(world: &World) -> Self {
        let (link, keyspace) = start(world, &mut world.rng());
        keyspace.sync::<Account>().await.unwrap();
        keyspace.sync::<Transfer>().await.unwrap();
        let (accounts, transfers) = (keyspace.table::<Account>().await, keyspace.table::<Transfer>().await);
        link.state().records = true;
        Self { link, keyspace, accounts: accounts.unwrap(), transfers: transfers.unwrap() }
    }

    /// The commits since the last call.
    fn commits(&self) -> Vec<Vec<Mutation>> {
        let sent = std::mem::take(&mut self.link.state().sent).into_iter();
        sent.filter(|(step, _)| *step == Step::Commit).map(|(_, mutations)| mutations).collect()
    }

    /// Adds to the balance of account 0, and says how many cells that wrote to its row of `by_branch`.
    async fn cells_of_deposit(&self) -> usize {
        self.commits();
        self.accounts.update(0, |account| account.balance += 1).await.unwrap();
        match self.commits().concat().into_iter().rfind(|mutation| mutation.table.name() == "accounts_by_branch") {
            Some(Mutation { change: Change::Insert { cells, .. }, .. }) => {
                cells.iter().filter(|cell| **cell != Cell::Unset).count()
            }
            other => panic!("{other:?}"),
        }
    }
}

async fn check(world: &World) {
    world.settle().await;
    let columns = ["id", "branch", "balance", "credit"];
    assert_eq!(select(world, "accounts_by_branch", columns).await, select(world, "accounts", columns).await);
    let mut handles = select(world, "accounts", ["handle", "id"]).await;
    handles.retain(|[handle, _]| handle.is_some());
    assert_eq!(select(world, "accounts_by_handle", ["handle", "id"]).await, handles);
    let columns = ["id", "amount"];
    assert_eq!(select(world, "transfers_by_amount", columns).await, select(world, "transfers", columns).await);
}

#[test]
fn batches_on_a_hot_row_share_commits_that_draw_no_warning() {
    directed(async |world| {
        let bank = Bank::open(world).await;
        bank.accounts.put(&Account::default()).await.unwrap();
        world.cluster.state().weather.latency = 3;
        let pay = |id| {
            let batch = bank.keyspace.batch().update(&bank.accounts, 0, |account| account.balance += 1);
            batch.put(&bank.transfers, &Transfer { id, amount: 1 }).into_future()
        };
        join_all((0..3000).map(pay)).await.into_iter().for_each(Result::unwrap);
        assert_eq!(select(world, "accounts", ["balance"]).await, [[Some(3000)]].into());
        assert_eq!(select(world, "transfers", ["id"]).await.len(), 3000);
        let commits = bank.commits();
        assert!(commits.len() < 300, "{} commits", commits.len());
        assert!(commits.iter().all(|commit| batch_size(commit) <= Limits::default().batch_warn));
        check(world).await;
    });
}

#[test]
fn a_batch_that_fails_in_a_shared_round_writes_nothing_and_stops_no_other() {
    directed(async |world| {
        let bank = Bank::open(world).await;
        bank.accounts.put(&Account::default()).await.unwrap();
        bank.accounts.put(&Account { id: -1, handle: Some(7), ..Account::default() }).await.unwrap();
        world.cluster.state().weather.latency = 3;
        let pay = |id: i32| {
            let batch = bank.keyspace.batch().put(&bank.transfers, &Transfer { id, amount: 1 });
            let batch = batch.try_update(&bank.accounts, 0, move |account| {
                account.balance += 1;
                if id % 10 == 3 { Err(id) } else { Ok(()) }
            });
            match id % 10 {
                5 => batch.delete_existing(&bank.transfers, -1),
                7 if id < 50 => batch.put(&bank.accounts, &Account { id, handle: Some(7), ..Account::default() }),
                _ => batch,
            }
            .into_future()
        };
        let mut paid = BTreeSet::new();
        for (id, result) in (0..).zip(join_all((0..200).map(pay)).await) {
            match (id % 10, result) {
                (3, Err(TryUpdateError::Aborted(aborted))) => assert_eq!(aborted, id),
                (5, Err(TryUpdateError::Failed(error))) => {
                    assert!(matches!(error.kind(), ErrorKind::RowNotFound { .. }))
                }
                (7, Err(TryUpdateError::Failed(error))) => assert!(matches!(error.kind(), ErrorKind::NotUnique { .. })),
                (_, Ok(())) => _ = paid.insert([Some(id)]),
                (_, other) => panic!("batch {id} ended with {other:?}"),
            }
        }
        assert_eq!((paid.len(), select(world, "transfers", ["id"]).await), (155, paid));
        assert_eq!(
            select(world, "accounts", ["id", "balance"]).await,
            [[Some(-1), Some(0)], [Some(0), Some(155)]].into()
        );
        assert!(bank.commits().len() < 100);
        check(world).await;
    });
}

#[test]
fn updates_of_a_hot_row_with_a_unique_key_share_rounds() {
    directed(async |world| {
        let bank = Bank::open(world).await;
        bank.accounts.put(&Account { handle: Some(1), ..Account::default() }).await.unwrap();
        let deposit = |number| {
            bank.accounts.update(0, move |account| {
                account.balance += 1;
                account.handle = account.handle.max(Some(1 + number / 50));
            })
        };
        join_all((0..100).map(deposit)).await.into_iter().for_each(|result| _ = result.unwrap());
        assert_eq!(select(world, "accounts", ["balance", "handle"]).await, [[Some(100), Some(2)]].into());
        assert!(bank.commits().len() <= 3);
        check(world).await;
    });
}

#[test]
fn a_view_row_gets_only_what_changed_where_it_is_known_to_be_there() {
    directed(async |world| {
        let (p, q) = join(Bank::open(world), Bank::open(world)).await;
        p.accounts.put(&Account::default()).await.unwrap();
        assert_eq!(p.cells_of_deposit().await, 1);
        assert_eq!(q.cells_of_deposit().await, 2, "the other process's commit may still be landing");
        assert_eq!(q.cells_of_deposit().await, 1);
        sleep(secs(70)).await;
        assert_eq!(p.cells_of_deposit().await, 2, "a batch can stay in the log for any time");
        p.accounts.put(&Account::default()).ttl(secs(3600)).await.unwrap();
        assert_eq!(p.cells_of_deposit().await, 2, "the cells of an expiring row go in one instant");
        check(world).await;
    });
}

#[test]
fn a_view_row_is_not_seen_in_part_behind_a_commit_that_left_it_alone() {
    directed(async |world| {
        let (p, q) = join(Bank::open(world), Bank::open(world)).await;
        p.accounts.put(&Account { credit: 5, ..Account::default() }).await.unwrap();
        let without_views = Share::Tables(|name| !name.starts_with("accounts_by"));
        p.link.next(Step::Commit, Fate::doubtful(without_views, Rest::Held).then_crash());
        until_crash(&p.link, async { _ = p.accounts.update(0, |account| account.branch = 1).await }).await;
        q.accounts.update(0, |account| account.visits += 1).await.unwrap();
        sleep(secs(70)).await;
        assert_eq!(q.cells_of_deposit().await, 2);
        assert!(select(world, "accounts_by_branch", ["branch", "credit"]).await.contains(&[Some(1), Some(5)]));
        check(world).await;
    });
}
