//! Writes to single rows: random ones, and a few hot ones.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use clap::ValueEnum;
use futures::future::try_join_all;
use uuid::Uuid;

use crate::{
    db::Db,
    item::Item,
    measure::{self, Sample},
    peers::{ByHand, Kind, Peer},
    processes::Writers,
    report::{Results, shuffled},
    work::{self, Job, Work},
};

/// The factors that the parts vary.
#[derive(Clone)]
pub struct Setup {
    pub views: usize,
    pub row_bytes: usize,
    pub in_flight: usize,
    pub processes: usize,
    /// Whether each row is met as another program left it long ago: with no claim on record.
    pub old_rows: bool,
    /// How many operations one sample has.
    pub rows: usize,
    pub rounds: usize,
    pub kinds: Vec<Kind>,
}

impl Setup {
    pub fn main(rounds: usize, rows: usize, peers: &[Kind]) -> Self {
        let peers = if peers.is_empty() { Kind::value_variants() } else { peers };
        let kinds = [&[Kind::Viewkeep], peers].concat();
        Self { views: 3, row_bytes: 100, in_flight: 256, processes: 1, old_rows: false, rows, rounds, kinds }
    }

    pub fn new_item(&self) -> Item {
        Item::random(Uuid::new_v4(), self.views, self.row_bytes)
    }

    pub fn new_items(&self) -> Vec<Item> {
        std::iter::repeat_with(|| self.new_item()).take(self.rows).collect()
    }

    pub fn job(&self, work: Work, ids: Vec<Uuid>) -> Job {
        Job { work, ids, views: self.views, row_bytes: self.row_bytes, in_flight: self.in_flight }
    }
}

/// In this order, each finds the rows that the one before left.
const WORKS: [(Work, &str); 5] = [
    (Work::Create, "create"),
    (Work::Put, "put"),
    (Work::Update, "update"),
    (Work::Delete, "delete"),
    (Work::Load, "load"),
];

struct Contender {
    kind: Kind,
    db: Db,
    peer: Arc<dyn Peer>,
    /// They do the timed work, if there are to be several processes.
    writers: Option<Writers>,
    ids: Vec<Uuid>,
}

impl Contender {
    async fn open_all(db: &Db, setup: &Setup) -> Result<Vec<Self>> {
        let mut contenders = Vec::new();
        for &kind in &setup.kinds {
            let peer = kind.open(db, setup.views).await?;
            let writers = if setup.processes > 1 { Some(Writers::start(db, kind, setup).await?) } else { None };
            let contender = Self { kind, db: db.clone(), peer, writers, ids: Vec::new() };
            contender.empty(setup).await?;
            contenders.push(contender);
        }
        Ok(contenders)
    }

    async fn empty(&self, setup: &Setup) -> Result<()> {
        let (base, views) = self.kind.tables(setup.views).for_check();
        let mut tables = vec![base.0];
        if self.kind == Kind::Viewkeep {
            tables.push(format!("viewkeep_claims_{}", tables[0]));
        }
        if !matches!(self.kind, Kind::Native | Kind::Indexes | Kind::Bare) {
            tables.extend(views.into_iter().map(|(view, _)| view));
        }
        try_join_all(tables.iter().map(|table| self.db.run(format!("TRUNCATE {table}")))).await.map(drop)
    }

    async fn sample(&mut self, work: Work, setup: &Setup) -> Result<Sample> {
        if setup.old_rows {
            self.seed(setup).await?;
        }
        fastrand::shuffle(&mut self.ids);
        let ids = match work {
            Work::Create | Work::Load => std::iter::repeat_with(Uuid::new_v4).take(setup.rows).collect(),
            Work::Put | Work::Update | Work::Delete => self.ids.clone(),
        };
        let (sample, made) = match &mut self.writers {
            Some(writers) => writers.share(setup.job(work, ids)).await?,
            None => setup.job(work, ids).run(self.peer.clone()).await?,
        };
        if work == Work::Create {
            self.ids = made;
        }
        Ok(sample)
    }

    /// Writes fresh rows without viewkeep, which then finds them as it would once their claims had expired.
    async fn seed(&mut self, setup: &Setup) -> Result<()> {
        let items = setup.new_items();
        self.ids = items.iter().map(|item| item.id).collect();
        let peer = match self.kind {
            Kind::Viewkeep => Arc::new(ByHand::open(&self.db, &self.kind.tables(setup.views)).await?),
            _ => self.peer.clone(),
        };
        work::create(peer, items, setup.in_flight).await?.0.none_failed()
    }

    async fn check(&self, at: usize, setup: &Setup, results: &mut Results) -> Result<()> {
        self.kind.wrong_rows(&self.db, setup.views).await?.map_or(Ok(()), |wrong| results.checked(at, wrong))
    }
}

/// Runs the main set-up, unmeasured, until the JVMs have had `time` to compile it.
pub async fn warm_up(db: &Db, setup: &Setup, time: Duration) -> Result<()> {
    if time.is_zero() {
        return Ok(());
    }
    eprintln!("warming up for {time:?}");
    let setup = Setup { rows: 1000, in_flight: 64, ..setup.clone() };
    let mut contenders = Contender::open_all(db, &setup).await?;
    let began = Instant::now();
    while began.elapsed() < time {
        for contender in &mut contenders {
            for (work, _) in &WORKS[..4] {
                contender.sample(*work, &setup).await?;
            }
        }
    }
    Ok(())
}

/// Each kind of write, on random rows.
pub async fn run(db: &Db, title: &str, setup: &Setup) -> Result<()> {
    let mut contenders = Contender::open_all(db, setup).await?;
    let is_main = title == "main";
    let works = WORKS.iter().filter(|(work, _)| match work {
        Work::Create => !setup.old_rows,
        Work::Load => is_main,
        Work::Put | Work::Update | Work::Delete => true,
    });
    let names = || setup.kinds.iter().map(|kind| kind.name());
    let mut results: Vec<_> =
        works.map(|(work, name)| (*work, Results::new(format!("{title}: {name}"), names()))).collect();
    for round in 1..=setup.rounds {
        for (work, results) in &mut results {
            for at in shuffled(contenders.len()) {
                results.add(at, contenders[at].sample(*work, setup).await?);
            }
            // By then the tables bear the traces of every kind of write.
            if *work == Work::Update && round == setup.rounds {
                for (at, contender) in contenders.iter().enumerate() {
                    contender.check(at, setup, results).await?;
                }
            }
        }
    }
    results.iter().for_each(|(_, results)| results.print());
    Ok(())
}

/// Every task updates one of eight rows, for a fixed time or until there have been `most` updates.
pub async fn hot(db: &Db, setup: &Setup, most: usize) -> Result<()> {
    let mut contenders = Contender::open_all(db, setup).await?;
    let mut results = Results::new("8 hot rows: update", setup.kinds.iter().map(|kind| kind.name()));
    for _ in 0..setup.rounds {
        for at in shuffled(contenders.len()) {
            let contender = &mut contenders[at];
            contender.sample(Work::Create, &Setup { rows: 8, ..setup.clone() }).await?;
            let ids = measure::hot_picks(contender.ids.clone(), most);
            results.add(at, work::update(contender.peer.clone(), ids, setup.in_flight).await?);
        }
    }
    for (at, contender) in contenders.iter().enumerate() {
        contender.check(at, setup, &mut results).await?;
    }
    results.print();
    Ok(())
}
