//! The program's arguments, and how they are passed on to the driver.

use super::Result;
use super::errors::Error;

/// A pointer or a handle. One that is read or written came from the program, which has promised that it
/// points to what the runtime's manual says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Ptr(pub usize);

impl Ptr {
    pub const NULL: Self = Self(0);

    pub fn is_null(self) -> bool {
        self == Self::NULL
    }

    /// The field at `offset` bytes.
    pub fn field(self, offset: usize) -> Self {
        Self(self.0.wrapping_add(offset))
    }

    fn checked<T>(self) -> Result<*mut T> {
        match self.is_null() {
            true => Err(Error::INVALID_VALUE),
            false => Ok(self.0 as *mut T),
        }
    }

    pub fn read<T: Copy>(self) -> Result<T> {
        // SAFETY: `T` is the type that the manual gives for this argument.
        Ok(unsafe { self.checked::<T>()?.read_unaligned() })
    }

    pub fn write<T>(self, value: T) -> Result {
        // SAFETY: `T` is the type that the manual gives for this argument, or its first fields.
        unsafe { self.checked::<T>()?.write_unaligned(value) };
        Ok(())
    }

    /// Answers through an argument that the program may leave null.
    pub fn write_if_wanted<T>(self, value: T) {
        _ = self.write(value);
    }
}

/// Gives an argument the type that the driver's table has for it. The build fails if their sizes differ.
///
/// # Safety
/// Both are integers or pointers, or structs with the same fields.
#[inline(always)]
pub unsafe fn retyped<A: Copy, B>(value: A) -> B {
    const { assert!(size_of::<A>() == size_of::<B>()) };
    // SAFETY: by the caller's promise.
    unsafe { std::mem::transmute_copy(&value) }
}

/// Calls a function of a `Driver`, with the program's own arguments or with values made for it.
macro_rules! call {
    ($driver:expr, $function:ident($($argument:expr),*)) => {{
        let driver: &Driver = $driver;
        // SAFETY: the runtime's manual asks the same of each argument as the driver's does.
        let status = unsafe { driver.$function($($crate::cudart::args::retyped($argument)),*) };
        status.result().map_err(Error::from)
    }};
}
pub(super) use call;

/// The same for a function that answers through the argument `out`, and gives that answer.
macro_rules! ask {
    ($driver:expr, |$out:ident: $type:ty| { $($call:tt)* }) => {
        ask!($driver, |$out: $type| $($call)*)
    };
    ($driver:expr, |$out:ident: $type:ty| $function:ident $arguments:tt) => {{
        let mut answer = std::mem::MaybeUninit::<$type>::zeroed();
        let $out = answer.as_mut_ptr();
        // SAFETY: an answer is made of integers and pointers, which may be zero.
        call!($driver, $function $arguments).map(|()| unsafe { answer.assume_init() })
    }};
}
pub(super) use ask;

/// Defines functions that are one call of the driver, with the same arguments unless others are given.
/// The word before them is the method of `Runtime` that prepares for it.
macro_rules! forward {
    ($prepare:ident: $($name:ident $parameters:tt => $function:ident $(($($argument:expr),*))?;)*) => {$(
        forward!(@one $prepare $name $parameters $function $(($($argument),*))?);
    )*};
    (@one $prepare:ident $name:ident $parameters:tt $function:ident) => {
        forward!(@one $prepare $name $parameters $function $parameters);
    };
    (@one $prepare:ident $name:ident ($($parameter:ident),*) $function:ident $arguments:tt) => {
        pub fn $name(rt: &Runtime, $($parameter: impl Copy),*) -> Result {
            call!(rt.$prepare()?, $function $arguments)
        }
    };
}
pub(super) use forward;
