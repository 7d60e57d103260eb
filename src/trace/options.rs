//! What the settings say about recording a run and about showing it.

use std::fmt;
use std::path::PathBuf;

use super::{RunInfo, Setting, rank_from_env};
use crate::config::{DebugBackend, ElapsedTimes, Key, LocationFormat, Settings, TimeTagged};

/// Where and how a run is recorded.
#[derive(Clone, Debug)]
pub struct Options {
    /// The directory in which the run gets its own.
    pub log_dir: PathBuf,
    /// The name of the files, before the extension.
    pub stem: String,
    /// What is made from the journal.
    pub formats: Vec<DebugBackend>,
    /// The size at which the journal starts to drop its oldest records.
    pub max_size: u64,
    /// How many earlier runs stay. With `None`, all do.
    pub keep_runs: Option<usize>,
    /// The process's rank in a distributed job.
    pub rank: Option<u32>,
    /// How the formats show records.
    pub style: Style,
    /// Hears of the first trouble with the disk.
    pub warn: fn(&str),
}

/// How records are shown.
#[derive(Clone, Debug)]
pub struct Style {
    /// The time before each record.
    pub time_tagged: TimeTagged,
    /// The unit of durations.
    pub elapsed_times: ElapsedTimes,
    /// How much of a call site shows.
    pub location_format: LocationFormat,
    /// What makes a link of a source path.
    pub hyperlink_prefix: Option<String>,
    /// Terms that stand out.
    pub highlights: Vec<String>,
    /// Whether lines are indented by depth.
    pub indent: bool,
}

impl From<&Settings> for Options {
    fn from(settings: &Settings) -> Self {
        Self {
            log_dir: settings.log_dir.clone(),
            stem: settings.log_file_stem.to_string(),
            formats: settings.debug_backend.clone(),
            max_size: settings.log_max_size.as_u64(),
            keep_runs: settings
                .clean_up_log_files_on_startup
                .then_some(settings.keep_runs),
            rank: rank_from_env(),
            style: settings.into(),
            warn: |text| crate::logging::warn_unrecorded(text),
        }
    }
}

impl From<&Settings> for Style {
    fn from(settings: &Settings) -> Self {
        Self {
            time_tagged: settings.time_tagged,
            elapsed_times: settings.elapsed_times,
            location_format: settings.location_format,
            hyperlink_prefix: settings.hyperlink_prefix.clone(),
            highlights: settings
                .debug_highlights
                .as_deref()
                .unwrap_or_default()
                .to_vec(),
            indent: settings.log_indent,
        }
    }
}

/// This process, now, with these settings.
impl From<&Settings> for RunInfo {
    fn from(settings: &Settings) -> Self {
        let describe = |&key: &Key| Setting {
            key: key.to_string(),
            value: settings.get(key),
            origin: settings.origin(key).to_string(),
            is_set: settings.is_set(key),
        };
        Self {
            settings: Key::ALL.iter().map(describe).collect(),
            ..Self::current()
        }
    }
}

impl Style {
    /// `nanoseconds` in the chosen unit, unless durations are left out.
    pub fn duration(&self, nanoseconds: u64) -> Option<impl fmt::Display + use<>> {
        let (per_unit, unit) = match self.elapsed_times {
            ElapsedTimes::NotReported => return None,
            ElapsedTimes::Seconds => (1_000_000_000, "s"),
            ElapsedTimes::Milliseconds => (1_000_000, "ms"),
            ElapsedTimes::Microseconds => (1_000, "µs"),
            ElapsedTimes::Nanoseconds => (1, "ns"),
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
