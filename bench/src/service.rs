//! A shop's orders, with Zipf keys: writes alone, reads alone, and a mix.
//!
//! An order is an [`Item`] whose keys are its status within its day, its customer and its day. The bucket by day bounds
//! a status partition's tombstones. It is one column, as a native view takes no more, and an index answers that fastest.
//! Of ten writes, three place an order today and seven set the status of one, most often a recent one. A read takes
//! one page, which an index gives in no useful order.

use std::sync::Arc;

use anyhow::Result;
use rand::distr::{Distribution, weighted::WeightedIndex};
use scylla::statement::prepared::PreparedStatement;
use uuid::Uuid;
use viewkeep::MaterializedView;

use crate::{
    db::Db,
    item::{Item, KEYS},
    peers::{Item3, Kind, Peer},
    reads::Tuple,
    report::{self, Results, shuffled},
    rows::Setup,
    sstables, work,
};

const KINDS: [Kind; 4] = [Kind::Viewkeep, Kind::HandWritten, Kind::Native, Kind::Indexes];
const INDEXES: usize = KINDS.len() - 1;
const DAYS: usize = 30;
const STATUSES: i64 = 4;
const PAGE: usize = 20;

/// In the order of [`KEYS`].
#[derive(Clone, Copy)]
enum By {
    Status,
    Customer,
    Day,
}

impl By {
    /// Each view's keys are apart from the others', as the server would take equal ones for one partition.
    fn key(self, value: i64) -> i64 {
        ((self as i64) << 32) + value
    }
}

#[derive(Clone)]
enum Operation {
    Place(Item),
    /// The order's position among those that were there first, and its new key by status.
    SetStatus(usize, i64),
    Read(By, i64),
}

/// Ranks from 0, with YCSB's exponent.
struct Zipf(WeightedIndex<f64>);

impl Zipf {
    fn new(values: usize) -> Result<Self> {
        Ok(Self(WeightedIndex::new((1..=values).map(|rank| (rank as f64).powf(-0.99)))?))
    }

    fn draw(&self) -> usize {
        self.0.sample(&mut rand::rng())
    }
}

/// Days count back from today, and the first order is the newest.
struct Traffic {
    setup: Setup,
    order_count: usize,
    orders: Zipf,
    customers: Zipf,
    days: Zipf,
}

fn status_key(day: i64, status: i64) -> i64 {
    By::Status.key(day * STATUSES + status)
}

fn any_status(day: i64) -> i64 {
    status_key(day, fastrand::i64(0..STATUSES))
}

impl Traffic {
    fn day_of(&self, order: usize) -> i64 {
        (order * DAYS / self.order_count) as i64
    }

    fn order(&self, day: i64, status_key: i64) -> Item {
        let keys = vec![status_key, By::Customer.key(self.customers.draw() as i64), By::Day.key(day)];
        Item { keys, ..self.setup.new_item() }
    }

    fn write(&self) -> Operation {
        if fastrand::u8(..10) < 3 {
            return Operation::Place(self.order(0, status_key(0, 0)));
        }
        let order = self.orders.draw();
        Operation::SetStatus(order, any_status(self.day_of(order)))
    }

    fn read_by_customer(&self) -> Operation {
        Operation::Read(By::Customer, By::Customer.key(self.customers.draw() as i64))
    }

    fn read_by_status_or_day(&self) -> Operation {
        let day = self.days.draw() as i64;
        if fastrand::bool() {
            Operation::Read(By::Status, any_status(day))
        } else {
            Operation::Read(By::Day, By::Day.key(day))
        }
    }

    fn mixed(&self) -> Operation {
        match fastrand::u8(..5) {
            0 => self.write(),
            1 | 2 => self.read_by_customer(),
            _ => self.read_by_status_or_day(),
        }
    }
}

enum Reader {
    Viewkeep(<Item3 as MaterializedView>::Table),
    /// A query for each of [`By`].
    Cql(Db, Vec<PreparedStatement>),
}

impl Reader {
    async fn open(db: &Db, kind: Kind) -> Result<Self> {
        if kind == Kind::Viewkeep {
            return Ok(Self::Viewkeep(db.viewkeep().table::<Item3>().await?));
        }
        let mut selects = Vec::new();
        for key in &KEYS[..3] {
            selects.push(db.prepare(format!("{} LIMIT {PAGE}", kind.select_by(3, key))).await?);
        }
        Ok(Self::Cql(db.clone(), selects))
    }

    async fn read(&self, by: By, key: i64) -> Result<()> {
        match (self, by) {
            (Self::Viewkeep(table), By::Status) => drop(table.by_a(key).limit(PAGE as _).all().await?),
            (Self::Viewkeep(table), By::Customer) => drop(table.by_b(key).limit(PAGE as _).all().await?),
            (Self::Viewkeep(table), By::Day) => drop(table.by_c(key).limit(PAGE as _).all().await?),
            (Self::Cql(db, selects), _) => {
                let rows = db.session.execute_unpaged(&selects[by as usize], (key,)).await?.into_rows_result()?;
                rows.rows()?.collect::<Result<Vec<Tuple>, _>>()?;
            }
        }
        Ok(())
    }
}

struct Shop {
    peer: Arc<dyn Peer>,
    reader: Reader,
    ids: Vec<Uuid>,
}

impl Shop {
    async fn perform(self: Arc<Self>, operation: Operation) -> Result<()> {
        match operation {
            Operation::Place(order) => self.peer.create(order).await.map(drop),
            Operation::SetStatus(order, key) => self.peer.update(self.ids[order], key).await,
            Operation::Read(by, key) => self.reader.read(by, key).await,
        }
    }
}

pub async fn run(db: &Db, setup: &Setup, order_count: usize) -> Result<()> {
    let (orders, customers, days) = (Zipf::new(order_count)?, Zipf::new(order_count / 10)?, Zipf::new(DAYS)?);
    let traffic = Traffic { setup: setup.clone(), order_count, orders, customers, days };
    let first_orders: Vec<_> =
        (0..order_count).map(|at| traffic.day_of(at)).map(|day| traffic.order(day, any_status(day))).collect();
    let mut shops = Vec::new();
    for kind in KINDS {
        let peer = kind.open(db, 3).await?;
        let (filled, ids) = work::create(peer.clone(), first_orders.clone(), setup.in_flight).await?;
        filled.none_failed()?;
        shops.push(Arc::new(Shop { peer, reader: Reader::open(db, kind).await?, ids }));
    }
    // An index is another structure on disk than in memory, and a service's is mostly on disk.
    sstables::flush(db).await?;

    let works = [
        ("writes", Traffic::write as fn(&Traffic) -> Operation),
        ("reads by customer", Traffic::read_by_customer),
        ("reads by status or day", Traffic::read_by_status_or_day),
        ("4 reads to a write", Traffic::mixed),
    ];
    let mut results = works.map(|(name, _)| Results::new(format!("service: {name}"), KINDS.map(Kind::name)));
    // The first round is the warm-up.
    for round in 0..=setup.rounds {
        for ((_, draw), results) in works.iter().zip(&mut results) {
            let operations: Vec<_> = (0..setup.rows).map(|_| draw(&traffic)).collect();
            for at in shuffled(shops.len()) {
                let sample = work::each(shops[at].clone(), operations.clone(), setup.in_flight, Shop::perform).await?;
                if round > 0 {
                    results.add(at, sample);
                }
            }
        }
    }
    for (at, kind) in KINDS.into_iter().enumerate() {
        kind.wrong_rows(db, 3).await?.map_or(Ok(()), |wrong| results[0].checked(at, wrong))?;
    }
    results.iter().for_each(Results::print);
    let [writes, reads @ .., _] = &results;
    for ((name, _), reads) in works[1..].iter().zip(reads) {
        for (at, kind) in KINDS[..INDEXES].iter().enumerate() {
            report::note(&format!("service: {name}, against indexes"), kind.name(), &break_even(writes, reads, at));
        }
    }
    Ok(())
}

/// Where the time that a view saves on reads makes up for what it adds to a write.
fn break_even(writes: &Results, reads: &Results, view: usize) -> String {
    let extra_time = |results: &Results| results.rate(view).recip() - results.rate(INDEXES).recip();
    let (write, read) = (extra_time(writes), extra_time(reads));
    match (write > 0.0, read < 0.0) {
        (true, true) => format!("the view wins above {:.2} reads to a write", write / -read),
        (true, false) => "the index wins at any ratio".into(),
        (false, true) => "the view wins at any ratio".into(),
        (false, false) => format!("the view wins below {:.2} reads to a write", -write / read),
    }
}
