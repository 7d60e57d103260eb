//! What the CPU backend promises and a GPU's driver does not: there, most of this would crash or
//! go unnoticed.

use super::harness::*;
use super::modules::{HEADER, load_with_log};
use crate::support::{Child, child};

fn cpu() -> Child {
    child().set("backend", "cpu")
}

fn free_memory() -> usize {
    get!(|out| cuMemGetInfo_v2(out, &mut 0))
}

/// Stores to `data[index]` in the current context, and waits.
fn store(gpu: &Gpu, data: CUdeviceptr, index: i64) -> CUresult {
    ok!(launch(gpu.kernel("store_at"), DEFAULT, args![data, index]));
    call!(cuCtxSynchronize())
}

#[test]
fn a_stale_or_made_up_handle_is_an_error() {
    let ran = cpu().run(|| {
        let gpu = Gpu::new();
        let (stream, event, module) = (non_blocking(), event(), load(KERNELS));
        let (kernel, graph) = (
            function(module, "bounded"),
            get!(|out| cuGraphCreate(out, 0)),
        );
        ok!(cuStreamDestroy_v2(stream));
        ok!(cuEventDestroy_v2(event));
        ok!(cuModuleUnload(module));
        ok!(cuGraphDestroy(graph));
        let stale: [*mut c_void; 5] = [
            stream.cast(),
            event.cast(),
            module.cast(),
            kernel.cast(),
            graph.cast(),
        ];
        for handle in stale
            .into_iter()
            .chain([0xDEAD_BEEF as *mut c_void, usize::MAX as *mut c_void])
        {
            fails!(
                CUDA_ERROR_INVALID_HANDLE,
                cuStreamSynchronize(handle.cast())
            );
            fails!(
                CUDA_ERROR_INVALID_HANDLE,
                cuEventRecord(handle.cast(), DEFAULT)
            );
            fails!(CUDA_ERROR_INVALID_HANDLE, cuModuleUnload(handle.cast()));
            fails!(
                CUDA_ERROR_INVALID_HANDLE,
                launch(handle.cast(), DEFAULT, args![])
            );
            fails!(CUDA_ERROR_INVALID_HANDLE, cuLinkDestroy(handle.cast()));
            fails!(CUDA_ERROR_INVALID_HANDLE, cuLibraryUnload(handle.cast()));
            fails!(CUDA_ERROR_INVALID_CONTEXT, cuCtxSetCurrent(handle.cast()));
            fails!(CUDA_ERROR_INVALID_VALUE, cuGraphDestroy(handle.cast()));
            fails!(CUDA_ERROR_INVALID_VALUE, cuGraphDestroyNode(handle.cast()));
            fails!(
                CUDA_ERROR_INVALID_VALUE,
                cuGraphLaunch(handle.cast(), DEFAULT)
            );
            fails!(CUDA_ERROR_INVALID_VALUE, cuMemPoolDestroy(handle.cast()));
            fails!(CUDA_ERROR_INVALID_VALUE, cuMemFree_v2(handle as u64));
        }
        fails!(
            CUDA_ERROR_INVALID_HANDLE,
            cuStreamSynchronize(gpu.module.cast())
        );
        let too_few = &mut [args![0_u64][0], 8 as *mut c_void];
        fails!(
            CUDA_ERROR_INVALID_VALUE,
            launch(gpu.kernel("append"), DEFAULT, too_few)
        );
    });
    ran.success();
}

#[test]
fn every_function_survives_arguments_of_zero() {
    use ocannl_debug_sys::abi::{Function, Status};
    /// More integer arguments than any function takes. In the C calling convention the caller
    /// cleans up, so the extra ones do no harm.
    type Zeros = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, [u64; 16]) -> Status;
    let ran = cpu().run(|| {
        let gpu = Gpu::new();
        for &function in Function::ALL {
            ok!(cuCtxSetCurrent(gpu.context));
            let address = ocannl_debug_cpu::symbol(function);
            // SAFETY: zero is a null pointer, a null handle or a length of nothing.
            let status = unsafe {
                std::mem::transmute::<*const c_void, Zeros>(address)(
                    0, 0, 0, 0, 0, 0, 0, 0, [0; 16],
                )
            };
            assert_ne!(status, Status::UNKNOWN, "{function:?} panicked");
        }
    });
    ran.success();
}

#[test]
fn a_stray_access_lands_in_nothing() {
    let ran = cpu().run(|| {
        let faulted = CUresult::CUDA_ERROR_ILLEGAL_ADDRESS;
        // A fault ends only its own context, so each case has a new one.
        for index in [4, -1, 1 << 20, 1 << 28, 1 << 30, u32::MAX.into()] {
            let gpu = Gpu::new();
            let buffers = [(); 40].map(|()| upload(&[0; 4]));
            assert_eq!(store(&gpu, buffers[1], 3), CUresult::CUDA_SUCCESS);
            assert_eq!(store(&gpu, buffers[1], index), faulted, "index {index}");
        }

        let (gpu, freed) = (Gpu::new(), upload(&[0]));
        ok!(cuMemFree_v2(freed));
        fails!(CUDA_ERROR_INVALID_VALUE, cuMemFree_v2(freed));
        assert!((0..1000).all(|_| upload(&[0]) != freed));
        assert_eq!(store(&gpu, freed, 0), faulted);

        let (gpu, pinned) = (Gpu::new(), get!(|out| cuMemAllocHost_v2(out, 4)));
        ok!(cuMemFreeHost(pinned));
        assert_ne!(get!(|out| cuMemAllocHost_v2(out, 4)), pinned);
        assert_eq!(store(&gpu, pinned as u64, 0), faulted);

        let mut host = 0_u32;
        assert_eq!(store(&Gpu::new(), &raw mut host as u64, 0), faulted);
        assert_eq!(host, 0);
    });
    ran.success();
}

#[test]
fn a_copy_with_its_sides_swapped_is_refused() {
    let ran = cpu().run(|| {
        let (_gpu, buffer, mut host) = (Gpu::new(), upload(&[1]), 2_u32);
        fails!(
            CUDA_ERROR_INVALID_VALUE,
            cuMemcpyHtoD_v2(&raw mut host as u64, buffer as *const c_void, 4)
        );
        fails!(
            CUDA_ERROR_INVALID_VALUE,
            cuMemcpyDtoH_v2(buffer as *mut c_void, &raw const host as u64, 4)
        );
        fails!(
            CUDA_ERROR_INVALID_VALUE,
            cuMemcpyHtoD_v2(buffer, (buffer + 4096) as *const c_void, 4)
        );
        assert_eq!((download(buffer), host), ([1], 2));
    });
    ran.success();
}

#[test]
fn a_pageable_source_can_be_reused_at_once_and_a_host_function_cannot_call_the_driver() {
    let ran = cpu().run(|| {
        let (_gpu, target, mut source) = (Gpu::new(), upload(&[0]), [1_u32]);
        let gate = gate(DEFAULT);
        ok!(cuMemcpyHtoDAsync_v2(
            target,
            source.as_mut_ptr().cast(),
            4,
            DEFAULT
        ));
        source.fill(2);
        host_function(DEFAULT, || {
            fails!(CUDA_ERROR_NOT_PERMITTED, cuCtxSynchronize())
        });
        drop(gate);
        assert_eq!(download(target), [1]);
    });
    ran.success();
}

#[test]
fn memory_runs_out_at_cpu_memory_and_comes_back() {
    let ran = cpu().set("cpu_memory", "8MiB").run(|| {
        let _gpu = Gpu::new();
        assert_eq!(get!(|out| cuDeviceTotalMem_v2(out, 0)), 8 << 20);
        let free = free_memory();
        let all = get!(|out| cuMemAlloc_v2(out, free));
        fails!(CUDA_ERROR_OUT_OF_MEMORY, cuMemAlloc_v2(&mut 0, 1));
        fails!(
            CUDA_ERROR_OUT_OF_MEMORY,
            cuMemAllocAsync(&mut 0, 1, DEFAULT)
        );
        fails!(CUDA_ERROR_OUT_OF_MEMORY, cuMemAlloc_v2(&mut 0, usize::MAX));
        fails!(
            CUDA_ERROR_OUT_OF_MEMORY,
            cuMemAllocHost_v2(&mut null_mut(), usize::MAX)
        );
        ok!(cuMemFree_v2(all));
        drop((Gpu::new(), upload(&[0; 1000])));
        assert_eq!(free_memory(), free);
    });
    ran.success();
}

#[test]
fn another_devices_memory_takes_peer_access() {
    let ran = cpu().set("cpu_devices", "2").run(|| {
        let (owner, buffer) = (Gpu::on(0), upload(&[0]));
        assert_eq!(get!(|out| cuDeviceGetCount(out)), 2);
        assert_eq!(get!(|out| cuDeviceCanAccessPeer(out, 1, 0)), 1);
        let peer = Gpu::on(1);
        assert_eq!(get!(|out| cuCtxGetDevice(out)), 1);
        fails!(
            CUDA_ERROR_PEER_ACCESS_NOT_ENABLED,
            cuCtxDisablePeerAccess(owner.context)
        );
        ok!(cuCtxEnablePeerAccess(owner.context, 0));
        fails!(
            CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED,
            cuCtxEnablePeerAccess(owner.context, 0)
        );
        assert_eq!(store(&peer, buffer, 0), CUresult::CUDA_SUCCESS);
        ok!(cuCtxDisablePeerAccess(owner.context));
        assert_eq!(
            store(&peer, buffer, 0),
            CUresult::CUDA_ERROR_ILLEGAL_ADDRESS
        );
        drop(peer);
        assert_eq!(download(buffer), [1]);
    });
    ran.success();
}

#[test]
fn a_graph_that_outlives_its_buffer_faults() {
    let ran = cpu().run(|| {
        let (_gpu, buffer, stream) = (
            Gpu::new(),
            upload(&[0]),
            super::capture::begin(non_blocking()),
        );
        ok!(cuMemsetD32Async(buffer, 1, 1, stream));
        let graph = super::graphs::instantiate(super::capture::end(stream));
        ok!(cuMemFree_v2(buffer));
        ok!(cuGraphLaunch(graph, stream));
        fails!(CUDA_ERROR_ILLEGAL_ADDRESS, cuStreamSynchronize(stream));
    });
    ran.success()
        .assert_logged(&["a fill touched memory that had been freed"]);
}

#[test]
fn what_cannot_run_is_explained_once() {
    let ran = cpu().run(|| {
        let _gpu = Gpu::new();
        let cubin = include_bytes!("../../../crates/sys/tests/data/sm_80.cubin").to_vec();
        let fatbin = include_bytes!("../../../crates/sys/tests/data/machine-code.fatbin").to_vec();
        for image in [cubin, fatbin] {
            fails!(
                CUDA_ERROR_NOT_SUPPORTED,
                cuDestroyExternalMemory(null_mut())
            );
            fails!(
                CUDA_ERROR_NOT_SUPPORTED,
                cuGetExportTable(&mut null(), &CUuuid { bytes: [1; 16] })
            );
            fails!(
                CUDA_ERROR_NO_BINARY_FOR_GPU,
                cuModuleLoadData(&mut null_mut(), image.as_ptr().cast())
            );
        }
    });
    let stderr = ran.success().stderr;
    for message in [
        "does not implement cuDestroyExternalMemory",
        "uses the CUDA runtime",
        "runs only PTX",
    ] {
        assert_eq!(
            stderr.matches(message).count(),
            1,
            "`{message}` in:\n{stderr}"
        );
    }
}

#[test]
fn ptx_for_a_newer_device_loads_unless_there_is_no_such_device() {
    let ran = cpu().run(|| {
        let _gpu = Gpu::new();
        let for_target =
            |target| load_with_log(&HEADER.replace("7.0", "8.0").replace("sm_70", target));
        assert_eq!(for_target("sm_90").0, CUresult::CUDA_SUCCESS);
        let (status, log) = for_target("sm_999");
        assert_eq!(status, CUresult::CUDA_ERROR_INVALID_PTX);
        assert!(log.contains("sm_999"), "{log}");
    });
    ran.success();
}

#[test]
#[ignore = "needs NVRTC"]
fn needs_nvrtc_and_is_not_mistaken_for_the_cuda_runtime() {
    let command = crate::support::command_path();
    let ran = cpu()
        .under([command.as_os_str(), "run".as_ref(), "--".as_ref()])
        .run(|| {
            cudarc::nvrtc::compile_ptx("__global__ void nothing() {}").unwrap();
        });
    assert_eq!(ran.success().stderr, "");
}

#[test]
fn each_architecture_has_its_own_limits() {
    use CUdevice_attribute::*;
    // From the programming guide's table: threads and blocks of a multiprocessor, and KiB of shared
    // memory for it and for a block.
    let table = [
        (75, [1024, 16, 64, 64]),
        (80, [2048, 32, 164, 163]),
        (86, [1536, 16, 100, 99]),
        (89, [1536, 24, 100, 99]),
    ];
    let each = || {
        let gpu = Gpu::new();
        let [major, minor, threads, blocks, shared, most] = [
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
            CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR,
            CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR,
            CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
        ]
        .map(attribute);
        let (kernel, limit) = (
            gpu.kernel("append"),
            CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
        );
        ok!(cuFuncSetAttribute(kernel, limit, most as i32));
        fails!(
            CUDA_ERROR_INVALID_VALUE,
            cuFuncSetAttribute(kernel, limit, most as i32 + 1)
        );
        let resident = |threads| {
            get!(|out| cuOccupancyMaxActiveBlocksPerMultiprocessor(out, kernel, threads, 0)) as u32
        };
        assert_eq!([resident(32), resident(512)], [blocks, threads / 512]);
        eprintln!(
            "{:?}",
            (
                10 * major + minor,
                [threads, blocks, shared >> 10, most >> 10]
            )
        );
    };
    for row in table {
        let ran = cpu().set("cpu_arch", format!("sm_{}", row.0)).run(each);
        ran.success().assert_logged(&[&format!("{row:?}")]);
    }
}

#[test]
fn a_fault_ends_a_wait_for_the_value_that_was_to_follow_it() {
    let ran = cpu().run(|| {
        let (gpu, flag, [waiter, writer]) =
            (Gpu::new(), upload(&[0]), [(); 2].map(|()| non_blocking()));
        let (started, has_started) = std::sync::mpsc::channel();
        host_function(waiter, move || _ = started.send(()));
        ok!(cuStreamWaitValue32_v2(waiter, flag, 1, 0));
        has_started.recv().unwrap();
        ok!(launch(gpu.kernel("store_at"), writer, args![0_u64, 0_i64]));
        ok!(cuStreamWriteValue32_v2(writer, flag, 1, 0));
        fails!(CUDA_ERROR_ILLEGAL_ADDRESS, cuCtxSynchronize());
    });
    ran.success();
}

#[test]
fn a_batch_checks_its_attributes_and_reads_an_ephemeral_source_during_the_call() {
    use CUmemcpySrcAccessOrder::*;
    use std::sync::atomic::Ordering::SeqCst;
    let ran = cpu().run(|| {
        let (_gpu, stream, target) = (Gpu::new(), non_blocking(), upload(&[0, 0]));
        let source = get!(|out| cuMemAllocHost_v2(out, 4)) as CUdeviceptr;
        let batch = |orders: [_; 2], mut firsts: [usize; 2]| {
            let mut attributes = orders.map(|it| with!(CUmemcpyAttributes { srcAccessOrder: it }));
            call!(cuMemcpyBatchAsync_v2(
                [target, target + 4].as_mut_ptr(),
                [source; 2].as_mut_ptr(),
                [4; 2].as_mut_ptr(),
                2,
                attributes.as_mut_ptr(),
                firsts.as_mut_ptr(),
                2,
                stream
            ))
        };
        let orders = [
            CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL,
            CU_MEMCPY_SRC_ACCESS_ORDER_STREAM,
        ];
        for firsts in [[1, 2], [0, 0], [0, 2]] {
            fails!(CUDA_ERROR_INVALID_VALUE, batch(orders, firsts));
        }
        fails!(
            CUDA_ERROR_INVALID_VALUE,
            batch([CU_MEMCPY_SRC_ACCESS_ORDER_INVALID; 2], [0, 1])
        );
        let gate = gate(stream);
        host_word(source).store(1, SeqCst);
        ok!(batch(orders, [0, 1]));
        host_word(source).store(2, SeqCst);
        drop(gate);
        assert_eq!(download(target), [1, 2]);
    });
    ran.success();
}
