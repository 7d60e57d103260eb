//! The journal, run directories, the formats, and the commands that read a run.

mod commands;
mod crashes;
mod directories;
pub mod fixture;
mod formats;
pub mod job;
mod limits;
mod page;
mod programs;
mod progress;
mod ranks;
mod reports;
