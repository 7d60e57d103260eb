//! The layer over NVIDIA's own library, which answers some calls even with no GPU.
//!
//! `TEST_DRIVERS` names a directory that has one in each `VERSION/cuda-compat`.

use std::ffi::{CString, c_char, c_void};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use libloading::Library;
use ocannl_debug_sys::abi::Function;
use tempfile::TempDir;

use super::SAXPY;
use crate::support::{self, child};

/// Runs `piece` with a copy of each library in its directory, as a user who cannot create the device
/// files that the library would.
fn with_each(backend: &str, piece: impl Fn(Library) + Copy) -> Vec<String> {
    let root = std::env::var_os("TEST_DRIVERS").expect("see .ci/setup");
    let mut versions: Vec<_> = fs::read_dir(root)
        .unwrap()
        .map(|it| it.unwrap().path())
        .collect();
    versions.sort();
    assert!(!versions.is_empty());
    let run = |version: &PathBuf| {
        let child = child().set("backend", backend).set("debug_backend", "none");
        let ran = child
            .env("DRIVER", version.join("cuda-compat/libcuda.so.1"))
            .run(|| {
                let directory = TempDir::new().unwrap();
                fs::set_permissions(&directory, fs::Permissions::from_mode(0o777)).unwrap();
                let file = directory.path().join("libcuda.so.1");
                fs::copy(std::env::var("DRIVER").unwrap(), &file).unwrap();
                // SAFETY: these take no pointer, and do nothing for a user who is not root.
                unsafe {
                    libc::chown(
                        CString::new(directory.path().to_str().unwrap())
                            .unwrap()
                            .as_ptr(),
                        NOBODY,
                        NOBODY,
                    );
                    libc::setgid(NOBODY);
                    libc::setuid(NOBODY);
                    assert_ne!(libc::geteuid(), 0);
                }
                let builder = ocannl_debug::builder()
                    .prefixed_flags_only()
                    .default("no_config_file", true);
                builder
                    .default("cuda_driver_path", file.display())
                    .init()
                    .unwrap();
                // SAFETY: it is loaded already.
                piece(unsafe { Library::new(&file) }.unwrap());
            });
        ran.success().stderr
    };
    versions.iter().map(run).collect()
}

const NOBODY: u32 = 65534;

fn address(library: &Library, symbol: &str) -> Option<usize> {
    // SAFETY: it is taken as a bare address.
    unsafe { library.get::<usize>(symbol) }.ok().map(|it| *it)
}

fn ours() -> &'static Library {
    // SAFETY: it has no precondition.
    unsafe { cudarc::driver::sys::culib() }
}

#[test]
#[ignore = "needs NVIDIA's driver library"]
fn needs_driver_library_a_lookup_gives_our_entry_for_the_same_function() {
    with_each("cuda", |real| {
        let look_up = |library, name: &str, version: i32, flags: u64| {
            type LookUp = extern "C" fn(*const c_char, &mut usize, i32, u64, &mut u32) -> u32;
            // SAFETY: the function has this signature.
            let call: LookUp =
                unsafe { std::mem::transmute(address(library, "cuGetProcAddress_v2").unwrap()) };
            let (name, mut found, mut how) = (CString::new(name).unwrap(), 0, 0);
            (
                (
                    call(name.as_ptr(), &mut found, version, flags, &mut how),
                    how,
                ),
                found,
            )
        };
        let mut substituted = 0;
        for named in Function::ALL.chunk_by(|a, b| a.name() == b.name()) {
            let versions =
                (2..14).flat_map(|major| (0..10).map(move |minor| 1000 * major + 10 * minor));
            for (version, flags) in versions.flat_map(|version| [(version, 0), (version, 2)]) {
                let case = format!("{} {version} {flags}", named[0].name());
                let [direct, layered] =
                    [&real, ours()].map(|it| look_up(it, named[0].name(), version, flags));
                assert_eq!(
                    (direct.0, direct.1 == 0),
                    (layered.0, layered.1 == 0),
                    "{case}"
                );
                let exported = |it: &&Function| address(&real, it.symbol()) == Some(direct.1);
                let entries: Vec<_> = named
                    .iter()
                    .filter(exported)
                    .map(|it| address(ours(), it.symbol()))
                    .collect();
                assert!(
                    entries.is_empty() || entries.contains(&Some(layered.1)),
                    "{case}"
                );
                substituted += entries.len();
            }
        }
        assert!(substituted > 10_000, "{substituted}");
    });
}

/// What a call with `argument` in every place returns, in a process of its own, unless it crashes.
fn outcome(function: usize, argument: usize) -> Option<i32> {
    let mut status = 0;
    // SAFETY: the call may do anything, but only to the child. A function ignores surplus arguments.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::signal(libc::SIGSEGV, libc::SIG_DFL);
            let call: unsafe extern "C" fn(usize, ...) -> u32 = std::mem::transmute(function);
            let a = argument;
            libc::_exit(call(a, a, a, a, a, a, a, a, a, a, a, a, a, a, a, a) as i32);
        }
        libc::waitpid(child, &mut status, 0);
    }
    libc::WIFEXITED(status).then(|| libc::WEXITSTATUS(status))
}

#[test]
#[ignore = "needs NVIDIA's driver library"]
fn needs_driver_library_no_call_crashes_or_changes_that_would_not_alone() {
    with_each("cuda", |real| {
        support::limit(libc::RLIMIT_CORE, 0);
        ocannl_debug::set("log_level", "trace").unwrap();
        // This reads the debug information, once for all children.
        cudarc::driver::result::init().unwrap_err();
        let (zeros, mut wrong) = ([0_u64; 512], Vec::new());
        for function in Function::ALL.iter().map(|it| it.symbol()) {
            let Some(direct) = address(&real, function) else {
                continue;
            };
            for argument in [0, 0x1234560, zeros.as_ptr().cast::<c_void>() as usize] {
                let alone = outcome(direct, argument);
                if alone.is_some() && alone != outcome(address(ours(), function).unwrap(), argument)
                {
                    wrong.push(format!("{function}({argument:#x})"));
                }
            }
        }
        assert_eq!(wrong, [""; 0]);
    });
}

#[test]
#[ignore = "needs NVIDIA's driver library"]
fn needs_driver_library_auto_falls_back_whichever_call_comes_first() {
    let said = with_each("auto", |_| {
        let mut version = 0;
        // SAFETY: the pointers are to live values.
        unsafe {
            cudarc::driver::sys::cuDriverGetVersion(&mut version)
                .result()
                .unwrap();
            cudarc::driver::sys::cuCtxGetCurrent(&mut std::ptr::null_mut())
                .result()
                .unwrap_err();
        }
        assert!([12090, 13020].contains(&version));
        let context = cudarc::driver::CudaContext::new(0).unwrap();
        context.load_module(SAXPY.into()).unwrap();
    });
    assert!(
        said.iter()
            .all(|it| it.contains("the CUDA driver has no device, so kernels run on the CPU")),
        "{said:?}"
    );
}
