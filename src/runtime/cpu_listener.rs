//! Gives the CPU backend a voice.

use std::sync::Arc;

use crate::backend::cpu::{self, Listener, Notice, Origin};
use crate::observers::failures;
use crate::probe::{self, Cause, Mode, Run};
use crate::{logging, ptx};

pub struct CpuListener;

impl Listener for CpuListener {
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
        origin: &Origin,
        program: &ptx::Program,
        launch: &ptx::Launch,
        memory: &dyn ptx::Memory,
    ) -> ptx::Outcome {
        let (described, submitted) = (ours(&origin.described), ours(&origin.submitted));
        probe::execute(&Run {
            program,
            launch,
            memory,
            mode: Mode::Real(origin.stream, origin.context),
            described: described.as_ref(),
            submitted: submitted.as_ref(),
        })
    }

    fn moved(&self, submitted: &cpu::Cause, from: Option<u64>, to: Option<u64>, bytes: u64) {
        if let Some(cause) = ours(submitted) {
            probe::moved(&cause, from, to, bytes);
        }
    }
}

fn ours(cause: &cpu::Cause) -> Option<Arc<Cause>> {
    cause.clone()?.downcast().ok()
}
