//! Textures and surfaces, against values worked out from the programming guide's formulas.

use CUaddress_mode::*;
use CUarray_format::*;

use crate::driver::harness::*;

const UNIT: u32 = CU_TRSF_NORMALIZED_COORDINATES;
const LAYERED: u32 = CUDA_ARRAY3D_LAYERED;
const SURFACE: u32 = CUDA_ARRAY3D_SURFACE_LDST;

/// The four words that `statements` leave in `r0` to `r3`, with the object in `h`.
fn run(object: u64, statements: &str) -> [u32; 4] {
    let out = upload(&[0; 4]);
    ok!(launch(
        function(load(&kernel(statements)), "k"),
        DEFAULT,
        args![object, out]
    ));
    download(out)
}

fn kernel(statements: &str) -> String {
    let statements = statements.replace('@', "{r0, r1, r2, r3}");
    format!(
        ".version 8.0\n.target sm_75\n.address_size 64
        .entry k(.param .u64 object, .param .u64 out) {{ .reg .b32 r<4>, c<4>; .reg .b16 s<4>; .reg .b64 h, p;
            ld.param.u64 h, [object]; ld.param.u64 p, [out];
            mov.b32 r0, 0; mov.b32 r1, 0; mov.b32 r2, 0; mov.b32 r3, 0;
            {statements}
            st.v4.b32 [p], {{r0, r1, r2, r3}}; }}"
    )
}

/// Runs an instruction with `c0` to `c3` holding these numbers.
fn at(object: u64, place: &[f32], instruction: &str) -> [f32; 4] {
    let set = |index: usize| {
        format!(
            "mov.b32 c{index}, {};",
            place.get(index).map_or(0, |it| it.to_bits())
        )
    };
    run(object, &((0..4).map(set).collect::<String>() + instruction)).map(f32::from_bits)
}

/// The first channel at a place, in a texture with as many axes.
fn sample(texture: u64, place: &[f32]) -> f32 {
    let vector = ["{c0}", "{c0, c1}", "{c0, c1, c2, c3}"][place.len() - 1];
    at(
        texture,
        place,
        &format!("tex.{}d.v4.f32.f32 @, [h, {vector}];", place.len()),
    )[0]
}

fn descriptor(
    format: CUarray_format,
    channels: u32,
    [width, height, depth]: [usize; 3],
    flags: u32,
) -> CUDA_ARRAY3D_DESCRIPTOR {
    CUDA_ARRAY3D_DESCRIPTOR {
        Width: width,
        Height: height,
        Depth: depth,
        Format: format,
        NumChannels: channels,
        Flags: flags,
    }
}

/// Copies the whole of an array from `data`, or to it.
fn copy<T>(array: CUarray, data: &mut [T], to_array: bool) {
    let shape: CUDA_ARRAY3D_DESCRIPTOR = get!(|out| cuArray3DGetDescriptor_v2(out, array));
    let (height, depth) = (shape.Height.max(1), shape.Depth.max(1));
    let row = size_of_val(data) / height / depth;
    let kind = |is_array| {
        if is_array {
            CUmemorytype::CU_MEMORYTYPE_ARRAY
        } else {
            CUmemorytype::CU_MEMORYTYPE_HOST
        }
    };
    ok!(cuMemcpy3D_v2(&with!(CUDA_MEMCPY3D {
        srcMemoryType: kind(!to_array),
        srcHost: data.as_ptr().cast(),
        srcArray: array,
        srcPitch: row,
        srcHeight: height,
        dstMemoryType: kind(to_array),
        dstHost: data.as_mut_ptr().cast(),
        dstArray: array,
        dstPitch: row,
        dstHeight: height,
        WidthInBytes: row,
        Height: height,
        Depth: depth,
    })));
}

fn array<T: Clone>(descriptor: CUDA_ARRAY3D_DESCRIPTOR, data: &[T]) -> CUDA_RESOURCE_DESC {
    let (array, mut resource) = (
        get!(|out| cuArray3DCreate_v2(out, &descriptor)),
        with!(CUDA_RESOURCE_DESC {}),
    );
    copy(array, &mut data.to_vec(), true);
    resource.res.array.hArray = array;
    resource
}

/// An array of floats, which counts up from 1.
fn counting(extent: [usize; 3], flags: u32) -> CUDA_RESOURCE_DESC {
    let count = extent.iter().map(|&size| size.max(1)).product();
    let data: Vec<f32> = (1..=count).map(|number| number as f32).collect();
    array(descriptor(CU_AD_FORMAT_FLOAT, 1, extent, flags), &data)
}

fn sampling(mode: CUaddress_mode, is_linear: bool, flags: u32) -> CUDA_TEXTURE_DESC {
    let filter = if is_linear {
        CUfilter_mode::CU_TR_FILTER_MODE_LINEAR
    } else {
        CUfilter_mode::CU_TR_FILTER_MODE_POINT
    };
    with!(CUDA_TEXTURE_DESC {
        addressMode: [mode; 3],
        filterMode: filter,
        mipmapFilterMode: filter,
        flags: flags,
        maxMipmapLevelClamp: 9.0,
        borderColor: [-7.0, 0.0, 0.0, 0.0],
    })
}

fn texture(resource: CUDA_RESOURCE_DESC, mode: CUaddress_mode, is_linear: bool, flags: u32) -> u64 {
    get!(|out| cuTexObjectCreate(out, &resource, &sampling(mode, is_linear, flags), null()))
}

fn clamped(resource: CUDA_RESOURCE_DESC, is_linear: bool, flags: u32) -> u64 {
    texture(resource, CU_TR_ADDRESS_MODE_CLAMP, is_linear, flags)
}

#[test]
fn each_address_mode_decides_what_lies_beyond_the_ends() {
    let (_gpu, row) = (Gpu::new(), counting([4, 0, 0], 0));
    // At the middles of texels -2, -1, 1, 4 and 5, and at the two ends.
    for (mode, points, ends) in [
        (CU_TR_ADDRESS_MODE_WRAP, [3., 4., 2., 1., 2.], [2.5, 2.5]),
        (CU_TR_ADDRESS_MODE_CLAMP, [1., 1., 2., 4., 4.], [1., 4.]),
        (CU_TR_ADDRESS_MODE_MIRROR, [2., 1., 2., 4., 3.], [1., 4.]),
        (
            CU_TR_ADDRESS_MODE_BORDER,
            [-7., -7., 2., -7., -7.],
            [-3., -1.5],
        ),
    ] {
        let [point, linear] = [false, true].map(|is_linear| texture(row, mode, is_linear, UNIT));
        assert_eq!(
            [-1.5, -0.5, 1.5, 4.5, 5.5].map(|x| sample(point, &[x / 4.0])),
            points,
            "{mode:?}"
        );
        assert_eq!([0.0, 1.0].map(|x| sample(linear, &[x])), ends, "{mode:?}");
    }
    let in_texels = texture(row, CU_TR_ADDRESS_MODE_WRAP, false, 0);
    assert_eq!(
        [-1.0, 0.99, 1.0, 9.0].map(|x| sample(in_texels, &[x])),
        [1., 1., 2., 4.]
    );
}

#[test]
fn linear_filtering_mixes_neighbours_by_weights_of_eight_bits() {
    let _gpu = Gpu::new();
    let [row, plane, volume] =
        [[4, 0, 0], [4, 3, 0], [4, 3, 2]].map(|it| clamped(counting(it, 0), true, 0));
    assert_eq!(sample(row, &[1.75]), 2.25);
    assert_eq!(sample(row, &[0.5 + 77.1 / 256.0]), 1.0 + 77.0 / 256.0);
    assert_eq!(sample(plane, &[1.75, 1.0]), 2.25 + 4.0 * 0.5);
    assert_eq!(sample(plane, &[1.5, 2.25]), 2.0 + 4.0 * 1.75);
    assert_eq!(sample(volume, &[1.75, 1.0, 1.25]), 4.25 + 12.0 * 0.75);
    assert_eq!(
        at(
            plane,
            &[1.5, 0.5],
            "tex.2d.v4.f32.f32 @, [h, {c0, c1}], {-1, 2};"
        )[0],
        9.0
    );

    let gathered = clamped(counting([4, 3, 0], CUDA_ARRAY3D_TEXTURE_GATHER), false, 0);
    assert_eq!(
        at(
            gathered,
            &[1.7, 1.2],
            "tld4.r.2d.v4.f32.f32 @, [h, {c0, c1}];"
        ),
        [6., 7., 3., 2.]
    );
    let sizes = "txq.width.b32 r0, [h]; txq.height.b32 r1, [h]; txq.depth.b32 r2, [h];";
    assert_eq!(run(volume, sizes), [4, 3, 2, 0]);
}

#[test]
fn integers_are_read_as_they_are_or_as_fractions() {
    let _gpu = Gpu::new();
    let read = |format, data: &[u8], flags, ty: &str| {
        let texture = clamped(
            array(descriptor(format, 4, [1, 0, 0], 0), data),
            false,
            flags,
        );
        run(
            texture,
            &format!("mov.b32 c0, 0; tex.1d.v4.{ty}.f32 @, [h, {{c0}}];"),
        )
    };
    let (bytes, whole) = ([0, 51, 128, 255], CU_TRSF_READ_AS_INTEGER);
    let floats = |values: [f32; 4]| values.map(f32::to_bits);
    assert_eq!(
        read(CU_AD_FORMAT_UNSIGNED_INT8, &bytes, whole, "u32"),
        [0, 51, 128, 255]
    );
    assert_eq!(
        read(CU_AD_FORMAT_SIGNED_INT8, &bytes, whole, "s32"),
        [0, 51, -128, -1].map(i32::cast_unsigned)
    );
    assert_eq!(
        read(CU_AD_FORMAT_UNSIGNED_INT8, &bytes, 0, "f32"),
        floats([0., 0.2, 128. / 255., 1.])
    );
    assert_eq!(
        read(CU_AD_FORMAT_SIGNED_INT8, &bytes, 0, "f32"),
        floats([0., 51. / 127., -1., -1. / 127.])
    );
    let halves = [0x00, 0x3c, 0x00, 0xc0, 0xff, 0x7b, 0x00, 0x00];
    assert_eq!(
        read(CU_AD_FORMAT_HALF, &halves, 0, "f32"),
        floats([1., -2., 65504., 0.])
    );
    assert_eq!(
        read(CU_AD_FORMAT_UNSIGNED_INT16, &halves, whole, "u32"),
        [0x3c00, 0xc000, 0x7bff, 0]
    );
    let words = [u32::MAX, 0x7f80_0001, 2, 0x8000_0000];
    assert_eq!(
        read(
            CU_AD_FORMAT_UNSIGNED_INT32,
            words.map(u32::to_le_bytes).as_flattened(),
            whole,
            "u32"
        ),
        words
    );
    // 188 is the middle grey of sRGB, and alpha is never converted.
    let grey = read(CU_AD_FORMAT_UNSIGNED_INT8, &[188; 4], CU_TRSF_SRGB, "f32").map(f32::from_bits);
    assert!(
        (grey[0] - 0.503).abs() < 0.005 && grey[3] == 188. / 255.,
        "{grey:?}"
    );
}

#[test]
fn layers_faces_and_levels_are_chosen() {
    let _gpu = Gpu::new();
    let layers = clamped(counting([2, 2, 3], LAYERED), true, 0);
    let in_layer = |layer: u32| {
        at(
            layers,
            &[f32::from_bits(layer), 1.0, 0.5],
            "tex.a2d.v4.f32.f32 @, [h, {c0, c1, c2, c3}];",
        )[0]
    };
    assert_eq!([0, 1, 2, 7].map(in_layer), [1.5, 5.5, 9.5, 9.5]);
    let rows = clamped(counting([2, 0, 3], LAYERED), false, 0);
    assert_eq!(
        at(
            rows,
            &[f32::from_bits(2), 1.5],
            "tex.a1d.v4.f32.f32 @, [h, {c0, c1}];"
        )[0],
        6.0
    );

    // Each face has four texels, and (s, t) is as in the guide's table.
    let cube = clamped(counting([2, 2, 6], CUDA_ARRAY3D_CUBEMAP), false, UNIT);
    let towards = |direction: [f32; 3]| {
        at(
            cube,
            &direction,
            "tex.cube.v4.f32.f32 @, [h, {c0, c1, c2, c3}];",
        )[0]
    };
    let directions = [
        [2., 1., 1.],
        [-2., 1., 1.],
        [1., 2., 1.],
        [1., -2., 1.],
        [1., 1., 2.],
        [1., 1., -2.],
    ];
    assert_eq!(directions.map(towards), [1., 6., 12., 14., 18., 21.]);

    let mipmap = get!(|out| cuMipmappedArrayCreate(
        out,
        &descriptor(CU_AD_FORMAT_FLOAT, 1, [4, 4, 0], 0),
        3
    ));
    for level in 0..3 {
        let array = get!(|out| cuMipmappedArrayGetLevel(out, mipmap, level));
        copy(
            array,
            &mut vec![10.0 * level as f32; 16 >> (2 * level)],
            true,
        );
    }
    let mut resource = with!(CUDA_RESOURCE_DESC {
        resType: CUresourcetype::CU_RESOURCE_TYPE_MIPMAPPED_ARRAY
    });
    resource.res.mipmap.hMipmappedArray = mipmap;
    let mixed = clamped(
        resource,
        true,
        UNIT | CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION,
    );
    let at_level = |level| {
        at(
            mixed,
            &[0.4, 0.5, level],
            "tex.level.2d.v4.f32.f32 @, [h, {c0, c1}], c2;",
        )[0]
    };
    assert_eq!([0.0, 1.0, 1.25, 5.0].map(at_level), [0., 10., 12.5, 20.]);
    assert_eq!(
        at(
            mixed,
            &[0.5, 0.0],
            "tex.grad.2d.v4.f32.f32 @, [h, {c0, c0}], {c0, c1}, {c1, c0};"
        )[0],
        10.0
    );
    ok!(cuTexObjectDestroy(mixed));
    ok!(cuMipmappedArrayDestroy(mipmap));
}

#[test]
fn a_texture_over_plain_memory_sees_what_that_holds_now() {
    let (_gpu, memory) = (Gpu::new(), upload(&[0; 16]));
    let mut linear = with!(CUDA_RESOURCE_DESC {
        resType: CUresourcetype::CU_RESOURCE_TYPE_LINEAR
    });
    let mut pitched = with!(CUDA_RESOURCE_DESC {
        resType: CUresourcetype::CU_RESOURCE_TYPE_PITCH2D
    });
    let (l, p) = (&mut linear.res, &mut pitched.res);
    (
        l.linear.devPtr,
        l.linear.format,
        l.linear.numChannels,
        l.linear.sizeInBytes,
    ) = (memory, CU_AD_FORMAT_UNSIGNED_INT32, 2, 24);
    (p.pitch2D.devPtr, p.pitch2D.format, p.pitch2D.numChannels) =
        (memory, CU_AD_FORMAT_UNSIGNED_INT32, 1);
    (p.pitch2D.width, p.pitch2D.height, p.pitch2D.pitchInBytes) = (3, 2, 32);
    let [row, plane] = [linear, pitched].map(|it| clamped(it, false, CU_TRSF_READ_AS_INTEGER));
    let numbers: Vec<u32> = (100..116).collect();
    ok!(cuMemcpyHtoD_v2(memory, numbers.as_ptr().cast(), 64));
    let fetch = |index: i32| {
        run(
            row,
            &format!("mov.b32 c0, {index}; tex.1d.v4.u32.s32 @, [h, {{c0}}];"),
        )[1]
    };
    assert_eq!([0, 2, 3, -1].map(fetch), [101, 105, 0, 0]);
    assert_eq!(
        at(plane, &[5.0, 1.0], "tex.2d.v4.u32.f32 @, [h, {c0, c1}];")[0].to_bits(),
        110
    );

    linear.res.linear.devPtr = memory + 4;
    let sampling = sampling(CU_TR_ADDRESS_MODE_CLAMP, false, 0);
    fails!(
        CUDA_ERROR_INVALID_VALUE,
        cuTexObjectCreate(&mut 0, &linear, &sampling, null())
    );
}

#[test]
fn a_surface_is_read_and_written_by_bytes() {
    let _gpu = Gpu::new();
    let surface = |extent, flags| {
        let numbers: Vec<u32> = (1..=12).collect();
        let resource = array(
            descriptor(CU_AD_FORMAT_UNSIGNED_INT32, 1, extent, SURFACE | flags),
            &numbers,
        );
        // SAFETY: the resource is an array.
        (get!(|out| cuSurfObjectCreate(out, &resource)), unsafe {
            resource.res.array.hArray
        })
    };
    let (plane, array) = surface([4, 3, 0], 0);
    let loads = "mov.b32 r3, 5; suld.b.2d.v2.b32.trap {r0, r1}, [h, {8, 1}];
        suld.b.2d.b32.clamp {r2}, [h, {400, -1}]; suld.b.2d.b32.zero {r3}, [h, {16, 0}];";
    assert_eq!(run(plane, loads), [7, 8, 4, 0]);
    let stores = "mov.b32 c0, 50; mov.b16 s0, 1; sust.b.2d.b32.trap [h, {4, 2}], {c0}; sust.b.2d.b32.zero [h, {0, 3}], {c0};
        sust.b.2d.b8.trap [h, {1, 0}], {s0}; sured.b.add.2d.u32.trap [h, {12, 0}], c0;";
    run(plane, stores);
    let mut found = [0; 12];
    copy(array, &mut found, false);
    assert_eq!(found, [257, 2, 3, 54, 5, 6, 7, 8, 9, 50, 11, 12]);
    assert_eq!(
        run(
            surface([2, 2, 3], LAYERED).0,
            "suld.b.a2d.b32.trap {r0}, [h, {2, 4, 0, 0}];"
        )[0],
        10
    );
    assert_eq!(
        run(
            surface([2, 2, 3], 0).0,
            "suld.b.3d.b32.trap {r0}, [h, {0, 1, 1, 0}];"
        )[0],
        7
    );
}

#[test]
fn copies_stay_inside_an_array_and_go_between_any_two_kinds_of_memory() {
    let (_gpu, shape) = (
        Gpu::new(),
        descriptor(CU_AD_FORMAT_UNSIGNED_INT32, 1, [4, 0, 0], 0),
    );
    let [first, second] = [(); 2].map(|()| get!(|out| cuArray3DCreate_v2(out, &shape)));
    let (memory, mut word) = (upload(&[1, 2, 3, 4]), 0_u32);
    ok!(cuMemcpyDtoA_v2(first, 0, memory, 16));
    ok!(cuMemcpyHtoA_v2(first, 12, [9_u32].as_ptr().cast(), 4));
    ok!(cuMemcpyAtoA_v2(second, 0, first, 8, 8));
    ok!(cuMemcpyAtoD_v2(memory, second, 0, 8));
    ok!(cuMemcpyAtoH_v2((&raw mut word).cast(), first, 4, 4));
    assert_eq!((download(memory), word), ([3, 9, 3, 4], 2));
    fails!(
        CUDA_ERROR_INVALID_VALUE,
        cuMemcpyDtoA_v2(first, 4, memory, 16)
    );
    for impossible in [
        descriptor(CU_AD_FORMAT_FLOAT, 3, [4, 0, 0], 0),
        descriptor(CU_AD_FORMAT_FLOAT, 1, [4, 0, 2], 0),
    ] {
        fails!(
            CUDA_ERROR_INVALID_VALUE,
            cuArray3DCreate_v2(&mut null_mut(), &impossible)
        );
    }
    ok!(cuArrayDestroy(first));
}

#[test]
fn cpu_only_a_misused_texture_or_surface_is_named() {
    let ran = crate::support::child().set("backend", "cpu").run(|| {
        for statement in [
            "suld.b.2d.b32.trap {r0}, [h, {16, 1}];",
            "\ntex.1d.v4.f32.s32 @, [h, {0}];",
        ] {
            let (_gpu, out) = (Gpu::new(), upload(&[0; 4]));
            let surface = get!(|out| cuSurfObjectCreate(out, &counting([4, 3, 0], SURFACE)));
            ok!(launch(
                function(load(&kernel(statement)), "k"),
                DEFAULT,
                args![surface, out]
            ));
            fails!(CUDA_ERROR_ILLEGAL_ADDRESS, cuCtxSynchronize());
        }
    });
    ran.success().assert_logged(&[
        "went outside a surface, to (16,1,0) of 16 bytes × 3 × 1",
        "which is no live texture object",
    ]);
}
