//! `ocannl-debug doctor`: what this machine has, what it lacks, and what to do about it.

mod kernel;

use std::ffi::CString;
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::builder::styling::{AnsiColor, Style};
use ocannl_debug_core::config::{Backend, Key, Settings, Sources};
use ocannl_debug_core::logging::Escaped;
use ocannl_debug_layer::nvrtc;
use ocannl_debug_sys::abi::{Driver, Status};

use super::{MISUSE, Outcome, run};
use crate::runtime::{cpu_backend, preload};

#[derive(clap::Args)]
pub(super) struct Args;

impl Args {
    /// Exits with 0 unless something that is there, or was asked for, does not work.
    pub(super) fn run(self, sources: &Sources) -> Outcome {
        let mut report = Report {
            out: anstream::stdout(),
            has_failed: false,
        };
        let resolved =
            super::settings(sources).inspect_err(|error| super::report(error.diagnostics()));
        report.heading("Settings")?;
        let settings = match &resolved {
            Ok(settings) => report.settings(settings).map(|()| settings.clone())?,
            Err(_) => {
                report.failed(
                    "they cannot be used, so the rest of this report goes by the defaults",
                    "mend what the errors above point at",
                )?;
                Settings::default()
            }
        };
        report.heading("NVRTC")?;
        let compiled = report.nvrtc(&settings)?;
        report.heading("Backend cuda")?;
        report.cuda(&settings, compiled.as_ref())?;
        report.heading("Backend cpu")?;
        report.devices(&cpu_backend::configured(&settings), compiled.as_ref())?;
        report.heading("Tools")?;
        report.tools(&settings)?;
        Ok(match resolved {
            Err(_) => MISUSE.into(),
            Ok(_) if report.has_failed => ExitCode::FAILURE,
            Ok(_) => ExitCode::SUCCESS,
        })
    }
}

struct Report<W> {
    out: W,
    has_failed: bool,
}

impl<W: Write> Report<W> {
    fn heading(&mut self, heading: &str) -> io::Result<()> {
        let style = Style::new().bold();
        writeln!(self.out, "{style}{heading}{style:#}")
    }

    fn line(&mut self, mark: &str, colour: AnsiColor, text: impl Display) -> io::Result<()> {
        let style = colour.on_default();
        writeln!(
            self.out,
            "  {style}{mark:8}{style:#} {}",
            Escaped(&text.to_string())
        )
    }

    fn ok(&mut self, text: impl Display) -> io::Result<()> {
        self.line("ok", AnsiColor::Green, text)
    }

    /// Something that one can do without.
    fn missing(&mut self, text: impl Display, remedy: impl Display) -> io::Result<()> {
        self.line("missing", AnsiColor::Yellow, text)?;
        writeln!(self.out, "{:10} help: {remedy}", "")
    }

    fn failed(&mut self, text: impl Display, remedy: impl Display) -> io::Result<()> {
        self.has_failed = true;
        self.line("failed", AnsiColor::Red, text)?;
        writeln!(self.out, "{:10} help: {remedy}", "")
    }

    fn settings(&mut self, settings: &Settings) -> io::Result<()> {
        for file in settings.files() {
            self.ok(format_args!("read {}", file.display()))?;
        }
        if settings.files().next().is_none() {
            self.ok("no config file (`ocannl-debug config init` writes one)")?;
        }
        let mut set = Key::ALL.iter().filter(|&&key| settings.is_set(key));
        set.try_for_each(|&key| {
            self.ok(format_args!(
                "{key}={} ({})",
                settings.get(key),
                settings.origin(key)
            ))
        })
    }

    /// Gives the test kernel as this NVRTC compiles it.
    fn nvrtc(&mut self, settings: &Settings) -> io::Result<Option<CString>> {
        const INSTALL: &str = "`pip install nvidia-cuda-nvrtc`, install the CUDA toolkit, or point `nvrtc_path` at libnvrtc.so";
        let found = match nvrtc::find(settings.nvrtc_path.as_deref()) {
            Ok(Some(found)) => found,
            Ok(None) => {
                return self
                    .missing(
                        "NVRTC, which only programs that compile kernels as they run need",
                        INSTALL,
                    )
                    .map(|()| None);
            }
            Err(error) => return self.failed(error, INSTALL).map(|()| None),
        };
        let library = match nvrtc::Library::open(&found.path) {
            Ok(library) => library,
            Err(reason) => return self.failed(reason, INSTALL).map(|()| None),
        };
        let (major, minor) = library.version();
        self.ok(format_args!(
            "NVRTC {major}.{minor} at {}, found through {}",
            found.path.display(),
            found.through
        ))?;
        match &nvrtc::Headers::beside(&found.path).missing_wheels()[..] {
            [] => self.ok("CUDA's headers are beside it")?,
            wheels => self.missing(
                "some of CUDA's headers, which CubeCL, burn and kernels with an `#include` need",
                format_args!("`pip install {}`", wheels.join(" ")),
            )?,
        }
        match library.compile(c"squares.cu", kernel::SOURCE, &[]) {
            Ok(ptx) => self.ok("it compiles a kernel").map(|()| Some(ptx)),
            Err(reason) => {
                let remedy = "install it again; it needs libnvrtc-builtins.so beside it";
                self.failed(format_args!("it cannot compile a kernel: {reason}"), remedy)
                    .map(|()| None)
            }
        }
    }

    fn cuda(&mut self, settings: &Settings, compiled: Option<&CString>) -> io::Result<()> {
        let is_needed = settings.backend == Backend::Cuda || settings.cuda_driver_path.is_some();
        let lack = |report: &mut Self, text: String, remedy: &str| match is_needed {
            true => report.failed(text, remedy),
            false => report.missing(
                text,
                format_args!("{remedy}; until then, programs run on `cpu`"),
            ),
        };
        let library = match preload::real_driver(settings) {
            Ok(library) => library,
            Err(reason) => {
                let remedy =
                    "install NVIDIA's driver, or point `cuda_driver_path` at its libcuda.so.1";
                return lack(self, format!("no driver: {reason}"), remedy);
            }
        };
        let driver = library.driver();
        let version = driver.version().unwrap_or(0);
        self.ok(format_args!(
            "driver for CUDA {}.{} at {}",
            version / 1000,
            version % 1000 / 10,
            library.path().display()
        ))?;
        match driver.count_devices() {
            Ok(0) | Err(Status::NO_DEVICE) => lack(
                self,
                "no device".into(),
                "check `nvidia-smi` and CUDA_VISIBLE_DEVICES, and start a container with `--gpus all`",
            ),
            Err(Status::STUB_LIBRARY) => lack(
                self,
                "that is the toolkit's stub".into(),
                "install NVIDIA's driver, and take `stubs` off LD_LIBRARY_PATH",
            ),
            _ => self.devices(&driver, compiled),
        }
    }

    fn devices(&mut self, driver: &Driver, compiled: Option<&CString>) -> io::Result<()> {
        let count = match driver.count_devices() {
            Ok(count) => count,
            Err(status) => {
                return self.failed(
                    format_args!("cuInit returned {status}"),
                    "check `nvidia-smi`; after a driver update, reboot",
                );
            }
        };
        for device in 0..count {
            self.ok(format_args!(
                "device {device}: {}",
                driver.describe_device(device)
            ))?;
        }
        for (what, ptx) in [("a small kernel", kernel::PTX)]
            .into_iter()
            .chain(compiled.map(|ptx| ("NVRTC's kernel", &**ptx)))
        {
            match kernel::run(driver, ptx) {
                Ok(()) => self.ok(format_args!(
                    "{what} runs on device 0, with the right result"
                ))?,
                Err(failure) => self.failed(
                    format_args!("{what} does not run: {failure}"),
                    failure.remedy(),
                )?,
            }
        }
        Ok(())
    }

    fn tools(&mut self, settings: &Settings) -> io::Result<()> {
        if let Some(debugger) = &settings.debugger {
            match which::which(&**debugger) {
                Ok(path) => self.ok(format_args!("`debugger` is {}", path.display()))?,
                Err(_) => self.failed(
                    format_args!("`debugger` is {}, which is no program", debugger.display()),
                    "install it, or name another",
                )?,
            }
        }
        let nvrtc = nvrtc::find(settings.nvrtc_path.as_deref()).ok().flatten();
        match (which::which("nvcc"), nvrtc.and_then(|it| run::nvcc_beside(&it.path))) {
            (Ok(path), _) => self.ok(format_args!("nvcc at {}", path.display()))?,
            (_, Some(path)) => self.ok(format_args!(
                "nvcc at {}, which `ocannl-debug run` gives to builds on `cpu`",
                path.display()
            ))?,
            _ => self.missing(
                "nvcc, which only building .cu files needs",
                "`pip install nvidia-cuda-nvcc nvidia-cuda-cccl nvidia-cuda-nvrtc`, or install the CUDA toolkit",
            )?,
        }
        for (tool, remedy) in [
            ("gdb", "install the package `gdb`"),
            (
                "rust-gdb",
                "it comes with rustup, and shows Rust values in gdb",
            ),
            (
                "cuda-gdb",
                "it comes with the CUDA toolkit, and steps through kernels on a GPU",
            ),
            (
                "valgrind",
                "install the package `valgrind`, to profile with callgrind",
            ),
        ] {
            match which::which(tool) {
                Ok(path) => self.ok(format_args!("{tool} at {}", path.display()))?,
                Err(_) => self.missing(tool, remedy)?,
            }
        }
        Ok(())
    }
}
