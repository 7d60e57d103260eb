//! Copies and fills.

use CUmemorytype::*;

use super::harness::*;

#[test]
fn a_unified_copy_finds_its_direction() {
    let _gpu = Gpu::new();
    let (first, second) = (upload(&[0; 3]), upload(&[0; 3]));
    let (source, mut middle, mut target) = ([1_u32, 2, 3], [0_u32; 3], [0_u32; 3]);
    ok!(cuMemcpy(first, source.as_ptr() as u64, 12));
    ok!(cuMemcpy(second + 4, first, 8));
    ok!(cuMemcpy(middle.as_mut_ptr() as u64, second, 12));
    ok!(cuMemcpy(
        target.as_mut_ptr() as u64,
        middle.as_ptr() as u64,
        12
    ));
    assert_eq!(target, [0, 1, 2]);
}

#[test]
fn a_copy_or_fill_past_the_end_is_refused_whole() {
    let _gpu = Gpu::new();
    let buffer = upload(&[7; 4]);
    let mut host = [0_u32; 5];
    fails!(
        CUDA_ERROR_INVALID_VALUE,
        cuMemcpyHtoD_v2(buffer, host.as_ptr().cast(), 20)
    );
    fails!(
        CUDA_ERROR_INVALID_VALUE,
        cuMemcpyDtoH_v2(host.as_mut_ptr().cast(), buffer + 4, 16)
    );
    fails!(CUDA_ERROR_INVALID_VALUE, cuMemcpyHtoD_v2(buffer, null(), 4));
    fails!(CUDA_ERROR_INVALID_VALUE, cuMemsetD32_v2(buffer, 0, 5));
    fails!(CUDA_ERROR_INVALID_VALUE, cuMemsetD32_v2(buffer + 2, 0, 1));
    ok!(cuMemcpyHtoD_v2(0, null(), 0));
    assert_eq!(download(buffer), [7; 4]);
}

#[test]
fn fills_write_elements_of_each_width_and_skip_the_pitch() {
    let _gpu = Gpu::new();
    let buffer = upload(&[0; 8]);
    ok!(cuMemsetD8_v2(buffer + 1, 0xAB, 2));
    ok!(cuMemsetD16Async(buffer + 6, 0x1234, 1, DEFAULT));
    ok!(cuMemsetD2D32_v2(buffer + 8, 12, 9, 2, 2));
    assert_eq!(
        download(buffer),
        [0x00AB_AB00, 0x1234_0000, 9, 9, 0, 9, 9, 0]
    );
}

#[test]
fn a_2d_copy_takes_a_rectangle() {
    let _gpu = Gpu::new();
    let mut pitch = 0;
    let buffer = get!(|out| cuMemAllocPitch_v2(out, &mut pitch, 12, 3, 4));
    ok!(cuMemsetD8_v2(buffer, 0, 3 * pitch));
    let source: [u32; 12] = std::array::from_fn(|i| i as u32);
    let copy = with!(CUDA_MEMCPY2D {
        srcMemoryType: CU_MEMORYTYPE_HOST,
        srcHost: source.as_ptr().cast(),
        srcPitch: 16,
        srcXInBytes: 4,
        srcY: 1,
        dstMemoryType: CU_MEMORYTYPE_DEVICE,
        dstDevice: buffer,
        dstPitch: pitch,
        dstXInBytes: 4,
        WidthInBytes: 8,
        Height: 2,
    });
    ok!(cuMemcpy2D_v2(&copy));
    let rows = [0, 1, 2].map(|row| download(buffer + row * pitch as u64));
    assert_eq!(rows, [[0, 5, 6], [0, 9, 10], [0, 0, 0]]);
    fails!(
        CUDA_ERROR_INVALID_VALUE,
        cuMemcpy2D_v2(&CUDA_MEMCPY2D {
            srcPitch: 4,
            ..copy
        })
    );
}

#[test]
fn a_3d_copy_takes_a_box() {
    let _gpu = Gpu::new();
    // A cube of side 3, in which (x, y, z) holds 9z + 3y + x.
    let cube = upload(&(0..27).collect::<Vec<_>>());
    let mut corner = [0_u32; 8];
    let copy = with!(CUDA_MEMCPY3D {
        srcMemoryType: CU_MEMORYTYPE_DEVICE,
        srcDevice: cube,
        srcPitch: 12,
        srcHeight: 3,
        srcXInBytes: 4,
        srcY: 1,
        srcZ: 1,
        dstMemoryType: CU_MEMORYTYPE_HOST,
        dstHost: corner.as_mut_ptr().cast(),
        dstPitch: 8,
        dstHeight: 2,
        WidthInBytes: 8,
        Height: 2,
        Depth: 2,
    });
    ok!(cuMemcpy3DAsync_v2(&copy, DEFAULT));
    ok!(cuStreamSynchronize(DEFAULT));
    assert_eq!(corner, [13, 14, 16, 17, 22, 23, 25, 26]);
}

#[test]
fn a_peer_copy_crosses_contexts() {
    let (first, source) = (Gpu::new(), upload(&[1, 2]));
    let (second, target) = (Gpu::new(), upload(&[0, 0]));
    ok!(cuMemcpyPeer(
        target,
        second.context,
        source,
        first.context,
        8
    ));
    assert_eq!(download(target), [1, 2]);
}

#[test]
fn a_pinned_source_is_read_in_stream_order() {
    let _gpu = Gpu::new();
    let (stream, target) = (non_blocking(), upload(&[0]));
    let pinned = get!(|out| cuMemAllocHost_v2(out, 4));
    let gate = gate(stream);
    ok!(cuMemcpyHtoDAsync_v2(target, pinned, 4, stream));
    host_word(pinned as u64).store(5, std::sync::atomic::Ordering::SeqCst);
    drop(gate);
    assert_eq!(download(target), [5]);
}
