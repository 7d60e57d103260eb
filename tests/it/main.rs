//! The integration tests: one binary, with a module for each feature.

mod architecture;
mod compiler;
mod config;
mod debuggers;
mod inside;
mod libraries;
mod logging;
mod manual;
mod promises;
mod stepping;
mod support;
mod trace;

// The tests below use the macros that those of the driver define.
#[macro_use]
mod driver;
mod bad_input;
mod checks;
mod conformance;
mod layer;
mod load;
mod math;
mod replay;
mod runtime;
mod selection;
