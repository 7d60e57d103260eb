//! Where routine logs go: a file for each stream, or the main trace.

use std::collections::hash_map::Entry;
use std::fs::File;
use std::io::{self, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use ocannl_debug_core::config::Settings;
use ocannl_debug_core::guest::{KeptFile, survive_size_limit};
use ocannl_debug_core::logging::{self, CallSite, Channel, Event, Level, Sink, calls};
use ocannl_debug_trace::op::{Size, StreamId};
use ocannl_debug_trace::{Journal, RunDir};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

/// Files that are open at once. A program may make a stream for each step.
const MAX_OPEN: usize = 32;

/// The logs of one run. Nothing is buffered here, so what was written outlives a killed process.
pub struct Output {
    directory: &'static RunDir,
    /// Set when lines go there, and not to files.
    journal: Option<&'static Journal>,
    /// The name of the backend, once there is one.
    backend: fn() -> String,
    limit: u64,
    files: Mutex<Files>,
    is_full: AtomicBool,
}

#[derive(Default)]
struct Files {
    /// `None` for one that was closed to make room.
    by_stream: FxHashMap<StreamId, Option<KeptFile>>,
    opened: usize,
    bytes: u64,
}

impl Output {
    /// Writes where `settings` say. `backend` gives the name that a stream's file starts with.
    pub fn new(
        settings: &Settings,
        directory: &'static RunDir,
        journal: Option<&'static Journal>,
        backend: fn() -> String,
    ) -> Self {
        Self {
            directory,
            journal: journal.filter(|_| !settings.debug_log_to_stream_files),
            backend,
            limit: settings.log_max_size.as_u64(),
            files: Mutex::default(),
            is_full: AtomicBool::new(false),
        }
    }

    /// Whether lines go to files. In the trace, each has the thread that wrote it.
    pub(super) fn has_files(&self) -> bool {
        self.journal.is_none()
    }

    /// Whether nothing more can be written.
    pub(super) fn is_full(&self) -> bool {
        self.is_full.load(Relaxed)
    }

    pub(super) fn write(&self, stream: StreamId, text: &str) {
        if let Some(journal) = self.journal {
            return text
                .lines()
                .filter(|line| !line.is_empty())
                .for_each(|line| record(journal, line));
        }
        let mut files = self.files.lock();
        if self.is_full() || text.is_empty() {
            return;
        }
        let room = self.limit.saturating_sub(files.bytes);
        files.bytes += text.len() as u64;
        let problem = if text.len() as u64 <= room {
            let written = self.append(&mut files, stream, text);
            written
                .err()
                .map(|error| format!("cannot write {}: {error}", self.file_name(stream)))
        } else {
            let problem = format!("they have reached `log_max_size`, {}", Size(self.limit));
            let fitting = &text[..text.floor_char_boundary(room as usize)];
            let lines = &fitting[..fitting.rfind('\n').unwrap_or(0)];
            // The warning below says the same, should this fail.
            _ = self.append(
                &mut files,
                stream,
                &format!("{lines}\nthe routine logs end here: {problem}\n"),
            );
            Some(problem)
        };
        if let Some(problem) = problem {
            self.is_full.store(true, Relaxed);
            logging::warn(format_args!("the routine logs end here: {problem}"));
        }
    }

    fn file_name(&self, stream: StreamId) -> String {
        match stream {
            StreamId::UNKNOWN => format!("{}-unknown.log", (self.backend)()),
            StreamId { device, index } => format!("{}-{device}-{index}.log", (self.backend)()),
        }
    }

    fn append(&self, files: &mut Files, stream: StreamId, text: &str) -> io::Result<()> {
        if let Some(Some(file)) = files.by_stream.get_mut(&stream) {
            return survive_size_limit(|| file.get()?.write_all(text.as_bytes()));
        }
        files.opened += 1;
        if files.opened.is_multiple_of(MAX_OPEN) {
            files.by_stream.values_mut().for_each(|file| *file = None);
        }
        let (directory, name) = (self.directory, self.file_name(stream));
        let slot = files.by_stream.entry(stream);
        let mut file = match slot {
            Entry::Vacant(_) => directory.keep(&name),
            Entry::Occupied(_) => {
                let path = directory.path().join(name);
                KeptFile::new(File::options().append(true).open(&path)?, path)
            }
        }?;
        survive_size_limit(|| file.get()?.write_all(text.as_bytes()))?;
        slot.insert_entry(Some(file));
        Ok(())
    }
}

fn record(journal: &Journal, text: &str) {
    journal.message(&Event {
        site: CallSite {
            function: "",
            target: "routine",
            file: "",
            line: 0,
            id: None,
        },
        level: Level::DEBUG,
        channels: Channel::KERNEL,
        depth: calls::recorded_depth(),
        text,
        key_values: &None::<(&str, &str)>,
    });
}
