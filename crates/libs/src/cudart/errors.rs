//! `cudaError_t`, and each thread's last one.

use std::cell::Cell;
use std::ffi::{CStr, c_char};

use ocannl_debug_sys::abi::Status;

use super::runtime;
use super::table::ERRORS;

/// A `cudaError_t`. Each code of the driver has one with the same number.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error(pub u32);

impl Error {
    pub const NONE: Self = Self(0);
    pub const INVALID_VALUE: Self = Self(1);
    pub const UNLOADING: Self = Self(4);
    pub const INVALID_CONFIGURATION: Self = Self(9);
    pub const INVALID_PITCH: Self = Self(12);
    pub const INVALID_SYMBOL: Self = Self(13);
    pub const INVALID_CHANNELS: Self = Self(20);
    pub const INVALID_DIRECTION: Self = Self(21);
    pub const INVALID_FILTER: Self = Self(26);
    pub const INVALID_READ_MODE: Self = Self(27);
    pub const INCOMPATIBLE_CONTEXT: Self = Self(49);
    pub const MISSING_CONFIGURATION: Self = Self(52);
    pub const INVALID_DEVICE_FUNCTION: Self = Self(98);
    pub const INVALID_DEVICE: Self = Self(101);
    pub const NOT_SUPPORTED: Self = Self(801);
    pub const UNKNOWN: Self = Self(999);

    pub fn name(self) -> &'static CStr {
        let known = ERRORS.iter().find(|(code, _)| *code == self.0);
        known.map_or(c"unrecognized error code", |(_, name)| name)
    }

    /// Codes that we never return are described by their names.
    fn description(self) -> &'static CStr {
        match self {
            Self::UNLOADING => c"driver shutting down",
            Self::INVALID_CONFIGURATION => c"invalid configuration argument",
            Self::INVALID_PITCH => c"invalid pitch argument",
            Self::INVALID_SYMBOL => c"invalid device symbol",
            Self::INVALID_CHANNELS => c"invalid channel descriptor",
            Self::INVALID_DIRECTION => c"invalid copy direction for memcpy",
            Self::INVALID_FILTER => c"linear filtering needs a texture that gives floats",
            Self::INVALID_READ_MODE => c"32-bit integers cannot be read as normalized floats",
            Self::INCOMPATIBLE_CONTEXT => c"incompatible driver context",
            Self::MISSING_CONFIGURATION => c"the launch has no configuration",
            Self::INVALID_DEVICE_FUNCTION => c"invalid device function",
            Self(3) => c"initialization error",
            Self(code) => Status(code).description().unwrap_or(self.name()),
        }
    }

    /// Makes it the thread's last error, if it is one.
    pub fn recorded(self) -> Self {
        if Status(self.0).is_failure() {
            LAST.set(self);
        }
        self
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        Self(status.0)
    }
}

thread_local! {
    static LAST: Cell<Error> = const { Cell::new(Error::NONE) };
}

/// For a thread that has left a faulted context behind.
pub fn forget_fault() {
    if Status(LAST.get().0).is_sticky() {
        LAST.set(Error::NONE);
    }
}

/// A fault on the device stays for as long as the thread's context has it.
pub extern "C" fn take_last() -> Error {
    match LAST.get() {
        fault if runtime::still_has(fault) => fault,
        _ => LAST.replace(Error::NONE),
    }
}

pub extern "C" fn peek_at_last() -> Error {
    LAST.get()
}

pub extern "C" fn name(error: Error) -> *const c_char {
    error.name().as_ptr()
}

pub extern "C" fn description(error: Error) -> *const c_char {
    error.description().as_ptr()
}
