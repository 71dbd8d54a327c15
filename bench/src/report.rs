//! Prints results as a Markdown table.

use hdrhistogram::Histogram;

use crate::measure::Sample;

/// Every contender's samples of one piece of work, a sample for each round. viewkeep's come first.
pub struct Results {
    work: String,
    contenders: Vec<(&'static str, Vec<Sample>, Option<usize>)>,
}

pub fn header() {
    println!("| work | contender | per second | viewkeep's ratio (range) | p50 ms | p99 ms | client µs | notes |");
    println!("|---|---|--:|--:|--:|--:|--:|---|");
}

/// A line for a figure that is no rate.
pub fn note(work: &str, contender: &str, text: &str) {
    println!("| {work} | {contender} | | | | | | {text} |");
}

impl Results {
    pub fn new(work: impl Into<String>, contenders: impl IntoIterator<Item = &'static str>) -> Self {
        Self { work: work.into(), contenders: contenders.into_iter().map(|name| (name, Vec::new(), None)).collect() }
    }

    pub fn add(&mut self, contender: usize, sample: Sample) {
        self.contenders[contender].1.push(sample);
    }

    /// Notes how many view rows a check found wrong. For viewkeep, any is an error.
    pub fn checked(&mut self, contender: usize, wrong: usize) -> anyhow::Result<()> {
        anyhow::ensure!(contender > 0 || wrong == 0, "viewkeep left {wrong} wrong view rows in `{}`", self.work);
        *self.contenders[contender].2.get_or_insert(0) += wrong;
        Ok(())
    }

    /// The median over the rounds.
    pub fn rate(&self, contender: usize) -> f64 {
        spread(self.contenders[contender].1.iter().map(Sample::rate)).1
    }

    pub fn print(&self) {
        for (at, (name, samples, wrong)) in self.contenders.iter().enumerate() {
            let rate = self.rate(at);
            // Each ratio is of one round, so that the machine's drift between rounds cancels out.
            let (low, ratio, high) = spread(self.contenders[0].1.iter().zip(samples).map(|(a, b)| a.rate() / b.rate()));
            let ratio = if at == 0 { String::new() } else { format!("{ratio:.2} ({low:.2}–{high:.2})") };
            let mut latency = Histogram::<u64>::new(3).expect("three digits are allowed");
            samples.iter().for_each(|sample| latency += &sample.latency);
            let millis = |quantile| match latency.value_at_quantile(quantile) {
                0 => String::new(),
                micros => format!("{:.1}", micros as f64 / 1000.0),
            };
            let (_, cpu, _) = spread(samples.iter().map(|s| s.cpu.as_secs_f64() * 1e6 / s.done.max(1) as f64));
            let counts = [
                (samples.iter().map(|sample| sample.failed).sum(), "failed"),
                (samples.iter().map(|sample| sample.warnings).sum(), "server warnings"),
                (wrong.unwrap_or(0) as u64, "wrong view rows"),
            ];
            let mut notes: Vec<_> =
                counts.iter().filter(|(n, _)| *n > 0).map(|(n, what)| format!("{n} {what}")).collect();
            notes.extend((*wrong == Some(0)).then(|| "views right".into()));
            let (work, p50, p99, notes) = (&self.work, millis(0.5), millis(0.99), notes.join(", "));
            println!("| {work} | {name} | {rate:.0} | {ratio} | {p50} | {p99} | {cpu:.0} | {notes} |");
        }
    }
}

/// The least, the median and the most.
fn spread(values: impl Iterator<Item = f64>) -> (f64, f64, f64) {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    let last = values.len() - 1;
    (values[0], values[last / 2].midpoint(values[last.div_ceil(2)]), values[last])
}

/// The order of the contenders in a round, so that none always follows the same other.
pub fn shuffled(contenders: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..contenders).collect();
    fastrand::shuffle(&mut order);
    order
}
