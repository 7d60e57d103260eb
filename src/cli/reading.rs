//! What the commands that read a run have in common: finding it, showing progress, and printing.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anstream::{AutoStream, ColorChoice};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use ocannl_debug_core::config::Settings;
use ocannl_debug_core::logging::Escaped;
use ocannl_debug_trace::{Job, Listing, Printer, Style, Trace};

use super::Misuse;

/// Work that takes less shows no progress.
const PROGRESS_DELAY: Duration = Duration::from_millis(400);

/// One command's surroundings.
pub struct Reader {
    log_dir: PathBuf,
    pub style: Style,
    bar: ProgressBar,
}

impl Reader {
    pub fn new(settings: &Settings) -> Self {
        let look = ProgressStyle::with_template("reading {wide_bar} {percent:>3}%");
        let bar =
            ProgressBar::hidden().with_style(look.unwrap_or_else(|_| ProgressStyle::default_bar()));
        Self {
            log_dir: settings.log_dir.clone(),
            style: settings.into(),
            bar,
        }
    }

    /// Opens `run`, which may also be a name under `log_dir`. A directory of runs stands for its newest, and
    /// the default is `log_dir`.
    pub fn open(&self, run: Option<&Path>) -> Result<Trace, Misuse> {
        let trace = match (newest(run.unwrap_or(&self.log_dir)), run) {
            (Some(path), _) => Trace::open(&path).inspect(|it| self.note_if_rank(&path, it)),
            // The program itself, or its package, often stands here under its run's name.
            (None, Some(run)) => Trace::open(run).or_else(|error| match self.log_dir.join(run) {
                named if named.exists() => Trace::open(&named),
                _ => Err(error),
            }),
            (None, None) => {
                return Err(Misuse(format!(
                    "there is no run under {}; `ocannl-debug run --log-level=debug -- PROGRAM` records one",
                    self.log_dir.display()
                )));
            }
        };
        let trace = trace.map_err(|error| Misuse(error.to_string()))?;
        Ok(self.with_progress(trace))
    }

    fn note_if_rank(&self, path: &Path, trace: &Trace) {
        if let Some(ranks @ 2..) = trace.placement.ranks {
            let text = format!(
                "{} is one rank of {ranks}, and is read alone; `stats --all-ranks` and the like read the whole job",
                path.display()
            );
            self.note("note", &text);
        }
    }

    fn with_progress(&self, mut trace: Trace) -> Trace {
        if let Some(progress) = self.progress() {
            trace.report_progress(progress);
        }
        trace
    }

    /// Like [`open`](Self::open), but a directory whose newest run is a rank stands for all the ranks of that
    /// job. With `--all-ranks`, any directory stands for its newest job, and so does `log_dir`.
    pub fn open_job(&self, run: Option<&Path>, ranks: &Ranks) -> Result<Job, Misuse> {
        if !ranks.all_ranks {
            match run.and_then(newest).map(|path| Trace::open(&path)) {
                None => return self.open(run).map(Job::from),
                Some(Ok(trace)) if trace.placement.rank.is_none() => {
                    return Ok(self.with_progress(trace).into());
                }
                // One that cannot be read may be a rank too.
                Some(_) => {}
            }
        }
        allow_many_files();
        let directory = run.unwrap_or(&self.log_dir);
        let (job, directory) = (Job::of_ranks(directory), directory.display());
        let Some(mut job) = job else {
            let trace = self.open(run)?;
            if ranks.all_ranks {
                let text = format!("{directory} holds no job of several ranks, so one run is read");
                self.note("note", &text);
            }
            return Ok(trace.into());
        };
        if job.runs.is_empty() {
            self.warn_of_gaps_in(&job);
            return Err(Misuse(format!("no run under {directory} can be read")));
        }
        if !ranks.all_ranks {
            let all = job.name_all(0..job.members().count());
            let text = format!(
                "{directory} holds {all} of one job, which are read together; name a rank's directory to read it alone"
            );
            self.note("note", &text);
        }
        if let Some(progress) = self.progress() {
            job.report_progress(progress);
        }
        Ok(job)
    }

    /// The latest run of every program and rank in a directory, by default in `log_dir`; or one run.
    pub fn open_all(&self, run: Option<&Path>) -> Result<Job, Misuse> {
        allow_many_files();
        let named = || Job::of_all(&self.log_dir.join(run?));
        let all = Job::of_all(run.unwrap_or(&self.log_dir)).or_else(named);
        all.map_or_else(|| self.open(run).map(Job::from), Ok)
    }

    fn progress(&self) -> Option<impl Fn(u64, u64) + use<>> {
        let (bar, start) = (self.bar.clone(), Instant::now());
        io::stderr().is_terminal().then_some(move |done, total| {
            if start.elapsed() > PROGRESS_DELAY && !bar.is_finished() {
                if bar.is_hidden() {
                    bar.set_draw_target(ProgressDrawTarget::stderr());
                }
                bar.set_length(total);
                bar.set_position(done);
            }
        })
    }

    /// Warns of what each run of `job` lacks, and of the runs that it lacks.
    pub fn warn_of_gaps_in(&self, job: &Job) {
        self.warn(&job.notices());
    }

    /// A printer for stdout.
    pub fn printer(&self) -> Printer<'_> {
        Printer {
            colour: AutoStream::choice(&io::stdout()) != ColorChoice::Never,
            ..Printer::plain(&self.style)
        }
    }

    /// Stdout, buffered. The first output ends the progress bar, unless it goes to a file: what
    /// goes into a pipe may well reach the same terminal, through a pager.
    pub fn stdout(&self) -> impl Write + use<> {
        let is_file = std::fs::metadata("/dev/stdout").is_ok_and(|it| it.is_file());
        BufWriter::with_capacity(64 << 10, Stdout((!is_file).then(|| self.bar.clone())))
    }

    /// Says something on stderr.
    pub fn note(&self, heading: &str, text: &str) {
        // With stderr closed there is nobody to tell.
        self.bar
            .suspend(|| _ = writeln!(io::stderr(), "{heading}: {}", Escaped(text)));
    }

    /// Warns of what `trace` lacks. This comes last, since it takes a pass to find all damage.
    pub fn warn_of_gaps(&self, trace: &Trace) {
        self.warn(&trace.notices());
    }

    pub fn warn(&self, notices: &[String]) {
        notices.iter().for_each(|it| self.note("warning", it));
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

struct Stdout(Option<ProgressBar>);

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(bar) = self.0.take() {
            bar.finish_and_clear();
        }
        io::stdout().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

/// Each run of a job keeps its journal open, and the usual soft limit is 1,024 files.
fn allow_many_files() {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: both calls get a valid `rlimit`.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            limit.rlim_cur = limit.rlim_max;
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
}

fn newest(log_dir: &Path) -> Option<PathBuf> {
    Listing::all(log_dir).first().map(|run| run.path().into())
}

/// Parses a time since the start of a run, in seconds or with a unit, into nanoseconds.
pub fn parse_time(text: &str) -> Result<u64, String> {
    let seconds = text
        .trim()
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = seconds.or_else(|| humantime::parse_duration(text).ok());
    let duration =
        duration.ok_or("expected a time since the start, such as `1.5`, `200ms` or `2min`")?;
    Ok(duration.as_nanos().try_into().unwrap_or(u64::MAX))
}

/// Asks for a whole job, where one run would be read.
#[derive(clap::Args)]
pub struct Ranks {
    /// Read all processes (ranks) of the newest job, as from mpirun or torchrun, on one clock
    #[arg(long)]
    pub all_ranks: bool,
}

/// A stretch of a run.
#[derive(clap::Args)]
pub struct Stretch {
    /// Start at this time into the run: seconds, or with a unit as in `200ms`
    #[arg(long, visible_alias = "from", value_name = "TIME", value_parser = parse_time)]
    pub since: Option<u64>,
    /// Stop at this time into the run
    #[arg(long, visible_alias = "to", value_name = "TIME", value_parser = parse_time)]
    pub until: Option<u64>,
}

impl Stretch {
    pub fn range(&self) -> Result<std::ops::RangeInclusive<u64>, Misuse> {
        let range = self.since.unwrap_or(0)..=self.until.unwrap_or(u64::MAX);
        if range.is_empty() {
            Err(Misuse("`--since` is later than `--until`".into()))
        } else {
            Ok(range)
        }
    }
}
