//! The CPU backend as a driver library. It stands in for the real one in tests of `backend=cuda`.

use ocannl_debug_cpu as cpu;
use ocannl_debug_sys::abi::*;

macro_rules! exports {
    ($($symbol:ident = $plain:ident($($name:ident: $type:ty),*),
        $since:literal, $stream:ident, $importance:ident, $channels:tt;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $symbol($($name: $type),*) -> Status {
            let address = cpu::symbol(Function::$symbol);
            // SAFETY: the backend's function has this signature, and the arguments are the caller's.
            unsafe { std::mem::transmute::<*const c_void, unsafe extern "C" fn($($type),*) -> Status>(address)($($name),*) }
        }
    )*};
}
driver_functions!(exports);
