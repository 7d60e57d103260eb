//! What a driver function returns.

use std::ffi::CStr;
use std::fmt;

/// A `CUresult`. It is an integer, since a driver may return a code that is newer than we are.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Status(pub u32);

macro_rules! codes {
    (SUCCESS = 0, $($name:ident = $code:literal,)*) => {
        #[allow(missing_docs)]
        impl super::Status {
            pub const SUCCESS: Self = Self(0);
            $(pub const $name: Self = Self($code);)*

            pub(super) fn nul_terminated_name(self) -> Option<&'static str> {
                match self.0 {
                    0 => Some("CUDA_SUCCESS\0"),
                    $($code => Some(concat!("CUDA_ERROR_", stringify!($name), "\0")),)*
                    _ => None,
                }
            }
        }
    };
}
pub(super) use codes;

impl Status {
    /// The code's name in `cuda.h`.
    pub fn name(self) -> Option<&'static CStr> {
        CStr::from_bytes_with_nul(self.nul_terminated_name()?.as_bytes()).ok()
    }

    /// Whether the call did what it was asked.
    pub fn is_success(self) -> bool {
        self == Self::SUCCESS
    }

    /// Whether the call went wrong. Work that is not ready yet is an answer, not a failure.
    pub fn is_failure(self) -> bool {
        !self.is_success() && self != Self::NOT_READY
    }

    /// Whether the code reports a fault on the device, which every later call then repeats.
    pub fn is_sticky(self) -> bool {
        matches!(
            self,
            Self::CONTAINED
                | Self::ILLEGAL_ADDRESS
                | Self::LAUNCH_TIMEOUT
                | Self::ASSERT
                | Self::HARDWARE_STACK_ERROR
                | Self::ILLEGAL_INSTRUCTION
                | Self::MISALIGNED_ADDRESS
                | Self::INVALID_ADDRESS_SPACE
                | Self::INVALID_PC
                | Self::LAUNCH_FAILED
                | Self::TENSOR_MEMORY_LEAK
                | Self::MPS_CLIENT_TERMINATED
                | Self::EXTERNAL_DEVICE
        )
    }

    /// Success as `Ok`, for `?`.
    pub fn result(self) -> Result<(), Self> {
        if self.is_success() { Ok(()) } else { Err(self) }
    }
}

impl From<Result<(), Status>> for Status {
    fn from(result: Result<(), Status>) -> Self {
        result.err().unwrap_or(Self::SUCCESS)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.nul_terminated_name() {
            Some(name) => f.write_str(name.trim_end_matches('\0')),
            None => write!(f, "CUDA error {}", self.0),
        }
    }
}

impl fmt::Debug for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Status {}
