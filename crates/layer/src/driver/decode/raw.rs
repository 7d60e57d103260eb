//! Reads what a call's pointers point to.

use std::borrow::Cow;
use std::mem::MaybeUninit;

use ocannl_debug_sys::abi::*;
use ocannl_debug_sys::host::peek;

/// A C struct of integers and pointers.
///
/// # Safety
/// Every bit pattern is a valid value.
pub unsafe trait Plain: Copy {}

macro_rules! plain {
    ($($type:ty),*) => {$(
        // SAFETY: its fields are all integers and raw pointers.
        unsafe impl Plain for $type {}
    )*};
}
plain!(
    CUDA_MEMCPY2D,
    CUDA_MEMCPY3D,
    CUlaunchConfig,
    CUlaunchAttribute
);
plain!(
    CUDA_KERNEL_NODE_PARAMS,
    CUDA_KERNEL_NODE_PARAMS_v1,
    CUDA_MEMSET_NODE_PARAMS
);

/// The struct at `pointer`, if it is readable.
pub fn read<T: Plain>(pointer: *const T) -> Option<T> {
    let mut value = MaybeUninit::<T>::zeroed();
    // SAFETY: the slice covers `value`, whose bytes are all initialized.
    let bytes =
        unsafe { std::slice::from_raw_parts_mut(value.as_mut_ptr().cast(), size_of::<T>()) };
    // SAFETY: whatever was read is a valid `T`.
    peek::read(pointer as usize, bytes).then(|| unsafe { value.assume_init() })
}

/// The bytes of a C string; none if it is not readable.
///
/// # Safety
/// What `pointer` points to, if anything, lives for `'a`.
pub unsafe fn bytes<'a>(pointer: *const c_char) -> &'a [u8] {
    // SAFETY: by the caller's promise.
    unsafe { peek::c_string(pointer as usize) }.unwrap_or_default()
}

/// A C string as text.
///
/// # Safety
/// As for [`bytes`].
pub unsafe fn text<'a>(pointer: *const c_char) -> Cow<'a, str> {
    // SAFETY: by the caller's promise.
    String::from_utf8_lossy(unsafe { bytes(pointer) })
}
