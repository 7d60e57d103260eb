//! `ocannl-debug show`: a run as a tree, whole or in part, or as it happens.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use ocannl_debug_core::config::Sources;
use ocannl_debug_core::glob::Glob;
use ocannl_debug_core::logging::{Channel, Escaped, Level};
use ocannl_debug_trace::{Body, Bookmark, Event, ThreadId, Trace};

use super::reading::{Reader, Stretch};
use super::{Misuse, Outcome, settings};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    /// A run's directory [default: the newest under log_dir]
    run: Option<PathBuf>,
    /// Only lines on these channels, such as `memory+kernel`
    #[arg(long, alias = "channels", value_name = "CHANNELS")]
    channel: Option<Channel>,
    /// Only lines up to this level. A call that failed counts as an error
    #[arg(long)]
    level: Option<Level>,
    /// Only this thread: its number, or a glob for its name
    #[arg(long)]
    thread: Vec<String>,
    /// Only calls about kernels that match this glob
    #[arg(long, value_name = "GLOB")]
    kernel: Vec<String>,
    /// Only lines inside at most this many scopes
    #[arg(long, value_name = "N")]
    depth: Option<u16>,
    #[command(flatten)]
    stretch: Stretch,
    /// Only the last N lines
    #[arg(long, short = 'n', value_name = "N")]
    tail: Option<u64>,
    /// Keep printing until the program ends
    #[arg(long, short)]
    follow: bool,
}

struct Filter<'a> {
    args: &'a Args,
    stretch: RangeInclusive<u64>,
    kernels: Vec<Glob>,
    /// Each thread so far with its name, and whether it is wanted.
    threads: BTreeMap<ThreadId, (String, bool)>,
    has_admitted: bool,
}

impl Args {
    pub fn run(self, sources: &Sources) -> Outcome {
        let reader = Reader::new(&settings(sources)?);
        let trace = reader.open(self.run.as_deref())?;
        let kernels = self.kernel.iter().map(|glob| Glob::new(glob)).collect();
        let mut filter = Filter {
            args: &self,
            stretch: self.stretch.range()?,
            kernels,
            threads: BTreeMap::new(),
            has_admitted: false,
        };
        let mut out = reader.stdout();

        let mut skip = 0;
        if let Some(tail) = self.tail {
            trace.each(|event| {
                skip += u64::from(filter.admits(event));
                Ok(())
            })?;
            skip = skip.saturating_sub(tail);
        }
        if self.is_whole() {
            trace.write_heading(&mut out)?;
        }
        let trace = self.print(&reader, trace, &mut filter, skip, &mut out)?;
        if self.is_whole() {
            writeln!(out, "# ending: {}", Escaped(&trace.ending()))?;
        }
        out.flush()?;
        reader.warn_of_gaps(&trace);
        filter.complain(&reader)?;
        if !self.is_whole() && !trace.ended_well() {
            reader.note("ending", &trace.ending());
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Whether nothing narrows it. A part of a run is printed bare, for other tools to read.
    fn is_whole(&self) -> bool {
        let Stretch { since, until } = self.stretch;
        (self.channel, self.level, self.depth) == (None, None, None)
            && [since, until, self.tail] == [None; 3]
            && self.thread.is_empty()
            && self.kernel.is_empty()
    }

    /// Prints all but the first `skip` lines. Returns the last look that it took at the run.
    fn print(
        &self,
        reader: &Reader,
        mut trace: Trace,
        filter: &mut Filter<'_>,
        mut skip: u64,
        out: &mut impl Write,
    ) -> io::Result<Trace> {
        let (printer, mut line) = (reader.printer(), String::new());
        let mut bookmark = Bookmark::default();
        // Calls that were in flight are printed again when they return.
        let mut in_flight = Vec::new();
        loop {
            let mut cursor = trace.cursor(bookmark);
            while let Some(event) = cursor.next()? {
                if event.is_in_flight() {
                    in_flight.push((event.address, event.thread, event.time));
                }
                match (filter.admits(&event), skip) {
                    (false, _) => {}
                    (true, 0) => out.write_all(printer.line(&mut line, &event).as_bytes())?,
                    (true, _) => skip -= 1,
                }
            }
            bookmark = cursor.into_bookmark();
            if !self.follow || !trace.is_live() {
                return Ok(trace);
            }
            out.flush()?;
            std::thread::sleep(POLL_INTERVAL);

            let next = Trace::open(trace.journal())?;
            if (next.catalog.run.pid, next.catalog.run.started)
                != (trace.catalog.run.pid, trace.catalog.run.started)
            {
                return Err(io::Error::other(
                    "the run has ended, and a new one has taken its directory",
                ));
            }
            trace = next;
            for call @ (address, thread, time) in std::mem::take(&mut in_flight) {
                line.clear();
                trace.revisit(address, thread, time, |event| {
                    if event.is_in_flight() {
                        in_flight.push(call);
                    } else if filter.admits(event) {
                        printer.line(&mut line, event);
                    }
                })?;
                out.write_all(line.as_bytes())?;
            }
        }
    }
}

impl Filter<'_> {
    fn admits(&mut self, event: &Event<'_>) -> bool {
        let args = self.args;
        if let Body::Thread { thread, name } = event.body {
            let is_wanted = args
                .thread
                .iter()
                .any(|word| names_thread(word, thread, name));
            self.threads.insert(thread, (name.into(), is_wanted));
        }
        let is_wanted_kernel = |name: &str| self.kernels.iter().any(|glob| glob.picks(name.into()));
        let is_admitted = event.has_line()
            && self.stretch.contains(&event.time)
            && args.depth.is_none_or(|depth| event.depth() <= depth)
            && args.level.is_none_or(|level| {
                level
                    >= if event.is_failure() {
                        Level::ERROR
                    } else {
                        event.level()
                    }
            })
            && args
                .channel
                .is_none_or(|channels| channels.intersects(event.channels()))
            && (args.thread.is_empty() || self.threads.get(&event.thread).is_some_and(|it| it.1))
            && (self.kernels.is_empty() || event.kernel().is_some_and(is_wanted_kernel));
        self.has_admitted |= is_admitted;
        is_admitted
    }

    /// Says why there was nothing to show.
    fn complain(&self, reader: &Reader) -> Result<(), Misuse> {
        const LISTED: usize = 10;
        let is_known = |word: &&String| {
            self.threads
                .iter()
                .any(|(&id, it)| names_thread(word, id, &it.0))
        };
        if let Some(word) = self.args.thread.iter().find(|word| !is_known(word)) {
            let listed = self.threads.iter().take(LISTED);
            let mut all: Vec<_> = listed
                .map(|(id, it)| format!("{} ({})", id.get(), Escaped(&it.0)))
                .collect();
            all.extend((self.threads.len() > LISTED).then(|| "and more".into()));
            return Err(Misuse(format!(
                "the run has no thread `{}`; it has {}",
                Escaped(word),
                all.join(", ")
            )));
        }
        if !self.has_admitted && !self.args.is_whole() {
            reader.note("note", "no line of the run matches");
        }
        Ok(())
    }
}

fn names_thread(word: &str, thread: ThreadId, name: &str) -> bool {
    word.trim_start_matches(['T', 't']).parse() == Ok(thread.get()) || Glob::new(word).matches(name)
}
