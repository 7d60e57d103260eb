//! What `--help` says below the options: the settings that matter to each subcommand, and examples.
//!
//! Every subcommand takes every key as a flag, so a list of them all would bury its own options.

use std::ffi::OsString;

use clap::Command;

/// The part of one subcommand's help that clap cannot derive.
struct Page {
    subcommand: &'static str,
    /// The flags of the keys to list.
    settings: &'static [&'static str],
    /// A line that starts with two spaces is an example, and a test parses it.
    text: &'static str,
}

const TOP: Page = Page {
    subcommand: "",
    settings: &["checks", "log-level", "backend"],
    text: "\
Examples:
  ocannl-debug run --checks=all -- ./app      # find overruns, races, NaNs and more
  ocannl-debug run --log-level=debug -- ./app # log every CUDA call, and record the run
  ocannl-debug step -- python3 app.py         # step through a kernel

Each command has a `--help` of its own. Every setting is a flag: `ocannl-debug config` lists them.",
};

const PAGES: &[Page] = &[
    Page {
        subcommand: "run",
        settings: &["checks", "suppress", "log-level", "log-channels", "backend", "capture-kernels"],
        text: "\
Put these flags before the program. Without any, only crashes and failed calls are reported.
Every process that the program starts is covered too, so it may be a test runner or a build.

Examples:
  ocannl-debug run --checks=all -- ./app
  ocannl-debug run --checks=bounds,races -- pytest
  ocannl-debug run --log-level=debug -- python3 app.py
  ocannl-debug run -- nvcc app.cu -o app      # build with no GPU, and with line information

It exits as the program does, but with 1 in place of 0 if a check has found an error.
`ocannl-debug help run` describes every setting.",
    },
    Page {
        subcommand: "step",
        settings: &["checks"],
        text: "\
It stops at the start of the first kernel. Type `help` at the prompt for the commands.

Examples:
  ocannl-debug step -- ./app
  ocannl-debug step --kernel=softmax --launch=3 -- python3 app.py
  ocannl-debug step --checks=all -- ./app     # `continue` then stops at each finding
  ocannl-debug step log_files/app             # a launch that `run --capture-kernels` saved",
    },
    Page {
        subcommand: "doctor",
        settings: &["nvrtc-path", "cuda-driver-path"],
        text: "\
You can do without anything that is marked `missing`, including a GPU.
It exits with 1 if something is marked `failed`, and with 2 if a setting is wrong.",
    },
    Page {
        subcommand: "config",
        settings: &[],
        text: "\
A setting such as `checks` can be a flag (`--checks=all`), a variable (`OCANNL_CHECKS=all`), or a line
of a file named `ocannl_config` in this directory or one above it (`checks=all`). Its name is its key.

Examples:
  ocannl-debug config                         # every key, with its value
  ocannl-debug config explain checks
  ocannl-debug config init",
    },
    Page {
        subcommand: "show",
        settings: &["log-dir"],
        text: "\
A program records a run when it has `--log-level=debug` or any check.

Examples:
  ocannl-debug show --tail 20                 # what the program did last
  ocannl-debug show log_files/app --channel memory
  ocannl-debug show --kernel 'gemm*' --follow",
    },
    Page {
        subcommand: "search",
        settings: &["log-dir"],
        text: "\
Examples:
  ocannl-debug search 'buf#3'                 # every line about one buffer
  ocannl-debug search --sites main.cu:31      # the calls that one line made

It exits with 1 if nothing is found.",
    },
    Page {
        subcommand: "stats",
        settings: &["log-dir"],
        text: "\
Examples:
  ocannl-debug stats
  ocannl-debug stats --since 10s --until 20s  # also shows which memory grew in that time
  ocannl-debug stats --all-ranks              # which process of a job failed first, or is slowest",
    },
    Page {
        subcommand: "sql",
        settings: &["log-dir"],
        text: "\
Examples:
  ocannl-debug sql --schema
  ocannl-debug sql 'SELECT kernel, count(*) FROM launches GROUP BY 1'",
    },
    Page {
        subcommand: "diff",
        settings: &["tolerance"],
        text: "\
Addresses and times are ignored. If both runs have captures, their kernels' results are compared too.

Examples:
  ocannl-debug diff good/app bad/app          # after runs with `--log-dir=good` and `--log-dir=bad`

It exits with 1 if the runs differ.",
    },
    Page {
        subcommand: "export",
        settings: &["log-dir"],
        text: "\
Examples:
  ocannl-debug export --format html -o run.html        # a timeline, memory and findings, for a browser
  ocannl-debug export --format sarif -o findings.sarif # findings for code review; `junit` for CI
  ocannl-debug export --format dot -o flow.dot         # how data flows between kernels, for Graphviz",
    },
    Page {
        subcommand: "replay",
        settings: &["checks", "debug-log-from-routines", "tolerance"],
        text: "\
A capture is one launch of a kernel, saved with its code and its data. It may come from a real GPU.

Examples:
  ocannl-debug run --capture-kernels=softmax -- ./app
  ocannl-debug replay --checks=all log_files/app       # if the run has just one capture
  ocannl-debug replay log_files/app softmax.cu         # try a corrected kernel on the same data

It exits with 1 if the kernel faults or a check finds an error. Results that differ are no error.",
    },
    Page {
        subcommand: "debug",
        settings: &["checks", "stop-on", "stop-before", "debugger", "backend"],
        text: "\
This debugs the host's code. To go through a kernel's code, use `ocannl-debug step`.

Examples:
  ocannl-debug debug --checks=all -- ./app
  ocannl-debug debug --no-run -- ./app        # set breakpoints first",
    },
    Page {
        subcommand: "profile",
        settings: &["profile-kernels", "profile-scopes"],
        text: "\
This needs valgrind, and counts the CPU's instructions. For the time of each kernel, use `stats`.

Examples:
  ocannl-debug profile -- ./app",
    },
    Page {
        subcommand: "vscode",
        settings: &[],
        text: "It adds to the files in `.vscode`, and keeps the entries and comments that they have.",
    },
    Page {
        subcommand: "dap",
        settings: &["checks"],
        text: "\
An editor starts this, and speaks the Debug Adapter Protocol on its stdin and stdout.
`ocannl-debug vscode` sets VS Code up for it.",
    },
    Page {
        subcommand: "completions",
        settings: &[],
        text: "\
For bash, add this line to ~/.bashrc:
source <(ocannl-debug completions bash)",
    },
];

/// Gives `command` the help for the subcommand that `args` name.
pub(super) fn tailor(command: Command, args: &[OsString]) -> Command {
    let named = |arg: &OsString| PAGES.iter().find(|page| arg == page.subcommand);
    let page = args.iter().skip(1).find_map(named).unwrap_or(&TOP);
    // A subcommand gets its copy of the keys' flags only as it is parsed.
    let command = command.mut_args(|arg| match arg.get_long() {
        Some("help") | None => arg,
        Some(flag) => {
            let is_listed = page.settings.contains(&flag);
            let is_switch = arg.is_require_equals_set();
            arg.hide_short_help(!is_listed)
                .hide_possible_values(!is_listed || is_switch)
        }
    });
    match command.find_subcommand(page.subcommand) {
        Some(_) => command.mut_subcommand(page.subcommand, |it| it.after_help(page.text)),
        None => command.after_help(TOP.text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_subcommand_has_a_page_whose_flags_exist_and_whose_examples_parse() {
        let command = crate::cli::command();
        for name in command.get_subcommands().map(Command::get_name) {
            assert!(PAGES.iter().any(|page| page.subcommand == name), "{name}");
        }
        let flags = Vec::from_iter(command.get_arguments().filter_map(clap::Arg::get_long));
        let pages = PAGES.iter().chain([&TOP]);
        for page in pages.filter(|page| cfg!(feature = "db") || page.subcommand != "sql") {
            for flag in page.settings {
                assert!(flags.contains(flag), "{flag}");
            }
            for example in page.text.lines().filter(|line| line.starts_with("  ")) {
                let parsed = (command.clone()).try_get_matches_from(shlex::split(example).unwrap());
                assert!(parsed.is_ok(), "{example}: {parsed:?}");
            }
        }
    }
}
