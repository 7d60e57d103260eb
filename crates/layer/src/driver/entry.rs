//! The C entry points, one for each row of the table.

use ocannl_debug_sys::abi::*;

use super::decode::Decoder;
use super::{dispatch, routes};

macro_rules! entries {
    ($($symbol:ident = $plain:ident($($name:ident: $type:ty),*),
        $since:literal, $stream:ident, $importance:ident, $channels:tt;)*) => {
        $(
            #[allow(non_snake_case, missing_docs, clippy::missing_safety_doc)]
            #[inline(never)]
            pub unsafe extern "C" fn $symbol($($name: $type),*) -> Status {
                // SAFETY: targets come from a `Driver`, and the arguments are the caller's own.
                let forward = move |target| unsafe {
                    std::mem::transmute::<usize, signature::$symbol>(target)($($name),*)
                };
                let direct = routes::direct(Function::$symbol).map(forward);
                if direct == Some(Status::SUCCESS) {
                    return Status::SUCCESS;
                }
                // SAFETY: a decoder reads only what the driver itself would.
                let decode = move |decoder: &mut Decoder<'_>| unsafe { decoder.$plain($($name),*) };
                dispatch::observed(Function::$symbol, direct, &forward, &decode)
            }
        )*

        /// The address of our entry point for `function`.
        pub fn address(function: Function) -> usize {
            struct Addresses([*const (); Function::COUNT]);
            // SAFETY: they are addresses of functions.
            unsafe impl Sync for Addresses {}
            static ALL: Addresses = Addresses([$($symbol as *const (),)*]);
            ALL.0[function as usize] as usize
        }
    };
}
driver_functions!(entries);
