//! How a run is recorded and shown. `from_settings` makes these from the settings.

use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use super::{Format, Placement};

/// Where and how a run is recorded.
#[derive(Clone, Debug)]
pub struct Options {
    /// The directory in which the run gets its own.
    pub log_dir: PathBuf,
    /// The name of the files, before the extension.
    pub stem: String,
    /// What is made from the journal.
    pub formats: Vec<Output>,
    /// The size at which the journal starts to drop its oldest records.
    pub max_size: u64,
    /// How many earlier runs stay. With `None`, all do.
    pub keep_runs: Option<usize>,
    /// The rank that its directory is named after.
    pub rank: Option<u32>,
    /// Where the process stands in its job.
    pub placement: Placement,
    /// How the formats show records.
    pub style: Style,
    /// Hears of the first trouble with the disk.
    pub warn: fn(&str),
}

/// How records are shown.
#[derive(Clone, Debug)]
pub struct Style {
    /// The time before each record, if any.
    pub time: Option<TimeTag>,
    /// The unit of durations. With none, they are left out.
    pub unit: Option<Unit>,
    /// How much of a call site shows, if any.
    pub location: Option<Location>,
    /// What makes a link of a source path.
    pub hyperlink_prefix: Option<String>,
    /// Terms that stand out.
    pub highlights: Vec<String>,
    /// Whether lines are indented by depth.
    pub indent: bool,
}

/// A file that a run writes beside its journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    /// A line for each record, as the program goes.
    Flushing,
    /// The database, at exit.
    Db,
    /// One of the formats, at exit.
    File(Format),
}

/// How the time of a record is told.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum TimeTag {
    /// As the date and the time of day.
    Clock,
    /// As seconds since the run began.
    Elapsed,
}

/// A unit of time.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Seconds,
    Milliseconds,
    Microseconds,
    Nanoseconds,
}

/// How much of a call site shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// The file.
    File,
    /// The file and the line.
    Line,
}

impl Style {
    /// `nanoseconds` in the chosen unit, unless durations are left out.
    pub fn duration(&self, nanoseconds: u64) -> Option<impl fmt::Display + use<>> {
        let (per_unit, unit) = match self.unit? {
            Unit::Seconds => (1_000_000_000, "s"),
            Unit::Milliseconds => (1_000_000, "ms"),
            Unit::Microseconds => (1_000, "µs"),
            Unit::Nanoseconds => (1, "ns"),
        };
        Some(fmt::from_fn(move |f| match per_unit / 1000 {
            0 => write!(f, "{nanoseconds} {unit}"),
            step => {
                let thousandths = nanoseconds.saturating_add(step / 2) / step;
                write!(f, "{}.{:03} {unit}", thousandths / 1000, thousandths % 1000)
            }
        }))
    }
}
