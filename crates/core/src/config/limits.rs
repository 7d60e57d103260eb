//! How large settings may be. A discovered file may have come with a download, and the work on a
//! line or a value grows faster than its length.

/// Bytes in a config file.
pub const FILE_BYTES: u64 = 1 << 20;
/// Bytes in a value from any source, and in a file's line.
pub const VALUE_BYTES: usize = 16 << 10;
/// Keys in a file, in all of its tables. It is also how many bad lines are looked at.
pub const ENTRIES: usize = 1000;
/// Parts of one of the program's own keys, after `app`.
pub const APP_DEPTH: usize = 16;
