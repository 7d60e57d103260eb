//! What stands in for the driver's compiler and linker: images in, parsed PTX or a log out.

use std::ffi::CString;
use std::sync::Arc;
use std::time::Instant;

use ocannl_debug_ptx as ptx;
use ocannl_debug_sys::abi::Status;
use ocannl_debug_sys::image::{self, Image};

use super::Result;
use super::args::{Array, Untyped};
use super::device::{CONSTANT_MEMORY, SHARED_PER_BLOCK, model};
use super::embedder::Notice;
use super::state::Cpu;

/// PTX for a newer device than ours is run all the same, since a program's kernels are often
/// built for its author's GPU. From here on, though, no such device exists.
const FIRST_UNKNOWN_TARGET: u32 = 200;

/// The `CUjit_option`s through which the program gets something back.
mod option {
    pub const WALL_TIME: u32 = 2;
    pub const INFO_LOG: u32 = 3;
    pub const INFO_LOG_SIZE: u32 = 4;
    pub const ERROR_LOG: u32 = 5;
    pub const ERROR_LOG_SIZE: u32 = 6;
}

/// A buffer of the program's, and the option whose value is its size.
struct Buffer {
    text: Untyped,
    size: Untyped,
    capacity: usize,
}

/// Where the program wants the outcome of a compilation. The other options tune machine code.
#[derive(Default)]
pub struct Log {
    info: Option<Buffer>,
    errors: Option<Buffer>,
    wall_time: Option<Untyped>,
}

// SAFETY: the documentation has a linker's options stay valid for its life, in any thread.
unsafe impl Send for Log {}

impl Log {
    pub fn new(count: u32, options: &Array<u32>, values: Untyped) -> Result<Self> {
        let options = options.first(count as usize)?;
        values.array::<usize>()?.first(options.len())?;
        let slot = |wanted| {
            let index = options.iter().rposition(|&option| option == wanted)?;
            Some(values.field(index * size_of::<usize>()))
        };
        let buffer = |text, size| {
            let (text, size): (Untyped, _) = (slot(text)?.read().ok()?, slot(size)?);
            let capacity = size.read::<usize>().ok()? as u32 as usize;
            (capacity > 0 && !text.is_null()).then_some(Buffer {
                text,
                size,
                capacity,
            })
        };
        Ok(Self {
            info: buffer(option::INFO_LOG, option::INFO_LOG_SIZE),
            errors: buffer(option::ERROR_LOG, option::ERROR_LOG_SIZE),
            wall_time: slot(option::WALL_TIME),
        })
    }

    fn write(&self, errors: &str, started: Instant) -> Result {
        for (buffer, text) in [(&self.info, ""), (&self.errors, errors)] {
            if let Some(buffer) = buffer {
                buffer.text.array_out().write_text(buffer.capacity, text)?;
                buffer.size.write(text.len().min(buffer.capacity - 1))?;
            }
        }
        let milliseconds = started.elapsed().as_secs_f32() * 1e3;
        self.wall_time
            .map_or(Ok(()), |slot| slot.write(milliseconds))
    }
}

/// A `CUlinkState`.
#[derive(Default)]
pub struct Linker {
    pub log: Log,
    /// The name and the PTX of each input.
    pub units: Vec<(String, String)>,
    /// The result, which lives as long as the linker.
    pub output: CString,
}

/// Why there is no module.
pub enum Failure {
    Image(image::Error),
    Ptx(Status, String),
}

impl From<image::Error> for Failure {
    fn from(error: image::Error) -> Self {
        Self::Image(error)
    }
}

pub type Compiled<T> = std::result::Result<T, Failure>;

pub fn compile(image: Image) -> Compiled<Arc<ptx::Module>> {
    link(&image::units(&image.ptx(model().architecture)?), &[]).map(Arc::new)
}

/// Errors name the unit by its place in `names`, if it has one.
pub fn link(units: &[&str], names: &[&str]) -> Compiled<ptx::Module> {
    let module = ptx::Module::link(units).map_err(|error| parse_failure(&error, names))?;
    check_limits(&module).map_err(|reason| Failure::Ptx(Status::INVALID_PTX, reason))?;
    Ok(module)
}

/// Checks one input of a link, whose symbols other inputs may yet define.
pub fn check_unit(text: &str, name: &str) -> Compiled<()> {
    match ptx::Module::parse(text) {
        Err(error) if !matches!(error.kind, ptx::ParseErrorKind::Unresolved) => {
            Err(parse_failure(&error, &[name]))
        }
        _ => Ok(()),
    }
}

fn parse_failure(error: &ptx::ParseError, names: &[&str]) -> Failure {
    let status = match error.kind {
        ptx::ParseErrorKind::UnsupportedVersion => Status::UNSUPPORTED_PTX_VERSION,
        ptx::ParseErrorKind::Invalid | ptx::ParseErrorKind::Unresolved => Status::INVALID_PTX,
    };
    let reason = match names.get(error.input) {
        Some(name) => format!("{name}, {error}"),
        None => error.to_string(),
    };
    Failure::Ptx(status, reason)
}

/// What a GPU's assembler would refuse, although it parses.
fn check_limits(module: &ptx::Module) -> std::result::Result<(), String> {
    if module.sm() >= FIRST_UNKNOWN_TARGET {
        return Err(format!(
            "its target is {}, and the device is {}",
            module.target(),
            model().architecture
        ));
    }
    if let Some(kernel) = module
        .kernels()
        .iter()
        .find(|kernel| kernel.shared_bytes > SHARED_PER_BLOCK)
    {
        return Err(format!(
            "kernel `{}` declares {} bytes of shared memory; more than {SHARED_PER_BLOCK} must be dynamic",
            kernel.name, kernel.shared_bytes
        ));
    }
    match constant_bytes(module) {
        bytes if bytes > CONSTANT_MEMORY.into() => Err(format!(
            "it has {bytes} bytes of constant memory, and the limit is {CONSTANT_MEMORY}"
        )),
        _ => Ok(()),
    }
}

pub fn constant_bytes(module: &ptx::Module) -> u64 {
    let constants = module
        .globals()
        .iter()
        .filter(|variable| matches!(variable.space, ptx::Space::Const));
    constants
        .map(|variable| variable.size)
        .fold(0, u64::saturating_add)
}

impl Cpu {
    /// Runs `step` without the lock, and tells the log and the embedder how it went.
    pub fn compiling<T>(&mut self, log: &Log, step: impl FnOnce() -> Compiled<T>) -> Result<T> {
        let started = Instant::now();
        let (status, reason) = match self.unlocked(step) {
            Ok(result) => return log.write("", started).map(|()| result),
            Err(Failure::Ptx(status, reason)) => (status, reason),
            Err(Failure::Image(error @ image::Error::Damaged(_))) => {
                (Status::INVALID_IMAGE, error.to_string())
            }
            Err(Failure::Image(error)) => {
                log.write(&error.to_string(), started)?;
                self.say_once(Notice::MachineCode(error));
                return Err(Status::NO_BINARY_FOR_GPU);
            }
        };
        log.write(&reason, started)?;
        self.say(Notice::BadModule { status, reason });
        Err(status)
    }
}
