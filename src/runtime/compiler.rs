//! Puts NVRTC within the program's reach, and has its compilations observed.

use super::{Error, layer, recording};
use crate::config::{Key, Settings};
use crate::nvrtc::{self, Compilation, Found};
use crate::observers::compilations;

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
        compilations::observe(compilation, recording::journal());
    }
}
