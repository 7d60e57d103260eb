//! What the catalog says of a run as a whole: how it was started, and how it ended.

use std::fmt;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// What is known of a run when it starts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunInfo {
    /// The executable's name, which names the run's directory.
    pub program: String,
    /// The command line.
    pub command: Vec<String>,
    /// The working directory.
    pub directory: String,
    /// The process id.
    pub pid: u32,
    /// The time of day at the start, since the Unix epoch.
    pub started: Duration,
    /// Every setting.
    pub settings: Vec<Setting>,
}

/// A setting, as text.
#[allow(missing_docs)]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setting {
    pub key: String,
    pub value: String,
    pub origin: String,
    /// Whether it has a source other than the defaults.
    pub is_set: bool,
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// It exited, with this status if that is known.
    Exited(Option<i32>),
    /// It panicked, with this message.
    Panicked(String),
    /// This signal killed it.
    Signalled(i32),
}

impl RunInfo {
    /// This process, now, with no settings.
    pub fn current() -> Self {
        let lossy = |text: &std::ffi::OsStr| text.to_string_lossy().into_owned();
        let executable = std::env::current_exe().unwrap_or_default();
        let name = executable
            .file_name()
            .map_or_else(|| "program".into(), lossy);
        Self {
            program: name
                .strip_suffix(std::env::consts::EXE_SUFFIX)
                .unwrap_or(&name)
                .into(),
            command: std::env::args_os().map(|arg| lossy(&arg)).collect(),
            directory: lossy(std::env::current_dir().unwrap_or_default().as_os_str()),
            pid: std::process::id(),
            started: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
            settings: Vec::new(),
        }
    }

    /// The command line, quoted as a shell would need it.
    pub fn command_line(&self) -> String {
        let quoting = shlex::Quoter::new().allow_nul(true);
        quoting
            .join(self.command.iter().map(String::as_str))
            .unwrap_or_default()
    }

    /// The nanoseconds from the Unix epoch to `time` in the run.
    pub fn unix_time(&self, time: u64) -> u64 {
        let started = u64::try_from(self.started.as_nanos());
        started.unwrap_or(u64::MAX).saturating_add(time)
    }

    /// The time of day `time` nanoseconds into the run, in RFC 3339 and UTC.
    pub fn clock(&self, time: u64) -> impl fmt::Display + use<> {
        // `humantime` refuses what lies beyond the year 9999.
        let last = Duration::from_secs(253_402_300_799);
        let since_epoch = self
            .started
            .saturating_add(Duration::from_nanos(time))
            .min(last);
        humantime::format_rfc3339_micros(SystemTime::UNIX_EPOCH + since_epoch)
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={} ({})", self.key, self.value, self.origin)
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(None) => f.write_str("exited"),
            Self::Exited(Some(status)) => write!(f, "exited with status {status}"),
            Self::Panicked(message) => write!(f, "panicked: {message}"),
            Self::Signalled(signal) => write!(f, "killed by signal {signal}"),
        }
    }
}
