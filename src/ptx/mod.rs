//! Parses, lowers and executes PTX.
