//! What a build finds on a machine with a GPU, for one that runs on the `cpu` backend: libraries to link,
//! and a compute capability.
//!
//! Each comes after whatever the user has, and leaves nothing of ours in what is built.

use std::error::Error;
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{env, fs};

use ocannl_debug_libs::cudart::{self, Version};
use ocannl_debug_sys::abi::Function;
use ocannl_debug_sys::host::alias::Alias;
use ocannl_debug_sys::libraries::{DRIVER, NVRTC, RUNTIME_LINK_NAME};

use super::environment::write;

/// It answers what builds ask, and no more.
const NVIDIA_SMI: &str = include_str!("nvidia-smi.sh");

/// Writes the files into `directory`, and gives the variables that lead to them.
pub(super) fn variables(
    directory: &Path,
    capability: u32,
    nvrtc: Option<&Path>,
) -> Result<Vec<(OsString, OsString)>, Box<dyn Error>> {
    let (libraries, programs) = (
        directory.join("link"),
        directory.join(format!("bin{capability}")),
    );
    let stub = |name, soname, stubs: Vec<&str>| {
        let alias = Alias {
            soname,
            stubs: &stubs,
            ..Alias::default()
        };
        write(&libraries.join(name), &alias.to_elf()?)
    };
    stub(
        DRIVER.link_name,
        DRIVER.sonames[0],
        Function::ALL.iter().map(|it| it.symbol()).collect(),
    )?;
    // pip's wheels have neither of the next two names. Its headers are of the same version as its NVRTC.
    let is_old = NVRTC
        .soname_of(nvrtc)
        .is_some_and(|name| name.ends_with(".12"));
    let version = if is_old {
        Version::Twelve
    } else {
        Version::Thirteen
    };
    stub(
        RUNTIME_LINK_NAME,
        version.soname(),
        cudart::functions(version).map(|it| it.0).collect(),
    )?;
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

    let mut variables = Vec::new();
    for (name, ours) in [
        ("LIBRARY_PATH", &libraries),
        ("CMAKE_LIBRARY_PATH", &libraries),
        ("PATH", &programs),
    ] {
        let theirs = env::var_os(name).filter(|list| !list.is_empty());
        // With no `PATH`, programs are looked for in places that ours would hide.
        if theirs.is_some() || name != "PATH" {
            let theirs = theirs
                .iter()
                .flat_map(env::split_paths)
                .filter(|it| it != ours);
            variables.push((name.into(), env::join_paths(theirs.chain([ours.clone()]))?));
        }
    }
    // candle's and mistral.rs's builds read this.
    const CAPABILITY: &str = "CUDA_COMPUTE_CAP";
    if env::var_os(CAPABILITY).is_none() {
        variables.push((CAPABILITY.into(), capability.to_string().into()));
    }
    Ok(variables)
}
