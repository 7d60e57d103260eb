//! Handles and their options, and the calls that need neither.

use std::collections::BTreeMap;
use std::sync::Once;

use ocannl_debug_core::logging::{self, Level};
use ocannl_debug_sys::abi::{CUstream, Status};
use parking_lot::Mutex;

use crate::cudart;
use crate::math::{Args, Error, Family, Result};

static HANDLES: Mutex<BTreeMap<u64, Handle>> = Mutex::new(BTreeMap::new());

/// Each option is as the program gave it.
#[derive(Clone, Copy, Default)]
pub struct Handle {
    stream: u64,
    pointer_mode: u64,
    math_mode: u64,
    atomics_mode: u64,
    multiprocessors: u64,
}

impl Handle {
    pub fn stream(&self) -> CUstream {
        CUstream(self.stream as usize)
    }

    /// Whether numbers such as `alpha`, and a routine's answer, are in the device's memory.
    pub fn has_numbers_on_device(&self) -> bool {
        self.pointer_mode == 1
    }

    /// The `cublasMath_t`, without the flag that is only about how a GPU splits a sum.
    pub fn math(&self) -> u64 {
        self.math_mode & !16
    }

    /// The option that a function is about.
    fn option(&mut self, function: &str) -> &mut u64 {
        match &function["cublasSet".len()..] {
            "Stream" => &mut self.stream,
            "PointerMode" => &mut self.pointer_mode,
            "MathMode" => &mut self.math_mode,
            "AtomicsMode" => &mut self.atomics_mode,
            _ => &mut self.multiprocessors,
        }
    }
}

fn with_handle<T>(args: &Args<'_>, work: impl FnOnce(&mut Handle) -> Result<T>) -> Result<T> {
    let given = args.at(0);
    let unknown = || {
        let why = format!("`{}` was not created, or is destroyed", given.name);
        Error::Refused(Status::CUBLAS_STATUS_NOT_INITIALIZED, why)
    };
    work(HANDLES.lock().get_mut(&given.word).ok_or_else(unknown)?)
}

impl Args<'_> {
    /// The call's handle. Of one of NVIDIA's, it has what a description of the call needs.
    pub(super) fn handle(&self) -> Result<Handle> {
        if !self.is_on_gpu() {
            return with_handle(self, |handle| Ok(*handle));
        }
        let mut handle = Handle::default();
        for (getter, out) in [
            ("cublasGetStream_v2", &raw mut handle.stream),
            ("cublasGetPointerMode_v2", &raw mut handle.pointer_mode),
        ] {
            // SAFETY: each takes a handle, and room for at most a word.
            let ask = || unsafe { self.ask(getter, &[self.at(0).word, out as u64]) };
            let status = self.has("handle").then(ask).flatten();
            status.map_or(Ok(()), Status::result).map_err(Error::Seen)?;
        }
        Ok(handle)
    }
}

pub fn create(args: &Args<'_>) -> Result<u64> {
    let no_device = |_| Error::Seen(Status::CUBLAS_STATUS_NOT_INITIALIZED);
    cudart::enter_context(args.c_name()).map_err(no_device)?;
    let handle = ocannl_debug_cpu::fresh_handle() as u64;
    args.answer(args.at(0).name, handle)?;
    HANDLES.lock().insert(handle, Handle::default());
    Ok(0)
}

pub fn destroy(args: &Args<'_>) -> Result<u64> {
    if args.family() == Family::CublasLt && args.at(0).word == 0 {
        return Err(Error::invalid("`lightHandle` is null"));
    }
    args.handle()?;
    HANDLES.lock().remove(&args.at(0).word);
    Ok(0)
}

pub fn get(args: &Args<'_>) -> Result<u64> {
    let (value, out) = (*args.handle()?.option(args.name()), args.at(1).name);
    match args.name() {
        "cublasGetStream" => args.answer(out, value),
        _ => args.answer(out, value as u32),
    }
}

pub fn set(args: &Args<'_>) -> Result<u64> {
    let given = args.at(1);
    with_handle(args, |handle| {
        match args.name() {
            "cublasSetPointerMode" | "cublasSetAtomicsMode" => _ = args.choice(given.name, 2)?,
            "cublasSetMathMode" if !matches!(given.word & !16, 0..=4 | 8 | 12) => {
                let why = format!(
                    "`mode` is {}, which is no `cublasMath_t`",
                    given.word as i64
                );
                return Err(Error::invalid(why));
            }
            "cublasSetSmCountTarget" => _ = args.size(given.name)?,
            _ => {}
        }
        *handle.option(args.name()) = given.word;
        Ok(0)
    })
}

/// Our arithmetic needs none.
pub fn set_workspace(args: &Args<'_>) -> Result<u64> {
    args.handle()?;
    check_workspace(args).map(|()| 0)
}

pub(super) fn check_workspace(args: &Args<'_>) -> Result<()> {
    match args.word("workspace").is_multiple_of(256) {
        true => Ok(()),
        false => Err(Error::invalid("`workspace` is not aligned to 256 bytes")),
    }
}

pub fn configure_log(args: &Args<'_>) -> Result<u64> {
    static ONCE: Once = Once::new();
    const NOTE: &str = "ocannl-debug: note: cuBLAS writes no log of its own on the cpu backend; \
        `log_level=debug` shows each of its calls";
    if args.has("level") {
        args.choice("level", 7)?;
    }
    cudart::start_log();
    ONCE.call_once(|| logging::report(Level::INFO, NOTE));
    Ok(0)
}

/// A status's name also serves as its description.
pub fn status_name(args: &Args<'_>) -> Result<u64> {
    let name = match u16::try_from(args.word("status")) {
        Ok(0) => Some(c"CUBLAS_STATUS_SUCCESS"),
        code => code
            .ok()
            .and_then(|it| Status::of_cublas(it).library_name()),
    };
    Ok(name.unwrap_or(c"unrecognized status").as_ptr() as u64)
}
