//! Writers that are processes of their own. This program runs itself, and sends each a line of JSON for each job.

use std::{process::Stdio, time::Duration};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdin, ChildStdout, Command},
};
use uuid::Uuid;

use crate::{
    db::Db,
    measure::{self, Sample},
    peers::Kind,
    rows::Setup,
    work::{Job, Work},
};

#[derive(Serialize, Deserialize)]
struct Request {
    kind: Kind,
    job: Job,
    ids: Vec<u128>,
}

#[derive(Serialize, Deserialize)]
struct Reply {
    failed: u64,
    warnings: u64,
    cpu: Duration,
    /// Each latency in microseconds, and how many operations had it.
    latencies: Vec<(u64, u64)>,
    made: Vec<u128>,
}

struct Writer {
    requests: ChildStdin,
    replies: Lines<BufReader<ChildStdout>>,
    /// Dropping it ends the process.
    _process: Child,
}

impl Writer {
    fn start(db: &Db) -> Result<Self> {
        let mut process = Command::new(std::env::current_exe()?)
            .args(["--nodes", &db.nodes().join(","), "--writer-in", &db.keyspace])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let (requests, replies) = process.stdin.take().zip(process.stdout.take()).context("a writer has no pipes")?;
        Ok(Self { requests, replies: BufReader::new(replies).lines(), _process: process })
    }

    async fn ask(&mut self, request: Request) -> Result<Reply> {
        self.requests.write_all(format!("{}\n", serde_json::to_string(&request)?).as_bytes()).await?;
        Ok(serde_json::from_str(&self.replies.next_line().await?.context("a writer process ended early")?)?)
    }
}

/// The processes of one contender.
pub struct Writers {
    kind: Kind,
    writers: Vec<Writer>,
}

impl Writers {
    /// Returns once each has connected and opened the tables, which must exist.
    pub async fn start(db: &Db, kind: Kind, setup: &Setup) -> Result<Self> {
        let mut writers =
            Self { kind, writers: (0..setup.processes).map(|_| Writer::start(db)).collect::<Result<_>>()? };
        writers.share(setup.job(Work::Create, Vec::new())).await?;
        Ok(writers)
    }

    /// [`Job::run`], with the rows and the writes in flight shared out. It lasts until the last process is done.
    pub async fn share(&mut self, mut job: Job) -> Result<(Sample, Vec<Uuid>)> {
        let (ids, count) = (std::mem::take(&mut job.ids), self.writers.len());
        job.in_flight = job.in_flight.div_ceil(count);
        let asks = self.writers.iter_mut().enumerate().map(|(at, writer)| {
            let ids = ids.iter().skip(at).step_by(count).map(Uuid::as_u128).collect();
            writer.ask(Request { kind: self.kind, job: job.clone(), ids })
        });
        let (mut replies, mut made) = (Vec::new(), Vec::new());
        let mut sample = measure::whole(async {
            replies = try_join_all(asks).await?;
            Ok(0)
        })
        .await?;
        for reply in replies {
            sample.failed += reply.failed;
            sample.warnings += reply.warnings;
            sample.cpu += reply.cpu;
            reply.latencies.into_iter().try_for_each(|(micros, count)| sample.latency.record_n(micros, count))?;
            made.extend(reply.made.into_iter().map(Uuid::from_u128));
        }
        sample.done = ids.len() as u64 - sample.failed;
        Ok((sample, made))
    }
}

/// A writer's side. It ends with its standard input.
pub async fn serve(db: &Db) -> Result<()> {
    let mut opened = None;
    // This blocks only the main thread. The writes and viewkeep's own tasks run on the runtime's.
    for line in std::io::stdin().lines() {
        let Request { kind, job, ids } = serde_json::from_str(&line?)?;
        let peer = match &opened {
            Some(peer) => peer,
            None => opened.insert(kind.open(db, job.views).await?),
        };
        let (sample, made) =
            Job { ids: ids.into_iter().map(Uuid::from_u128).collect(), ..job }.run(peer.clone()).await?;
        let reply = Reply {
            failed: sample.failed,
            warnings: sample.warnings,
            cpu: sample.cpu,
            latencies: sample.latency.iter_recorded().map(|at| (at.value_iterated_to(), at.count_at_value())).collect(),
            made: made.iter().map(Uuid::as_u128).collect(),
        };
        println!("{}", serde_json::to_string(&reply)?);
    }
    Ok(())
}
