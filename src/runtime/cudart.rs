//! Puts our CUDA runtime in the place of NVIDIA's, in a program that runs on the CPU.

use std::sync::LazyLock;

use ocannl_debug_core::config::{Backend, Settings};
use ocannl_debug_libs::cudart::{self, Found, Version};
use ocannl_debug_sys::cuda;
use ocannl_debug_sys::host::alias::Alias;
use ocannl_debug_sys::host::objects::Object;
use ocannl_debug_sys::libraries::RUNTIME_LINK_NAME;

use super::{Error, layer, preload};

/// Whether the backend is going to be `cpu`, as far as can be told without `cuInit`.
pub fn is_ours(settings: &Settings) -> bool {
    let lacks_driver = || matches!(layer::load_real_driver(settings), Ok(None));
    match layer::backend().unwrap_or(settings.backend) {
        Backend::Auto => !cuda::device_is_likely() || lacks_driver(),
        chosen => chosen == Backend::Cpu,
    }
}

/// Has cudarc's `runtime` module find ours, in the version that cudarc was built for.
pub(super) fn get_beneath_cudarc(settings: &Settings) -> Result<(), Error> {
    let major = ocannl_debug_layer::CUDARC_VERSION as i32 / 1000;
    let version = Version::ALL.into_iter().find(|it| it.major() == major);
    let Some(version) = version.filter(|_| is_ours(settings)) else {
        return Ok(());
    };
    let alias = Alias {
        soname: RUNTIME_LINK_NAME,
        symbols: &Vec::from_iter(cudart::functions(version)),
        ..Alias::default()
    };
    alias.load().map_err(Error::Interception)
}

/// Replaces any runtime in a file whose constructors are about to run. `is_stand_in` is for the one that
/// `run` provides, which has no code of its own.
fn replace_in(file: &Object, is_stand_in: bool) {
    // With bad settings NVIDIA's stays, and its first driver call reports them.
    static IS_OURS: LazyLock<bool> =
        LazyLock::new(|| preload::sources().resolve().is_ok_and(|it| is_ours(&it)));
    let is_this_copy = || file.holds(replace_in as *const () as usize);
    let found = (!is_this_copy()).then(|| Found::in_file(file)).flatten();
    if let Some(found) = found.filter(|_| is_stand_in || *IS_OURS) {
        // This copy's own constructor may not have run yet.
        preload::arm();
        // SAFETY: a file's functions are not called before its constructors.
        if let Err(error) = unsafe { found.replace() } {
            let file = file.file().display();
            preload::warn_unstarted(format_args!(
                "cannot replace the CUDA runtime in {file}: {error}"
            ));
        }
    }
}

/// For the preloaded copy's constructor, which runs before the program's own.
pub fn replace_in_program() {
    if let Some(program) = Object::all().first() {
        _ = std::panic::catch_unwind(|| replace_in(program, false));
    }
}

/// For each library that is being initialized, with an address in it.
pub extern "C" fn replace_in_library(address: usize, is_stand_in: bool) {
    let library = Object::holding(address).filter(|it| !it.is_program());
    _ = std::panic::catch_unwind(|| library.inspect(|it| replace_in(it, is_stand_in)));
}
