//! Each kind of memory.

use std::sync::atomic::Ordering::SeqCst;

use CUpointer_attribute::*;

use super::harness::*;

fn pointer_attribute<T>(attribute: CUpointer_attribute, address: CUdeviceptr) -> T {
    get!(|out| cuPointerGetAttribute(<*mut T>::cast(out), attribute, address))
}

#[test]
fn an_address_leads_back_to_its_allocation() {
    let gpu = Gpu::new();
    let buffer = upload(&[0; 100]);
    assert_eq!(buffer % 256, 0);
    let mut len = 0;
    assert_eq!(
        get!(|out| cuMemGetAddressRange_v2(out, &mut len, buffer + 399)),
        buffer
    );
    assert_eq!(len, 400);
    assert_eq!(
        pointer_attribute::<CUcontext>(CU_POINTER_ATTRIBUTE_CONTEXT, buffer + 8),
        gpu.context
    );
    assert_eq!(
        pointer_attribute::<u32>(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, buffer),
        2
    );
    assert_eq!(
        pointer_attribute::<u32>(CU_POINTER_ATTRIBUTE_IS_MANAGED, buffer),
        0
    );
}

#[test]
fn pageable_memory_is_an_error_for_one_attribute_and_null_for_several() {
    let _gpu = Gpu::new();
    let mut kind = 9_u32;
    let (address, mut out) = (&raw const kind as u64, (&raw mut kind).cast::<c_void>());
    fails!(
        CUDA_ERROR_INVALID_VALUE,
        cuPointerGetAttribute(out, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address)
    );
    ok!(cuPointerGetAttributes(
        1,
        [CU_POINTER_ATTRIBUTE_MEMORY_TYPE].as_mut_ptr(),
        &mut out,
        address
    ));
    assert_eq!(kind, 0);
}

#[test]
fn bad_sizes_and_frees_are_refused_and_spoil_nothing() {
    let _gpu = Gpu::new();
    fails!(CUDA_ERROR_INVALID_VALUE, cuMemAlloc_v2(&mut 0, 0));
    fails!(CUDA_ERROR_OUT_OF_MEMORY, cuMemAlloc_v2(&mut 0, 1 << 46));
    let buffer = upload(&[1, 2]);
    fails!(CUDA_ERROR_INVALID_VALUE, cuMemFree_v2(buffer + 4));
    fails!(
        CUDA_ERROR_INVALID_VALUE,
        cuMemFreeHost(buffer as *mut c_void)
    );
    assert_eq!(download(buffer), [1, 2]);
    ok!(cuMemFree_v2(buffer));
}

#[test]
fn kernels_use_pinned_managed_and_registered_memory_in_place() {
    let gpu = Gpu::new();
    let pinned = get!(|out| cuMemHostAlloc(out, 4, CU_MEMHOSTALLOC_DEVICEMAP));
    let managed =
        get!(|out| cuMemAllocManaged(out, 4, CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL as u32));
    let mut own = vec![0_u32; 4096];
    let registered = own.as_mut_ptr().cast();
    ok!(cuMemHostRegister_v2(
        registered,
        16384,
        CU_MEMHOSTREGISTER_DEVICEMAP
    ));
    fails!(
        CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED,
        cuMemHostRegister_v2(registered, 16384, 0)
    );

    let mapped = |host| {
        (
            host as u64,
            get!(|out| cuMemHostGetDevicePointer_v2(out, host, 0)),
        )
    };
    for (host, device) in [mapped(pinned), mapped(registered), (managed, managed)] {
        host_word(host).store(4, SeqCst);
        gpu.append(DEFAULT, device, 2);
        ok!(cuCtxSynchronize());
        assert_eq!(host_word(host).load(SeqCst), 42);
    }
    assert_eq!(
        pointer_attribute::<u32>(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, pinned as u64),
        1
    );
    assert_eq!(
        pointer_attribute::<u32>(CU_POINTER_ATTRIBUTE_IS_MANAGED, managed),
        1
    );
    ok!(cuMemHostUnregister(registered));
    fails!(
        CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED,
        cuMemHostUnregister(registered)
    );
    ok!(cuMemFreeHost(pinned));
    ok!(cuMemFree_v2(managed));
}

#[test]
fn a_pool_counts_what_is_in_use_and_its_highest() {
    use CUmemPool_attribute::*;
    let _gpu = Gpu::new();
    let properties = with!(CUmemPoolProps {
        allocType: CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
        location: on_device(0),
    });
    let pool = get!(|out| cuMemPoolCreate(out, &properties));
    let count =
        |which| -> u64 { get!(|out| cuMemPoolGetAttribute(pool, which, <*mut u64>::cast(out))) };
    let [first, second] =
        [(); 2].map(|()| get!(|out| cuMemAllocFromPoolAsync(out, 4096, pool, DEFAULT)));
    assert_eq!(
        pointer_attribute::<CUmemoryPool>(CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, first),
        pool
    );
    ok!(cuMemFreeAsync(first, DEFAULT));
    ok!(cuStreamSynchronize(DEFAULT));
    assert_eq!(count(CU_MEMPOOL_ATTR_USED_MEM_CURRENT), 4096);
    assert_eq!(count(CU_MEMPOOL_ATTR_USED_MEM_HIGH), 8192);

    // A destroyed pool's allocations live on.
    ok!(cuMemPoolDestroy(pool));
    ok!(cuMemsetD32_v2(second, 5, 1));
    assert_eq!(download(second), [5]);
    ok!(cuMemFree_v2(second));
    fails!(
        CUDA_ERROR_INVALID_VALUE,
        cuMemPoolDestroy(get!(|out| cuDeviceGetDefaultMemPool(out, 0)))
    );
}

#[test]
fn an_asynchronous_free_waits_its_turn() {
    let gpu = Gpu::new();
    let (stream, result) = (non_blocking(), upload(&[0]));
    gpu.append(stream, result, 0);
    let gate = gate(stream);
    let scratch = get!(|out| cuMemAllocAsync(out, 4, stream));
    ok!(cuMemsetD32Async(scratch, 4, 1, stream));
    gpu.append(stream, scratch, 2);
    ok!(cuMemcpyDtoDAsync_v2(result, scratch, 4, stream));
    ok!(cuMemFreeAsync(scratch, stream));
    drop(gate);
    assert_eq!(download(result), [42]);
}

/// The least physical memory that can be made, and its size.
fn granule() -> (CUmemGenericAllocationHandle, usize) {
    let properties = with!(CUmemAllocationProp {
        type_: CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
        location: on_device(0),
    });
    let minimum = CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
    let size = get!(|out| cuMemGetAllocationGranularity(out, &properties, minimum));
    (get!(|out| cuMemCreate(out, size, &properties, 0)), size)
}

fn allow_access(start: CUdeviceptr, size: usize) {
    let access = CUmemAccessDesc {
        location: on_device(0),
        flags: CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
    };
    ok!(cuMemSetAccess(start, size, &access, 1));
}

/// Each is in a reservation of its own, whose size is no round number.
pub fn mappings_of_one_granule<const N: usize>() -> [CUdeviceptr; N] {
    let (physical, size) = granule();
    [(); N].map(|()| {
        let start = get!(|out| cuMemAddressReserve(out, size + (64 << 10), size, 0, 0));
        ok!(cuMemMap(start, size, 0, physical, 0));
        allow_access(start, size);
        start
    })
}

#[test]
fn atomics_through_two_mappings_of_one_page_lose_nothing() {
    const PTX: &str = ".version 8.0\n.target sm_70\n.address_size 64
        .entry count(.param .u64 even, .param .u64 odd) { .reg .u64 p; .reg .u32 b; .reg .pred q;
            mov.u32 b, %ctaid.x; and.b32 b, b, 1; setp.eq.u32 q, b, 1;
            ld.param.u64 p, [even]; @q ld.param.u64 p, [odd];
            mov.u32 b, %tid.x; mad.wide.u32 p, b, 4, p; red.global.add.u32 [p], 1; }";
    const BLOCKS: u32 = 10_000;
    let (_gpu, [even, odd]) = (Gpu::new(), mappings_of_one_granule());
    ok!(cuMemsetD32_v2(even, 0, 256));
    let (count, arguments) = (function(load(PTX), "count"), args![even, odd]);
    let (arguments, extra) = (arguments.as_mut_ptr(), null_mut());
    ok!(cuLaunchKernel(
        count, BLOCKS, 1, 1, 256, 1, 1, 0, DEFAULT, arguments, extra
    ));
    assert_eq!(download(odd), [BLOCKS; 256]);
}

#[test]
fn physical_memory_mapped_twice_is_contiguous_and_shared() {
    let (gpu, (physical, size)) = (Gpu::new(), granule());
    let first = get!(|out| cuMemAddressReserve(out, 2 * size, 0, 0, 0));
    let second = first + size as u64;
    ok!(cuMemMap(first, size, 0, physical, 0));
    ok!(cuMemMap(second, size, 0, physical, 0));
    ok!(cuMemRelease(physical));
    allow_access(first, 2 * size);

    ok!(cuMemcpyHtoD_v2(second - 4, [9_u32, 4].as_ptr().cast(), 8));
    gpu.append(DEFAULT, first, 2);
    assert_eq!(download(second - 4), [9, 42]);
    fails!(CUDA_ERROR_INVALID_VALUE, cuMemAddressFree(first, 2 * size));
    ok!(cuMemUnmap(first, size));
    ok!(cuMemUnmap(second, size));
    ok!(cuMemAddressFree(first, 2 * size));
}

#[test]
fn a_reservation_needs_only_whole_pages() {
    let _gpu = Gpu::new();
    let start = get!(|out| cuMemAddressReserve(out, 64 << 10, 0, 0, 0));
    ok!(cuMemAddressFree(start, 64 << 10));
    fails!(
        CUDA_ERROR_INVALID_VALUE,
        cuMemAddressReserve(&mut 0, 1000, 0, 0, 0)
    );
}

#[test]
fn plain_memory_is_not_for_hardware_decompression() {
    let (_gpu, buffer, mut is_capable) = (Gpu::new(), upload(&[0]), 1_u32);
    let attribute = CUpointer_attribute::CU_POINTER_ATTRIBUTE_IS_HW_DECOMPRESS_CAPABLE;
    ok!(cuPointerGetAttribute(
        (&raw mut is_capable).cast(),
        attribute,
        buffer
    ));
    // A GPU that has such an engine may use any of its memory.
    const ALGORITHMS: CUdevice_attribute =
        CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MEM_DECOMPRESS_ALGORITHM_MASK;
    assert!(is_capable == 0 || super::harness::attribute(ALGORITHMS) != 0);
}
