//! Puts the settings in the trace's own terms, so that no other part of it need know of config.

use ocannl_debug_core::config::{
    DebugBackend, ElapsedTimes, Key, LocationFormat, Settings, TimeTagged,
};

use crate::{
    Format, Location, Options, Output, Placement, RunInfo, Setting, Style, TimeTag, Unit,
    rank_from_env,
};

impl From<&Settings> for Options {
    fn from(settings: &Settings) -> Self {
        Self {
            log_dir: settings.log_dir.clone(),
            stem: settings.log_file_stem.to_string(),
            formats: settings.debug_backend.iter().map(|&it| it.into()).collect(),
            max_size: settings.log_max_size.as_u64(),
            keep_runs: settings
                .clean_up_log_files_on_startup
                .then_some(settings.keep_runs),
            rank: rank_from_env(),
            placement: Placement::current(),
            style: settings.into(),
            warn: |text| ocannl_debug_core::logging::warn_unrecorded(text),
        }
    }
}

impl From<DebugBackend> for Output {
    fn from(backend: DebugBackend) -> Self {
        match backend {
            DebugBackend::Flushing => Self::Flushing,
            DebugBackend::Db => Self::Db,
            DebugBackend::Text => Self::File(Format::Text),
            DebugBackend::Html => Self::File(Format::Html),
            DebugBackend::Markdown => Self::File(Format::Markdown),
            DebugBackend::Perfetto => Self::File(Format::Perfetto),
        }
    }
}

impl From<&Settings> for Style {
    fn from(settings: &Settings) -> Self {
        Self {
            time: match settings.time_tagged {
                TimeTagged::NotTagged => None,
                TimeTagged::Clock => Some(TimeTag::Clock),
                TimeTagged::Elapsed => Some(TimeTag::Elapsed),
            },
            unit: match settings.elapsed_times {
                ElapsedTimes::NotReported => None,
                ElapsedTimes::Seconds => Some(Unit::Seconds),
                ElapsedTimes::Milliseconds => Some(Unit::Milliseconds),
                ElapsedTimes::Microseconds => Some(Unit::Microseconds),
                ElapsedTimes::Nanoseconds => Some(Unit::Nanoseconds),
            },
            location: match settings.location_format {
                LocationFormat::NoLocation => None,
                LocationFormat::FileOnly => Some(Location::File),
                // Sites have no columns or ranges, so all the longer formats give the line.
                _ => Some(Location::Line),
            },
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
        let others = settings.app_keys().chain(settings.kernel_keys());
        let others = others.map(|(name, winner)| Setting {
            key: name.into(),
            value: winner.value().into(),
            origin: winner.origin().to_string(),
            is_set: true,
        });
        Self {
            settings: Key::ALL.iter().map(describe).chain(others).collect(),
            ..Self::current()
        }
    }
}
