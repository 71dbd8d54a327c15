//! `home`, which shows or moves the datacenter that the keyspace is written in.

use viewkeep::upkeep::Job;

use super::Run;
use crate::{
    Status,
    args::{Home, set},
    error::Result,
    progress,
};

impl Run<'_> {
    pub(super) async fn home(&self, options: Home) -> Result<Status> {
        let keyspace = self.keyspace.name();
        let job = match &options.to {
            None if !options.none => return self.show_home().await,
            None => self.keyspace.remove_home(),
            Some(to) if !options.force => self.keyspace.move_home(to),
            Some(to) => {
                let warning = format!(
                    "makes `{to}` the home of `{keyspace}` without the writes that have not reached it, and is safe only \
                     if you have stopped every writer that can still reach the old home"
                );
                self.console.confirm(options.consent, &warning).await?;
                self.console.result(&self.keyspace.force_home(to).await?)?;
                self.console
                    .lines(["run `repair` now, and again when the old home is back and Cassandra has repaired it"])?;
                return Ok(Status::Ok);
            }
        };
        let job = set(set(job, options.rate, Job::rate), options.parallelism, Job::parallelism);
        self.console.result(&progress::show(self.console, job).await?)?;
        Ok(Status::Ok)
    }

    async fn show_home(&self) -> Result<Status> {
        let status = self.keyspace.home().await?;
        self.console.result(&status)?;
        Ok(Status::found_if(status.moving.is_some() || !status.problems.is_empty()))
    }
}
