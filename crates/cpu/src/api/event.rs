//! Recording events, waiting for them and timing between them.

use super::prelude::*;
use crate::event::{Event, Snapshot};
use crate::graph::Operation;

const DISABLE_TIMING: u32 = 2;
const INTERPROCESS: u32 = 4;
/// In a capture, makes a record or a wait a node of the graph, where it would only shape its edges.
const EXTERNAL: u32 = 1;

pub fn cuEventCreate(cpu: &mut Cpu, handle: &mut CUevent, flags: u32) -> Result {
    let context = cpu.current()?;
    let timed = flags & DISABLE_TIMING == 0;
    valid(flags <= 7 && !(timed && flags & INTERPROCESS != 0))?;
    *handle = CUevent(fresh_handle());
    cpu.events.insert(
        *handle,
        Event {
            context,
            timed,
            snapshot: Snapshot::Empty,
        },
    );
    Ok(())
}

pub fn cuEventDestroy_v2(cpu: &mut Cpu, event: CUevent) -> Result {
    cpu.event(event)?;
    cpu.events.remove(&event);
    Ok(())
}
pub use cuEventDestroy_v2 as cuEventDestroy;

pub fn cuEventRecord(cpu: &mut Cpu, event: CUevent, stream: CUstream) -> Result {
    cuEventRecordWithFlags(cpu, event, stream, 0)
}

pub fn cuEventRecordWithFlags(
    cpu: &mut Cpu,
    event: CUevent,
    stream: CUstream,
    flags: u32,
) -> Result {
    let stream = cpu.stream(stream)?;
    if cpu.event(event)?.context != stream.context {
        return Err(Status::INVALID_HANDLE);
    }
    match (cpu.is_capturing(stream)?, flags) {
        (false, 0) => cpu.record(event, stream).map(drop),
        (false, EXTERNAL) => Err(Status::ILLEGAL_STATE),
        (true, 0) => {
            let position = cpu.captures.streams[&stream].clone();
            cpu.set_snapshot(event, Snapshot::Captured(position));
            Ok(())
        }
        (true, EXTERNAL) => cpu.capture(stream, Operation::RecordEvent(event)),
        _ => Err(Status::INVALID_VALUE),
    }
}

pub fn cuStreamWaitEvent(cpu: &mut Cpu, stream: CUstream, event: CUevent, flags: u32) -> Result {
    let stream = cpu.stream(stream)?;
    valid(flags <= EXTERNAL)?;
    let snapshot = cpu.event(event)?.snapshot.clone();
    match (cpu.is_capturing(stream)?, snapshot) {
        (true, _) if flags == EXTERNAL => cpu.capture(stream, Operation::WaitEvent(event)),
        (false, _) if flags == EXTERNAL => Err(Status::ILLEGAL_STATE),
        (_, Snapshot::Captured(point)) if cpu.captures.is_active(point.capture) => {
            cpu.join_capture(stream, point)
        }
        (false, _) => cpu.wait_event(event, stream).map(drop),
        (true, Snapshot::Empty) => Ok(()),
        (true, _) => Err(cpu.spoil_capture(stream, Status::STREAM_CAPTURE_ISOLATION)),
    }
}

pub fn cuEventQuery(cpu: &mut Cpu, event: CUevent) -> Result {
    let (job, context) = (cpu.event_job(event)?, cpu.event(event)?.context);
    cpu.report_fault(context)?;
    if job.is_none_or(|job| cpu.queue.is_finished(job)) {
        Ok(())
    } else {
        Err(Status::NOT_READY)
    }
}

pub fn cuEventSynchronize(cpu: &mut Cpu, event: CUevent) -> Result {
    let (job, context) = (cpu.event_job(event)?, cpu.event(event)?.context);
    cpu.wait_for(job.as_slice());
    cpu.flush_output(context);
    cpu.report_fault(context)
}

pub fn cuEventElapsedTime_v2(
    cpu: &mut Cpu,
    milliseconds: &mut f32,
    start: CUevent,
    end: CUevent,
) -> Result {
    let mut stamp = |event| {
        cpu.event_job(event)?;
        match &cpu.event(event)?.snapshot {
            Snapshot::Recorded {
                time: Some(time), ..
            } => Ok(time.get().copied()),
            _ => Err(Status::INVALID_HANDLE),
        }
    };
    let (Some(from), Some(to)) = (stamp(start)?, stamp(end)?) else {
        return Err(Status::NOT_READY);
    };
    // One of the two differences is zero.
    *milliseconds = ((to - from).as_secs_f32() - (from - to).as_secs_f32()) * 1e3;
    let context = cpu.event(end)?.context;
    cpu.report_fault(context)
}
pub use cuEventElapsedTime_v2 as cuEventElapsedTime;
