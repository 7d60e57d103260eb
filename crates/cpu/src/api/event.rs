//! Recording events, waiting for them and timing between them.

use super::prelude::*;
use crate::event::{Event, Snapshot};
use crate::graph::Operation;

const DISABLE_TIMING: u32 = 2;
const INTERPROCESS: u32 = 4;
/// In a capture, makes a record or a wait a node of the graph, where it would only shape its edges.
const EXTERNAL: u32 = 1;

pub fn cuEventCreate(driver: &mut Driver, handle: &mut CUevent, flags: u32) -> Result {
    let context = driver.current()?;
    let timed = flags & DISABLE_TIMING == 0;
    valid(flags <= 7 && !(timed && flags & INTERPROCESS != 0))?;
    *handle = CUevent(fresh_handle());
    driver.events.insert(
        *handle,
        Event {
            context,
            timed,
            snapshot: Snapshot::Empty,
        },
    );
    Ok(())
}

pub fn cuEventDestroy_v2(driver: &mut Driver, event: CUevent) -> Result {
    driver.event(event)?;
    driver.events.remove(&event);
    Ok(())
}
pub use cuEventDestroy_v2 as cuEventDestroy;

pub fn cuEventRecord(driver: &mut Driver, event: CUevent, stream: CUstream) -> Result {
    cuEventRecordWithFlags(driver, event, stream, 0)
}

pub fn cuEventRecordWithFlags(
    driver: &mut Driver,
    event: CUevent,
    stream: CUstream,
    flags: u32,
) -> Result {
    let stream = driver.stream(stream)?;
    if driver.event(event)?.context != stream.context {
        return Err(Status::INVALID_HANDLE);
    }
    match (driver.is_capturing(stream)?, flags) {
        (false, 0) => driver.record(event, stream).map(drop),
        (false, EXTERNAL) => Err(Status::ILLEGAL_STATE),
        (true, 0) => {
            let position = driver.captures.streams[&stream].clone();
            driver.set_snapshot(event, Snapshot::Captured(position));
            Ok(())
        }
        (true, EXTERNAL) => driver.capture(stream, Operation::RecordEvent(event)),
        _ => Err(Status::INVALID_VALUE),
    }
}

pub fn cuStreamWaitEvent(
    driver: &mut Driver,
    stream: CUstream,
    event: CUevent,
    flags: u32,
) -> Result {
    let stream = driver.stream(stream)?;
    valid(flags <= EXTERNAL)?;
    let snapshot = driver.event(event)?.snapshot.clone();
    match (driver.is_capturing(stream)?, snapshot) {
        (true, _) if flags == EXTERNAL => driver.capture(stream, Operation::WaitEvent(event)),
        (false, _) if flags == EXTERNAL => Err(Status::ILLEGAL_STATE),
        (_, Snapshot::Captured(point)) if driver.captures.is_active(point.capture) => {
            driver.join_capture(stream, point)
        }
        (false, _) => driver.wait_event(event, stream).map(drop),
        (true, Snapshot::Empty) => Ok(()),
        (true, _) => Err(driver.spoil_capture(stream, Status::STREAM_CAPTURE_ISOLATION)),
    }
}

pub fn cuEventQuery(driver: &mut Driver, event: CUevent) -> Result {
    let (job, context) = (driver.event_job(event)?, driver.event(event)?.context);
    driver.report_fault(context)?;
    if job.is_none_or(|job| driver.queue.is_finished(job)) {
        Ok(())
    } else {
        Err(Status::NOT_READY)
    }
}

pub fn cuEventSynchronize(driver: &mut Driver, event: CUevent) -> Result {
    let (job, context) = (driver.event_job(event)?, driver.event(event)?.context);
    driver.wait_for(job.as_slice());
    driver.flush_output(context);
    driver.report_fault(context)
}

pub fn cuEventElapsedTime_v2(
    driver: &mut Driver,
    milliseconds: &mut f32,
    start: CUevent,
    end: CUevent,
) -> Result {
    let mut stamp = |event| {
        driver.event_job(event)?;
        match &driver.event(event)?.snapshot {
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
    let context = driver.event(end)?.context;
    driver.report_fault(context)
}
pub use cuEventElapsedTime_v2 as cuEventElapsedTime;
