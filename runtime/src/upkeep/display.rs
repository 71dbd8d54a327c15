//! The reports, as lines for people.

use std::fmt;

use super::{
    home::{HomeMove, HomeStatus},
    report::{BackfillReport, BuildReport, Drift, DriftKind, RowFailure, SkippedView, VerifyReport, ViewReport},
    status::{CopyStatus, KeyspaceStatus, TableStatus, ViewStatus},
    verify::AdoptionPreview,
    watch::{PassCounts, WatchEvent},
};
use crate::{
    follow_up::OwedWork,
    plan::ViewState,
    terminal::{HumanBytes, HumanCount, counted, write_lines},
};

/// The most partitions that a text report lists. JSON has all that the library found.
const PARTITIONS: usize = 3;

const UNNEEDED: &str = "that no base row needs, which is not drift; `repair --prune` deletes all but recent ones";

const GUESSED: &str = "with an expiry that CQL cannot read, so the view's is a guess";

macro_rules! display_as_lines {
    ($($report:ty => $lines:ident),* $(,)?) => {$(
        /// The lines that the command prints, with no line break after the last. Control characters are escaped.
        impl fmt::Display for $report {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write_lines(f, $lines(self))
            }
        }
    )*};
}

display_as_lines! {
    KeyspaceStatus => status,
    TableStatus => table_status,
    VerifyReport => verification,
    ViewReport => view,
    BackfillReport => backfill,
    BuildReport => build,
    AdoptionPreview => preview,
    HomeStatus => home_status,
    HomeMove => home_move,
    WatchEvent<'_> => watch_event,
}

fn verification(report: &VerifyReport) -> Vec<String> {
    with_skipped(report.views.iter().flat_map(view), &report.skipped, "no view to check")
}

fn backfill(report: &BackfillReport) -> Vec<String> {
    with_skipped(report.views.iter().flat_map(build), &report.skipped, "no view to build")
}

fn with_skipped(done: impl Iterator<Item = String>, skipped: &[SkippedView], if_none: &str) -> Vec<String> {
    let skipped = skipped.iter().map(|view| format!("{}: skipped: {}", view.name, view.reason));
    let lines: Vec<_> = done.chain(skipped).collect();
    if lines.is_empty() { vec![if_none.into()] } else { lines }
}

fn status(status: &KeyspaceStatus) -> Vec<String> {
    let mut lines: Vec<_> = status.home.iter().map(|home| format!("home: {home}")).collect();
    lines.extend(problems(&status.problems).chain(status.tables.iter().flat_map(table_status)));
    if !status.native_views.is_empty() {
        lines.push("native views".into());
        let width = status.native_views.iter().map(|view| view.name.len()).max().unwrap_or(0);
        lines.extend(status.native_views.iter().map(|view| format!("  {:width$}  of {}", view.name, view.base)));
    }
    lines
}

fn problems(problems: &[String]) -> impl Iterator<Item = String> {
    problems.iter().map(|problem| format!("problem: {problem}"))
}

fn home_status(status: &HomeStatus) -> Vec<String> {
    let mut lines = vec![format!("home: {}", home_name(&status.home))];
    lines.extend(status.moving.iter().map(|moving| format!("moving to: {}", home_name(&moving.to))));
    lines.extend((!status.datacenters.is_empty()).then(|| format!("datacenters: {}", status.datacenters.join(", "))));
    lines.extend(problems(&status.problems));
    lines
}

fn home_move(moved: &HomeMove) -> Vec<String> {
    let before = if moved.from == moved.to { "as before".into() } else { format!("was {}", home_name(&moved.from)) };
    vec![format!("home: {} ({before})", home_name(&moved.to))]
}

fn home_name(home: &Option<String>) -> &str {
    home.as_deref().unwrap_or("none")
}

fn table_status(table: &TableStatus) -> Vec<String> {
    let counts = [counted(table.views.len() as u64, "view"), counted(table.writers.len() as u64, "live writer")];
    let immutable = if table.is_immutable { "immutable, " } else { "" };
    let mut lines = vec![format!("{}: {immutable}{}", table.table, counts.join(", "))];
    let names = table.views.iter().map(|view| &view.name).chain(table.copies.iter().map(|copy| &copy.name));
    let width = names.map(String::len).max().unwrap_or(0);
    lines.extend(table.views.iter().map(|view| format!("  {:width$}  {}", view.name, view_state(view))));
    lines.extend(table.copies.iter().map(|copy| format!("  {:width$}  {}", copy.name, copy_state(copy))));
    for writer in &table.writers {
        let behind = if writer.epoch < table.epoch { ", behind the catalog" } else { "" };
        let lacks = writer.lacks.iter().map(|view| format!(", lacks the code of {view}")).collect::<String>();
        lines.push(format!("  writer {}{behind}{lacks}", writer.program));
    }
    lines.extend(table.owed.iter().map(owed));
    lines.extend(problems(&table.problems));
    lines.extend(table.views.iter().filter(|view| view.awaits_adoption).map(|view| {
        format!("note: nothing shows that viewkeep created {}; `adopt` it if it is kept by hand", view.name)
    }));
    lines
}

fn copy_state(copy: &CopyStatus) -> String {
    let next = match &copy.progress {
        Some(progress) => format!("; {progress}"),
        None if copy.state == ViewState::Building => "; waits for `backfill`".into(),
        None => String::new(),
    };
    format!("{}, a copy of {}.{}{next}", copy.state, copy.parent, copy.source)
}

fn owed(owed: &OwedWork) -> String {
    let who = match &owed.problem {
        Some(problem) if owed.entries == 0 => return format!("  {} may owe writes, but {problem}", owed.program),
        Some(problem) => format!("and stuck: {problem}"),
        None if owed.is_live => format!("by {}", owed.program),
        None => format!("by {}, which has stopped; any process that has the table open finishes that", owed.program),
    };
    format!("  owed for {}, the oldest {} s old, {who}", counted(owed.entries, "write"), owed.oldest_seconds)
}

fn view_state(view: &ViewStatus) -> String {
    use ViewState::{Adopted, Declared};
    let computed = if view.needs_code { ", computed" } else { "" };
    let next = match (&view.progress, view.state) {
        (_, Adopted) => "; `repair` makes it ready".into(),
        (Some(progress), _) => format!("; {progress}"),
        (None, Declared) => "; waits for `backfill` or `adopt`".into(),
        (None, _) => String::new(),
    };
    let duplicates = if view.has_duplicates { ", with duplicates that `verify` names" } else { "" };
    format!("{}{computed}{duplicates}{next}", view.state)
}

fn view(view: &ViewReport) -> Vec<String> {
    let sample = view.sample.map(|share| format!(" in a sample of {}%", (share * 1e8).round() / 1e6));
    let verdict = verdict([view.missing, view.orphaned, view.different], view.is_conclusive());
    let mut lines =
        vec![format!("{}: {}{}, {verdict}", view.name, counted(view.rows, "row"), sample.unwrap_or_default())];
    // Ranges are checked side by side, so these were found in any order.
    let mut examples = Vec::from_iter(&view.examples);
    examples.sort_by_key(|example| (example.kind as u8, &example.key));
    lines.extend(examples.into_iter().map(drift));
    for duplicate in &view.duplicate_examples {
        lines.push(format!("  duplicate {} is held by {}", duplicate.key, duplicate.base_keys.join(", ")));
    }
    lines.extend(view.failures.iter().map(failure));
    lines.extend(view.unread.iter().map(|part| format!("  unread    {part}")));
    let counts = [
        (view.unread_partitions, "partition", "could not be read to the end"),
        (view.repaired, "row", "repaired"),
        (view.unrepaired, "row", "could not be repaired"),
        (view.duplicates, "key", "held by several rows; only the application can choose among them"),
        (view.pruned, "row", "pruned"),
        (view.unneeded - view.pruned, "row", UNNEEDED),
        (view.unprojectable - view.uncomputed, "base row", "cannot be stored in the view"),
        (view.uncomputed, "base row", "could not be judged, as the view's function failed"),
        (view.unsettled, "row", "differed while writes were landing"),
        (view.guessed_expiries, "base row", GUESSED),
        (view.empty_keys, "row", "left out for an empty partition key, which is not drift"),
    ];
    let counts = counts.into_iter().filter(|(count, ..)| *count > 0);
    lines.extend(counts.map(|(count, noun, what)| format!("  {} {what}", counted(count, noun))));
    // With one row in each there is nothing to learn.
    let large = view.largest_partitions.iter().filter(|partition| partition.rows > 1).take(PARTITIONS);
    lines.extend(large.map(|partition| {
        format!("  largest   {}: {}, {}", partition.key, counted(partition.rows, "row"), HumanBytes(partition.bytes))
    }));
    lines
}

fn watch_event(event: &WatchEvent<'_>) -> Vec<String> {
    match *event {
        WatchEvent::Found(found) => stretch(found),
        WatchEvent::PassEnded { name, number, counts } => vec![pass(name, number, counts)],
        WatchEvent::Failed { name, error } => {
            let subject = name.map_or("the keyspace".into(), |name| format!("`{name}`"));
            vec![format!("cannot check {subject}, and will try again: {error}")]
        }
    }
}

fn stretch(found: &ViewReport) -> Vec<String> {
    let mut lines = view(found);
    let (rows, drift) =
        (counted(found.rows + found.base_rows, "row"), [found.missing, found.orphaned, found.different]);
    lines[0] = format!("{}: a stretch of {rows}, {}", found.name, verdict(drift, found.is_conclusive()));
    lines
}

fn pass(name: &str, number: u64, counts: &PassCounts) -> String {
    let verdict = verdict([counts.missing, counts.orphaned, counts.different], counts.unjudged == 0);
    let others = [
        (counts.repaired, "repaired"),
        (counts.unrepaired, "unrepaired"),
        (counts.duplicates, "duplicated"),
        (counts.unprojectable, "unprojectable"),
        (counts.unjudged, "unjudged"),
    ];
    let others =
        others.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!(", {} {what}", HumanCount(*count)));
    format!(
        "{name}: pass {number} ended, {}, {verdict}{}",
        counted(counts.base_rows, "base row"),
        others.collect::<String>()
    )
}

fn verdict(drift: [u64; 3], is_conclusive: bool) -> String {
    let [missing, orphaned, different] = drift.map(HumanCount);
    match drift {
        [0, 0, 0] if is_conclusive => "no drift".into(),
        [0, 0, 0] => "cannot tell whether it has drifted".into(),
        _ => format!("{missing} missing, {orphaned} orphaned, {different} different"),
    }
}

fn preview(preview: &AdoptionPreview) -> Vec<String> {
    if preview.is_unchecked {
        let read = counted(preview.base_rows, "base row");
        let why = "a total's figures take all of both tables";
        return vec![format!(
            "{}: cannot tell what a repair would change, as {why}, and it stopped at {read}",
            preview.name
        )];
    }
    let (about, counts) = (if preview.is_whole { "" } else { "about " }, preview.estimated);
    let (added, changed, deleted) =
        (counted(counts.added, "row"), HumanCount(counts.changed), HumanCount(counts.deleted));
    let extent = if preview.is_whole { "all of its" } else { "a sample of" };
    let mut lines = vec![format!(
        "{}: a repair would add {about}{added}, change {changed} and delete {deleted}, going by {extent} {} and {}",
        preview.name,
        counted(preview.view_rows, "row"),
        counted(preview.base_rows, "base row"),
    )];
    lines.extend(preview.examples.iter().map(drift));
    let counts = [
        (preview.duplicates, "sampled base row", "whose key here another holds"),
        (preview.unread_partitions, "partition", "could not be read"),
    ];
    let counts = counts.into_iter().filter(|(count, ..)| *count > 0);
    lines.extend(counts.map(|(count, noun, what)| format!("  {} {what}", counted(count, noun))));
    lines
}

fn drift(drift: &Drift) -> String {
    let kind = match drift.kind {
        DriftKind::Missing => "missing",
        DriftKind::Orphaned => "orphaned",
        DriftKind::Different => "different",
    };
    let columns = drift.columns.iter().map(|cell| format!("; {} is {}, not {}", cell.name, cell.found, cell.expected));
    format!("  {kind:9} {}{}", drift.key, columns.collect::<String>())
}

fn failure(failure: &RowFailure) -> String {
    format!("  failed    {}: {}", failure.base_key, failure.reason)
}

fn build(build: &BuildReport) -> Vec<String> {
    let share = (build.rows_here < build.rows).then(|| format!(", {} by this run", HumanCount(build.rows_here)));
    let mut lines =
        vec![format!("{}: ready, {} copied{}", build.name, counted(build.rows, "row"), share.unwrap_or_default())];
    lines.extend(build.failures.iter().map(failure));
    if build.unprojectable > 0 {
        lines.push(format!("  {} cannot be stored in the view", counted(build.unprojectable, "base row")));
    }
    if build.guessed_expiries > 0 {
        lines.push(format!("  {} {GUESSED}", counted(build.guessed_expiries, "base row")));
    }
    lines.extend(build.repair.iter().filter(|repair| repair.has_drift() || repair.duplicates > 0).flat_map(view));
    lines
}
