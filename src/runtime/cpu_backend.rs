//! Gives the CPU backend a voice.

use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use ocannl_debug_core::logging;
use ocannl_debug_core::logging::Level;
use ocannl_debug_cpu::{self as cpu, Embedder, LaunchCause, Notice};
use ocannl_debug_layer::execution::{self, Cause, Execution, Mode};
use ocannl_debug_layer::failures;
use ocannl_debug_ptx as ptx;

/// A launch that makes it worth telling of the profile, which cargo ignores in a dependency.
const SLOW: Duration = Duration::from_millis(500);
const OPTIMIZE_US: &str = "ocannl-debug: hint: kernels run many times slower while ocannl-debug is \
    built without optimization. Add to your Cargo.toml:\n\
    [profile.dev.package.ocannl-debug]\n\
    opt-level = 3";

pub struct LayerEmbedder;

impl Embedder for LayerEmbedder {
    fn notice(&self, notice: &Notice) {
        match notice {
            Notice::BadModule { reason, .. } | Notice::RejectedLaunch { reason, .. } => {
                failures::backend_says(reason.clone());
            }
            Notice::UnsupportedKernel { reason, .. } => {
                failures::backend_says(format!("on the cpu backend, {reason}"));
            }
            _ => logging::error(notice),
        }
    }

    fn cause(&self) -> cpu::Cause {
        Some(Cause::current()?)
    }

    fn execute(
        &self,
        origin: &LaunchCause,
        program: &ptx::Program,
        launch: &ptx::Launch,
        memory: &dyn ptx::Memory,
    ) -> ptx::Outcome {
        let (described, submitted) = (ours(&origin.described), ours(&origin.submitted));
        let start = (!ptx::IS_OPTIMIZED).then(Instant::now);
        let outcome = execution::execute(&Execution {
            program,
            launch,
            memory,
            mode: Mode::Real(origin.stream, origin.context),
            described: described.as_ref(),
            submitted: submitted.as_ref(),
        });
        if start.is_some_and(|start| start.elapsed() > SLOW) {
            static HINT: Once = Once::new();
            HINT.call_once(|| logging::report(Level::INFO, OPTIMIZE_US));
        }
        outcome
    }

    fn moved(&self, submitted: &cpu::Cause, from: Option<u64>, to: Option<u64>, bytes: u64) {
        if let Some(cause) = ours(submitted) {
            execution::moved(&cause, from, to, bytes);
        }
    }
}

fn ours(cause: &cpu::Cause) -> Option<Arc<Cause>> {
    cause.clone()?.downcast().ok()
}
