//! What a program says about its settings when it starts.

use std::mem::discriminant;
use std::path::Path;

use super::keys::{Key, Settings};
use crate::logging::{Escaped, Level};

impl Settings {
    /// The lines to print at startup: from `debug` up the files read, and with
    /// `log_config_sourcing` each value that is set and its origin.
    #[doc(hidden)]
    pub fn startup_lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if self.log_level >= Level::DEBUG && !self.suppress_welcome_message {
            let files: Vec<_> = self.files().map(Path::to_string_lossy).collect();
            let files = if files.is_empty() {
                "no config file".to_owned()
            } else {
                files.join(", ")
            };
            lines.push(format!(
                "ocannl-debug {} read {files}",
                env!("CARGO_PKG_VERSION")
            ));
        }
        if self.log_config_sourcing && self.log_level != Level::OFF {
            let set = Key::ALL.iter().filter(|&&key| self.is_set(key));
            lines.extend(set.map(|&key| format!("{key}={} ({})", self.get(key), self.origin(key))));
            for (name, winner) in self.app_keys().chain(self.kernel_keys()) {
                lines.push(format!("{name}={} ({})", winner.value(), winner.origin()));
            }
        }
        lines.extend(self.held_back());
        lines.iter().map(|line| Escaped(line).to_string()).collect()
    }

    /// Someone who raises `log_level` may have forgotten a narrower setting in a lower source. Two
    /// variables, or two files, are taken to be meant together.
    fn held_back(&self) -> Vec<String> {
        let asked = self.log_level;
        let note = |key: Key, entries: &mut dyn Iterator<Item = (&str, Level)>| {
            let lower = entries.filter(|&(_, level)| level < asked);
            let lower: Vec<_> = lower
                .map(|(name, level)| format!("`{name}` at {level}"))
                .collect();
            let is_forgotten = self.outranks(Key::log_level, key)
                && discriminant(self.origin(Key::log_level)) != discriminant(self.origin(key));
            (asked > Level::INFO && is_forgotten && !lower.is_empty()).then(|| {
                format!(
                    "ocannl-debug: note: `log_level` is {asked} ({}), but `{key}` ({}) holds {}",
                    self.origin(Key::log_level),
                    self.origin(key),
                    lower.join(", ")
                )
            })
        };
        let notes = [
            note(Key::log_filter, &mut self.log_filter.modules()),
            note(Key::vlog, &mut self.vlog.files()),
            note(Key::verbosity, &mut self.verbosity.entries()),
        ];
        notes.into_iter().flatten().collect()
    }

    /// A warning about a config file that seems to be meant for this program, and was not read.
    #[doc(hidden)]
    pub fn passed_over(&self) -> Option<String> {
        let (file, directory) = (
            self.provenance.passed_over.as_ref()?,
            &self.provenance.directory,
        );
        let file = file.strip_prefix(directory).unwrap_or(file).display();
        Some(format!(
            "{file} was not read, as the search for config files goes up from the working directory\n  \
             = help: run the program in its package's directory, or set OCANNL_CONFIG={file}"
        ))
    }
}
