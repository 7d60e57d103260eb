//! Where the program's raw pointers become Rust values.
//!
//! A function in `api` declares the type that it wants for each argument, and its entry point
//! converts. A null or misaligned pointer where a reference is wanted is `INVALID_VALUE`.
//!
//! [`Array`], [`ArrayOut`] and [`Untyped`] stand for pointers whose extent or type another argument
//! gives. Only an entry point can make them, on the strength of the program's promise that the
//! two agree, so their methods are safe to call with that other argument.

use std::ffi::CStr;
use std::slice;

use ocannl_debug_sys::abi::*;
use ocannl_debug_sys::host::peek;
use ocannl_debug_sys::image::Image;

use super::{Result, valid};

pub trait FromC<C>: Sized {
    /// # Safety
    /// `value` is what the documentation asks for in that position, for the length of the call.
    unsafe fn from_c(value: C) -> Result<Self>;
}

impl<T> FromC<T> for T {
    unsafe fn from_c(value: T) -> Result<Self> {
        Ok(value)
    }
}

impl<T> FromC<*mut T> for Option<&mut T> {
    unsafe fn from_c(pointer: *mut T) -> Result<Self> {
        valid(pointer.is_aligned())?;
        // SAFETY: the caller's promise.
        Ok(unsafe { pointer.as_mut() })
    }
}

impl<T> FromC<*mut T> for &mut T {
    unsafe fn from_c(pointer: *mut T) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Option::<Self>::from_c(pointer) }?.ok_or(Status::INVALID_VALUE)
    }
}

impl<T> FromC<*const T> for Option<&T> {
    unsafe fn from_c(pointer: *const T) -> Result<Self> {
        valid(pointer.is_aligned())?;
        // SAFETY: the caller's promise.
        Ok(unsafe { pointer.as_ref() })
    }
}

impl<T> FromC<*const T> for &T {
    unsafe fn from_c(pointer: *const T) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Option::<Self>::from_c(pointer) }?.ok_or(Status::INVALID_VALUE)
    }
}

impl FromC<*const c_char> for Option<&CStr> {
    unsafe fn from_c(pointer: *const c_char) -> Result<Self> {
        // SAFETY: the caller's promise.
        Ok((!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }))
    }
}

impl FromC<*const c_char> for &CStr {
    unsafe fn from_c(pointer: *const c_char) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Option::<Self>::from_c(pointer) }?.ok_or(Status::INVALID_VALUE)
    }
}

impl FromC<*const c_void> for Image<'_> {
    unsafe fn from_c(pointer: *const c_void) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Image::from_ptr(pointer) }.ok_or(Status::INVALID_VALUE)
    }
}

/// An array that the program passes in.
pub struct Array<T>(*const T);

impl<T> FromC<*const T> for Array<T> {
    unsafe fn from_c(pointer: *const T) -> Result<Self> {
        valid(pointer.is_aligned()).map(|()| Self(pointer))
    }
}

impl<T> FromC<*mut T> for Array<T> {
    unsafe fn from_c(pointer: *mut T) -> Result<Self> {
        valid(pointer.is_aligned()).map(|()| Self(pointer))
    }
}

impl<T> Array<T> {
    pub fn first(&self, count: usize) -> Result<&[T]> {
        if count == 0 {
            return Ok(&[]);
        }
        valid(!self.0.is_null() && count < isize::MAX as usize / size_of::<T>())?;
        // SAFETY: `count` is the length that the program stated.
        Ok(unsafe { slice::from_raw_parts(self.0, count) })
    }
}

/// An array for us to fill.
pub struct ArrayOut<T>(*mut T);

impl<T> FromC<*mut T> for ArrayOut<T> {
    unsafe fn from_c(pointer: *mut T) -> Result<Self> {
        Ok(Self(pointer))
    }
}

impl<T> ArrayOut<T> {
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    /// Writes as many of `items` as there is room for.
    pub fn fill(&self, capacity: usize, items: impl IntoIterator<Item = T>) -> Result {
        valid(!self.is_null())?;
        for (index, item) in items.into_iter().take(capacity).enumerate() {
            // SAFETY: `capacity` is the length that the program stated.
            unsafe { self.0.add(index).write_unaligned(item) };
        }
        Ok(())
    }
}

impl ArrayOut<c_char> {
    /// Writes `text`, cut to fit, and a NUL.
    pub fn write_text(&self, capacity: usize, text: &str) -> Result {
        valid(capacity > 0)?;
        let bytes = text.bytes().take(capacity - 1).chain([0]);
        self.fill(capacity, bytes.map(|byte| byte as c_char))
    }
}

/// A `void *`, whose type follows from the function or from an attribute's number.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Untyped(*mut c_void);

impl FromC<*mut c_void> for Untyped {
    unsafe fn from_c(pointer: *mut c_void) -> Result<Self> {
        Ok(Self(pointer))
    }
}

impl FromC<*const c_void> for Untyped {
    unsafe fn from_c(pointer: *const c_void) -> Result<Self> {
        Ok(Self(pointer.cast_mut()))
    }
}

impl FromC<*mut *mut c_void> for Untyped {
    unsafe fn from_c(pointer: *mut *mut c_void) -> Result<Self> {
        Ok(Self(pointer.cast()))
    }
}

impl FromC<*mut *mut c_void> for Array<Untyped> {
    unsafe fn from_c(pointer: *mut *mut c_void) -> Result<Self> {
        valid(pointer.is_aligned()).map(|()| Self(pointer.cast()))
    }
}

impl Untyped {
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn read<T: Copy>(self) -> Result<T> {
        valid(!self.is_null())?;
        // SAFETY: `T` is the type that the documentation gives for this argument.
        Ok(unsafe { self.0.cast::<T>().read_unaligned() })
    }

    pub fn write<T>(self, value: T) -> Result {
        self.array_out().fill(1, [value])
    }

    pub fn array<T>(self) -> Result<Array<T>> {
        let pointer = self.0.cast_const().cast::<T>();
        valid(pointer.is_aligned()).map(|()| Array(pointer))
    }

    pub fn array_out<T>(self) -> ArrayOut<T> {
        ArrayOut(self.0.cast())
    }

    /// The field at `offset` bytes.
    pub fn field(self, offset: usize) -> Self {
        Self(self.0.wrapping_byte_add(offset))
    }
}

pub fn launch_attributes(config: &CUlaunchConfig) -> Result<Array<CUlaunchAttribute>> {
    Untyped(config.attrs.cast()).array()
}

pub fn access_descriptions(node: &CUDA_MEM_ALLOC_NODE_PARAMS) -> Result<Array<CUmemAccessDesc>> {
    Untyped(node.access_descs.cast_mut().cast()).array()
}

/// The one buffer that holds all of a launch's arguments, if `extra` names one.
pub fn packed_arguments(launch: &CUDA_KERNEL_NODE_PARAMS_v1) -> Result<Option<Vec<u8>>> {
    match Extra::read(launch.extra as usize, peek::word) {
        Extra::Nothing => Ok(None),
        Extra::Packed { start, size } => {
            // More than any kernel takes is as wrong as a little more, and need not be read.
            let mut bytes = vec![0; size.min(1 << 16)];
            valid(peek::read(start, &mut bytes)).map(|()| Some(bytes))
        }
        Extra::Invalid => Err(Status::INVALID_VALUE),
    }
}
