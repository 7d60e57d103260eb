//! `ocannl-debug profile`: runs a program under callgrind, and prints where its instructions went.

mod costs;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufReader, Write};
use std::os::fd::AsFd;
use std::path::Path;

use ocannl_debug_core::config::Sources;
use ocannl_debug_core::logging::{self, Escaped};
use ocannl_debug_sys::host::demangle;

use costs::Costs;

use super::run::{self, Prepared};
use super::{Outcome, tools};

#[derive(clap::Args)]
pub(super) struct Args {
    /// How many functions to list
    #[arg(long, default_value_t = 15, value_name = "COUNT")]
    top: usize,

    /// An argument for valgrind, such as `-a=--cache-sim=yes`; may be repeated
    #[arg(short = 'a', long, value_name = "ARGUMENT", allow_hyphen_values = true)]
    valgrind_arg: Vec<OsString>,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

impl Args {
    pub(super) fn run(self, sources: &Sources) -> Outcome {
        let Prepared {
            settings,
            variables,
        } = run::prepare(sources, &self.command)?;
        let mut command = run::command(tools::find("valgrind")?);
        command
            .args(["--tool=callgrind", "--instr-atstart=no", "--quiet"])
            .args(&self.valgrind_arg);
        // Last, so that neither an argument nor a .valgrindrc moves the file that we read.
        command.arg("--callgrind-out-file=callgrind.out.%p");
        command
            .arg(tools::find_program(&self.command[0])?)
            .args(&self.command[1..])
            .envs(variables);

        // Supervising closes our stdout.
        let mut out = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let ended = run::supervise(command, &settings)
            .map_err(|error| format!("cannot start valgrind: {error}"))?;
        let path = std::path::absolute(format!("callgrind.out.{}", ended.process))?;
        match File::open(&path).and_then(|file| Costs::read(BufReader::new(file))) {
            Ok(costs) => print(&costs, self.top, &path, &mut out)?,
            Err(error) => {
                let complaint = format!("callgrind left no profile at {}: {error}", path.display());
                if ended.status.success() {
                    return Err(complaint.into());
                }
                logging::error(complaint);
            }
        }
        Ok(ended.repeat())
    }
}

fn print(costs: &Costs, top: usize, path: &Path, out: &mut impl Write) -> io::Result<()> {
    let total = costs.total();
    if total == 0 {
        logging::warn(
            "the profile is empty: the program reached no marked or named region, and made no \
             driver call. If it starts another program that does, add `-a=--trace-children=yes`",
        );
    } else {
        writeln!(out, "\n{:>14}  {:>6}  function", "instructions", "share")?;
        for (function, cost) in costs.ranked().into_iter().take(top) {
            let share = 100.0 * cost as f64 / total as f64;
            writeln!(
                out,
                "{cost:14}  {share:5.1}%  {}",
                Escaped(&demangle(function))
            )?;
        }
        writeln!(out, "{total:14}  100.0%  in all\n")?;
    }
    writeln!(
        out,
        "The profile is {}; qcachegrind or callgrind_annotate opens it.",
        path.display()
    )
}
