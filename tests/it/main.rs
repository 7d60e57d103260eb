//! The integration tests: one binary, with a module for each feature.

mod compiler;
mod config;
mod conformance;
mod debuggers;
mod driver;
mod executor;
mod layer;
mod logging;
mod support;
mod trace;
