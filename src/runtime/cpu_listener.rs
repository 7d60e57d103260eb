//! Gives the CPU backend a voice.

use std::fmt::Write;

use crate::abi::Status;
use crate::backend::cpu::{Listener, Notice, Origin};
use crate::driver::model;
use crate::host::{Stack, demangle};
use crate::logging::{self, Level};
use crate::observers::{failures, site};
use crate::op::Subject;
use crate::ptx::{Fault, FaultKind};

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

    fn fault(&self, origin: &Origin, fault: &Fault, status: Status) {
        let mut text =
            format!("error: {fault}").replace(&*origin.kernel, &demangle(&origin.kernel));
        if let FaultKind::OutOfBounds(access) = &fault.kind {
            let model = model();
            if let Some(buffer) = model.buffers.nearest(access.address) {
                let name = Subject::Buffer(buffer.new.buffer).text(&*model);
                let (offset, bytes) = (
                    access.address.wrapping_sub(buffer.start) as i64,
                    buffer.new.bytes,
                );
                let _ = write!(
                    text,
                    "\n  = that is offset {offset} in {name}, which has {bytes} bytes"
                );
            }
        }
        let _ = write!(
            text,
            "\n  = launched at {}; the next synchronization returns {status}",
            site(Stack::capture())
        );
        logging::report(Level::ERROR, text);
    }
}
