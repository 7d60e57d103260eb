//! Names the pointer or the handle that made a call fail.

use ocannl_debug_layer::driver::{Call, model};
use ocannl_debug_sys::abi::Status;
use ocannl_debug_sys::host::peek;
use ocannl_debug_trace::op::{Awaited, ContextId, EventId, Op, Place, StreamId, Subject};

use super::{CHECK, Lifetime, ends};
use crate::check::Draft;
use crate::check::findings::words::{self, counted};

impl Lifetime {
    /// The cause of a failure, where that is a pointer or a handle.
    pub(super) fn explain(&self, call: &Call<'_>, status: Status) -> Option<Draft> {
        let function = call.name;
        let given = |kind, what: String| {
            Some(Draft::new(
                CHECK,
                kind,
                format!("{function} was given {what}"),
            ))
        };
        let foreign = |what: String, owner: ContextId| {
            let draft = given(
                "foreign",
                format!("{what}, which belongs to another context"),
            )?;
            let note = format!("it is in {owner}, and the stream is in {}", call.context);
            (owner != call.context && call.context != ContextId::UNKNOWN).then(|| draft.note(note))
        };
        if status == Status::INVALID_VALUE {
            return match call.op {
                Op::Free {
                    place:
                        Place::Buffer {
                            buffer,
                            offset: offset @ 1..,
                        },
                    ..
                } => given(
                    "inner",
                    format!(
                        "an address {} into {}",
                        counted(offset, "byte"),
                        words::buffer(buffer)
                    ),
                ),
                Op::Free {
                    place:
                        Place::Unknown {
                            address: address @ 1..,
                        },
                    ..
                } => given("unknown", stray(address)),
                _ => ends(&call.op).find_map(|(place, _, role)| match place {
                    Place::Unknown { address } => {
                        given("unknown", format!("as its {role} {}", stray(address)))
                    }
                    _ => None,
                }),
            };
        }
        if ![
            Status::INVALID_HANDLE,
            Status::INVALID_CONTEXT,
            Status::CONTEXT_IS_DESTROYED,
        ]
        .contains(&status)
        {
            return None;
        }
        let event = match call.op {
            Op::RecordEvent { event, .. }
            | Op::WaitEvent { event, .. }
            | Op::DestroyEvent { event }
            | Op::Synchronize(Awaited::Event(event))
            | Op::Query(Awaited::Event(event)) => Some(event),
            _ => None,
        };
        let is_bad_handle = status == Status::INVALID_HANDLE;
        match (call.op.stream(), event, call.launch()) {
            (Some(StreamId::UNKNOWN), ..) if is_bad_handle => given(
                "stream",
                "a stream that is destroyed, or never was one".into(),
            ),
            (_, Some(EventId::UNKNOWN), _) if is_bad_handle => given(
                "event",
                "an event that is destroyed, or never was one".into(),
            ),
            (_, Some(event), _) if matches!(call.op, Op::RecordEvent { .. }) => {
                let (name, owner) = {
                    let model = model();
                    (
                        Subject::Event(event).text(&*model).to_string(),
                        model.context_of_event(event)?,
                    )
                };
                foreign(name, owner)
            }
            (_, _, Some(launch)) => match &launch.kernel.module {
                Some(module) => {
                    let owner = *self.modules.lock().get(&module.id)?;
                    foreign(format!("kernel `{}`", launch.kernel.name), owner)
                }
                None if is_bad_handle => given(
                    "kernel",
                    "a kernel whose module is unloaded, or no kernel at all".into(),
                ),
                None => None,
            },
            _ => None,
        }
    }
}

/// What an address that is in no buffer seems to be.
fn stray(address: u64) -> String {
    const NEAR: u64 = 1 << 28;
    if peek::is_readable(address as usize) {
        return format!("a pointer to the host's memory, {address:#x}");
    }
    let before = model()
        .buffers
        .below(address)
        .copied()
        .filter(|buffer| address.saturating_sub(buffer.end()) < NEAR);
    match before {
        Some(buffer) => format!(
            "offset {} of {}, which is past its end",
            address - buffer.start,
            words::buffer(buffer.new.buffer)
        ),
        None => format!("{address:#x}, which is in no buffer"),
    }
}
