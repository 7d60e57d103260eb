//! What happens when the process exits.

use std::sync::OnceLock;

use ocannl_debug_core::logging;

static PROCESS: OnceLock<u32> = OnceLock::new();

pub fn register() {
    PROCESS.get_or_init(std::process::id);
    hook::register();
}

/// `status` is the exit status, where the C library tells it.
#[cfg_attr(not(feature = "trace"), allow(unused_variables))]
fn finish(status: Option<i32>) {
    // A forked child inherits the hook, but the run is its parent's. Only its findings are its own.
    if PROCESS.get() != Some(&std::process::id()) {
        #[cfg(feature = "cuda")]
        if ocannl_debug_layer::driver::was_initialized_here() {
            _ = std::panic::catch_unwind(ocannl_debug_tools::check::finish);
        }
        return;
    }
    let _ = std::panic::catch_unwind(|| {
        ocannl_debug_core::callgrind::finish();
        logging::warn_of_unmatched_entries();
        super::app::warn_of_keys_never_taken();
        #[cfg(feature = "cuda")]
        if ocannl_debug_layer::driver::connected().is_some() {
            ocannl_debug_layer::settings::warn_of_unmatched_tables();
        }
        #[cfg(feature = "cuda")]
        ocannl_debug_tools::debugger::warn_of_missed_stops();
        #[cfg(feature = "cuda")]
        ocannl_debug_layer::call_log::compilations::count_warnings();
        #[cfg(feature = "driver")]
        super::tuning::warn_of_cached_results();
        #[cfg(feature = "cuda")]
        super::routines::finish();
        #[cfg(feature = "driver")]
        super::replays::finish();
        #[cfg(feature = "cuda")]
        ocannl_debug_tools::check::finish();
        #[cfg(feature = "trace")]
        super::recording::finish(status);
        logging::flush();
    });
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod hook {
    use std::ffi::{c_int, c_void};

    unsafe extern "C" {
        fn on_exit(hook: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }

    pub fn register() {
        extern "C" fn hook(status: c_int, _: *mut c_void) {
            super::finish(Some(status));
        }
        // SAFETY: the hook does not unwind, and ignores its argument.
        unsafe { on_exit(hook, std::ptr::null_mut()) };
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
mod hook {
    pub fn register() {
        extern "C" fn hook() {
            super::finish(None);
        }
        // SAFETY: the hook does not unwind.
        unsafe { libc::atexit(hook) };
    }
}
