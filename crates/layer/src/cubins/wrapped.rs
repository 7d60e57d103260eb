//! The real functions of a compiler whose calls we intercept.

use std::sync::OnceLock;

use ocannl_debug_sys::host::objects::Object;
use ocannl_debug_sys::host::redirect;

use crate::nvrtc::{Code, Functions};

/// Only the first copy of a compiler in a process is wrapped.
pub struct Wrapped(OnceLock<Functions>);

/// `nvJitLinkCreate` for `__nvJitLinkCreate_13_5`. Each version's symbol leads to the same code.
fn plain(symbol: &str) -> &str {
    let name = symbol.trim_start_matches('_');
    name.split('_').next().unwrap_or(name)
}

impl Wrapped {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// Takes the functions in `file` that start with `prefix`, if it has `witness`. Gives the address of each
    /// symbol that has a function among `ours`, with that.
    pub fn adopt(
        &self,
        file: &Object,
        [prefix, witness]: [&str; 2],
        ours: &[(&str, usize)],
    ) -> Option<Vec<(usize, usize)>> {
        let symbols = redirect::functions(file, witness, |it| plain(it).starts_with(prefix))?;
        let all = || symbols.iter().map(|(name, it)| (plain(name), it.address));
        let real = all().map(|(name, address)| (name[prefix.len()..].to_owned(), address));
        self.0.set(Functions(real.collect())).ok()?;
        let pair = |(name, theirs): (&str, usize)| {
            let (_, ours) = ours.iter().find(|it| it.0 == &name[prefix.len()..])?;
            Some((theirs, *ours))
        };
        let mut pairs = Vec::from_iter(all().filter_map(pair));
        pairs.sort_unstable();
        pairs.dedup();
        Some(pairs)
    }

    /// The real functions, by their names after the prefix. Ours are reached only once those are adopted.
    pub fn real(&self) -> &Functions {
        self.0.wait()
    }

    /// Calls a function that gives a cubin or its size, and then has `add` add to that.
    ///
    /// # Safety
    /// The arguments are as its header demands.
    pub unsafe fn give(
        &self,
        function: &str,
        [handle, out, ..]: [usize; 6],
        add: unsafe fn(usize, usize),
    ) -> Code {
        // SAFETY: by the caller's promise.
        unsafe {
            self.real()
                .call(function, &[handle, out])
                .then(|| add(handle, out))
        }
    }
}
