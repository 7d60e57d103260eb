//! Settings as a program and the `config` command see them.

mod command;
mod program;
#[allow(dead_code)]
#[path = "../../../crates/core/tests/it/project.rs"]
mod project;

use std::fs;

use project::*;
