//! The journal's layout on disk, which the writer and the reader share.
//!
//! A journal is two files. `<stem>.journal` is a row of equal [pieces](piece), each filled by one
//! thread at a time with [records](record). `<stem>.catalog` holds [what records refer to](catalog)
//! and must outlive them. Both are made of checksummed [frames](frame) of `postcard` data. The
//! catalog's variants are stored by position, so a new kind of fact goes at the end of its enum, and
//! needs a new version.

pub mod catalog;
mod encoding;
pub mod finding;
pub mod frame;
pub mod piece;
pub mod placement;
pub mod record;
pub mod run;
pub mod wire;

/// The version of the file of records. The catalog has [its own](catalog::VERSION).
pub const VERSION: u8 = 1;
/// The extension of the file of records.
pub const JOURNAL: &str = "journal";
/// The extension of the file of definitions.
pub const CATALOG: &str = "catalog";
