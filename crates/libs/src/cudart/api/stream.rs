//! Streams, their captures, and events. Their handles and flags are the driver's.

use super::prelude::*;

forward! { in_context:
    cudaStreamCreate(out) => cuStreamCreate(out, 0);
    cudaStreamCreateWithFlags(out, flags) => cuStreamCreate;
    cudaStreamCreateWithPriority(out, flags, priority) => cuStreamCreateWithPriority;
    cudaStreamDestroy(stream) => cuStreamDestroy_v2;
    cudaStreamGetPriority(stream, out) => cuStreamGetPriority;
    cudaStreamGetFlags(stream, out) => cuStreamGetFlags;
    cudaStreamGetId(stream, out) => cuStreamGetId;
    cudaStreamGetDevice(stream, out) => cuStreamGetDevice;
    cudaStreamCopyAttributes(to, from) => cuStreamCopyAttributes;
    cudaStreamGetAttribute(stream, id, out) => cuStreamGetAttribute;
    cudaStreamSetAttribute(stream, id, value) => cuStreamSetAttribute;
    cudaStreamWaitEvent(stream, event, flags) => cuStreamWaitEvent;
    cudaStreamAddCallback(stream, function, data, flags) => cuStreamAddCallback;
    cudaStreamSynchronize(stream) => cuStreamSynchronize;
    cudaStreamQuery(stream) => cuStreamQuery;
    cudaStreamAttachMemAsync(stream, address, size, flags) => cuStreamAttachMemAsync;
    cudaLaunchHostFunc(stream, function, data) => cuLaunchHostFunc;
    cudaLaunchHostFunc_v2(stream, function, data, mode) => cuLaunchHostFunc_v2;

    cudaStreamBeginCapture(stream, mode) => cuStreamBeginCapture_v2;
    cudaStreamBeginCaptureToGraph(stream, graph, after, edges, count, mode) => cuStreamBeginCaptureToGraph;
    cudaStreamEndCapture(stream, out) => cuStreamEndCapture;
    cudaStreamIsCapturing(stream, out) => cuStreamIsCapturing;
    cudaStreamGetCaptureInfo(stream, status, id, graph, after, edges, count) => cuStreamGetCaptureInfo_v3;
    cudaStreamGetCaptureInfo_v2(stream, status, id, graph, after, count) => cuStreamGetCaptureInfo_v2;
    cudaStreamUpdateCaptureDependencies(stream, after, edges, count, flags) => cuStreamUpdateCaptureDependencies_v2;
    cudaStreamUpdateCaptureDependencies_12(stream, after, count, flags) => cuStreamUpdateCaptureDependencies;

    cudaEventCreate(out) => cuEventCreate(out, 0);
    cudaEventCreateWithFlags(out, flags) => cuEventCreate;
    cudaEventDestroy(event) => cuEventDestroy_v2;
    cudaEventRecord(event, stream) => cuEventRecord;
    cudaEventRecordWithFlags(event, stream, flags) => cuEventRecordWithFlags;
    cudaEventQuery(event) => cuEventQuery;
    cudaEventSynchronize(event) => cuEventSynchronize;
    cudaEventElapsedTime(out, start, end) => cuEventElapsedTime_v2;
}

forward! { started:
    cudaThreadExchangeStreamCaptureMode(mode) => cuThreadExchangeStreamCaptureMode;
}

pub use {
    cudaEventElapsedTime as cudaEventElapsedTime_v2,
    cudaStreamGetCaptureInfo as cudaStreamGetCaptureInfo_v3,
    cudaStreamUpdateCaptureDependencies as cudaStreamUpdateCaptureDependencies_v2,
};
