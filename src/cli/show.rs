//! `ocannl-debug show`: a run or a job as a tree, whole or in part, or as it happens.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use ocannl_debug_core::config::Sources;
use ocannl_debug_core::glob::Glob;
use ocannl_debug_core::logging::{Channel, Escaped, Level};
use ocannl_debug_trace::{Body, Bookmark, Event, Job, ThreadId};

use super::reading::{Ranks, Reader, Stretch};
use super::{Misuse, Outcome, settings};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    /// A run's directory, such as log_files/app, or one that holds a job's runs [default: the newest run]
    run: Option<PathBuf>,
    #[command(flatten)]
    ranks: Ranks,
    /// Only lines with these labels, such as `memory+kernel`
    #[arg(long, alias = "channels", value_name = "CHANNELS")]
    channel: Option<Channel>,
    /// Only lines up to this level, such as `warn`. A call that failed counts as an error
    #[arg(long)]
    level: Option<Level>,
    /// Only this thread: its number, or its name, in which `*` matches anything
    #[arg(long)]
    thread: Vec<String>,
    /// Only calls about kernels of this name, in which `*` matches anything
    #[arg(long, value_name = "NAME")]
    kernel: Vec<String>,
    /// Only lines inside at most this many scopes, such as NVTX ranges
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
    /// Each thread so far and the index of its run, with its name and whether it is wanted.
    threads: BTreeMap<(ThreadId, usize), (String, bool)>,
    /// When each run began, on the job's clock.
    offsets: Vec<u64>,
    has_admitted: bool,
}

impl Args {
    pub fn run(self, sources: &Sources) -> Outcome {
        let reader = Reader::new(&settings(sources)?);
        let mut job = reader.open_job(self.run.as_deref(), &self.ranks)?;
        let kernels = self.kernel.iter().map(|glob| Glob::new(glob)).collect();
        let mut filter = Filter {
            args: &self,
            stretch: self.stretch.range()?,
            kernels,
            threads: BTreeMap::new(),
            offsets: job.runs.iter().map(|run| run.offset).collect(),
            has_admitted: false,
        };
        let mut out = reader.stdout();

        let mut skip = 0;
        if let Some(tail) = self.tail {
            job.each(|run, event| {
                skip += u64::from(filter.admits(run, event));
                Ok(())
            })?;
            skip = skip.saturating_sub(tail);
        }
        if self.is_whole() {
            job.write_heading(&mut out)?;
        }
        self.print(&reader, &mut job, &mut filter, skip, &mut out)?;
        if self.is_whole() {
            job.write_endings(&mut out)?;
        }
        out.flush()?;
        reader.warn_of_gaps_in(&job);
        filter.complain(&reader)?;
        for (ending, is_well) in job.endings() {
            if !self.is_whole() && !is_well {
                reader.note("ending", &ending);
            }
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

    /// Prints all but the first `skip` lines. It leaves `job` as it last saw it.
    fn print(
        &self,
        reader: &Reader,
        job: &mut Job,
        filter: &mut Filter<'_>,
        mut skip: u64,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let mut line = String::new();
        let mut bookmarks =
            Vec::from_iter((0..job.runs.len()).map(|run| (run, Bookmark::default())));
        // Calls that were in flight are printed again when they return.
        let mut in_flight = Vec::<(usize, _, _, _)>::new();
        loop {
            let printers = reader.printer().for_each_run(job);
            for call @ (run, address, thread, time) in std::mem::take(&mut in_flight) {
                line.clear();
                job.runs[run].revisit(address, thread, time, |event| {
                    if event.is_in_flight() {
                        in_flight.push(call);
                    } else if filter.admits(run, event) {
                        printers[run].line(&mut line, event);
                    }
                })?;
                out.write_all(line.as_bytes())?;
            }
            bookmarks = job.each_after(bookmarks, |run, event| {
                if event.is_in_flight() {
                    in_flight.push((run, event.address, event.thread, event.time));
                }
                match (filter.admits(run, event), skip) {
                    (false, _) => {}
                    (true, 0) => out.write_all(printers[run].line(&mut line, event).as_bytes())?,
                    (true, _) => skip -= 1,
                }
                Ok(())
            })?;
            bookmarks.retain(|it| job.runs[it.0].is_live());
            if !self.follow || bookmarks.is_empty() {
                return Ok(());
            }
            out.flush()?;
            std::thread::sleep(POLL_INTERVAL);
            job.refresh()?;
        }
    }
}

impl Filter<'_> {
    fn admits(&mut self, run: usize, event: &Event<'_>) -> bool {
        let args = self.args;
        if let Body::Thread { thread, name } = event.body {
            let is_wanted = args
                .thread
                .iter()
                .any(|word| names_thread(word, thread, name));
            self.threads.insert((thread, run), (name.into(), is_wanted));
        }
        let is_wanted_kernel = |name: &str| self.kernels.iter().any(|glob| glob.picks(name.into()));
        let is_admitted = event.has_line()
            && self
                .stretch
                .contains(&event.time.saturating_add(self.offsets[run]))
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
            && (args.thread.is_empty()
                || self
                    .threads
                    .get(&(event.thread, run))
                    .is_some_and(|it| it.1))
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
                .any(|(&(id, _), it)| names_thread(word, id, &it.0))
        };
        if let Some(word) = self.args.thread.iter().find(|word| !is_known(word)) {
            let known = BTreeSet::from_iter(self.threads.iter().map(|(key, it)| (key.0, &it.0)));
            let listed = known.iter().take(LISTED);
            let mut all: Vec<_> = listed
                .map(|(id, name)| format!("{} ({})", id.get(), Escaped(name)))
                .collect();
            all.extend((known.len() > LISTED).then(|| "and more".into()));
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
