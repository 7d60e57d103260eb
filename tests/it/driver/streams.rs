//! Stream order, events and host functions.
//!
//! Each test launches its kernel once before it holds up a stream, since a GPU's driver may wait
//! for the whole context when it first loads one.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc;
use std::time::Duration;

use super::harness::*;

fn warm(gpu: &Gpu) -> CUdeviceptr {
    let number = upload(&[0]);
    gpu.append(DEFAULT, number, 0);
    ok!(cuCtxSynchronize());
    number
}

#[test]
fn a_host_function_holds_up_its_own_stream_only() {
    let gpu = Gpu::new();
    let (number, held, free) = (warm(&gpu), non_blocking(), non_blocking());
    let gate = gate(held);
    gpu.append(held, number, 2);
    gpu.append(held, number, 3);
    gpu.append(free, number, 1);
    ok!(cuStreamSynchronize(free));
    fails!(CUDA_ERROR_NOT_READY, cuStreamQuery(held));
    drop(gate);
    ok!(cuStreamSynchronize(held));
    ok!(cuStreamQuery(held));
    assert_eq!(download(number), [123]);
}

#[test]
fn the_legacy_stream_orders_blocking_streams_and_no_others() {
    let gpu = Gpu::new();
    let [before, after] = [(); 2].map(|()| stream(CUstream_flags::CU_STREAM_DEFAULT));
    let (number, apart) = (warm(&gpu), non_blocking());
    let gate = gate(before);
    gpu.append(before, number, 2);
    gpu.append(DEFAULT, number, 3);
    gpu.append(after, number, 4);
    gpu.append(apart, number, 1);
    ok!(cuStreamSynchronize(apart));
    fails!(CUDA_ERROR_NOT_READY, cuStreamQuery(after));
    drop(gate);
    assert_eq!(download(number), [1234]);
}

#[test]
fn each_thread_has_a_default_stream_that_the_legacy_stream_waits_for() {
    let gpu = Gpu::new();
    let (number, context, append) = (
        warm(&gpu),
        gpu.context as usize,
        gpu.kernel("append") as usize,
    );
    let gate = gate(PER_THREAD);
    gpu.append(PER_THREAD, number, 2);
    let other = std::thread::spawn(move || {
        ok!(cuCtxSetCurrent(context as CUcontext));
        ok!(launch(
            append as CUfunction,
            PER_THREAD,
            args![number, 1_u32]
        ));
        ok!(cuStreamSynchronize(PER_THREAD));
    });
    other.join().unwrap();
    gpu.append(DEFAULT, number, 3);
    drop(gate);
    assert_eq!(download(number), [123]);
}

#[test]
fn null_means_the_threads_stream_to_a_per_thread_entry_point() {
    type GetId = unsafe extern "C" fn(CUstream, *mut u64) -> CUresult;
    let _gpu = Gpu::new();
    let address =
        get!(|out| cuGetProcAddress_v2(c"cuStreamGetId".as_ptr(), out, 12000, 2, null_mut()));
    let id = get!(|out| std::mem::transmute::<*mut c_void, GetId>(address)(DEFAULT, out));
    assert_eq!(id, get!(|out| cuStreamGetId(PER_THREAD, out)));
    assert_ne!(id, get!(|out| cuStreamGetId(DEFAULT, out)));
}

#[test]
fn a_wait_is_for_the_record_that_came_before_it() {
    let gpu = Gpu::new();
    let (number, event) = (warm(&gpu), event());
    let [first, second, idle] = [(); 3].map(|()| non_blocking());
    ok!(cuEventQuery(event));
    let gate = gate(first);
    gpu.append(first, number, 1);
    ok!(cuEventRecord(event, first));
    fails!(CUDA_ERROR_NOT_READY, cuEventQuery(event));
    ok!(cuStreamWaitEvent(second, event, 0));
    gpu.append(second, number, 2);

    // Neither a later record nor destruction releases the wait.
    ok!(cuEventRecord(event, idle));
    ok!(cuEventSynchronize(event));
    ok!(cuEventDestroy_v2(event));
    ok!(cuStreamDestroy_v2(first));
    fails!(CUDA_ERROR_NOT_READY, cuStreamQuery(second));
    drop(gate);
    assert_eq!(download(number), [12]);
}

#[test]
fn an_event_is_recorded_in_its_own_context_and_waited_for_in_any() {
    let (_first, foreign) = (Gpu::new(), event());
    ok!(cuEventRecord(foreign, DEFAULT));
    let _second = Gpu::new();
    fails!(CUDA_ERROR_INVALID_HANDLE, cuEventRecord(foreign, DEFAULT));
    ok!(cuStreamWaitEvent(DEFAULT, foreign, 0));
}

#[test]
fn events_time_the_work_between_them() {
    let _gpu = Gpu::new();
    let (stream, start, end) = (non_blocking(), event(), event());
    fails!(
        CUDA_ERROR_INVALID_HANDLE,
        cuEventElapsedTime_v2(&mut 0.0, start, end)
    );
    ok!(cuEventRecord(start, stream));
    let gate = gate(stream);
    host_function(stream, || std::thread::sleep(Duration::from_millis(20)));
    ok!(cuEventRecord(end, stream));
    fails!(
        CUDA_ERROR_NOT_READY,
        cuEventElapsedTime_v2(&mut 0.0, start, end)
    );
    drop(gate);
    ok!(cuEventSynchronize(end));
    assert!(get!(|out| cuEventElapsedTime_v2(out, start, end)) >= 19.0);

    let untimed = get!(|out| cuEventCreate(out, CUevent_flags::CU_EVENT_DISABLE_TIMING as u32));
    ok!(cuEventRecord(untimed, stream));
    ok!(cuEventSynchronize(untimed));
    fails!(
        CUDA_ERROR_INVALID_HANDLE,
        cuEventElapsedTime_v2(&mut 0.0, start, untimed)
    );
}

#[test]
fn a_host_function_sees_earlier_work_and_not_later() {
    let gpu = Gpu::new();
    let number = get!(|out| cuMemAllocHost_v2(out, 4)) as CUdeviceptr;
    host_word(number).store(0, SeqCst);
    let (sender, seen) = mpsc::channel();
    for digit in 1..=3 {
        gpu.append(DEFAULT, number, digit);
        let sender = sender.clone();
        host_function(DEFAULT, move || {
            sender.send(host_word(number).load(SeqCst)).unwrap()
        });
    }
    ok!(cuCtxSynchronize());
    assert_eq!(seen.try_iter().collect::<Vec<_>>(), [1, 12, 123]);
}

#[test]
fn a_stream_waits_for_a_value_that_another_writes() {
    let gpu = Gpu::new();
    let (number, flag, waiter, writer) = (
        warm(&gpu),
        upload(&[u32::MAX - 1]),
        non_blocking(),
        non_blocking(),
    );
    // The comparison is cyclic, so the flag's first value counts as less than 5.
    ok!(cuStreamWaitValue32_v2(
        waiter,
        flag,
        5,
        CUstreamWaitValue_flags::CU_STREAM_WAIT_VALUE_GEQ as u32
    ));
    gpu.append(waiter, number, 2);
    gpu.append(writer, number, 1);
    ok!(cuStreamWriteValue32_v2(writer, flag, 6, 0));
    assert_eq!(download(number), [12]);
}

#[test]
fn threads_that_share_a_stream_take_turns() {
    let gpu = Gpu::new();
    let (total, context, append) = (
        upload(&[1]),
        gpu.context as usize,
        gpu.kernel("append") as usize,
    );
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                ok!(cuCtxSetCurrent(context as CUcontext));
                (0..5)
                    .for_each(|_| ok!(launch(append as CUfunction, DEFAULT, args![total, 3_u32])));
            });
        }
    });
    assert_eq!(
        download(total),
        [(0..20).fold(1_u32, |n, _| n.wrapping_mul(10).wrapping_add(3))]
    );
}

#[test]
fn a_priority_is_clamped_to_the_range() {
    let _gpu = Gpu::new();
    let greatest = get!(|out| cuCtxGetStreamPriorityRange(null_mut(), out));
    let stream = get!(|out| cuStreamCreateWithPriority(out, 1, -1000));
    assert_eq!(get!(|out| cuStreamGetPriority(stream, out)), greatest);
    assert_eq!(get!(|out| cuStreamGetFlags(stream, out)), 1);
}
