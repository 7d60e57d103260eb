//! A matrix that a library's call is given, and that does not fit in its buffer.
//!
//! On `cpu` that is a fault, which is reported whether or not the check is on. On `cuda` it is worked
//! out from the arguments.

use ocannl_debug_core::config::Check;
use ocannl_debug_layer::driver::model::Buffer;
use ocannl_debug_layer::driver::{Call, CallObserver, Proceed, model};
use ocannl_debug_layer::execution::{ExecutionObserver, LibraryRun, MatrixUse};
use ocannl_debug_layer::work::Cause;
use ocannl_debug_sys::abi::Status;
use ocannl_debug_trace::op::{Matrix, Op, Operand, Place};

use super::CHECK;
use super::extent::{FARTHEST, is_host};
use super::faults::NEAR_NULL;
use crate::check::findings::words::{self, TO_DEVICE, counted};
use crate::check::{Draft, not_checked, scope};

/// One matrix, in words and in numbers.
struct Overrun<'a> {
    function: &'a str,
    operand: String,
    address: u64,
    matrix: Matrix,
    writes: bool,
}

impl Overrun<'_> {
    /// `buffer` is the one that the matrix was meant to be in.
    fn draft(&self, buffer: Option<Buffer>, is_misaligned: bool) -> Draft {
        let Self {
            function,
            ref operand,
            address,
            matrix,
            writes,
        } = *self;
        let (verb, span) = (if writes { "wrote" } else { "read" }, matrix.span());
        let mut note = format!(
            "{operand} is {matrix}, and covers {}",
            counted(span, "byte")
        );
        let (what, help) = match &buffer {
            Some(buffer) => {
                let name = words::buffer(buffer.new.buffer);
                let offset = address.wrapping_sub(buffer.start) as i64;
                let excess = address.saturating_add(span).saturating_sub(buffer.end());
                note += &format!(" from offset {offset}");
                let what = if is_misaligned {
                    format!("a misaligned address in {name}")
                } else if buffer.freed_at.is_some() {
                    format!("{name} after it was freed")
                } else if offset < 0 {
                    format!("before the start of {name}")
                } else if excess > 0 {
                    note += &format!(", which is {excess} too many");
                    format!("past the end of {name}")
                } else {
                    format!("{name}, which is not accessible from its context at that point")
                };
                (what, None)
            }
            None if address < NEAR_NULL => ("through a null pointer".into(), None),
            None if is_host(address) => ("an address of the host's".into(), Some(TO_DEVICE)),
            None => ("an address that is in no buffer".into(), None),
        };
        let draft = Draft::new(CHECK, verb, format!("{function} {verb} {what}"));
        let draft = draft.note(note).notes(buffer.as_ref().map(words::history));
        draft.maybe_help(help)
    }
}

/// Reports the fault that keeps the `cpu` backend from a call.
pub struct LibraryFaults;

impl ExecutionObserver for LibraryFaults {
    fn library_faulted(&self, run: &LibraryRun<'_>, used: &MatrixUse, status: Status) {
        let address = used.address;
        let is_near = |it: &Buffer| it.start.abs_diff(address) < FARTHEST && !is_host(address);
        let buffer = {
            let buffers = &model().buffers;
            let nearest = || buffers.nearest(address).copied().filter(is_near);
            buffers.holding(address).copied().or_else(nearest)
        };
        let overrun = Overrun {
            function: run.name,
            operand: words::operand(used.name, used.index),
            address,
            matrix: used.matrix,
            writes: used.writes,
        };
        overrun
            .draft(buffer, status == Status::MISALIGNED_ADDRESS)
            .note(format!("the next synchronization returns {status}"))
            .in_library(run)
            .report();
    }
}

/// Looks at each call that goes to NVIDIA's library, and on `cpu` at the operands that are declared parts.
pub struct Arguments {
    pub on_cpu: fn() -> bool,
}

impl CallObserver for Arguments {
    fn wants(&self, call: &Call<'_>) -> bool {
        matches!(call.op, Op::Library(_)) && (!(self.on_cpu)() || model().buffers.has_parts())
    }

    fn observe(&self, call: &Call<'_>, _: Proceed<'_>) {
        let (Op::Library(work), cause) = (&call.op, Cause::of(call)) else {
            return;
        };
        if !self.wants(call) || !scope::covers_call(Check::Bounds, &cause) {
            return;
        }
        let on_cpu = (self.on_cpu)();
        if work.is_open_ended && !on_cpu {
            let what = format!("all of `bounds` in {}", call.name);
            not_checked(what, "some of its arguments are on the device");
        }
        let is_part = |id| {
            model()
                .buffers
                .get(id)
                .is_some_and(|it| it.part_of.is_some())
        };
        let used = work
            .used()
            .filter(|it| !on_cpu || it.place.buffer().is_some_and(is_part));
        for draft in used.filter_map(|operand| foresee(call, operand)) {
            draft.caused_by(&cause).report();
        }
    }
}

/// Judges the first and the last matrix of a batch. A stride may lead to another buffer on purpose, so
/// one counts only if the driver has no memory for an end of it.
fn foresee(call: &Call<'_>, operand: &Operand) -> Option<Draft> {
    let Place::Buffer { buffer, offset } = operand.place else {
        return None;
    };
    let buffer = model().buffers.get(buffer).copied()?;
    let (first, span) = (buffer.start + offset, operand.matrix.span());
    let start = |index| first.wrapping_add(operand.offset_of(index));
    let is_outside = |&index: &u64| {
        let end = start(index).saturating_add(span);
        if (buffer.start..buffer.end()).contains(&start(index)) && !buffer.is_mapping {
            return end > buffer.end();
        }
        let is_missing = |address| call.driver.allocation(address).is_none();
        is_missing(start(index)) || is_missing(end - 1)
    };
    let ends = [0, operand.count.checked_sub(1)?].into_iter();
    let index = ends.filter(|_| span > 0).find(is_outside)?;
    let overrun = Overrun {
        function: call.name,
        operand: words::operand(&operand.name, Some(index).filter(|_| operand.count > 1)),
        address: start(index),
        matrix: operand.matrix,
        writes: operand.writes,
    };
    Some(overrun.draft(Some(buffer), false))
}
