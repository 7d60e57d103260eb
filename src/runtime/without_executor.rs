//! What stands in for the CPU backend, shadow runs and captures under the feature `cuda` alone.

use ocannl_debug_core::config::{Backend, Key, Settings};

use super::{Error, layer};

/// Fails if a setting asks for one of them.
pub fn refuse_what_needs_it(settings: &Settings) -> Result<(), Error> {
    settings
        .by_table()
        .try_for_each(|own| refuse_what_needs_it(&own))?;
    let needs = [
        (Key::backend, settings.backend == Backend::Cpu),
        (
            Key::shadow_kernels,
            settings
                .shadow_kernels
                .as_ref()
                .is_some_and(|it| !it.is_empty()),
        ),
        (
            Key::capture_kernels,
            settings
                .capture_kernels
                .as_ref()
                .is_some_and(|it| !it.is_empty()),
        ),
    ];
    match needs.into_iter().find(|&(_, is_asked)| is_asked) {
        Some((key, _)) => Err(Error::NoExecutor(layer::describe(settings, key))),
        None => Ok(()),
    }
}

pub mod cpu_backend {
    use ocannl_debug_core::logging;
    use ocannl_debug_sys::abi::{Driver, Status};

    use super::{Error, Settings};

    pub fn connect(_: &Settings, why_not_cuda: Option<&str>) -> Driver {
        let why = why_not_cuda.unwrap_or("kernels would run on the CPU");
        logging::error(Error::NoExecutor(why.into()));
        Driver::failing::<{ Status::NO_DEVICE.0 }>()
    }
}

pub mod replays {
    use std::sync::Arc;

    use ocannl_debug_layer::driver::CallObserver;

    use super::Settings;

    pub fn are_wanted(_: &Settings) -> bool {
        false
    }

    pub fn attend(_: &Settings) -> Vec<Arc<dyn CallObserver>> {
        Vec::new()
    }

    pub fn shadow_command(_: &str) -> Option<String> {
        None
    }
}
