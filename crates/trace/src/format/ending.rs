//! Writes the chosen formats when a run ends, in its own exit handler or on behalf of one that died.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::time::SystemTime;

use ocannl_debug_core::guest::survive_size_limit;

use crate::store::catalog::Fact;
use crate::store::{CATALOG, JOURNAL};
use crate::write::append_fact;
use crate::{Ending, Listing, Options, Output, RunDir, Trace};

/// Writes the formats that `options` ask for. One that fails does not stop the others.
pub fn write_chosen(directory: &RunDir, options: &Options) -> io::Result<()> {
    let write = |output: Output| {
        let (extension, format) = match output {
            Output::Flushing => return Ok(()),
            Output::Db => ("db", None),
            Output::File(format) => (format.extension(), Some(format)),
        };
        let name = format!("{}.{extension}", options.stem);
        let written = directory.replace(&name, |mut file, path| {
            let trace = Trace::open(&directory.path().join(format!("{}.{JOURNAL}", options.stem)))?;
            // This runs in an exit handler of someone else's program.
            let written = catch_unwind(AssertUnwindSafe(|| match format {
                Some(format) => format.write(&trace, &options.style, &mut file),
                None => write_db(&trace, path),
            }));
            written.unwrap_or_else(|_| Err(io::Error::other("a bug in ocannl-debug")))
        });
        written
            .map_err(|error| io::Error::new(error.kind(), format!("cannot write {name}: {error}")))
    };
    let mut result = Ok(());
    for &output in &options.formats {
        result = result.and(survive_size_limit(|| write(output)));
    }
    result
}

#[cfg(feature = "db")]
use super::db::write as write_db;

#[cfg(not(feature = "db"))]
fn write_db(_: &Trace, _: &std::path::Path) -> io::Result<()> {
    let message = "this build lacks the `db` feature; `ocannl-debug sql` reads the journal, and `debug_backend=none` ends this warning";
    Err(io::Error::new(io::ErrorKind::Unsupported, message))
}

/// Does for process `pid`, which has died, what it would have done at exit: notes its `ending` and
/// writes the formats. Returns its directory, if it has an unfinished run.
pub fn conclude(options: &Options, pid: u32, ending: Ending) -> Option<PathBuf> {
    // Hosts that share a `log_dir` give out the same process ids.
    let is_local = |trace: &Trace| {
        let host = &trace.placement.host;
        host.is_none() || *host == options.placement.host
    };
    let (trace, run) = Listing::all(&options.log_dir)
        .into_iter()
        .filter(|run| run.pid() == pid && !run.is_in_use())
        .map(|run| (Trace::open(run.path()).ok(), run))
        .find(|(trace, _)| trace.as_ref().is_none_or(is_local))?;
    let directory = RunDir::resume(&run).ok()?;
    let trace = trace.filter(|trace| trace.catalog.ending.is_none())?;
    let stem = trace.journal().file_stem()?.to_string_lossy().into_owned();
    // Which rank died first cannot be told from their records, as the others may have been waiting.
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let time =
        (now.checked_sub(trace.catalog.run.started)).and_then(|it| it.as_nanos().try_into().ok());
    let concluded = append_fact(
        &trace.journal().with_extension(CATALOG),
        &Fact::Ended { time, ending },
    )
    .and_then(|()| {
        write_chosen(
            &directory,
            &Options {
                stem,
                ..options.clone()
            },
        )
    });
    if let Err(error) = concluded {
        (options.warn)(&format!("{}: {error}", run.path().display()));
    }
    Some(run.path().into())
}
