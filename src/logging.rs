//! Levels, channels and filters, as the values of settings. The macros are at the crate's root.

pub use ocannl_debug_core::logging::{
    Channel, Detail, Level, LogFilter, SpecError, Verbosity, VlogSpec, verbosity,
};
