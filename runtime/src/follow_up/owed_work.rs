//! What the journals of a table have yet to finish, for `status`.

use serde::Serialize;

use crate::{
    catalog::Journals, context::Context, error::Result, model::SECOND, plan::claims_table, write::journal::pages,
};

/// The follow-ups that one journal has yet to finish.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct OwedWork {
    /// The program, process id and host that wrote the journal.
    pub program: String,
    /// Whether that process is still working on it. If not, any process that has the table open will.
    pub is_live: bool,
    /// How many entries it has. Those of a live process include what it finished in the last second.
    pub entries: u64,
    /// The age of the oldest.
    pub oldest_seconds: u64,
    /// Why the last process that tried could not finish them, if one has. A journal that cannot be read says so
    /// here, and counts no entries.
    pub problem: Option<String>,
}

/// One for each journal of `base` that has any.
pub async fn owed_work(context: &Context, base: &str) -> Result<Vec<OwedWork>> {
    let (claims, mut all) = (claims_table(base).into(), Vec::new());
    for journal in Journals::of(context, base).read_all().await? {
        let (entries, problem) = match pages::read(context, &claims, &journal).await {
            Ok(entries) if entries.is_empty() => continue,
            Ok(entries) => (entries, journal.entry.problem),
            Err(error) => (Vec::new(), Some(format!("its journal cannot be read: {}", error.kind()))),
        };
        let now = context.cluster_time().await?;
        let oldest = entries.iter().map(|owed| owed.since).min().unwrap_or(now);
        all.push(OwedWork {
            program: journal.entry.program,
            is_live: journal.is_live,
            entries: entries.len() as u64,
            oldest_seconds: (now.saturating_sub(oldest).max(0) / SECOND) as u64,
            problem,
        });
    }
    Ok(all)
}
