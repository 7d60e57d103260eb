//! Where NVRTC is, by file names alone: this runs at every program's start.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use ocannl_debug_sys::libraries::NVRTC;

const TOOLKIT_VARIABLES: [&str; 5] = [
    "CUDA_HOME",
    "CUDA_PATH",
    "CUDA_ROOT",
    "CUDA_TOOLKIT_ROOT_DIR",
    "CONDA_PREFIX",
];

/// An NVRTC library.
#[derive(Clone, Debug)]
pub struct Found {
    /// Its file.
    pub path: PathBuf,
    /// What led to it.
    pub through: &'static str,
}

/// `nvrtc_path` leads to no library.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{} is neither NVRTC's library nor a directory that has it", .0.display())]
pub struct BadPath(PathBuf);

/// Looks at `named`, or else where the dynamic loader would, in a toolkit, and in pip's installs.
/// Never in the working directory, which is not trusted with code.
pub fn find(named: Option<&Path>) -> Result<Option<Found>, BadPath> {
    if let Some(named) = named {
        let path = named.is_file().then(|| named.to_owned());
        let path = path
            .or_else(|| in_directory(named))
            .or_else(|| in_toolkit(named))
            .or_else(|| in_prefix(named));
        let path = path.ok_or_else(|| BadPath(named.to_owned()))?;
        return Ok(Some(Found {
            path,
            through: "`nvrtc_path`",
        }));
    }
    type Search = fn() -> Option<PathBuf>;
    let searches: [(&str, Search); 5] = [
        ("`ocannl-debug run`", || {
            NVRTC.found_by_run().filter(|it| it.is_absolute())
        }),
        ("LD_LIBRARY_PATH", || {
            listed("LD_LIBRARY_PATH")
                .iter()
                .find_map(|directory| in_directory(directory))
        }),
        ("the system's libraries", in_loader_cache),
        ("the CUDA toolkit", toolkit),
        ("pip", pip),
    ];
    Ok(searches.into_iter().find_map(|(through, search)| {
        Some(Found {
            path: search()?,
            through,
        })
    }))
}

/// The absolute paths in a variable.
fn listed(variable: &str) -> Vec<PathBuf> {
    let list = env::var_os(variable).unwrap_or_default();
    env::split_paths(&list)
        .filter(|path| path.is_absolute())
        .collect()
}

fn in_directory(directory: &Path) -> Option<PathBuf> {
    let names = directory
        .is_dir()
        .then_some([&NVRTC.link_name].into_iter().chain(NVRTC.sonames))?;
    names
        .map(|name| directory.join(name))
        .find(|path| path.is_file())
}

/// Every format of the cache holds each library's path as a C string.
fn in_loader_cache() -> Option<PathBuf> {
    let cache = fs::read("/etc/ld.so.cache").ok()?;
    let name = format!("/{}", NVRTC.link_name);
    // SAFETY: both ranges are those of live slices.
    let found = unsafe {
        libc::memmem(
            cache.as_ptr().cast(),
            cache.len(),
            name.as_ptr().cast(),
            name.len(),
        )
    };
    let before = &cache[..found.addr().checked_sub(cache.as_ptr().addr())?];
    let directory = Path::new(OsStr::from_bytes(before.rsplit(|&byte| byte == 0).next()?));
    in_directory(directory).filter(|path| path.is_absolute())
}

fn toolkit() -> Option<PathBuf> {
    let named = TOOLKIT_VARIABLES.into_iter().flat_map(listed);
    let of_nvcc = prefixes_with("bin/nvcc");
    let mut roots = named
        .chain(of_nvcc)
        .chain(["/usr/local/cuda".into(), "/opt/cuda".into()]);
    roots.find_map(|root| in_toolkit(&root))
}

fn in_toolkit(root: &Path) -> Option<PathBuf> {
    let directories = root.is_dir().then_some(["lib64", "lib"])?;
    directories
        .into_iter()
        .find_map(|directory| in_directory(&root.join(directory)))
}

fn pip() -> Option<PathBuf> {
    if let Some(path) = listed("PYTHONPATH")
        .iter()
        .find_map(|packages| in_packages(packages))
    {
        return Some(path);
    }
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().flat_map(listed);
    let user = listed("HOME").into_iter().map(|home| home.join(".local"));
    // The wheel's extras lie beside the command, also where only a link to that is on PATH.
    let own = env::current_exe().ok();
    let own = own.and_then(|it| Some(it.parent()?.parent()?.to_owned()));
    let mut prefixes = active
        .chain(own.filter(|it| it.join("pyvenv.cfg").exists()))
        .chain(prefixes_with("pyvenv.cfg"))
        .chain(user)
        .chain(["/usr/local".into()]);
    prefixes.find_map(|prefix| in_prefix(&prefix))
}

/// The installations that have their `bin` on `PATH`, and `marker` in them.
fn prefixes_with(marker: &'static str) -> impl Iterator<Item = PathBuf> {
    let bins = listed("PATH")
        .into_iter()
        .filter(|directory| directory.ends_with("bin"));
    bins.filter_map(|bin| Some(bin.parent()?.to_owned()))
        .filter(move |prefix| prefix.join(marker).exists())
}

/// Looks in a Python installation, or a virtual environment.
fn in_prefix(prefix: &Path) -> Option<PathBuf> {
    let entries = fs::read_dir(prefix.join("lib")).ok()?.flatten();
    let pythons = entries.filter(|entry| entry.file_name().as_bytes().starts_with(b"python3"));
    let packages = pythons
        .flat_map(|python| ["site-packages", "dist-packages"].map(|name| python.path().join(name)));
    packages.filter_map(|packages| in_packages(&packages)).max()
}

/// Up to CUDA 12 the library is in `nvidia/cuda_nvrtc`, and from then on in `nvidia/cu13` and so on.
fn in_packages(packages: &Path) -> Option<PathBuf> {
    let entries = fs::read_dir(packages.join("nvidia")).ok()?.flatten();
    let found = entries.filter_map(|entry| in_directory(&entry.path().join("lib")));
    found.max_by(|a, b| a.file_name().cmp(&b.file_name()))
}
