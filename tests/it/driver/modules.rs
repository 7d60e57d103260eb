//! Modules, their variables, fatbins, linking and libraries.

use std::sync::atomic::Ordering::SeqCst;

use super::harness::*;

pub const HEADER: &str = ".version 7.0\n.target sm_70\n.address_size 64\n";

const CALLER: &str = "
.extern .func (.param .b32 result) answer();
.visible .entry ask(.param .u64 out) {
    .reg .b32 %value; .reg .b64 %out; .param .b32 result;
    call (result), answer, ();
    ld.param.b32 %value, [result];
    ld.param.u64 %out, [out];
    st.u32 [%out], %value;
    ret;
}";
const CALLEE: &str = "
.visible .func (.param .b32 result) answer() {
    st.param.b32 [result], 42;
    ret;
}";

fn variable(module: CUmodule, name: &CStr) -> CUdeviceptr {
    get!(|out| cuModuleGetGlobal_v2(out, null_mut(), module, name.as_ptr()))
}

/// What a kernel that takes one pointer stores there.
fn result_of(kernel: CUfunction) -> u32 {
    let out = upload(&[0]);
    ok!(launch(kernel, DEFAULT, args![out]));
    download::<1>(out)[0]
}

/// The status and the error log of an attempt to load `ptx`.
pub fn load_with_log(ptx: &str) -> (CUresult, String) {
    use CUjit_option::*;
    let mut log = [0; 512];
    let mut options = [CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = [log.as_mut_ptr().cast(), log.len() as *mut c_void];
    let ptx = c_string(ptx);
    let status = call!(cuModuleLoadDataEx(
        &mut null_mut(),
        ptx.as_ptr().cast(),
        2,
        options.as_mut_ptr(),
        values.as_mut_ptr()
    ));
    (status, text(log.as_ptr()))
}

#[test]
fn each_load_has_its_own_initialized_variables() {
    let gpu = Gpu::new();
    let other = load(KERNELS);
    let mut size = 0;
    let factors = get!(|out| cuModuleGetGlobal_v2(out, &mut size, gpu.module, c"factors".as_ptr()));
    assert_eq!((download(factors), size), ([2, 3, 5, 7], 16));
    ok!(cuMemsetD32_v2(factors + 8, 6, 1));
    ok!(launch(gpu.kernel("use_variables"), DEFAULT, args![]));
    assert_eq!(download(variable(gpu.module, c"counter")), [42]);
    assert_eq!(download(variable(other, c"counter")), [7]);
    assert_eq!(
        host_word(variable(gpu.module, c"shared_with_host")).load(SeqCst),
        12
    );
}

#[test]
fn a_missing_name_or_file_is_not_found() {
    let gpu = Gpu::new();
    fails!(
        CUDA_ERROR_NOT_FOUND,
        cuModuleGetFunction(&mut null_mut(), gpu.module, c"counter".as_ptr())
    );
    fails!(
        CUDA_ERROR_NOT_FOUND,
        cuModuleGetGlobal_v2(&mut 0, &mut 0, gpu.module, c"append".as_ptr())
    );
    fails!(
        CUDA_ERROR_FILE_NOT_FOUND,
        cuModuleLoad(&mut null_mut(), c"no/such/file.ptx".as_ptr())
    );
}

#[test]
fn bad_ptx_is_refused_with_its_line_in_the_log() {
    let _gpu = Gpu::new();
    let (status, log) = load_with_log(&format!("{HEADER}.entry broken() {{\n    ret ret;\n}}"));
    assert_eq!(status, CUresult::CUDA_ERROR_INVALID_PTX);
    assert!(log.contains("line 5"), "{log}");
    let future = load_with_log(".version 99.0\n.target sm_70\n.address_size 64\n");
    assert_eq!(future.0, CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
    let body = ".shared .b8 tile[49156]; st.volatile.shared.u8 [tile], 0; ret;";
    assert_eq!(
        load_with_log(&format!("{HEADER}.entry large() {{ {body} }}")).0,
        CUresult::CUDA_ERROR_INVALID_PTX
    );
}

#[test]
fn a_fatbin_gives_the_newest_ptx_that_the_device_can_run() {
    use CUdevice_attribute::*;
    let _gpu = Gpu::new();
    let device = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
        + attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    let expected = [90, 80, 75]
        .into_iter()
        .find(|&entry| entry <= device)
        .unwrap();
    let fatbins: [&[u8]; 3] = [
        include_bytes!("../../../crates/sys/tests/data/plain.fatbin"),
        include_bytes!("../../../crates/sys/tests/data/lz4.fatbin"),
        include_bytes!("../../../crates/sys/tests/data/zstd.fatbin"),
    ];
    for fatbin in fatbins.map(<[u8]>::to_vec) {
        let module = get!(|out| cuModuleLoadFatBinary(out, fatbin.as_ptr().cast()));
        assert_eq!(result_of(function(module, "architecture")), expected);
    }
}

#[test]
fn linked_ptx_calls_across_its_inputs() {
    let _gpu = Gpu::new();
    let linker = get!(|out| cuLinkCreate_v2(0, null_mut(), null_mut(), out));
    for unit in [CALLER, CALLEE] {
        let mut ptx = format!("{HEADER}{unit}\0").into_bytes();
        let (kind, data) = (CUjitInputType::CU_JIT_INPUT_PTX, ptx.as_mut_ptr().cast());
        ok!(cuLinkAddData_v2(
            linker,
            kind,
            data,
            ptx.len(),
            null(),
            0,
            null_mut(),
            null_mut()
        ));
    }
    let image = get!(|out| cuLinkComplete(linker, out, &mut 0));
    let module = get!(|out| cuModuleLoadData(out, image));
    ok!(cuLinkDestroy(linker));
    assert_eq!(result_of(function(module, "ask")), 42);
}

#[test]
fn a_librarys_kernel_runs_in_any_context_on_that_contexts_variables() {
    let first = Gpu::new();
    let ptx = c_string(KERNELS);
    let library = get!(|out| cuLibraryLoadData(
        out,
        ptx.as_ptr().cast(),
        null_mut(),
        null_mut(),
        0,
        null_mut(),
        null_mut(),
        0
    ));
    let kernel = get!(|out| cuLibraryGetKernel(out, library, c"use_variables".as_ptr()));
    assert_eq!(
        text(get!(|out| cuKernelGetName(out, kernel))),
        "use_variables"
    );
    let counter = || {
        download::<1>(get!(|out| cuLibraryGetGlobal(
            out,
            null_mut(),
            library,
            c"counter".as_ptr()
        )))
    };

    ok!(launch(kernel.cast(), DEFAULT, args![]));
    ok!(launch(
        get!(|out| cuKernelGetFunction(out, kernel)),
        DEFAULT,
        args![]
    ));
    assert_eq!(counter(), [7 * 5 * 5]);
    let second = Gpu::new();
    ok!(launch(kernel.cast(), DEFAULT, args![]));
    assert_eq!(counter(), [7 * 5]);
    let managed =
        get!(|out| cuLibraryGetManaged(out, null_mut(), library, c"shared_with_host".as_ptr()));
    assert_eq!(host_word(managed).load(SeqCst), 11 + 3);
    ok!(cuLibraryUnload(library));
    drop((second, first));
}

#[test]
fn a_function_knows_its_name_and_parameters() {
    let gpu = Gpu::new();
    let mixed = gpu.kernel("mixed");
    assert_eq!(text(get!(|out| cuFuncGetName(out, mixed))), "mixed");
    assert_eq!(get!(|out| cuFuncGetModule(out, mixed)), gpu.module);
    let places = [0, 1, 2, 3].map(|index| {
        let mut size = 0;
        (
            get!(|out| cuFuncGetParamInfo(mixed, index, out, &mut size)),
            size,
        )
    });
    assert_eq!(places, [(0, 1), (8, 8), (16, 2), (24, 8)]);
    fails!(
        CUDA_ERROR_INVALID_VALUE,
        cuFuncGetParamInfo(mixed, 4, &mut 0, &mut 0)
    );
}
