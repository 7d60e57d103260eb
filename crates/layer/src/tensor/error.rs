//! What can go wrong with a tensor.

use std::path::PathBuf;
use std::{fmt, io};

/// Why a tensor could not be made, compared, saved or loaded.
///
/// Its `Debug` form is its message, so that it reads well when `main` returns it.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A shape does not fit the data, or the other tensor.
    #[error("{0}")]
    Shape(String),
    /// The device's memory is out of reach.
    #[error("{0}")]
    Device(String),
    /// The bytes are not a `.npy` file that can be read.
    #[error("not a readable .npy file: {0}")]
    Npy(String),
    /// A file could not be read or written.
    #[error("cannot {action} {}: {cause}", path.display())]
    File {
        /// `read` or `write`.
        action: &'static str,
        /// The file.
        path: PathBuf,
        /// What was wrong.
        cause: io::Error,
    },
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
