//! The variables and files that make every way of finding the CUDA driver lead to us.
//!
//! A library with no functions takes the driver's name. It needs the command's own file and then the
//! real driver, so a lookup finds our function if we have one, and the driver's otherwise. NVRTC's
//! names are taken in the same way, but not preloaded, so only a program that asks for it loads it.

use std::error::Error;
use std::ffi::OsString;
use std::hash::BuildHasher;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use ocannl_debug_core::config::{Check, Settings};
use ocannl_debug_layer::nvrtc::Headers;
use ocannl_debug_layer::{frameworks, nvtx};
use ocannl_debug_sys::host::alias::Alias;
use ocannl_debug_sys::libraries::Interposed;
use ocannl_debug_tools::check::pools;

use super::files::{private_directory, write};
use super::{building, nvcc, ptxas, stand_ins};
use crate::runtime::layer::real_libraries;
use crate::runtime::libraries::are_ours;
use crate::runtime::{compiler, cpu_backend};

const SITE_CUSTOMIZE: &[u8] = include_bytes!("sitecustomize.py");
const CUDA_PATH: &str = "CUDA_PATH";
const TVM_OPTIONS: &str = "TVM_CUDA_NVRTC_EXTRA_OPTS";
/// What cudarc looks for just before it panics. No NVRTC has this name.
const LAST_RESORT: &str = "libnvrtc.so.1";

/// What to add to a program's environment to put it under the driver layer.
pub(super) fn variables(settings: &Settings) -> Result<Vec<(OsString, OsString)>, Box<dyn Error>> {
    let libraries = real_libraries(settings)?;
    let (runtime, is_on_cpu) = (env::current_exe()?, are_ours(settings));
    let root = private_directory()?;
    let real_paths = libraries.each_ref().map(|(_, real)| real);
    let directory = root.join(format!(
        "{:016x}",
        rustc_hash::FxBuildHasher.hash_one((&runtime, real_paths, is_on_cpu))
    ));
    let (mut preloaded, mut variables) = (Vec::new(), Vec::new());
    for (library, real) in &libraries {
        let aliases = take_names(library, real.as_deref(), &runtime, &directory)?;
        preloaded.extend(aliases.into_iter().filter(|_| library.is_preloaded));
        let real = real.as_deref().map(OsString::from).unwrap_or_default();
        write(&directory.join(library.path_variable), real.as_bytes())?;
        variables.push((library.path_variable.into(), real));
    }

    let [_, nvrtc] = real_paths.map(Option::as_deref);
    variables.extend(beside_nvrtc(nvrtc, &directory)?.map(|root| (CUDA_PATH.into(), root.into())));
    variables.extend(
        nvrtc
            .and_then(options_for_tvm)
            .map(|it| (TVM_OPTIONS.into(), it.into())),
    );

    let last_resort = is_on_cpu.then(|| directory.join("last"));
    let capability = is_on_cpu.then(|| cpu_backend::architecture(settings).0);
    if let Some((capability, last_resort)) = capability.zip(last_resort.as_ref()) {
        stand_ins::for_programs(&directory, last_resort, &runtime)?;
        variables.extend(building::variables(
            &directory, &runtime, capability, nvrtc,
        )?);
    }
    let capability = capability.map(|it| it.to_string()).unwrap_or_default();
    variables.push((nvcc::TARGET_VARIABLE.into(), capability.into()));

    // A profiler that has taken this place keeps it.
    let tool = env::var_os(nvtx::VARIABLE).filter(|it| !it.is_empty());
    variables.extend(
        tool.is_none()
            .then(|| (nvtx::VARIABLE.into(), runtime.clone().into())),
    );
    if settings.anywhere(|it| {
        Check::Bounds.is_in(&it.checks) && (is_on_cpu || it.shadow_kernels.is_some())
    }) {
        let switches = frameworks::pool_switches();
        let unset = Vec::from_iter(switches.filter(|it| env::var_os(it).is_none()));
        variables.extend(unset.iter().map(|it| (it.into(), "1".into())));
        variables.push((pools::SET_BY_RUN.into(), unset.join(",").into()));
    }

    // Those of an outer `run` make way for ours.
    let inherited = |variable| {
        let list = env::var_os(variable).filter(|list| !list.is_empty());
        let paths: Vec<_> = list.iter().flat_map(env::split_paths).collect();
        paths.into_iter().filter(|path| !path.starts_with(&root))
    };
    let keeps_ptx = compiler::keeps_ptx(settings);
    let keep = if keeps_ptx { "1" } else { "" };
    variables.push((ptxas::KEEP_VARIABLE.into(), keep.into()));
    if keeps_ptx {
        let python = directory.join("python");
        write(&python.join("sitecustomize.py"), SITE_CUSTOMIZE)?;
        let path = env::join_paths([python].into_iter().chain(inherited("PYTHONPATH")))?;
        variables.push(("PYTHONPATH".into(), path));
    }
    // A sanitizer's runtime insists on being preloaded first. Preloading beats an RPATH, and the
    // search path serves those who look for the file themselves.
    let preload = env::join_paths(inherited("LD_PRELOAD").chain(preloaded))?;
    let search = [directory].into_iter().chain(inherited("LD_LIBRARY_PATH"));
    let search = env::join_paths(search.chain(last_resort))?;
    variables.push(("LD_PRELOAD".into(), preload));
    variables.push(("LD_LIBRARY_PATH".into(), search));
    Ok(variables)
}

/// Writes a library under each name of `library`, which needs `command` and then the `real` one.
fn take_names(
    library: &Interposed,
    real: Option<&Path>,
    command: &Path,
    directory: &Path,
) -> io::Result<Vec<PathBuf>> {
    if real.is_none() && !library.is_preloaded {
        return Ok(Vec::new());
    }
    let needed = Vec::from_iter([command].into_iter().chain(real).map(Path::as_os_str));
    let names = library
        .soname_of(real)
        .into_iter()
        .chain([library.link_name]);
    let alias = |soname| {
        let alias = Alias {
            soname,
            needed: &needed,
            // A linker that comes upon a library with no symbol takes it for damaged.
            symbols: &[("ocannl_debug_alias", 1)],
            ..Alias::default()
        };
        let path = directory.join(soname);
        write(&path, &alias.to_elf()?).map(|()| path)
    };
    names.map(alias).collect()
}

/// Gives the toolkit that the program should take headers from, unless it knows of one. With no NVRTC,
/// it prepares the remedy instead.
fn beside_nvrtc(nvrtc: Option<&Path>, directory: &Path) -> io::Result<Option<PathBuf>> {
    let Some(nvrtc) = nvrtc else {
        return write(&directory.join(LAST_RESORT), &tripwire()?).map(|()| None);
    };
    let headers = Headers::beside(nvrtc);
    if !headers.is_from_pip || env::var_os(CUDA_PATH).is_some_and(|path| !path.is_empty()) {
        return Ok(None);
    }
    match &headers.directories[..] {
        [] => Ok(None),
        [only] => Ok(only.parent().map(Path::to_owned)),
        several => {
            let include = directory.join("include");
            fs::create_dir_all(&include)?;
            for header in several.iter().flat_map(fs::read_dir).flatten().flatten() {
                // An earlier run, or another wheel, may have taken the name.
                _ = std::os::unix::fs::symlink(header.path(), include.join(header.file_name()));
            }
            Ok(Some(directory.into()))
        }
    }
}

/// TVM looks for the headers of CCCL only where NVIDIA's installer puts them, and not where pip does.
fn options_for_tvm(nvrtc: &Path) -> Option<String> {
    let headers = Some(Headers::beside(nvrtc)).filter(|it| it.is_from_pip)?;
    let cccl = headers
        .directories
        .iter()
        .map(|it| it.join("cccl"))
        .find(|it| it.is_dir())?;
    let (theirs, ours) = (
        env::var(TVM_OPTIONS).unwrap_or_default(),
        format!("-I{}", cccl.to_str()?),
    );
    Some(
        format!("{theirs} {}", shlex::try_quote(&ours).ok()?)
            .trim()
            .into(),
    )
}

/// A library that has the loader call src/main.rs for our remedy, and then fails to load. So a program
/// that only asks whether there is an NVRTC still hears the truth.
fn tripwire() -> io::Result<Vec<u8>> {
    let symbols = [("ocannl_debug_lacks_nvrtc", 0), ("NVRTC", 0)];
    Alias {
        soname: LAST_RESORT,
        symbols: &symbols,
        ..Alias::default()
    }
    .to_elf()
}
