//! What is unwritten on a GPU, for shadow runs.
//!
//! Copies, fills and shadowed launches say what they write. Any other work may write anywhere, so
//! after it everything counts as written.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ocannl_debug_layer::driver::{self, Call, CallObserver, Proceed, model};
use ocannl_debug_layer::work::Cause;
use ocannl_debug_ptx::ByteSet;
use ocannl_debug_sys::host::objects;
use ocannl_debug_trace::op::{Fill, Op, Place, Transfer};
use parking_lot::Mutex;

use super::{Uninit, extent};

/// These may launch kernels by private ways.
const LIBRARIES: [&str; 7] = [
    "libcudart",
    "libcublas",
    "libcudnn",
    "libcurand",
    "libcufft",
    "libcusparse",
    "libnccl",
];

/// Whether the device's memory may be written with no call that we see.
pub fn has_unseen_writers() -> bool {
    static JUDGED: Mutex<BTreeMap<PathBuf, bool>> = Mutex::new(BTreeMap::new());
    let is_one = |object: &objects::Object| {
        let name = object
            .path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        LIBRARIES.iter().any(|library| name.starts_with(library))
            // Kernels that register with a runtime, which may be linked into the same file.
            || object.has_section(".nvFatBinSegment")
    };
    let mut judged = JUDGED.lock();
    let mut is_writer =
        |it: &objects::Object| *judged.entry(it.path.clone()).or_insert_with(|| is_one(it));
    driver::gave_private_table() || objects::Object::all().iter().any(&mut is_writer)
}

pub struct Writes(pub Arc<Uninit>);

impl CallObserver for Writes {
    fn wants(&self, call: &Call<'_>) -> bool {
        !(self.0.on_cpu)() && call.captured_in.is_none()
    }

    fn observe(&self, call: &Call<'_>, _: Proceed<'_>) {
        if !self.wants(call) {
            return;
        }
        let name = call.function.name();
        let may_write_anywhere = match call.op {
            Op::Copy(Transfer {
                to, bytes, pitched, ..
            })
            | Op::Fill(Fill {
                to, bytes, pitched, ..
            }) => {
                if let Place::Buffer { buffer, offset } = to
                    && let Some(whole) = extent(buffer)
                {
                    // It may go on over several parts of a pool.
                    let limit = model()
                        .buffers
                        .allocation(whole.start)
                        .map_or(whole.end, |it| it.end());
                    let end = (whole.start + offset).saturating_add(bytes).min(limit);
                    let written = whole.start + offset..pitched.map_or(end, |_| whole.end);
                    self.0.unwritten().remove(written);
                }
                false
            }
            Op::Launch(_) => !Cause::of(call).is_shadowed.load(Relaxed),
            Op::LaunchGraph { .. } | Op::Library(_) => true,
            Op::Plain | Op::Stream { .. } => {
                let words = [
                    "Memcpy",
                    "Launch",
                    "WriteValue",
                    "MemOp",
                    "Decompress",
                    "Ipc",
                    "Export",
                ];
                words.iter().any(|word| name.contains(word))
            }
            _ => false,
        };
        if may_write_anywhere && !self.0.unwritten().is_empty() {
            *self.0.unwritten() = ByteSet::default();
        }
    }
}
