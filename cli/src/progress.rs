//! A job's progress: a bar on a terminal, and otherwise a line now and then.

use std::{
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};
use viewkeep::{
    terminal::escape,
    upkeep::{Job, Progress, Stage},
};

use crate::console::Console;

/// How often a log gets a line.
const LOG_INTERVAL: Duration = Duration::from_secs(10);

const BAR_STEPS: u64 = 1000;

/// Runs the job, and shows how far it has got.
pub async fn show<Report: Send + 'static, Kind>(console: &Console, job: Job<Report, Kind>) -> viewkeep::Result<Report> {
    let target = ProgressDrawTarget::stderr();
    if !console.is_watched() || target.is_hidden() {
        return job.on_progress(logger(console.clone())).await;
    }
    let style = ProgressStyle::with_template("{spinner} [{bar:20}] {wide_msg}").expect("the template is well formed");
    let bar = ProgressBar::with_draw_target(Some(BAR_STEPS), target).with_style(style.progress_chars("=> "));
    bar.enable_steady_tick(Duration::from_millis(200));
    let _clear = ClearOnDrop(bar.clone());
    let draw = move |progress: &Progress| {
        bar.set_position((progress.done * BAR_STEPS as f64) as u64);
        bar.set_message(escape(&describe(progress)));
    };
    job.on_progress(draw).await
}

/// Clears the bar however the job ends, Ctrl-C included.
struct ClearOnDrop(ProgressBar);

impl Drop for ClearOnDrop {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

fn logger(console: Console) -> impl Fn(&Progress) + Send + Sync {
    let last = Mutex::new(Instant::now());
    move |progress| {
        let mut last = last.lock().unwrap_or_else(PoisonError::into_inner);
        if last.elapsed() >= LOG_INTERVAL {
            *last = Instant::now();
            console.remark(describe(progress));
        }
    }
}

fn describe(progress: &Progress) -> String {
    let doing = match progress.stage {
        Stage::Waiting if progress.seconds_left.is_some() => {
            return format!("{}: waiting until recent writes can safely be written over", progress.table);
        }
        Stage::Waiting => return format!("{}: waiting for the writers", progress.table),
        Stage::Settling => "settling",
        Stage::Copying => "copying",
        Stage::Comparing => "comparing",
        Stage::Examining => "examining",
        Stage::Rehearsing => "checking that it can be read",
        Stage::Replicating => "bringing it to all replicas",
        _ => "working",
    };
    let left = progress.seconds_left.map(|left| format!(", {} left", HumanDuration(Duration::from_secs(left))));
    let (percent, rows) = ((progress.done * 100.0).floor(), HumanCount(progress.rows));
    format!("{}: {doing}, {percent}%, {rows} rows{}", progress.table, left.unwrap_or_default())
}
