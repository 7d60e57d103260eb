//! Streams and events.

use ocannl_debug_sys::abi::*;
use ocannl_debug_trace::op::{Awaited, Op, Subject};

use super::Decoder;
use crate::driver::model;
use crate::driver::model::{Stream, StreamKey};

pub fn cuStreamCreate(d: &mut Decoder, out: *mut CUstream, flags: u32) -> Op {
    const NON_BLOCKING: u32 = 1;
    let Some(context) = d.context() else {
        return Op::Plain;
    };
    let id = model().counts.next_stream(context.device);
    d.call.context = context.id;
    d.on_answer(out, move |model, handle| {
        let stream = Stream {
            id,
            context: context.id,
        };
        model
            .streams
            .insert(StreamKey::Created(CUstream(handle)), stream);
    });
    Op::CreateStream {
        stream: id,
        non_blocking: flags & NON_BLOCKING != 0,
    }
}

pub fn cuStreamCreateWithPriority(d: &mut Decoder, out: *mut CUstream, flags: u32, _: i32) -> Op {
    cuStreamCreate(d, out, flags)
}

pub fn cuGreenCtxStreamCreate(
    d: &mut Decoder,
    out: *mut CUstream,
    _: Opaque,
    flags: u32,
    _: i32,
) -> Op {
    cuStreamCreate(d, out, flags)
}

pub fn cuStreamDestroy(d: &mut Decoder, handle: CUstream) -> Op {
    let (stream, key) = (d.stream(handle), StreamKey::Created(handle));
    d.on_success(move |model| {
        // Another thread may have been given the handle since the driver destroyed it.
        if model
            .streams
            .get(&key)
            .is_some_and(|known| known.id == stream)
        {
            model.streams.remove(&key);
        }
        model.retire(Subject::Stream(stream));
    });
    Op::DestroyStream { stream }
}

pub fn cuStreamSynchronize(d: &mut Decoder, stream: CUstream) -> Op {
    Op::Synchronize(Awaited::Stream(d.stream(stream)))
}

pub fn cuStreamQuery(d: &mut Decoder, stream: CUstream) -> Op {
    Op::Query(Awaited::Stream(d.stream(stream)))
}

pub fn cuStreamWaitEvent(d: &mut Decoder, stream: CUstream, event: CUevent, _: u32) -> Op {
    let (stream, event) = (d.stream(stream), d.event_id(event));
    let capture = model().capture_of(Subject::Event(event));
    if let Some(graph) = capture {
        d.call.captured_in = Some(graph);
        d.on_success(move |model| _ = model.captures.insert(Subject::Stream(stream), graph));
    }
    Op::WaitEvent { event, stream }
}

pub fn cuStreamWaitValue32(
    d: &mut Decoder,
    stream: CUstream,
    _: CUdeviceptr,
    _: u32,
    _: u32,
) -> Op {
    Op::Stream {
        stream: d.stream(stream),
    }
}

pub fn cuStreamWaitValue64(
    d: &mut Decoder,
    stream: CUstream,
    _: CUdeviceptr,
    _: u64,
    _: u32,
) -> Op {
    Op::Stream {
        stream: d.stream(stream),
    }
}

pub fn cuLaunchHostFunc(d: &mut Decoder, stream: CUstream, _: CUhostFn, _: *mut c_void) -> Op {
    Op::HostFunction {
        stream: d.stream(stream),
    }
}

pub fn cuLaunchHostFunc_v2(
    d: &mut Decoder,
    stream: CUstream,
    _: CUhostFn,
    _: *mut c_void,
    _: u32,
) -> Op {
    Op::HostFunction {
        stream: d.stream(stream),
    }
}

pub fn cuStreamAddCallback(
    d: &mut Decoder,
    stream: CUstream,
    _: CUstreamCallback,
    _: *mut c_void,
    _: u32,
) -> Op {
    Op::HostFunction {
        stream: d.stream(stream),
    }
}

pub fn cuEventCreate(d: &mut Decoder, out: *mut CUevent, _: u32) -> Op {
    let event = d.new_event();
    d.on_answer(out, move |model, handle| {
        model.events.insert(CUevent(handle), event);
    });
    Op::CreateEvent { event: event.id }
}

pub fn cuIpcOpenEventHandle(d: &mut Decoder, out: *mut CUevent, _: CUipcEventHandle) -> Op {
    cuEventCreate(d, out, 0)
}

pub fn cuEventDestroy(d: &mut Decoder, handle: CUevent) -> Op {
    let event = d.event_id(handle);
    d.on_success(move |model| {
        if model
            .events
            .get(&handle)
            .is_some_and(|known| known.id == event)
        {
            model.events.remove(&handle);
        }
        model.retire(Subject::Event(event));
    });
    Op::DestroyEvent { event }
}

pub fn cuEventRecord(d: &mut Decoder, handle: CUevent, stream: CUstream) -> Op {
    let (stream, event) = (d.stream(stream), d.event_id(handle));
    let (subject, capture) = (Subject::Event(event), d.call.captured_in);
    if model().capture_of(subject) != capture {
        d.on_success(move |model| match capture {
            Some(graph) => _ = model.captures.insert(subject, graph),
            None => _ = model.captures.remove(&subject),
        });
    }
    Op::RecordEvent { event, stream }
}

pub fn cuEventRecordWithFlags(d: &mut Decoder, event: CUevent, stream: CUstream, _: u32) -> Op {
    cuEventRecord(d, event, stream)
}

pub fn cuEventSynchronize(d: &mut Decoder, event: CUevent) -> Op {
    Op::Synchronize(Awaited::Event(d.event_id(event)))
}

pub fn cuEventQuery(d: &mut Decoder, event: CUevent) -> Op {
    Op::Query(Awaited::Event(d.event_id(event)))
}

pub use cuEventDestroy as cuEventDestroy_v2;
pub use cuStreamDestroy as cuStreamDestroy_v2;
pub use cuStreamWaitValue32 as cuStreamWaitValue32_v2;
pub use cuStreamWaitValue32 as cuStreamWriteValue32;
pub use cuStreamWaitValue32 as cuStreamWriteValue32_v2;
pub use cuStreamWaitValue64 as cuStreamWaitValue64_v2;
pub use cuStreamWaitValue64 as cuStreamWriteValue64;
pub use cuStreamWaitValue64 as cuStreamWriteValue64_v2;
