//! Notices when CubeCL has kept what it tuned on the CPU backend.
//!
//! Its cache goes by a device's number alone, and no variable moves it, so a later run on a GPU would
//! take those results for its own. They are not our files, so we can only say so.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;
use std::{env, fs};

use ocannl_debug_core::logging;
use ocannl_debug_layer::nvrtc;

static ON_CPU_SINCE: OnceLock<SystemTime> = OnceLock::new();

pub(super) fn note_cpu_backend() {
    ON_CPU_SINCE.get_or_init(SystemTime::now);
}

fn entries(directory: PathBuf) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(directory)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}

/// Where its settings `target`, `local` and `global` put the cache.
fn roots() -> impl Iterator<Item = PathBuf> {
    let here = env::current_dir().unwrap_or_default();
    let project = here.ancestors().find(|it| it.join("Cargo.toml").exists());
    let target = project.unwrap_or(&here).join("target");
    let user = directories::BaseDirs::new()
        .map(|it| [it.cache_dir().join("cubecl"), it.config_local_dir().into()]);
    [target, here].into_iter().chain(user.into_iter().flatten())
}

pub(super) fn warn_of_cached_results() {
    let Some(&since) = ON_CPU_SINCE.get().filter(|_| nvrtc::has_compiled()) else {
        return;
    };
    let is_new = |file: &Path| {
        file.metadata()
            .and_then(|it| it.modified())
            .is_ok_and(|time| time >= since)
    };
    let devices = roots()
        .flat_map(|root| entries(root.join("autotune")))
        .flat_map(entries);
    let mut tuned = devices.filter(|device| device.to_string_lossy().ends_with("cuda"));
    if let Some(device) = tuned.find(|device| entries(device.clone()).any(|file| is_new(&file))) {
        logging::warn(format_args!(
            "CubeCL has saved what it tuned on the CPU, and would use that on a real GPU too. Remove {} before you run on one",
            device.display()
        ));
    }
}
