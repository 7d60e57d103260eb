//! Modules and their kernels.

use std::sync::{Arc, OnceLock};

use ocannl_debug_core::glob::KernelName;
use ocannl_debug_ptx as ptx;
use ocannl_debug_sys::abi::{Driver, KernelAttribute, KernelHandle};
use ocannl_debug_sys::image;
use ocannl_debug_trace::op::{ImageKind, KernelId, ModuleId};

use crate::work::LaunchCounter;

/// A module or a library.
pub struct Module {
    /// Its number.
    pub id: ModuleId,
    /// What it was loaded from.
    pub image: ImageKind,
    /// Its PTX. There is none in machine code, and a fatbin's is kept only while debugging is on.
    pub ptx: Option<Box<str>>,
    /// Why it has no PTX, if we looked for that.
    pub lack: Option<image::Error>,
    parsed: OnceLock<Result<Arc<ptx::Module>, String>>,
}

impl Module {
    pub(in crate::driver) fn new(
        id: ModuleId,
        image: ImageKind,
        ptx: Option<Result<Box<str>, image::Error>>,
    ) -> Self {
        Self {
            id,
            image,
            lack: ptx.as_ref().and_then(|it| it.as_ref().err().cloned()),
            ptx: ptx.and_then(Result::ok),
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
    /// For one from a fatbin, the target that the code which runs was compiled for.
    target: OnceLock<Option<u32>>,
    launches: OnceLock<LaunchCounter>,
    first_line: OnceLock<Option<String>>,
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
            target: OnceLock::new(),
            launches: OnceLock::new(),
            first_line: OnceLock::new(),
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

    /// Where its source starts, as `scale.cu:3`, if it has line information.
    pub fn first_line(&self) -> Option<&str> {
        let find = || {
            let module = self.module.as_ref()?.parsed()?;
            let ptx::SourceLine { file, line, .. } = module.first_line(self.declaration()?)?;
            let path = crate::source::shown_name(&file);
            Some(format!("{}:{line}", path.rsplit('/').next()?))
        };
        self.first_line.get_or_init(find).as_deref()
    }

    /// Asks which of a fatbin's entries the driver has chosen, the first time.
    pub(in crate::driver) fn learn_target(&self, driver: &Driver, handle: KernelHandle) {
        let has_choice = |it: &Arc<Module>| it.image == ImageKind::Fatbin && it.ptx.is_some();
        if self.module.as_ref().is_some_and(has_choice) {
            let ask = || {
                driver
                    .beside_captures(|| driver.kernel_attribute(handle, KernelAttribute::PtxTarget))
            };
            self.target.get_or_init(ask);
        }
    }

    /// Why its PTX may not be the code that runs, since `__CUDA_ARCH__` differs. That can follow "as".
    pub fn other_code(&self) -> Option<String> {
        let (runs, have) = (*self.target.get()?, self.module.as_ref()?.parsed()?.sm());
        let Some(runs) = runs else {
            return Some("the driver does not say which of its fatbin's entries runs".into());
        };
        (runs != have).then(|| {
            format!(
                "the GPU runs code for sm_{runs}, and its PTX is for sm_{have}; build it with \
                 `-gencode arch=compute_{runs},code=compute_{runs}` too"
            )
        })
    }

    /// What it does through its pointers, if we have the PTX of the code that runs.
    pub fn usage(&self) -> Option<&ptx::Usage> {
        let analyze = || {
            let module = self.module.as_ref()?.parsed()?;
            let declared = self.declaration().filter(|_| self.other_code().is_none());
            Some(ptx::Usage::of(module, declared?))
        };
        self.usage.get_or_init(analyze).as_ref()
    }

    /// Its parameters, from its PTX, or else by size from the driver, which knows it as `handle`.
    pub fn parameters(
        &self,
        driver: &Driver,
        handle: Option<KernelHandle>,
    ) -> Option<&[Parameter]> {
        let find = || match self.declaration() {
            Some(kernel) => {
                let parameter = |p: &ptx::Param| Parameter {
                    offset: p.offset as usize,
                    size: p.size as usize,
                    ty: Some(p.ty),
                };
                Some(kernel.params.iter().map(parameter).collect())
            }
            None => {
                let parameters = driver.kernel_parameters(handle?)?.into_iter();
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
