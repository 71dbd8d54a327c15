//! The future of a write, which can still be given a time to live.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use futures::future::BoxFuture;

use crate::error::{Error, ErrorKind, Outcome, Result};

/// The longest TTL that the server takes: twenty years.
const MAX_TTL: u64 = 630_720_000;

/// The life that a write gives its row.
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Life {
    /// The table's default for a new row, and the row's own expiry for an update.
    #[default]
    Usual,
    For(Duration),
    Forever,
}

impl Life {
    /// As `Write::ttl` has it.
    pub fn seconds(self) -> Result<Option<u32>> {
        let ttl = match self {
            Self::Usual => return Ok(None),
            Self::Forever => return Ok(Some(0)),
            Self::For(ttl) => ttl,
        };
        // CQL reads 0 as for ever, which is the opposite of what a life that has run out should mean.
        match ttl.as_secs().saturating_add(u64::from(ttl.subsec_nanos() > 0)) {
            seconds @ 1..=MAX_TTL => Ok(Some(seconds as u32)),
            _ => {
                let reason =
                    format!("a TTL is above zero and at most {MAX_TTL} s, not {ttl:?}; for none, use `no_ttl`");
                Err(not_applied(ErrorKind::InvalidArgument(reason).into()))
            }
        }
    }
}

pub(super) fn not_applied(error: Error) -> Error {
    error.with_outcome(Outcome::NotApplied)
}

/// A write that starts when it is first polled.
///
/// Dropping it after that is safe: the write lands whole or not at all, as one of unknown outcome does.
#[must_use = "futures do nothing unless awaited"]
pub struct Writing<'a, O> {
    life: Life,
    start: Option<Box<dyn FnOnce(Life) -> BoxFuture<'a, O> + Send + 'a>>,
    running: Option<BoxFuture<'a, O>>,
}

impl<'a, O> Writing<'a, O> {
    pub(super) fn new<F: Future<Output = O> + Send + 'a>(start: impl FnOnce(Life) -> F + Send + 'a) -> Self {
        Self { life: Life::Usual, start: Some(Box::new(|life| Box::pin(start(life)))), running: None }
    }

    /// Makes the row and its view rows expire after `ttl`, rounded up to seconds. Zero is an error.
    ///
    /// Without this, an update keeps the row's expiry, and other writes take the table's default.
    pub fn ttl(self, ttl: Duration) -> Self {
        Self { life: Life::For(ttl), ..self }
    }

    /// Makes the row live for ever, whatever its expiry or the table's default.
    pub fn no_ttl(self) -> Self {
        Self { life: Life::Forever, ..self }
    }
}

impl<O> Future for Writing<'_, O> {
    type Output = O;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<O> {
        if let Some(start) = self.start.take() {
            self.running = Some(start(self.life));
        }
        self.running.as_mut().map_or(Poll::Pending, |running| running.as_mut().poll(cx))
    }
}

impl<O> fmt::Debug for Writing<'_, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writing").field("life", &self.life).finish_non_exhaustive()
    }
}

/// Why [`Table::try_update`](super::Table::try_update) left no new row.
#[derive(Debug, thiserror::Error)]
pub enum TryUpdateError<E> {
    /// The closure returned this error. Nothing was written.
    #[error(transparent)]
    Aborted(E),
    /// The write failed.
    #[error(transparent)]
    Failed(Error),
}

impl<E: From<Error>> TryUpdateError<E> {
    /// Either cause as the closure's own error type, for use with `?`.
    ///
    /// ```
    /// use viewkeep::{MaterializedView, TryUpdateError};
    ///
    /// #[derive(MaterializedView)]
    /// #[table(seats, key(flight))]
    /// struct Seats { flight: String, free: i32 }
    ///
    /// #[derive(Debug, thiserror::Error)]
    /// enum BookingError {
    ///     #[error("sold out")]
    ///     SoldOut,
    ///     #[error(transparent)]
    ///     Database(#[from] viewkeep::Error),
    /// }
    ///
    /// async fn book(seats: &SeatsTable, flight: &str) -> Result<Option<Seats>, BookingError> {
    ///     let take_one = |seats: &mut Seats| {
    ///         seats.free -= 1;
    ///         if seats.free < 0 { Err(BookingError::SoldOut) } else { Ok(()) }
    ///     };
    ///     seats.try_update(flight, take_one).await.map_err(TryUpdateError::flatten)
    /// }
    /// ```
    pub fn flatten(self) -> E {
        match self {
            Self::Aborted(error) => error,
            Self::Failed(error) => error.into(),
        }
    }
}
