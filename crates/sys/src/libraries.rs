//! The libraries that we sit beneath.
//!
//! A row here gives a library its names under `run`, lets the command's file export its functions,
//! and keeps those functions out of call sites. The entry points themselves are in the layer.

// build.rs includes this file too, so it needs nothing else of the crate.

/// One of NVIDIA's libraries, whose calls reach us first.
#[derive(Debug, PartialEq, Eq)]
pub struct Interposed {
    /// The name without a version, which linkers and cudarc ask for.
    pub link_name: &'static str,
    /// The names under which it is installed, newest first.
    pub sonames: &'static [&'static str],
    /// The name of each of its functions is this, a capital, and the rest.
    pub prefix: &'static str,
    /// `run` sets this to the path of the real library, whose names now lead to us. It is empty
    /// when there is none.
    pub path_variable: &'static str,
    /// Whether `run` loads ours into every program, even when there is no real one. Otherwise only
    /// a program that asks for the library gets it.
    pub is_preloaded: bool,
}

/// The CUDA driver.
pub const DRIVER: Interposed = Interposed {
    link_name: "libcuda.so",
    sonames: &["libcuda.so.1"],
    prefix: "cu",
    path_variable: "OCANNL_TOOL_DRIVER",
    is_preloaded: true,
};

/// The run-time compiler. pip installs it under no other name than its SONAME.
pub const NVRTC: Interposed = Interposed {
    link_name: "libnvrtc.so",
    sonames: &[
        "libnvrtc.so.14",
        "libnvrtc.so.13",
        "libnvrtc.so.12",
        "libnvrtc.so.11.2",
    ],
    prefix: "nvrtc",
    path_variable: "OCANNL_TOOL_NVRTC",
    is_preloaded: false,
};

/// Every one.
pub const ALL: [&Interposed; 2] = [&DRIVER, &NVRTC];

/// The CUDA runtime is not among them: on the CPU we replace it whole, and on a GPU we leave it alone.
pub const RUNTIME_LINK_NAME: &str = "libcudart.so";
/// Its names in CUDA 12 and 13.
pub const RUNTIME_SONAMES: [&str; 2] = ["libcudart.so.12", "libcudart.so.13"];

impl Interposed {
    /// What `run` has set [`path_variable`](Self::path_variable) to, or `None` outside `run`.
    ///
    /// A script may drop the variable and keep the loader's, and our library would then be taken for the
    /// real one. So `run` also leaves the value beside its libraries, in a file named as the variable.
    pub fn found_by_run(&self) -> Option<std::path::PathBuf> {
        use std::env::{split_paths, var_os};
        use std::os::unix::ffi::OsStringExt;

        let saved = || {
            let [preloaded, searched] =
                ["LD_PRELOAD", "LD_LIBRARY_PATH"].map(|name| var_os(name).unwrap_or_default());
            // Another preloaded library may lie where anyone can write, and the file names code to load.
            let ours = split_paths(&preloaded).filter(|it| it.ends_with(DRIVER.link_name));
            let files = ours.map(|it| it.with_file_name(self.path_variable));
            let files = files.chain(split_paths(&searched).map(|it| it.join(self.path_variable)));
            let mut files = files.filter(|it| it.is_absolute());
            files.find_map(|it| std::fs::read(it).ok().map(std::ffi::OsString::from_vec))
        };
        var_os(self.path_variable).or_else(saved).map(Into::into)
    }

    /// Whether `symbol` is named as its functions are.
    pub fn owns(&self, symbol: &str) -> bool {
        let rest = symbol.strip_prefix(self.prefix);
        rest.is_some_and(|rest| rest.starts_with(|next: char| next.is_ascii_uppercase()))
    }

    /// The name that a program asks for when it links the file at `path`, if that can be told.
    pub fn soname_of(&self, path: Option<&std::path::Path>) -> Option<&'static str> {
        if let [only] = self.sonames {
            return Some(only);
        }
        let real = std::fs::canonicalize(path?).ok()?;
        let name = real.file_name()?.to_str()?;
        // All of CUDA 11 from 11.2 on shares one SONAME.
        let fits = |soname: &&str| name.starts_with(soname.trim_end_matches(".2"));
        self.sonames.iter().copied().find(fits)
    }
}
