//! Beginning, ending and inspecting stream captures.

use super::graph::check_edge_data;
use super::prelude::*;
use crate::capture::{Mode, THREAD_MODE};

const STATUS_NONE: u32 = 0;
const STATUS_ACTIVE: u32 = 1;
const STATUS_INVALIDATED: u32 = 2;

pub fn cuStreamBeginCapture(cpu: &mut Cpu, stream: CUstream) -> Result {
    cuStreamBeginCapture_v2(cpu, stream, Mode::Global as u32)
}

pub fn cuStreamBeginCapture_v2(cpu: &mut Cpu, stream: CUstream, mode: u32) -> Result {
    let stream = cpu.stream(stream)?;
    cpu.begin_capture(stream, Mode::from_c(mode)?, None)
}

pub fn cuStreamBeginCaptureToGraph(
    cpu: &mut Cpu,
    stream: CUstream,
    graph: CUgraph,
    dependencies: Array<CUgraphNode>,
    edge_data: Untyped,
    count: usize,
    mode: u32,
) -> Result {
    let stream = cpu.stream(stream)?;
    check_edge_data(cpu, edge_data, count)?;
    cpu.begin_capture(
        stream,
        Mode::from_c(mode)?,
        Some((graph, dependencies.first(count)?)),
    )
}

pub fn cuStreamEndCapture(cpu: &mut Cpu, stream: CUstream, graph: Option<&mut CUgraph>) -> Result {
    let result = cpu
        .stream(stream)
        .and_then(|stream| cpu.end_capture(stream));
    optionally(graph, result.unwrap_or_default());
    result.map(drop)
}

pub fn cuThreadExchangeStreamCaptureMode(_: &mut Cpu, mode: &mut u32) -> Result {
    *mode = THREAD_MODE.replace(Mode::from_c(*mode)?) as u32;
    Ok(())
}

pub fn cuStreamIsCapturing(cpu: &mut Cpu, stream: CUstream, status: &mut u32) -> Result {
    cuStreamGetCaptureInfo(cpu, stream, status, None)
}

pub fn cuStreamGetCaptureInfo(
    cpu: &mut Cpu,
    stream: CUstream,
    status: &mut u32,
    id: Option<&mut u64>,
) -> Result {
    cuStreamGetCaptureInfo_v2(cpu, stream, status, id, None, None, None)
}

pub fn cuStreamGetCaptureInfo_v2(
    cpu: &mut Cpu,
    stream: CUstream,
    status: &mut u32,
    id: Option<&mut u64>,
    graph: Option<&mut CUgraph>,
    dependencies: Option<&mut *const CUgraphNode>,
    count: Option<&mut usize>,
) -> Result {
    cuStreamGetCaptureInfo_v3(cpu, stream, status, id, graph, dependencies, None, count)
}

pub fn cuStreamGetCaptureInfo_v3(
    cpu: &mut Cpu,
    stream: CUstream,
    status: &mut u32,
    id: Option<&mut u64>,
    graph: Option<&mut CUgraph>,
    dependencies: Option<&mut *const CUgraphNode>,
    edge_data: Option<&mut *const c_void>,
    count: Option<&mut usize>,
) -> Result {
    let stream = cpu.stream(stream)?;
    valid(edge_data.is_none() || dependencies.is_some())?;
    let captures = &mut cpu.captures;
    if captures.implicit(stream).is_some() {
        return Err(Status::STREAM_CAPTURE_IMPLICIT);
    }
    let Some(position) = captures.streams.get_mut(&stream) else {
        *status = STATUS_NONE;
        return Ok(());
    };
    let capture = &captures.active[&position.capture];
    *status = if capture.invalidated {
        STATUS_INVALIDATED
    } else {
        STATUS_ACTIVE
    };
    position.edge_data.resize(position.frontier.len(), 0);
    optionally(id, position.capture.0);
    optionally(graph, capture.graph);
    optionally(dependencies, position.frontier.as_ptr());
    optionally(edge_data, position.edge_data.as_ptr().cast());
    optionally(count, position.frontier.len());
    Ok(())
}

/// Flag 1 replaces the dependencies, and flag 0 adds to them.
pub fn cuStreamUpdateCaptureDependencies(
    cpu: &mut Cpu,
    stream: CUstream,
    dependencies: Array<CUgraphNode>,
    count: usize,
    flags: u32,
) -> Result {
    let stream = cpu.stream(stream)?;
    valid(flags <= 1)?;
    if !cpu.is_capturing(stream)? {
        return Err(Status::ILLEGAL_STATE);
    }
    // The array may be the very one that is being changed.
    let dependencies = dependencies.first(count)?.to_vec();
    let mut position = cpu.captures.streams[&stream].clone();
    cpu.graphs
        .get(cpu.captures.active[&position.capture].graph)?
        .check_dependencies(&dependencies)?;
    if flags == 1 {
        position.frontier.clear();
    }
    position.extend(&dependencies);
    cpu.captures.streams.insert(stream, position);
    Ok(())
}

pub fn cuStreamUpdateCaptureDependencies_v2(
    cpu: &mut Cpu,
    stream: CUstream,
    dependencies: Array<CUgraphNode>,
    edge_data: Untyped,
    count: usize,
    flags: u32,
) -> Result {
    check_edge_data(cpu, edge_data, count)?;
    cuStreamUpdateCaptureDependencies(cpu, stream, dependencies, count, flags)
}
