//! Levels, channels, filters, macros and the console, as a program that logs sees them.

mod filters;
mod guest;
mod handed;
mod lines;
mod recording;
mod shape_solver;

use regex_lite::Regex;

use crate::support::{child, init};

/// What a program prints to stderr if it calls `init()` and then `body`.
#[track_caller]
fn console(variables: &[&str], body: fn()) -> String {
    stderr(variables, || {
        init();
        body();
    })
}

/// What `program` prints to stderr, given some `NAME=value`.
#[track_caller]
fn stderr(variables: &[&str], program: impl FnOnce()) -> String {
    let child = (variables
        .iter()
        .map(|variable| variable.split_once('=').unwrap()))
    .fold(
        child()
            .set("debug_backend", "none")
            .set("suppress_welcome_message", "true"),
        |child, (name, value)| child.env(name, value),
    );
    stable(&child.run(program).success().stderr)
}

/// `lines` without times, line numbers and this module's long path.
fn stable(lines: &str) -> String {
    let replace = |text: &str, pattern, with| {
        Regex::new(pattern)
            .unwrap()
            .replace_all(text, with)
            .into_owned()
    };
    let lines = replace(lines, r"\d+\.\d{3} ms", "T ms");
    replace(&lines, r"tests/it/logging/(\w+\.rs):\d+", "$1:N").replace("it::logging::", "")
}

fn never() -> u32 {
    panic!("the argument of a line that is off was evaluated")
}
