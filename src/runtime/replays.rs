//! Sets shadow runs and captures up when the settings ask for them, and the stepper when a debugger does.

use std::sync::{Arc, OnceLock};

use ocannl_debug_core::config::{Backend, Settings};
use ocannl_debug_layer::driver::{self, CallObserver};
use ocannl_debug_layer::execution;
use ocannl_debug_tools::replay::Shadows;
use ocannl_debug_tools::replay::capture::Captures;
use ocannl_debug_trace::Journal;

use super::layer;
use super::recording::{self, are_captured};

static SHADOWS: OnceLock<Option<Arc<Shadows>>> = OnceLock::new();
static CAPTURES: OnceLock<Option<Arc<Captures>>> = OnceLock::new();

fn is_on_gpu() -> bool {
    layer::backend() == Some(Backend::Cuda)
}

/// Whether launches may be shadowed, captured or stepped through.
pub(super) fn are_wanted(settings: &Settings) -> bool {
    are_captured(settings) || are_shadowed(settings) || execution::stepper_socket().is_some()
}

fn are_shadowed(settings: &Settings) -> bool {
    settings.anywhere(|it| it.shadow_kernels.as_ref().is_some_and(|it| !it.is_empty()))
}

/// The observers, outermost first: a launch is saved before its shadow run can go wrong.
pub(super) fn attend(settings: &Settings) -> Vec<Arc<dyn CallObserver>> {
    ocannl_debug_step::install();
    let captures = CAPTURES.get_or_init(|| {
        are_captured(settings).then_some(())?;
        let directory = recording::directory(settings)?;
        let captures = Arc::new(Captures::new(
            settings,
            directory,
            Journal::current(),
            is_on_gpu,
        ));
        execution::add_observer(captures.clone());
        Some(captures)
    });
    let shadows = SHADOWS.get_or_init(|| {
        are_shadowed(settings).then_some(())?;
        let shadows = Arc::new(Shadows::new(is_on_gpu));
        execution::add_observer(shadows.clone());
        Some(shadows)
    });
    let both = [
        captures.clone().map(|it| it as _),
        shadows.clone().map(|it| it as _),
    ];
    both.into_iter().flatten().collect()
}

pub(super) fn finish() {
    if driver::connected().is_some() {
        if let Some(Some(shadows)) = SHADOWS.get() {
            shadows.summarize();
        }
        if let Some(Some(captures)) = CAPTURES.get() {
            captures.summarize();
        }
    }
}

/// On `cuda`, the command that runs this program again with `kernels` shadowed.
pub(super) fn shadow_command(kernels: &str) -> Option<String> {
    is_on_gpu().then_some(())?;
    let quote = |word: &str| shlex::try_quote(word).map(String::from).ok();
    let mut command = "ocannl-debug run --checks=all".to_owned();
    if let Some(path) = &super::settings().cuda_driver_path {
        command += &format!(" --cuda-driver-path={}", quote(&path.to_string_lossy())?);
    }
    command += &format!(" --shadow-kernels={} --", quote(kernels)?);
    for word in super::args() {
        command += &format!(" {}", quote(&word.to_string_lossy())?);
    }
    Some(command)
}
