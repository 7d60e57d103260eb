//! The CPU backend as a driver library, with a real driver's habits. It stands in for one in tests of
//! `backend=cuda`.

#![allow(non_snake_case, clippy::too_many_arguments)]

mod habits;

use ocannl_debug_sys::abi::*;

macro_rules! exports {
    ($($symbol:ident = $plain:ident($($name:ident: $type:ty),*),
        $since:literal, $stream:ident, $importance:ident, $channels:tt;)*) => {
        /// The backend's own functions.
        mod plain {
            use super::*;
            $(pub unsafe fn $symbol($($name: $type),*) -> Status {
                let address = ocannl_debug_cpu::symbol(Function::$symbol);
                // SAFETY: the backend's function has this signature, and the arguments are the caller's.
                unsafe { std::mem::transmute::<*const c_void, signature::$symbol>(address)($($name),*) }
            })*
        }
        $(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $symbol($($name: $type),*) -> Status {
                // SAFETY: the arguments are the caller's.
                unsafe { habits::$symbol($($name),*) }
            }
        )*
    };
}
driver_functions!(exports);
