//! `init()`, and the builder for programs that need more say.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::sync::Arc;

use log::Log;
use ocannl_debug_core::config::{Flags, Sources};
use ocannl_debug_core::logging;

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
        logger: None,
    }
}

/// Where the settings come from. Made by [`builder`].
#[derive(Clone)]
#[must_use = "nothing happens until `init` is called"]
pub struct Builder {
    sources: Sources,
    logger: Option<Arc<dyn Log>>,
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Builder");
        fields
            .field("sources", &self.sources)
            .finish_non_exhaustive()
    }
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

    /// Has `logger` format and write all that our settings let through, in place of the console.
    /// `log`'s own records reach it as they were made.
    pub fn logger(mut self, logger: impl Log + 'static) -> Self {
        self.logger = Some(Arc::new(logger));
        self
    }

    /// The same with an env_logger, whose own level is lifted so that our settings decide.
    ///
    /// ```
    /// use std::io::Write;
    ///
    /// let mut console = env_logger::Builder::new();
    /// console.format(|out, record| writeln!(out, "{}: {}", record.level(), record.args()));
    /// ocannl_debug::builder().env_logger(console).init()?;
    /// # Ok::<(), ocannl_debug::Error>(())
    /// ```
    pub fn env_logger(self, mut builder: env_logger::Builder) -> Self {
        self.logger(builder.filter_level(log::LevelFilter::Trace).build())
    }

    /// Does what [`init`] does.
    pub fn init(self) -> Result<(), Error> {
        #[cfg(feature = "cuda")]
        let attach = super::layer::get_beneath_cudarc;
        #[cfg(not(feature = "cuda"))]
        let attach = |_: &_| Ok(());
        // A second `init()` changes nothing.
        if let Some(logger) = self.logger.filter(|_| super::runtime().is_none()) {
            logging::hand_lines_to(logger);
        }
        super::start(self.sources, attach)
    }
}
