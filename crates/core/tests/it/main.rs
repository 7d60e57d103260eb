//! Settings: where they come from, and what is said about bad ones. And what a build leaves out.

mod app;
mod builds;
mod changes;
mod files;
mod flags;
mod formats;
mod kernels;
mod project;
mod sources;

use std::fs;
use std::path::PathBuf;

use ocannl_debug_core::config::{Origin, Settings, Sources};

use project::*;
