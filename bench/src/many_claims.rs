//! `put` and `update` on a table with many rows and claims on disk.
//!
//! viewkeep creates every row, so the claims and marks are real. That is quick as the views' filter leaves out the rows
//! that are not timed. Both contenders write the same tables, and no row is written by both or timed twice.

use std::{collections::HashSet, sync::Arc, time::Instant};

use anyhow::{Result, ensure};
use scylla::value::{CqlValue, Row};

use crate::{
    check,
    db::Db,
    item::Item,
    peers::{self, ByHand, Peer},
    report::{self, Results, shuffled},
    rows::Setup,
    sstables,
    work::{self, Work},
};

const FILL_IN_FLIGHT: usize = 1024;
const CONTENDERS: [&str; 2] = ["viewkeep", "hand-written"];
const WORKS: [(Work, &str); 2] = [(Work::Put, "put"), (Work::Update, "update")];

pub async fn run(db: &Db, setup: &Setup, rows: usize) -> Result<()> {
    let timed = (setup.rounds + 1) * WORKS.len() * CONTENDERS.len() * setup.rows;
    ensure!(timed <= rows, "these --rounds and --operations need --rows of at least {timed}");
    let (kept, tables) = peers::open_filtered(db).await?;
    let peers: [Arc<dyn Peer>; 2] = [kept.clone(), Arc::new(ByHand::open(db, &tables).await?)];

    // The timed rows lie evenly among the others, and so in every SSTable.
    let (stride, began, shape) = (rows / timed, Instant::now(), setup.clone());
    let items = (0..rows).map(move |at| Item { version: if at % stride == 0 { 0 } else { -1 }, ..shape.new_item() });
    eprintln!("filling {rows} rows");
    let (filled, ids) = work::create(kept, items, FILL_IN_FLIGHT).await?;
    filled.none_failed()?;
    let mut unused: Vec<_> = ids.into_iter().step_by(stride).collect();
    fastrand::shuffle(&mut unused);
    sstables::flush(db).await?;
    let claims = sstables::mebibytes(db, &format!("viewkeep_claims_{}", tables.base)).await?;
    let text = format!("filled in {:.0?}, with {claims} MiB of claims on all nodes", began.elapsed());
    report::note(&format!("{rows} claims"), "viewkeep", &text);

    let mut results = WORKS.map(|(work, name)| (work, Results::new(format!("{rows} claims: {name}"), CONTENDERS)));
    let mut written_by_hand = HashSet::new();
    // The first round is the warm-up, as no other part reads claims from disk.
    for round in 0..=setup.rounds {
        for (work, results) in &mut results {
            for at in shuffled(peers.len()) {
                let ids = unused.split_off(unused.len() - setup.rows);
                if at == 1 {
                    written_by_hand.extend(ids.iter().copied());
                }
                let (sample, _) = setup.job(*work, ids).run(peers[at].clone()).await?;
                if round > 0 {
                    results.add(at, sample);
                }
            }
        }
    }

    let ((base, views), columns) = (tables.for_check(), tables.columns());
    for at in 0..peers.len() {
        let is_wanted = |row: &Row| match &row.columns[..] {
            [_, .., Some(CqlValue::BigInt(..0)), _] => false,
            [Some(CqlValue::Uuid(id)), ..] => written_by_hand.contains(id) == (at == 1),
            _ => true,
        };
        results[1].1.checked(at, check::wrong_rows_where(db, &columns, &base, &views, is_wanted).await?)?;
    }
    results.iter().for_each(|(_, results)| results.print());
    Ok(())
}
