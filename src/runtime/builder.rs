//! `init()`, and the builder for programs that need more say.

use std::fmt::Display;
use std::path::PathBuf;

use ocannl_debug_core::config::{Flags, Sources};

use super::Error;

/// Reads the settings, installs the logger, and puts the driver layer beneath cudarc.
///
/// Call it before the program's first use of cudarc. There is no guard to hold, and calling it
/// again does nothing, so each test can start with it.
///
/// ```
/// ocannl_debug::init()?;
/// log::info!("plain `log` macros go through the same settings");
/// # Ok::<(), ocannl_debug::Error>(())
/// ```
pub fn init() -> Result<(), Error> {
    builder().init()
}

/// Starts to describe where the settings come from.
///
/// ```
/// ocannl_debug::builder()
///     .prefixed_flags_only()
///     .default("log_channels", "kernel")
///     .init()?;
/// # Ok::<(), ocannl_debug::Error>(())
/// ```
pub fn builder() -> Builder {
    Builder {
        sources: Sources::from_process(),
    }
}

/// Where the settings come from. Made by [`builder`].
#[derive(Clone, Debug)]
#[must_use = "nothing happens until `init` is called"]
pub struct Builder {
    sources: Sources,
}

impl Builder {
    /// Reads only the flags that start with `--ocannl_`, for a program that has a `--log-level` or
    /// a `--backend` of its own.
    pub fn prefixed_flags_only(mut self) -> Self {
        self.sources.prefixed_only = true;
        self
    }

    /// Takes the flags that clap has parsed, and leaves the command line alone.
    pub fn flags(mut self, flags: Flags) -> Self {
        self.sources.flags = Some(flags);
        self
    }

    /// Gives `key` the program's own default, which every other source overrides.
    pub fn default(mut self, key: impl Display, value: impl Display) -> Self {
        self.sources.defaults = self.sources.defaults.set(key, value);
        self
    }

    /// Looks for config files from `directory` up, rather than from the working directory.
    pub fn start_directory(mut self, directory: impl Into<PathBuf>) -> Self {
        self.sources.start_directory = Some(directory.into());
        self
    }

    /// Does what [`init`] does.
    pub fn init(self) -> Result<(), Error> {
        #[cfg(feature = "cuda")]
        let attach = super::layer::get_beneath_cudarc;
        #[cfg(not(feature = "cuda"))]
        let attach = |_: &_| Ok(());
        super::start(self.sources, attach)
    }
}
