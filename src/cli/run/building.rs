//! What a build finds on a machine with a GPU, for one that runs on the `cpu` backend: libraries to link,
//! nvcc, and a compute capability.
//!
//! Each comes after whatever the user has, and leaves nothing of ours in what is built.

use std::error::Error;
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use ocannl_debug_layer::nvrtc::Headers;
use ocannl_debug_libs::cudart::Version;
use ocannl_debug_sys::libraries::NVRTC;

use super::files::write;
use super::stand_ins;

/// It answers what builds ask, and no more.
const NVIDIA_SMI: &str = include_str!("nvidia-smi.sh");

/// The nvcc that pip has installed together with `nvrtc`.
pub(in crate::cli) fn nvcc_beside(nvrtc: &Path) -> Option<PathBuf> {
    let nvcc = nvrtc.ancestors().nth(2)?.join("bin/nvcc");
    (Headers::beside(nvrtc).is_from_pip && nvcc.exists()).then_some(nvcc)
}

/// Writes the files into `directory`, and gives the variables that lead to them.
pub(super) fn variables(
    directory: &Path,
    command: &Path,
    capability: u32,
    nvrtc: Option<&Path>,
) -> Result<Vec<(OsString, OsString)>, Box<dyn Error>> {
    let (libraries, programs) = (
        directory.join("link"),
        directory.join(format!("bin{capability}")),
    );
    // pip's wheels have no names without a version. Its headers are of the same version as its NVRTC.
    let is_old = NVRTC
        .soname_of(nvrtc)
        .is_some_and(|name| name.ends_with(".12"));
    let version = if is_old {
        Version::Twelve
    } else {
        Version::Thirteen
    };
    stand_ins::for_linkers(&libraries, command, version)?;
    // An earlier run may have made the link.
    _ = nvrtc.map(|real| std::os::unix::fs::symlink(real, libraries.join(NVRTC.link_name)));

    let (script, dotted) = (
        programs.join("nvidia-smi"),
        format!("{}.{}", capability / 10, capability % 10),
    );
    write(
        &script,
        NVIDIA_SMI.replace("@CAPABILITY@", &dotted).as_bytes(),
    )?;
    fs::set_permissions(script, fs::Permissions::from_mode(0o700))?;

    let compiler = nvrtc.and_then(nvcc_beside);
    let compiler = compiler.and_then(|it| it.parent().map(Path::to_owned));

    let mut variables = Vec::new();
    for (name, ours) in [
        ("LIBRARY_PATH", vec![libraries.clone()]),
        ("CMAKE_LIBRARY_PATH", vec![libraries]),
        ("PATH", compiler.into_iter().chain([programs]).collect()),
    ] {
        let theirs = env::var_os(name).filter(|list| !list.is_empty());
        // With no `PATH`, programs are looked for in places that ours would hide.
        if theirs.is_some() || name != "PATH" {
            let mut all = Vec::from_iter(theirs.iter().flat_map(env::split_paths));
            let new = Vec::from_iter(ours.into_iter().filter(|it| !all.contains(it)));
            all.extend(new);
            variables.push((name.into(), env::join_paths(all)?));
        }
    }
    // candle's and mistral.rs's builds read this.
    const CAPABILITY: &str = "CUDA_COMPUTE_CAP";
    if env::var_os(CAPABILITY).is_none() {
        variables.push((CAPABILITY.into(), capability.to_string().into()));
    }
    Ok(variables)
}
