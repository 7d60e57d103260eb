//! A module that failed to load: the reason and the remedy.

use std::borrow::Cow;

use ocannl_debug_sys::abi::Status;
use ocannl_debug_sys::image::{self, Architecture, Image};
use ocannl_debug_trace::op::ImageKind;

use super::Explanation;
use crate::cubins;
use crate::driver::model::Module;
use crate::driver::{self, Call};

/// The newest PTX version of each CUDA release.
const PTX_VERSIONS: &[(i32, (u32, u32))] = &[
    (11000, (7, 0)),
    (11010, (7, 1)),
    (11020, (7, 2)),
    (11030, (7, 3)),
    (11040, (7, 4)),
    (11050, (7, 5)),
    (11060, (7, 6)),
    (11070, (7, 7)),
    (11080, (7, 8)),
    (12000, (8, 0)),
    (12010, (8, 1)),
    (12020, (8, 2)),
    (12030, (8, 3)),
    (12040, (8, 4)),
    (12050, (8, 5)),
    (12060, (8, 5)),
    (12070, (8, 6)),
    (12080, (8, 7)),
    (12090, (8, 8)),
    (13000, (9, 0)),
    (13010, (9, 1)),
    (13020, (9, 2)),
];

/// What follows a directive at the start of a line. The text may be past parsing as a whole.
fn directive<'a>(ptx: &'a str, name: &str) -> Option<&'a str> {
    let rest = ptx
        .lines()
        .find_map(|line| line.trim_start().strip_prefix(name))?;
    rest.split([' ', '\t', ',']).find(|word| !word.is_empty())
}

/// Whether a call that only uses a module has failed as the driver, being lazy, loaded it just then.
pub(super) fn is_from_loading(status: Status) -> bool {
    matches!(
        status,
        Status::NO_BINARY_FOR_GPU
            | Status::INVALID_PTX
            | Status::INVALID_IMAGE
            | Status::UNSUPPORTED_PTX_VERSION
            | Status::JIT_COMPILER_NOT_FOUND
            | Status::JIT_COMPILATION_DISABLED
    )
}

pub(super) struct Failure<'a> {
    pub call: &'a Call<'a>,
    pub status: Status,
    pub module: &'a Module,
    /// Its bytes, unless it failed after the call that was given them.
    pub image: Option<&'a [u8]>,
    /// What our own backend has said.
    pub log: Option<String>,
}

impl Failure<'_> {
    /// There is none for a headline that is not new.
    pub fn explain(self, is_new: impl Fn(&str) -> bool) -> Option<Explanation> {
        // Libraries try images by the thousand, to find one that suits the device.
        let is_programs_own = || {
            self.module.image != ImageKind::Fatbin
                && self.module.image != ImageKind::Cubin
                && !self.call.stack.is_from_library()
        };
        if !(driver::is_debugging() || self.log.is_some() || is_programs_own()) {
            return None;
        }
        let driver = self.call.driver;
        let device = Architecture(
            driver
                .capability(driver.current_device().unwrap_or(0))
                .unwrap_or(0),
        );
        let ptx = match (self.image, &self.module.ptx, &self.module.lack) {
            (_, Some(ptx), _) => Ok(Cow::from(&**ptx)),
            (Some(bytes), ..) => Image::from_bytes(bytes).ptx(device),
            (None, None, lack) => Err(lack.clone()?),
        };
        let (why, help) = self.reason(ptx.as_deref(), device);
        let headline = Some(format!("cannot load the module: {why}")).filter(|it| is_new(it))?;
        let mut notes = Vec::new();
        if self.image.is_none() {
            notes.push(format!(
                "{} is loaded lazily, at its first use",
                self.module.id
            ));
        }
        match ptx {
            _ if !is_from_loading(self.status) => {}
            Ok(ptx) => notes.extend(self.describe(&ptx, device)),
            Err(_) => notes.push(format!("the device is {device}")),
        }
        notes.extend(help.map(|it| format!("help: {it}")));
        Some(Explanation { headline, notes })
    }

    fn release(&self) -> (i32, String) {
        let cuda = self.call.driver.version().unwrap_or(0);
        (cuda, format!("CUDA {}.{}", cuda / 1000, cuda % 1000 / 10))
    }

    /// What went wrong, and the remedy.
    fn reason(
        &self,
        ptx: Result<&str, &image::Error>,
        device: Architecture,
    ) -> (String, Option<String>) {
        let for_device = format!(
            "compile for this device, with `--gpu-architecture=compute_{}`",
            device.0
        );
        let newer = format!(
            "compile with an NVRTC or nvcc no newer than {}, or update the driver",
            self.release().1
        );
        let (why, help) = match (self.status, ptx) {
            (Status::INVALID_CONTEXT | Status::NOT_INITIALIZED, _) => {
                ("this thread has no context", "create or bind one first")
            }
            (Status::OUT_OF_MEMORY, _) => (
                "the device is out of memory",
                "code and variables take memory too, so load them before large buffers",
            ),
            (Status::JIT_COMPILER_NOT_FOUND, _) => (
                "the driver's PTX compiler is not installed",
                "install all of the driver's libraries",
            ),
            (Status::JIT_COMPILATION_DISABLED, _) => {
                ("compiling PTX is turned off", "unset CUDA_DISABLE_PTX_JIT")
            }
            _ if self.image.is_some_and(<[u8]>::is_empty) => {
                ("its file or image is missing, unreadable or empty", "")
            }
            (Status::NO_BINARY_FOR_GPU, Err(error))
            | (_, Err(error @ image::Error::Damaged(_))) => {
                return (error.to_string(), Some(for_device));
            }
            (_, Ok(ptx)) if directive(ptx, ".version").is_none() => (
                "it is not PTX, a fatbin or a cubin",
                "compile CUDA C++ to PTX first, with NVRTC or `nvcc --ptx`",
            ),
            (Status::UNSUPPORTED_PTX_VERSION, _) => ("its PTX is newer than the driver", &*newer),
            (Status::NO_BINARY_FOR_GPU | Status::INVALID_PTX, Ok(ptx))
                if directive(ptx, ".target").and_then(cubins::architecture) > Some(device) =>
            {
                ("it was compiled for a newer device", &*for_device)
            }
            (Status::NO_BINARY_FOR_GPU, _) => ("it has no code for this device", &*for_device),
            (Status::INVALID_PTX, _) => (
                "its PTX is not valid",
                "mend the PTX where the log points, or whatever wrote it",
            ),
            _ => ("the driver refused it", ""),
        };
        (why.into(), (!help.is_empty()).then(|| help.into()))
    }

    /// The versions on both sides, and the compiler's log.
    fn describe(&self, ptx: &str, device: Architecture) -> Vec<String> {
        let (cuda, release) = self.release();
        let reads = PTX_VERSIONS.iter().find(|(release, _)| *release == cuda);
        let reads = reads.map_or(String::new(), |(_, (major, minor))| {
            format!(" (PTX up to {major}.{minor})")
        });
        let mut notes = vec![format!(
            "the module is PTX {} for {}; the driver is {release}{reads} and the device is {device}",
            directive(ptx, ".version").unwrap_or("with no `.version`"),
            directive(ptx, ".target").unwrap_or("no `.target`"),
        )];
        let log = self
            .log
            .clone()
            .unwrap_or_else(|| self.call.driver.compiler_log(ptx));
        let lines: String = log
            .trim()
            .lines()
            .map(|line| format!("\n      {line}"))
            .collect();
        notes.extend((!lines.is_empty()).then(|| format!("the compiler's log:{lines}")));
        notes
    }
}
