//! `lifetime`: a pointer or a handle that is not, or is no longer, what a call needs.
//!
//! Memory that we did not see being allocated is never a finding. So whatever the model holds against
//! a pointer is confirmed by the driver, or by the call's failure.

mod failures;
mod types;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use ocannl_debug_core::config::Check;
use ocannl_debug_layer::call_site::site;
use ocannl_debug_layer::driver::model::Buffer;
use ocannl_debug_layer::driver::{Call, CallObserver, Proceed, model};
use ocannl_debug_layer::work::{Cause, Graphs};
use ocannl_debug_ptx::Certainty;
use ocannl_debug_sys::abi::{DeviceAttribute, Driver, Function};
use ocannl_debug_sys::host::peek;
use ocannl_debug_trace::op::{Arg, BufferId, ContextId, MemoryKind, ModuleId, Op, Operand, Place};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::ends::ends;
use super::findings::words::{self, counted};
use super::samples::{Meaning, Samples};
use super::{Draft, Setup, Severity, not_checked, scope};

const CHECK: &str = "lifetime";

pub fn install(setup: &mut Setup) {
    let (first_context, has_contexts, has_peers, has_mappings, modules) = Default::default();
    setup.observe_calls(Arc::new(Lifetime {
        is_on_for_all: scope::covers_all(Check::Lifetime, setup.settings),
        first_context,
        has_contexts,
        has_peers,
        has_mappings,
        modules,
        samples: Mutex::default(),
    }));
}

struct Lifetime {
    is_on_for_all: bool,
    first_context: OnceLock<ContextId>,
    /// Whether there has been a second context, and whether any was given access to another's memory.
    has_contexts: AtomicBool,
    has_peers: AtomicBool,
    has_mappings: AtomicBool,
    /// The context that each module was loaded in.
    modules: Mutex<FxHashMap<ModuleId, ContextId>>,
    samples: Mutex<Samples>,
}

impl CallObserver for Lifetime {
    fn observe(&self, call: &Call<'_>, proceed: Proceed<'_>) {
        let is_on = self.is_on_for_all || scope::covers_call(Check::Lifetime, &Cause::of(call));
        // These come first, as the call may well crash.
        match &call.op {
            _ if !is_on => {}
            Op::Launch(_) | Op::Library(_) | Op::Copy(_) | Op::Fill(_) | Op::AddNode { .. } => {
                let cause = Cause::of(call);
                self.faults(call, &cause)
                    .into_iter()
                    .chain(types::mismatches(&cause))
                    .for_each(|draft| draft.caused_by(&cause).report());
            }
            &Op::LaunchGraph { graph, .. } => match Graphs::work(graph) {
                Some(work) => work.iter().for_each(|node| self.check_node(call, node)),
                None => not_checked("`lifetime` in a launch of a graph", Graphs::UNKNOWN),
            },
            &Op::Free {
                place: Place::Freed { buffer, .. },
                ..
            } => {
                if let Some(buffer) = self.freed(call.driver, buffer) {
                    let message = format!(
                        "{} was given {}, which is freed already",
                        call.name,
                        words::buffer(buffer.new.buffer)
                    );
                    Draft::new(CHECK, "double free", message)
                        .note(words::history(&buffer))
                        .called_from(call.stack)
                        .report();
                }
            }
            _ => {}
        }
        let status = proceed().status;
        if status.is_success() {
            self.note(call);
        } else if let Some(draft) = self.explain(call, status).filter(|_| is_on) {
            draft
                .note(format!("the call returned {status}"))
                .caused_by(&Cause::of(call))
                .report();
        }
    }
}

impl Lifetime {
    fn note(&self, call: &Call<'_>) {
        let modules = || self.modules.lock();
        match call.op {
            Op::OpenContext { context, .. } => {
                self.has_contexts.fetch_or(
                    *self.first_context.get_or_init(|| context) != context,
                    Relaxed,
                );
            }
            Op::LoadModule { module, .. } if call.function.name().starts_with("cuModule") => {
                let context = call
                    .driver
                    .current_context()
                    .and_then(|handle| model().context_id(handle));
                modules().extend(context.map(|context| (module, context)));
            }
            Op::UnloadModule { module } => drop(modules().remove(&module)),
            Op::Alloc(_) if call.function == Function::cuMemMap => {
                self.has_mappings.store(true, Relaxed)
            }
            Op::Plain => {
                let shares = ["EnablePeerAccess", "SetAccess"]
                    .iter()
                    .any(|word| call.function.name().contains(word));
                self.has_peers.fetch_or(shares, Relaxed);
            }
            _ => {}
        }
    }

    /// The buffer, if it is freed and nothing that we did not see has taken its place.
    fn freed(&self, driver: &Driver, id: BufferId) -> Option<Buffer> {
        let buffer = model()
            .buffers
            .get(id)
            .copied()
            .filter(|buffer| buffer.freed_at.is_some())?;
        // A pool keeps its memory, and a free in a stream may not have run yet.
        let is_gone = buffer.new.stream.is_some()
            || buffer.part_of.is_some()
            || driver.allocation(buffer.start).is_none();
        (is_gone && !Graphs::is_transient(id)).then_some(buffer)
    }

    /// Mappings that lie end to end are one range to the program.
    fn runs_on(&self, id: BufferId) -> bool {
        self.has_mappings.load(Relaxed) && {
            let buffers = &model().buffers;
            buffers.get(id).is_some_and(|buffer| {
                buffer.part_of.is_none() && buffers.allocation(buffer.end()).is_some()
            })
        }
    }

    fn use_after_free(&self, driver: &Driver, cause: &Cause, id: BufferId) -> Option<Draft> {
        let buffer = self.freed(driver, id)?;
        let message = format!(
            "{} was given {}, which is freed",
            words::doer(cause),
            words::buffer(id)
        );
        self.if_meant(
            cause,
            &buffer,
            Draft::new(CHECK, "freed", message).note(words::history(&buffer)),
        )
    }

    /// `draft`, as far as it is certain that the call's pointer is meant for `buffer`.
    fn if_meant(&self, cause: &Cause, buffer: &Buffer, draft: Draft) -> Option<Draft> {
        match self.samples.lock().meaning(cause, buffer) {
            Meaning::Buffer => Some(draft),
            Meaning::EndOfNeighbour => None,
            Meaning::Either => {
                let note = "the pointer may also mean the end of the buffer before it";
                Some(draft.severity(Severity::Warning).note(note))
            }
        }
    }

    /// What is wrong with the pointers of a launch, a library's call, a copy or a fill.
    fn faults(&self, call: &Call<'_>, cause: &Cause) -> Vec<Draft> {
        if let Op::Library(work) = &cause.op {
            let fault = |operand: &Operand| {
                let address = match operand.place {
                    Place::Buffer { buffer, offset } | Place::Freed { buffer, offset } => {
                        model().buffers.get(buffer)?.start + offset
                    }
                    Place::Unknown { address } => address,
                    Place::Host | Place::Array => return None,
                };
                let draft = self.bad_pointer(call, cause, address, true)?;
                Some(draft.note(format!("it is the argument {}", operand.name)))
            };
            return work.used().filter_map(fault).collect();
        }
        let Some(launch) = cause.launch() else {
            let fault = |(place, span, role)| match place {
                _ if may_mean_pool(place, span) => None,
                Place::Freed { buffer, .. } => self.use_after_free(call.driver, cause, buffer),
                Place::Buffer { buffer, offset } if !self.runs_on(buffer) => {
                    past_the_end(cause, buffer, offset, span, role)
                }
                _ => None,
            };
            return ends(cause.work()).filter_map(fault).collect();
        };
        let Some(args) = &launch.args else {
            not_checked(
                format!("`lifetime` in {}", words::doer(cause)),
                "its parameters are not known",
            );
            return Vec::new();
        };
        let is_doubtful = |arg: &Arg| match *arg {
            Arg::Pointer(Place::Buffer { .. }) => self.has_contexts.load(Relaxed),
            Arg::Unsigned(value) => value > u32::MAX.into(),
            Arg::Pointer(_) | Arg::Bits64(_) | Arg::Struct { .. } => true,
            _ => false,
        };
        if !args.iter().any(is_doubtful) {
            return Vec::new();
        }
        let Some(usage) = cause.kernel.as_ref().and_then(|kernel| kernel.usage()) else {
            let freed = |arg: &Arg| match *arg {
                Arg::Pointer(Place::Freed { buffer, .. }) => {
                    self.use_after_free(call.driver, cause, buffer)
                }
                _ => None,
            };
            return args.iter().filter_map(freed).collect();
        };
        let faults = usage.pointers.iter().filter_map(|pointer| {
            let is_used = pointer.reads.max(pointer.writes) == Certainty::Surely;
            let draft =
                self.bad_pointer(call, cause, cause.pointer_at(pointer.offset)?, is_used)?;
            Some(draft.note(words::in_argument(pointer.param)))
        });
        faults.collect()
    }

    fn bad_pointer(
        &self,
        call: &Call<'_>,
        cause: &Cause,
        address: u64,
        is_used: bool,
    ) -> Option<Draft> {
        let known = model().buffers.holding(address).copied();
        match known {
            Some(buffer) if may_mean_pool(buffer.place(address), 0) => None,
            Some(buffer) if buffer.freed_at.is_some() => {
                self.use_after_free(call.driver, cause, buffer.new.buffer)
            }
            Some(buffer) if is_used && self.is_foreign(&buffer, call.context) => {
                let (doer, name) = (words::doer(cause), words::buffer(buffer.new.buffer));
                let draft = Draft::new(
                    CHECK,
                    "foreign",
                    format!("{doer} was given {name}, which belongs to another context"),
                )
                .note(format!(
                    "it runs in {}, and {name} is in {}",
                    call.context, buffer.new.context
                ))
                .note(words::history(&buffer));
                self.if_meant(
                    cause,
                    &buffer,
                    draft.help("copy the buffer over, or enable peer access"),
                )
            }
            None if is_used && is_pageable(call.driver, address) => {
                let draft = Draft::new(
                    CHECK,
                    "host",
                    format!(
                        "{} was given a pointer to the host's memory",
                        words::doer(cause)
                    ),
                )
                .note(format!(
                    "{address:#x} is ordinary memory of the process, which the device cannot reach"
                ));
                Some(draft.help(words::TO_DEVICE))
            }
            _ => None,
        }
    }

    /// Memory from a pool belongs to a device, and other memory to a context.
    fn is_foreign(&self, buffer: &Buffer, context: ContextId) -> bool {
        let owner = buffer.new.context;
        if buffer.new.kind != MemoryKind::Device || owner == context || self.has_peers.load(Relaxed)
        {
            return false;
        }
        let model = model();
        let devices = model.device_of(owner).zip(model.device_of(context));
        devices.is_some_and(|(owner, own)| buffer.new.stream.is_none() || owner != own)
    }

    /// A graph holds addresses, and keeps no buffer alive.
    fn check_node(&self, call: &Call<'_>, node: &Cause) {
        let usage = node.kernel.as_ref().and_then(|kernel| kernel.usage());
        let is_address = |id: BufferId, offset: u64| {
            let address = model().buffers.get(id).map(|buffer| buffer.start + offset);
            usage.is_none_or(|usage| {
                usage
                    .pointers
                    .iter()
                    .any(|pointer| node.pointer_at(pointer.offset) == address)
            })
        };
        let arguments = node
            .launch()
            .into_iter()
            .flat_map(|launch| launch.pointers());
        let mut places = Vec::from_iter(arguments.chain(ends(node.work()).map(|it| it.0)));
        if let Op::Library(work) = &node.op {
            places.extend(work.used().map(|it| it.place));
        }
        for place in places {
            let Place::Buffer { buffer: id, offset } = place else {
                continue;
            };
            if let Some(buffer) = self
                .freed(call.driver, id)
                .filter(|_| is_address(id, offset))
            {
                let message = format!(
                    "{} in a graph uses {}, which is freed",
                    words::doer(node),
                    words::buffer(id)
                );
                let draft = Draft::new(CHECK, "graph", message)
                    .note(format!("it was put in the graph at {}", site(node.stack)))
                    .note(words::history(&buffer))
                    .help("a graph keeps addresses, so its buffers must outlive its last launch")
                    .caused_by(node)
                    .caused_by(&Cause::of(call));
                self.if_meant(node, &buffer, draft)
                    .into_iter()
                    .for_each(Draft::report);
            }
        }
    }
}

/// An allocator may use its pool through the address that the first part has too, for so many bytes.
fn may_mean_pool(place: Place, span: u64) -> bool {
    let (Place::Buffer { buffer, offset: 0 } | Place::Freed { buffer, offset: 0 }) = place else {
        return false;
    };
    let buffers = &model().buffers;
    let part = buffers
        .get(buffer)
        .filter(|it| it.part_of.is_some() && buffers.is_base(it.start));
    let room = part.and_then(|part| Some(buffers.allocation(part.start)?.end() - part.start));
    room.is_some_and(|room| span <= room)
}

fn past_the_end(cause: &Cause, id: BufferId, offset: u64, span: u64, role: &str) -> Option<Draft> {
    let buffer = *model().buffers.get(id)?;
    let excess = offset
        .saturating_add(span)
        .checked_sub(buffer.new.bytes)
        .filter(|&excess| excess > 0)?;
    let message = format!(
        "{} goes past the end of its {role}, {}",
        words::doer(cause),
        words::buffer(id)
    );
    let note = format!(
        "it covers {} from offset {offset}, which is {excess} too many",
        counted(span, "byte")
    );
    Some(
        Draft::new(CHECK, role, message)
            .note(note)
            .note(words::history(&buffer)),
    )
}

fn is_pageable(driver: &Driver, address: u64) -> bool {
    let is_reachable = || {
        driver.current_device().and_then(|device| {
            driver.device_attribute(device, DeviceAttribute::PageableMemoryAccess)
        })
    };
    address > 0
        && peek::is_readable(address as usize)
        && driver.allocation(address).is_none()
        && is_reachable() != Some(1)
}
