//! Levels, channels, filters, macros and the console.
