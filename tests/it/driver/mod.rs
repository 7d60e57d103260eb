//! The driver behaves as its documentation says.
//!
//! These tests go through cudarc, and ask for nothing that a GPU would not do, so they run on one
//! unchanged. The exceptions are in `cpu_only`.

#[macro_use]
pub mod harness;

mod capture;
mod conditions;
mod contexts;
mod copies;
mod cpu_only;
mod details;
mod faults;
mod graphs;
mod heap;
mod launches;
pub mod memory;
mod modules;
mod streams;
