//! Finds a NaN or an infinity that a launch on a real GPU has stored, by reading its buffers before
//! and after it. This waits for the launch's stream, twice.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use ocannl_debug_layer::driver::model::Buffer;
use ocannl_debug_layer::driver::{Call, CallObserver, Proceed, model};
use ocannl_debug_layer::tensor::{device, element_of};
use ocannl_debug_layer::work::Cause;
use ocannl_debug_ptx::Certainty;
use ocannl_debug_trace::op::{Element, LibraryCall, Op, Operand, Place};

use super::Oddity;
use crate::check::findings::words::{self, counted};
use crate::check::{Draft, not_checked, scope};
use crate::params;

const ON_CPU: &str =
    "help: on `backend=cpu` or with `shadow_kernels`, this check gives the line and the operands";

pub struct Scan {
    pub sought: Oddity,
    pub on_cpu: fn() -> bool,
    /// Whether any stream has been given work that may wait for the program.
    pub may_wait_for_host: AtomicBool,
}

/// What one of a launch's pointers leads to: the rest of its buffer, up to the next pointer.
struct Region {
    buffer: Buffer,
    start: u64,
    end: u64,
    element: Option<Element>,
    is_read: bool,
    is_written: bool,
}

/// Those of a library's call, each with all that lies between its first entry and its last.
fn operands(call: &LibraryCall) -> Option<Vec<Region>> {
    let region = |operand: &Operand| {
        let Place::Buffer { buffer, offset } = operand.place else {
            return None;
        };
        let buffer = *model().buffers.get(buffer)?;
        let (start, last) = (buffer.start + offset, operand.count.saturating_sub(1));
        let bytes = operand.offset_of(last).checked_add(operand.matrix.span())?;
        Some(Region {
            buffer,
            start,
            end: start.checked_add(bytes).filter(|&it| it <= buffer.end())?,
            element: Some(operand.matrix.format.element),
            is_read: operand.reads,
            is_written: operand.writes,
        })
    };
    let used = call.used();
    let on_device = used.filter(|it| it.place != Place::Host);
    (!call.is_open_ended).then(|| on_device.map(region).collect())?
}

fn regions(cause: &Cause) -> Option<Vec<Region>> {
    if let Op::Library(call) = &cause.op {
        return operands(call);
    }
    let usage = cause.kernel.as_ref()?.usage();
    let model = model();
    let region = |start: u64, inferred: Option<Element>, is_read, is_written| {
        let buffer = *model
            .buffers
            .holding(start)
            .filter(|buffer| buffer.freed_at.is_none())?;
        let declared = model.layout(buffer.new.buffer);
        let end = declared
            .map_or(buffer.end(), |layout| buffer.start + layout.bytes())
            .max(start);
        let element = declared.map(|layout| layout.element).or(inferred);
        Some(Region {
            buffer,
            start,
            end,
            element,
            is_read,
            is_written,
        })
    };
    let mut regions: Vec<Region> = match usage {
        Some(usage) => (usage.pointers.iter())
            .filter_map(|pointer| {
                let (is_read, is_written) = (
                    pointer.reads != Certainty::Never,
                    pointer.writes != Certainty::Never,
                );
                region(
                    cause.pointer_at(pointer.offset)?,
                    pointer.element.and_then(element_of),
                    is_read || pointer.atomic,
                    is_written,
                )
            })
            .collect(),
        None => {
            cause.launch()?.args.as_ref()?;
            params::words(&cause.params)
                .filter_map(|(_, word)| region(word, None, true, true))
                .collect()
        }
    };
    let starts: Vec<u64> = regions.iter().map(|region| region.start).collect();
    for region in &mut regions {
        region.end = starts
            .iter()
            .copied()
            .filter(|&start| start > region.start)
            .fold(region.end, u64::min);
    }
    Some(regions)
}

impl Scan {
    fn skip(&self, cause: &Cause, why: &str) {
        not_checked(
            format!("`{}` in {}", self.sought.check(), words::doer(cause)),
            why,
        );
    }

    fn launch(&self, call: &Call<'_>, proceed: Proceed<'_>) -> Option<()> {
        const UNTYPED: &str = "the type of a buffer is not known; `tensor::declare` gives it one";
        let cause = Cause::of(call);
        (!cause.is_shadowed.load(Relaxed)).then_some(())?;
        let Some(regions) = regions(&cause) else {
            self.skip(&cause, "its parameters are not known");
            return None;
        };
        if regions
            .iter()
            .any(|region| region.is_written && region.element.is_none())
        {
            self.skip(&cause, UNTYPED);
        }
        let output_type = |region: &Region| {
            region
                .element
                .filter(|element| region.is_written && element.is_float())
        };
        let likely = regions.iter().find_map(output_type)?;
        let read = |region: &Region| {
            let may_be_float = region.element.is_none_or(Element::is_float);
            let bytes = if may_be_float {
                device::read(call.driver, region.start, region.end - region.start)
            } else {
                Ok(Vec::new())
            };
            bytes
                .inspect_err(|status| {
                    self.skip(&cause, &format!("reading its buffers gave {status}"))
                })
                .ok()
        };

        if self.may_wait_for_host.load(Relaxed) && !call.driver.is_idle(call.stream) {
            self.skip(&cause, "its stream may be waiting for the program");
            return None;
        }
        (call.driver.runs_work(call.stream)
            && call.driver.wait_for_stream(call.stream).is_success())
        .then_some(())?;
        let before = regions.iter().map(read).collect::<Option<Vec<_>>>()?;
        let holds_one = |(region, bytes): (&Region, &Vec<u8>)| {
            region.is_read
                && self
                    .sought
                    .find(region.element.unwrap_or(likely), bytes)
                    .next()
                    .is_some()
        };
        if self.sought.is_given_to(&cause) || regions.iter().zip(&before).any(holds_one) {
            self.skip(
                &cause,
                &format!("what it may read held {} already", self.sought.noun()),
            );
            return None;
        }
        (proceed().status.is_success() && call.driver.wait_for_stream(call.stream).is_success())
            .then_some(())?;

        for (region, before) in regions.iter().zip(&before) {
            let Some(element) = output_type(region) else {
                continue;
            };
            let (after, size) = (read(region)?, element.size());
            let mut made = self
                .sought
                .find(element, &after)
                .filter(|index| before[index * size..][..size] != after[index * size..][..size]);
            let Some(first) = made.next() else { continue };
            let (count, name) = (
                1 + made.count() as u64,
                words::buffer(region.buffer.new.buffer),
            );
            let index = (region.start - region.buffer.start) as usize / size + first;
            Draft::new(
                self.sought.check().word(),
                "scan",
                format!(
                    "{} stored {} in {name}",
                    words::doer(&cause),
                    self.sought.noun()
                ),
            )
            .note(format!(
                "{} of type {element}, the first at index {index}; there was none in what it reads",
                counted(count, "element")
            ))
            .note(words::history(&region.buffer))
            .note(format!("launched on {}", words::stream(call.op.stream()?)))
            .notes(cause.launch().map(|_| ON_CPU.into()))
            .count(count)
            .caused_by(&cause)
            .report();
        }
        Some(())
    }
}

impl CallObserver for Scan {
    fn observe(&self, call: &Call<'_>, proceed: Proceed<'_>) {
        match call.op {
            _ if (self.on_cpu)() || call.captured_in.is_some() => {}
            Op::Launch(_) | Op::Library(_) | Op::LaunchGraph { .. }
                if !scope::covers_call(self.sought.check(), &Cause::of(call)) => {}
            Op::Launch(_) | Op::Library(_) => _ = self.launch(call, proceed),
            Op::HostFunction { .. } => self.may_wait_for_host.store(true, Relaxed),
            Op::Stream { .. } if call.function.name().starts_with("cuStreamWaitValue") => {
                self.may_wait_for_host.store(true, Relaxed);
            }
            Op::LaunchGraph { .. } => {
                not_checked(
                    format!("`{}` in a launch of a graph", self.sought.check()),
                    "on `cuda`, its nodes cannot be waited for one by one",
                );
            }
            _ => {}
        }
    }
}
