//! The record of a run: a journal that survives any crash, and all that is made from it.
//!
//! `write` appends binary records to a shared file mapping in the run's `directory`, in the layout
//! that `store` defines. `read` merges them back into one stream of events, whether the run has
//! ended, died or is still going. Each `format` and each `query` is a pass over that stream, and
//! none holds the records in memory. This crate knows nothing of CUDA beyond
//! [`Op`](crate::op::Op).

mod directory;
mod format;
mod from_settings;
pub mod op;
mod options;
pub mod query;
mod read;
mod store;
pub mod words;
mod write;

pub use directory::{Listing, RunDir, rank_from_env};
#[cfg(feature = "db")]
pub use format::db;
#[cfg(feature = "cli")]
pub use format::distinct_keys;
pub use format::line::Printer;
pub use format::links::file_url;
pub use format::{Format, conclude};
pub use options::{Location, Options, Output, Style, TimeTag, Unit};
pub use read::findings::{Findings, Lead, Merged};
pub use read::job::{Job, Unread};
pub use read::{Bookmark, Cursor, Event, Kind, Mark, Trace};
pub use store::finding::{Finding, Severity};
pub use store::placement::{GATE_VARIABLE, Placement};
pub use store::record::{Body, FunctionId, SiteId, ThreadId, Work};
pub use store::run::{Ending, RunInfo, Setting};
pub use write::{Call, Code, Journal, name_thread};
