//! The ways to launch, their limits, and occupancy.

use CUdevice_attribute::*;
use CUfunction_attribute::*;

use super::harness::*;

fn shaped(
    kernel: CUfunction,
    [gx, gy, gz]: [u32; 3],
    [bx, by, bz]: [u32; 3],
    shared: u32,
    args: &mut [*mut c_void],
) -> CUresult {
    call!(cuLaunchKernel(
        kernel,
        gx,
        gy,
        gz,
        bx,
        by,
        bz,
        shared,
        DEFAULT,
        args.as_mut_ptr(),
        null_mut()
    ))
}

fn active_blocks(kernel: CUfunction, threads: i32, shared: usize) -> u32 {
    let blocks: i32 =
        get!(|out| cuOccupancyMaxActiveBlocksPerMultiprocessor(out, kernel, threads, shared));
    blocks as u32
}

#[test]
fn arguments_come_as_pointers_or_packed_through_extra() {
    #[repr(C)]
    struct Packed(u8, CUdeviceptr, i16, f64);
    let gpu = Gpu::new();
    let (mixed, out) = (gpu.kernel("mixed"), upload(&[0, 0]));
    let sum = || {
        f64::from_bits(
            download::<2>(out)
                .iter()
                .rfold(0, |high, &low| high << 32 | u64::from(low)),
        )
    };
    ok!(launch(mixed, DEFAULT, args![200_u8, out, -3_i16, 0.5_f64]));
    assert_eq!(sum(), 197.5);

    let (packed, size) = (Packed(1, out, 2, 0.25), size_of::<Packed>());
    let mut extra = [
        1,
        &raw const packed as usize,
        2,
        &raw const size as usize,
        0,
    ];
    let extra = extra.as_mut_ptr().cast();
    ok!(cuLaunchKernel(
        mixed,
        1,
        1,
        1,
        1,
        1,
        1,
        0,
        DEFAULT,
        null_mut(),
        extra
    ));
    assert_eq!(sum(), 3.25);
    let both = &mut [null_mut(); 4];
    fails!(
        CUDA_ERROR_INVALID_VALUE,
        cuLaunchKernel(
            mixed,
            1,
            1,
            1,
            1,
            1,
            1,
            0,
            DEFAULT,
            both.as_mut_ptr(),
            extra
        )
    );
    fails!(
        CUDA_ERROR_INVALID_VALUE,
        cuLaunchKernel(mixed, 1, 1, 1, 1, 1, 1, 0, DEFAULT, null_mut(), null_mut())
    );
}

#[test]
fn a_shape_beyond_the_limits_is_refused_and_spoils_nothing() {
    let gpu = Gpu::new();
    let (kernel, count, one) = (gpu.kernel("count_threads"), upload(&[0]), [1, 1, 1]);
    for (grid, block) in [
        ([0, 1, 1], one),
        (one, [1, 0, 1]),
        ([1, 65536, 1], one),
        ([1 << 31, 1, 1], one),
        (one, [1025, 1, 1]),
        (one, [1, 1, 65]),
        (one, [32, 32, 2]),
    ] {
        assert_eq!(
            shaped(kernel, grid, block, 0, args![count]),
            CUresult::CUDA_ERROR_INVALID_VALUE,
            "{grid:?} {block:?}"
        );
    }
    assert_eq!(
        shaped(kernel, [2, 3, 4], [4, 4, 64], 0, args![count]),
        CUresult::CUDA_SUCCESS
    );
    assert_eq!(download(count), [24 * 1024]);

    let bounded = gpu.kernel("bounded");
    assert_eq!(
        get!(|out| cuFuncGetAttribute(out, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, bounded)),
        64
    );
    assert_eq!(
        shaped(bounded, one, [64, 1, 1], 0, args![]),
        CUresult::CUDA_SUCCESS
    );
    assert_ne!(
        shaped(bounded, one, [65, 1, 1], 0, args![]),
        CUresult::CUDA_SUCCESS
    );
}

#[test]
fn more_than_48_kib_of_shared_memory_needs_an_opt_in() {
    let gpu = Gpu::new();
    let (kernel, out) = (gpu.kernel("last_shared_word"), upload(&[0]));
    let most = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    let run = |bytes: u32| shaped(kernel, [1; 3], [2, 1, 1], bytes, args![out, bytes / 4]);
    assert_eq!(run(49156), CUresult::CUDA_ERROR_INVALID_VALUE);
    let limit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    fails!(
        CUDA_ERROR_INVALID_VALUE,
        cuFuncSetAttribute(kernel, limit, most as i32 + 1)
    );
    ok!(cuFuncSetAttribute(kernel, limit, most as i32));
    assert_eq!(run(most), CUresult::CUDA_SUCCESS);
    assert_eq!(download(out), [42]);
}

#[test]
fn a_kernel_runs_only_in_its_own_context() {
    let first = Gpu::new();
    let (kernel, _second) = (first.kernel("bounded"), Gpu::new());
    assert_ne!(
        call!(launch(kernel, DEFAULT, args![])),
        CUresult::CUDA_SUCCESS
    );
}

#[test]
fn occupancy_is_bounded_by_threads_and_by_shared_memory() {
    let gpu = Gpu::new();
    let threads = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
    let light = gpu.kernel("append");
    assert_eq!(active_blocks(light, 256, 0), threads / 256);
    assert_eq!(active_blocks(light, 225, 0), threads / 256);

    let heavy = gpu.kernel("static_shared");
    assert_eq!(
        get!(|out| cuFuncGetAttribute(out, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, heavy)),
        40960
    );
    let per_block = 40960 + attribute(CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK);
    assert_eq!(
        active_blocks(heavy, 32, 0),
        attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR) / per_block
    );

    let mut grid = 0;
    let block = get!(|out| cuOccupancyMaxPotentialBlockSize(&mut grid, out, light, None, 0, 0));
    assert_eq!(
        (grid * block) as u32,
        threads * attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
    );
    let available = get!(|out| cuOccupancyAvailableDynamicSMemPerBlock(out, light, 4, 64));
    assert!(available > 0 && active_blocks(light, 64, available) >= 4);
}

#[test]
fn a_cooperative_grid_synchronizes_if_it_all_fits() {
    let gpu = Gpu::new();
    let (kernel, written, read) = (
        gpu.kernel("rotate_blocks"),
        upload(&[0; 4]),
        upload(&[0; 4]),
    );
    let cooperative = |blocks| {
        call!(cuLaunchCooperativeKernel(
            kernel,
            blocks,
            1,
            1,
            64,
            1,
            1,
            0,
            DEFAULT,
            args![written, read].as_mut_ptr()
        ))
    };
    assert_eq!(cooperative(4), CUresult::CUDA_SUCCESS);
    assert_eq!(download(read), [101, 102, 103, 100]);
    let resident =
        active_blocks(kernel, 64, 0) * attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    assert_eq!(
        cooperative(resident + 1),
        CUresult::CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE
    );

    let mut attribute = with!(CUlaunchAttribute {
        id: CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_COOPERATIVE
    });
    attribute.value.cooperative = 1;
    let config = with!(CUlaunchConfig {
        gridDimX: 3,
        gridDimY: 1,
        gridDimZ: 1,
        blockDimX: 64,
        blockDimY: 1,
        blockDimZ: 1,
        attrs: &raw mut attribute,
        numAttrs: 1,
    });
    ok!(cuLaunchKernelEx(
        &config,
        kernel,
        args![written, read].as_mut_ptr(),
        null_mut()
    ));
    assert_eq!(download(read), [101, 102, 100]);
}

#[test]
fn printf_output_appears_at_the_next_synchronization() {
    let ran = crate::support::in_child(|| {
        let gpu = Gpu::new();
        ok!(launch(gpu.kernel("greet"), DEFAULT, args![7_u32]));
        println!("launched");
        ok!(cuCtxSynchronize());
        fails!(
            CUDA_ERROR_INVALID_VALUE,
            cuCtxSetLimit(CUlimit::CU_LIMIT_PRINTF_FIFO_SIZE, 1 << 22)
        );
    });
    assert_eq!(ran.stdout, "launched\ndevice 7\n");
}
