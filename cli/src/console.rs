//! All that the command prints and asks. Text from the cluster passes through here, and stays text.

use std::{
    fmt::{Display, Write as _},
    io::{self, IsTerminal, Write as _},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use serde::Serialize;
use tokio::sync::oneshot;
use viewkeep::terminal::{escape, is_unsafe};

use crate::{
    args::Consent,
    error::{Result, refuse},
};

/// Results go to standard output, as text or as one JSON object. All else goes to standard error.
#[derive(Clone)]
pub struct Console {
    json: bool,
    /// Stands in for the two streams.
    capture: Option<Arc<Mutex<Streams>>>,
}

#[derive(Default)]
pub struct Streams {
    pub stdout: String,
    pub stderr: String,
}

impl Console {
    pub fn new(json: bool) -> Self {
        Self { json, capture: None }
    }

    pub fn capturing(json: bool) -> Self {
        Self { json, capture: Some(Arc::default()) }
    }

    pub fn take_captured(&self) -> Streams {
        self.captured().map(|mut streams| std::mem::take(&mut *streams)).unwrap_or_default()
    }

    /// Whether a person is watching standard error.
    pub fn is_watched(&self) -> bool {
        self.capture.is_none() && io::stderr().is_terminal()
    }

    /// Prints lines of a result, unless it is wanted as JSON. A line break within one is escaped.
    pub fn lines(&self, lines: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        if self.json {
            return Ok(());
        }
        self.write(&lines.into_iter().map(|line| escape(line.as_ref()) + "\n").collect::<String>())
    }

    /// Prints a result that has lines of its own, unless it is wanted as JSON.
    pub fn document(&self, text: &str) -> Result<()> {
        self.lines(text.split_terminator('\n'))
    }

    /// Prints the library's reports, unless they are wanted as JSON.
    pub fn reports(&self, reports: impl IntoIterator<Item = impl Display>) -> Result<()> {
        reports.into_iter().try_for_each(|report| self.document(&report.to_string()))
    }

    /// Prints a report that is the whole result, as text or as JSON.
    pub fn result(&self, report: &(impl Display + Serialize)) -> Result<()> {
        self.reports([report])?;
        self.json(report)
    }

    /// Prints the whole result, if it is wanted as JSON.
    pub fn json(&self, result: &impl Serialize) -> Result<()> {
        if !self.json {
            return Ok(());
        }
        let mut line = String::new();
        for c in serde_json::to_string(result).map_err(io::Error::from)?.chars() {
            // These occur only within strings, where the escape means the same.
            _ = if is_unsafe(c) { write!(line, "\\u{:04x}", u32::from(c)) } else { line.write_char(c) };
        }
        self.write(&(line + "\n"))
    }

    /// Prints one line that is no part of the result. If that fails, there is nowhere left to say so.
    pub fn remark(&self, message: impl Display) {
        let line = escape(&message.to_string()) + "\n";
        match self.captured() {
            Some(mut streams) => streams.stderr += &line,
            None => _ = io::stderr().write_all(line.as_bytes()),
        }
    }

    /// Fails unless the user agrees to what `warning` says, or has done so with `--yes`.
    pub async fn confirm(&self, consent: Consent, warning: &str) -> Result<()> {
        if consent.yes {
            return Ok(());
        }
        if !self.is_watched() || !io::stdin().is_terminal() {
            return refuse(format!("this {warning}; give `--yes` to go on"));
        }
        write!(io::stderr(), "This {}. Go on? [y/N] ", escape(warning))?;
        // The runtime would wait for a blocking task of its own, and so for a line, after Ctrl-C.
        let (sender, answer) = oneshot::channel();
        std::thread::spawn(move || sender.send(io::stdin().lines().next()));
        match answer.await {
            Ok(Some(Ok(line))) if matches!(&*line.trim().to_lowercase(), "y" | "yes") => Ok(()),
            _ => refuse("not confirmed, so nothing was changed"),
        }
    }

    /// Prints text that the command made itself.
    pub fn write(&self, text: &str) -> Result<()> {
        if let Some(mut streams) = self.captured() {
            streams.stdout += text;
            return Ok(());
        }
        let mut stdout = io::stdout().lock();
        match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
            // A reader such as `head` has seen enough, which is no reason to leave work half done.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn captured(&self) -> Option<MutexGuard<'_, Streams>> {
        self.capture.as_ref().map(|streams| streams.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "é\u{1b}[2J\u{9b}\r\n\u{202e}";

    #[test]
    fn text_cannot_steer_the_terminal_or_forge_a_line() {
        let console = Console::capturing(false);
        console.lines([HOSTILE]).unwrap();
        console.remark(HOSTILE);
        let Streams { stdout, stderr } = console.take_captured();
        assert_eq!(stdout, "é\\u{1b}[2J\\u{9b}\\r\\n\\u{202e}\n");
        assert_eq!(stderr, stdout);
    }

    #[test]
    fn json_is_safe_and_loses_nothing() {
        let console = Console::capturing(true);
        console.json(&HOSTILE).unwrap();
        let line = console.take_captured().stdout;
        assert!(!line.trim_end().contains(is_unsafe));
        assert_eq!(serde_json::from_str::<String>(&line).unwrap(), HOSTILE);
    }
}
