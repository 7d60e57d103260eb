//! Puts NVRTC within the program's reach, and has its compilations observed.

use ocannl_debug_core::config::{Key, Settings};
use ocannl_debug_layer::call_log::compilations;
use ocannl_debug_layer::nvrtc::{self, Compilation, Compiled, Found};
use ocannl_debug_tools::build_output;
use ocannl_debug_trace::Journal;

use super::{Error, layer};

/// The NVRTC for the program. That there is none is an error only when `nvrtc_path` is set.
pub fn find(settings: &Settings) -> Result<Option<Found>, Error> {
    nvrtc::find(settings.nvrtc_path.as_deref()).map_err(|error| Error::NoNvrtc {
        origin: settings.origin(Key::nvrtc_path).to_string(),
        reason: error.to_string(),
    })
}

/// With no NVRTC nothing takes its name, so a program that asks whether there is one hears the truth.
pub(super) fn get_beneath(found: Option<Found>) -> Result<(), Error> {
    nvrtc::observe_with(observe);
    found
        .map_or(Ok(()), |found| nvrtc::get_beneath(found.path))
        .map_err(Error::Interception)
}

pub(super) fn observe(compilation: &Compilation<'_>) {
    if layer::is_debugging(&super::settings()) {
        compilations::observe(compilation, Journal::current(), |program, options| {
            let saved = build_output::save_input(program, options)?;
            Some(move |compiled: &Compiled| saved.save_output(compiled))
        });
    }
}
