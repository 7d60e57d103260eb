//! A driver as a table of its functions, which is all that tells one backend from another.

use super::types::*;
use super::{Function, Status, driver_functions, signature};

/// The address of each function of one driver.
pub struct Driver {
    addresses: Box<[usize]>,
}

/// Stands in for every function that a driver lacks. In the C calling convention the caller
/// cleans up, so it can ignore whatever arguments it is given.
extern "C" fn not_supported() -> Status {
    Status::NOT_SUPPORTED
}

impl Driver {
    /// A driver whose functions `resolve` finds.
    ///
    /// # Safety
    /// Each address is that of a function with its row's signature, and stays valid for good.
    pub unsafe fn new(resolve: impl Fn(Function) -> Option<usize>) -> Self {
        let addresses = Function::ALL
            .iter()
            .map(|&f| resolve(f).unwrap_or(0))
            .collect();
        Self { addresses }
    }

    /// A driver whose every function returns the status with this number.
    pub fn failing<const STATUS: u32>() -> Self {
        extern "C" fn fail<const STATUS: u32>() -> Status {
            Status(STATUS)
        }
        // SAFETY: in the C calling convention, a function may ignore its arguments.
        unsafe { Self::new(|_| Some(fail::<STATUS> as *const () as usize)) }
    }

    /// The driver's own function, if it has one.
    pub fn find(&self, function: Function) -> Option<usize> {
        Some(self.addresses[function as usize]).filter(|&address| address != 0)
    }

    /// What to call for `function`: the driver's own, or one that says that it is not supported.
    pub fn target(&self, function: Function) -> usize {
        self.find(function)
            .unwrap_or(not_supported as *const () as usize)
    }
}

macro_rules! methods {
    ($($symbol:ident = $plain:ident($($name:ident: $type:ty),*),
        $since:literal, $stream:ident, $importance:ident, $channels:tt;)*) => {
        /// The driver's functions, with the contracts that its manual gives them.
        #[allow(non_snake_case, missing_docs, clippy::missing_safety_doc, clippy::too_many_arguments)]
        impl Driver {$(
            #[inline]
            pub unsafe fn $symbol(&self, $($name: $type),*) -> Status {
                let target = self.target(Function::$symbol);
                // SAFETY: `new` was promised the signature, and the caller vouches for the rest.
                unsafe { std::mem::transmute::<usize, signature::$symbol>(target)($($name),*) }
            }
        )*}
    };
}
driver_functions!(methods);
