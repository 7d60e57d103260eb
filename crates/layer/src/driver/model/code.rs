//! Modules and their kernels.

use std::sync::{Arc, OnceLock};

use ocannl_debug_core::glob::KernelName;
use ocannl_debug_ptx as ptx;
use ocannl_debug_sys::abi::{CUfunction, Driver};
use ocannl_debug_sys::image;
use ocannl_debug_trace::op::{KernelId, ModuleId};

use crate::work::LaunchCounter;

/// A module or a library.
pub struct Module {
    /// Its number.
    pub id: ModuleId,
    /// Its PTX. There is none in machine code, and a fatbin's is kept only while debugging is on.
    pub ptx: Option<Box<str>>,
    parsed: OnceLock<Result<Arc<ptx::Module>, String>>,
}

impl Module {
    pub(in crate::driver) fn new(id: ModuleId, ptx: Option<Box<str>>) -> Self {
        Self {
            id,
            ptx,
            parsed: OnceLock::new(),
        }
    }

    /// Its PTX, parsed on first use. A real driver may accept PTX that we do not.
    pub fn parsed(&self) -> Option<&Arc<ptx::Module>> {
        self.parsed_or_why().ok()
    }

    /// The same, or why there is none, said of one of its kernels.
    pub fn parsed_or_why(&self) -> Result<&Arc<ptx::Module>, &str> {
        let parse = || {
            let text = self
                .ptx
                .as_ref()
                .ok_or("its module has only machine code")?;
            let parsed = ptx::Module::link(&image::units(text)).map(Arc::new);
            parsed.map_err(|error| format!("its PTX is beyond our parser, at {error}"))
        };
        let parsed = self.parsed.get_or_init(parse);
        parsed.as_ref().map_err(String::as_str)
    }
}

/// A kernel.
pub struct Kernel {
    /// Its number.
    pub id: KernelId,
    /// Its name in the module, mangled or not. Empty if the driver does not tell.
    pub symbol: Box<str>,
    /// Its name in its source.
    pub name: Box<str>,
    /// The module that it is in, if we saw it being looked up.
    pub module: Option<Arc<Module>>,
    parameters: OnceLock<Option<Box<[Parameter]>>>,
    usage: OnceLock<Option<ptx::Usage>>,
    launches: OnceLock<LaunchCounter>,
}

/// Where one argument lies among a launch's.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub offset: usize,
    pub size: usize,
    /// Known only from PTX.
    pub ty: Option<ptx::Type>,
}

impl Kernel {
    pub(in crate::driver) fn new(id: KernelId, symbol: &str, module: Option<Arc<Module>>) -> Self {
        let name = match symbol {
            "" => id.to_string().into(),
            _ => ocannl_debug_sys::host::demangle(symbol).into(),
        };
        Self {
            id,
            symbol: symbol.into(),
            name,
            module,
            parameters: OnceLock::new(),
            usage: OnceLock::new(),
            launches: OnceLock::new(),
        }
    }

    /// Its name and its symbol, for a glob to match.
    pub fn names(&self) -> KernelName<'_> {
        KernelName {
            name: &self.name,
            symbol: &self.symbol,
        }
    }

    /// Counts a launch of it, and gives the number.
    pub(crate) fn next_launch(&self) -> u64 {
        self.launches
            .get_or_init(|| LaunchCounter::of(self.names()))
            .next()
    }

    /// Its declaration in its module's PTX.
    pub fn declaration(&self) -> Option<&ptx::Kernel> {
        self.module.as_ref()?.parsed()?.kernel(&self.symbol)
    }

    /// What its PTX does through its pointers.
    pub fn usage(&self) -> Option<&ptx::Usage> {
        let analyze = || {
            let module = self.module.as_ref()?.parsed()?;
            Some(ptx::Usage::of(module, self.declaration()?))
        };
        self.usage.get_or_init(analyze).as_ref()
    }

    /// Its parameters, from its PTX, or else by size from the driver, which knows it as `handle`.
    pub fn parameters(&self, driver: &Driver, handle: CUfunction) -> Option<&[Parameter]> {
        let find = || match self.declaration() {
            Some(kernel) => {
                let parameter = |p: &ptx::Param| Parameter {
                    offset: p.offset as usize,
                    size: p.size as usize,
                    ty: Some(p.ty),
                };
                Some(kernel.params.iter().map(parameter).collect())
            }
            None if handle.0 == 0 => None,
            None => {
                let parameters = driver.kernel_parameters(handle)?.into_iter();
                Some(
                    parameters
                        .map(|(offset, size)| Parameter {
                            offset,
                            size,
                            ty: None,
                        })
                        .collect(),
                )
            }
        };
        self.parameters.get_or_init(find).as_deref()
    }
}
