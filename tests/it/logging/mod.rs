//! Levels, channels, filters, macros and the console, as a program that logs sees them.

mod builds;
