//! The integration tests: one binary, with a module for each feature.

mod config;
mod driver;
mod layer;
mod logging;
mod support;
