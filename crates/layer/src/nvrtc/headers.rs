//! The CUDA headers that belong with an NVRTC, which code generators such as CubeCL include.

use std::fs;
use std::path::{Path, PathBuf};

/// Each wheel of headers, with the files by which it is known. Up to CUDA 12, `crt` came with nvcc.
const WHEELS: [(&str, &str, &[&str]); 3] = [
    ("runtime", "runtime", &["cuda_runtime.h"]),
    ("crt", "nvcc", &["crt/mma.h"]),
    (
        "cccl",
        "cccl",
        &["cccl/cuda/std/version", "cuda/std/version"],
    ),
];

/// Where the headers around one NVRTC are.
pub struct Headers {
    /// The directories that have them. Only pip's wheels for CUDA 12 and older have several.
    pub directories: Vec<PathBuf>,
    /// Whether pip installed them, so that no program finds them by itself.
    pub is_from_pip: bool,
    is_split: bool,
}

impl Headers {
    /// Looks beside the library at `nvrtc`.
    pub fn beside(nvrtc: &Path) -> Self {
        let root = nvrtc.ancestors().nth(2).unwrap_or(nvrtc);
        let packages = root.parent().filter(|it| it.ends_with("nvidia"));
        let is_split = root.ends_with("nvidia/cuda_nvrtc");
        let mut roots = vec![root.to_owned()];
        if let Some(wheels) = packages
            .filter(|_| is_split)
            .and_then(|it| fs::read_dir(it).ok())
        {
            let is_split =
                |wheel: &fs::DirEntry| wheel.file_name().to_string_lossy().starts_with("cuda_");
            roots = wheels
                .flatten()
                .filter(is_split)
                .map(|it| it.path())
                .collect();
            roots.sort();
        } else if root.ends_with("usr/lib") {
            roots = vec!["/usr".into()];
        }
        Self {
            directories: roots
                .iter()
                .map(|it| it.join("include"))
                .filter(|it| it.is_dir())
                .collect(),
            is_from_pip: packages.is_some(),
            is_split,
        }
    }

    /// The names of the wheels whose headers are not there.
    pub fn missing_wheels(&self) -> Vec<String> {
        let exists = |file: &&str| self.directories.iter().any(|it| it.join(file).exists());
        let missing = WHEELS
            .iter()
            .filter(|(.., files)| !files.iter().any(exists));
        let name = |(new, old, _): &(&str, &str, _)| match self.is_split {
            true => format!("nvidia-cuda-{old}-cu12"),
            false => format!("nvidia-cuda-{new}"),
        };
        missing.map(name).collect()
    }
}
