//! Changes to levels, channels and filters from the program's code.

use std::fmt::Display;

use ocannl_debug_core::config::{self, ChangeId, Live, Values};

use super::{Error, apply, runtime};

/// Changes a logging setting for the rest of the run, over every other source.
///
/// ```
/// ocannl_debug::init()?;
/// ocannl_debug::set("log_channels", "memory+kernel")?;
/// assert!(ocannl_debug::set("log_channels", "gpu").is_err());
/// # Ok::<(), ocannl_debug::Error>(())
/// ```
pub fn set(key: impl Display, value: impl Display) -> Result<(), Error> {
    let values = Values::new().set(key, value);
    change(|live| live.set(&values))
}

/// Changes a logging setting, for all threads, until the result is dropped.
///
/// ```
/// use ocannl_debug::Channel;
///
/// ocannl_debug::init()?;
/// let suspect_step = ocannl_debug::scoped("log_channels", Channel::KERNEL)?;
/// assert_eq!(ocannl_debug::settings().log_channels, Some(Channel::KERNEL));
/// drop(suspect_step);
/// # Ok::<(), ocannl_debug::Error>(())
/// ```
pub fn scoped(key: impl Display, value: impl Display) -> Result<Scoped, Error> {
    let values = Values::new().set(key, value);
    change(|live| live.push(&values)).map(Scoped)
}

/// A change that [`scoped`] made. Dropping it ends the change.
#[derive(Debug)]
#[must_use = "the change ends when this is dropped"]
pub struct Scoped(ChangeId);

impl Drop for Scoped {
    fn drop(&mut self) {
        if let Some(runtime) = runtime().as_mut() {
            runtime.live.undo(self.0);
            apply(runtime.live.settings());
        }
    }
}

fn change<T>(edit: impl FnOnce(&mut Live) -> Result<T, config::Error>) -> Result<T, Error> {
    let mut runtime = runtime();
    let live = &mut runtime.as_mut().ok_or(Error::NotInitialized)?.live;
    let result = edit(live)?;
    apply(live.settings());
    Ok(result)
}
