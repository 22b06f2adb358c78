//! One error type, which points at the query's text.

use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::sync::Arc;

use crate::guard::{Guard, TimedOut};
use arrow::error::ArrowError;
use datafusion::error::DataFusionError;

use crate::span::Span;

/// The outcome of a query, or of a part of one.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Characters shown on each side of the caret.
const CONTEXT: usize = 60;
/// The most names that an error lists.
const LISTED_NAMES: usize = 24;

/// Whose fault an error is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The query or its input is at fault.
    Query,
    /// It passed a limit on size, nesting, path length or memory.
    Limit,
    /// It ran past its time-out.
    Timeout,
    /// A file of a table could not be read.
    Unreadable,
    /// A fault of the engine.
    Internal,
}

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    offset: Option<usize>,
    /// The line and column, from 1, and the excerpt with its caret.
    place: Option<(usize, usize, String)>,
    cause: Option<Arc<DataFusionError>>,
}

/// Why a query was refused or stopped.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind: ErrorKind::Query,
            message: message.into(),
            offset: None,
            place: None,
            cause: None,
        }))
    }

    pub(crate) fn limit(message: impl Into<String>) -> Self {
        Self::new(message).of_kind(ErrorKind::Limit)
    }

    pub(crate) fn unreadable(file: &std::path::Path, cause: impl fmt::Display) -> Self {
        Self::new(format!("cannot read {}: {cause}", file.display())).of_kind(ErrorKind::Unreadable)
    }

    /// A fault of ours, at the caller's line.
    #[track_caller]
    pub(crate) fn internal(cause: impl fmt::Display) -> Self {
        Self::internal_at(cause, Location::caller())
    }

    fn internal_at(cause: impl fmt::Display, location: &Location) -> Self {
        // What comes before the crate's folder is a path on the machine that built it.
        let file = location.file();
        let crate_folder = file.rfind("/src/").and_then(|at| file[..at].rfind('/')).map_or(0, |at| at + 1);
        Self::new(format!("internal error at {}:{}: {cause}", &file[crate_folder..], location.line()))
            .of_kind(ErrorKind::Internal)
    }

    /// Suggests one of the `known` names if it is close, and otherwise lists them if they are few.
    pub(crate) fn unknown<S: AsRef<str>>(what: &str, name: &str, known: impl IntoIterator<Item = S>) -> Self {
        let known: Vec<_> = known.into_iter().collect();
        let known: Vec<_> = known.iter().map(AsRef::as_ref).collect();
        let hint = match nearest(name, &known) {
            Some(nearest) => format!("; did you mean `{nearest}`?"),
            None if (1..=LISTED_NAMES).contains(&known.len()) => format!("; there are {}", known.join(", ")),
            None => String::new(),
        };
        Self::new(format!("unknown {what} `{name}`{hint}"))
    }

    /// Whether it is [`Self::unknown`] of this name.
    pub(crate) fn is_unknown(&self, what: &str, name: &str) -> bool {
        self.0.message.starts_with(&format!("unknown {what} `{name}`"))
    }

    /// Another message, at the same place.
    pub(crate) fn reworded(mut self, message: String) -> Self {
        self.0.message = message;
        self
    }

    fn of_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Points at a part of the query, unless it already points at a smaller one.
    pub(crate) fn at(mut self, span: Span) -> Self {
        self.0.offset.get_or_insert(span.start);
        self
    }

    fn within(mut self, text: &str) -> Self {
        if let Some((before, after)) = self.0.offset.and_then(|offset| text.split_at_checked(offset)) {
            let head = before.rsplit('\n').next().unwrap_or_default();
            let column = head.chars().count();
            let tail = after.lines().next().unwrap_or_default().chars().take(CONTEXT);
            let shown = head.chars().skip(column.saturating_sub(CONTEXT)).chain(tail);
            let shown: String = shown.map(|it| if it.is_control() { ' ' } else { it }).collect();
            let excerpt = format!("  {shown}\n  {}^", " ".repeat(column.min(CONTEXT)));
            self.0.place = Some((before.matches('\n').count() + 1, column + 1, excerpt));
        }
        self
    }

    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The line and column, from 1.
    pub fn position(&self) -> Option<(usize, usize)> {
        self.0.place.as_ref().map(|(line, column, _)| (*line, *column))
    }

    /// The error of a source, embedder or interrupt that stopped the query.
    pub fn external(&self) -> Option<&(dyn std::error::Error + Send + Sync + 'static)> {
        match self.0.cause.as_ref()?.find_root() {
            DataFusionError::External(error) => Some(error.as_ref()),
            _ => None,
        }
    }
}

/// The name that `name` is most likely a misspelling or a shortening of.
fn nearest<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    let plain = |name: &str| name.chars().take(CONTEXT).collect::<String>().to_lowercase().replace('_', "");
    let name = plain(name);
    let rank = |candidate: &'a str| {
        let own = plain(candidate);
        let edits = strsim::osa_distance(&name, &own);
        let is_shortened = name.len() >= 3 && own.starts_with(&name);
        (4 * edits <= name.len().max(own.len()) || is_shortened).then_some((edits, candidate))
    };
    known.iter().copied().filter_map(rank).min_by_key(|it| it.0).map(|it| it.1)
}

/// The latest panic on any thread, since a worker's is caught on another.
static PANIC: std::sync::Mutex<Option<Error>> = std::sync::Mutex::new(None);

/// Replaces the process's panic hook, so that a panic in a query is not printed, and its error says
/// where it happened.
pub fn locate_panics() {
    std::panic::set_hook(Box::new(|panic| {
        if let (Ok(mut latest), Some(location)) = (PANIC.lock(), panic.location()) {
            *latest = Some(Error::internal_at(panic_message(panic.payload()), location));
        }
    }));
}

fn panic_message(payload: &dyn Any) -> &str {
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    owned.or(payload.downcast_ref::<&str>().copied()).unwrap_or("a panic")
}

/// Runs one stage of a query with stack to spare. Its errors are placed in `text`, and a panic in
/// any library becomes one.
pub(crate) fn contained<T>(text: &str, stage: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = stacker::maybe_grow(4 << 20, 32 << 20, || catch_unwind(AssertUnwindSafe(stage)));
    let outcome = outcome.unwrap_or_else(|panic| {
        let cause = panic_message(&*panic);
        let located = PANIC.lock().ok().and_then(|it| it.clone()).filter(|it| it.0.message.ends_with(cause));
        Err(located.unwrap_or_else(|| Error::internal(cause)))
    });
    outcome.map_err(|error| error.within(text))
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.place {
            Some((line, column, excerpt)) => {
                write!(f, "{} (line {line}, column {column})\n{excerpt}", self.0.message)
            }
            None => f.write_str(&self.0.message),
        }
    }
}

impl std::error::Error for Error {}

impl From<DataFusionError> for Error {
    #[track_caller]
    fn from(cause: DataFusionError) -> Self {
        let mut error = match cause.find_root() {
            DataFusionError::External(inner) => match inner.downcast_ref::<Self>() {
                Some(own) => return own.clone(),
                None if inner.is::<TimedOut>() => Self::new(inner.to_string()).of_kind(ErrorKind::Timeout),
                None => Self::new(inner.to_string()),
            },
            // An operator that is refused memory tries to spill, and reports that it cannot.
            DataFusionError::ResourcesExhausted(message) if message.contains("DiskManager") => {
                Self::limit(Guard::OVER)
            }
            DataFusionError::ResourcesExhausted(message) => Self::limit(message),
            DataFusionError::Execution(message) | DataFusionError::Plan(message) => Self::new(message),
            DataFusionError::ArrowError(arrow, _) => match arrow.as_ref() {
                ArrowError::InvalidArgumentError(message) => Self::new(message),
                other => Self::new(other.to_string()),
            },
            DataFusionError::Internal(message) => Self::internal(message),
            other => Self::new(other.to_string()),
        };
        error.0.cause = Some(Arc::new(cause));
        error
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

/// Returns an error with a formatted message, at a span if one is given.
macro_rules! refuse {
    (at $span:expr, $($message:tt)+) => { return Err($crate::Error::new(format!($($message)+)).at($span)) };
    ($($message:tt)+) => { return Err($crate::Error::new(format!($($message)+))) };
}
pub(crate) use refuse;
