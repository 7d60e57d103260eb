//! Loaded code. A module is PTX in one context, with its variables allocated. A library is PTX
//! in no context, which becomes a module in each context that uses it.

use std::ffi::CString;
use std::sync::Arc;

use ocannl_debug_ptx as ptx;
use ocannl_debug_sys::abi::*;
use rustc_hash::FxHashMap;

use super::Result;
use super::device::{MAX_THREADS_PER_BLOCK, SHARED_PER_BLOCK};
use super::memory::{self, Allocation, Kind, Owner, Transfer};
use super::state::{State, fresh_handle};

/// One kernel of some parsed PTX.
#[derive(Clone)]
pub struct ParsedKernel {
    ptx: Arc<ptx::Module>,
    pub index: usize,
    pub name: Arc<str>,
    pub c_name: Arc<CString>,
}

impl ParsedKernel {
    fn all(ptx: &Arc<ptx::Module>) -> impl Iterator<Item = Self> {
        ptx.kernels()
            .iter()
            .enumerate()
            .map(|(index, kernel)| Self {
                ptx: Arc::clone(ptx),
                index,
                name: kernel.name.as_str().into(),
                c_name: Arc::new(CString::new(kernel.name.as_str()).unwrap_or_default()),
            })
    }

    pub fn module(&self) -> &ptx::Module {
        &self.ptx
    }

    pub fn kernel(&self) -> &ptx::Kernel {
        &self.ptx.kernels()[self.index]
    }

    pub fn max_threads(&self) -> u32 {
        let kernel = self.kernel();
        let required = kernel
            .required_block
            .map(|block| block.into_iter().fold(1, u32::saturating_mul));
        required
            .or(kernel.max_threads)
            .map_or(MAX_THREADS_PER_BLOCK, |bound| {
                bound.min(MAX_THREADS_PER_BLOCK)
            })
    }
}

/// The attributes that a program has set on a kernel.
#[derive(Clone, Copy, Default)]
pub struct Tuning {
    pub max_dynamic_shared: Option<u32>,
    pub carveout: Option<i32>,
}

impl Tuning {
    pub fn dynamic_shared_limit(self, entry: &ParsedKernel) -> u32 {
        let by_default = SHARED_PER_BLOCK.saturating_sub(entry.kernel().shared_bytes);
        self.max_dynamic_shared.unwrap_or(by_default)
    }
}

pub struct Module {
    pub context: CUcontext,
    pub program: Arc<ptx::Program>,
    /// In the order of the PTX's kernels.
    pub functions: Vec<CUfunction>,
    pub library: Option<CUlibrary>,
}

/// A `CUfunction`.
#[derive(Clone)]
pub struct LoadedKernel {
    pub entry: ParsedKernel,
    pub module: CUmodule,
    pub context: CUcontext,
    pub device: CUdevice,
    pub program: Arc<ptx::Program>,
    pub tuning: Tuning,
}

pub struct Library {
    pub ptx: Arc<ptx::Module>,
    /// In the order of the PTX's kernels.
    pub kernels: Vec<CUkernel>,
    pub modules: FxHashMap<CUcontext, CUmodule>,
    /// The addresses of its managed variables, by index. Every context shares them.
    pub managed: FxHashMap<usize, u64>,
}

/// A `CUkernel`.
pub struct LibraryKernel {
    pub entry: ParsedKernel,
    pub library: CUlibrary,
    pub tuning: FxHashMap<CUdevice, Tuning>,
}

pub fn find_kernel(ptx: &ptx::Module, name: &[u8]) -> Result<usize> {
    let kernel = str::from_utf8(name).ok().and_then(|name| ptx.kernel(name));
    kernel
        .map(|kernel| kernel.id.index())
        .ok_or(Status::NOT_FOUND)
}

pub fn find_variable(ptx: &ptx::Module, name: &[u8]) -> Result<usize> {
    let mut variables = ptx.globals().iter();
    variables
        .position(|variable| variable.name.as_bytes() == name)
        .ok_or(Status::NOT_FOUND)
}

impl State {
    pub fn load_module(
        &mut self,
        context: CUcontext,
        ptx: Arc<ptx::Module>,
        library: Option<CUlibrary>,
    ) -> Result<CUmodule> {
        let device = self.healthy(context)?.device;
        let program = Arc::new(self.place_variables(context, &ptx, library)?);
        let module = CUmodule(fresh_handle());
        let functions = ParsedKernel::all(&ptx).map(|entry| {
            let handle = CUfunction(fresh_handle());
            let (program, tuning) = (Arc::clone(&program), Tuning::default());
            self.functions.insert(
                handle,
                LoadedKernel {
                    entry,
                    module,
                    context,
                    device,
                    program,
                    tuning,
                },
            );
            handle
        });
        let functions = functions.collect();
        self.modules.insert(
            module,
            Module {
                context,
                program,
                functions,
                library,
            },
        );
        Ok(module)
    }

    /// Allocates and initializes the variables, but for those that the library already has.
    fn place_variables(
        &mut self,
        context: CUcontext,
        ptx: &Arc<ptx::Module>,
        library: Option<CUlibrary>,
    ) -> Result<ptx::Program> {
        let device = self.contexts[&context].device;
        let budget = &self.devices[device as usize].memory;
        let mut shared = library
            .and_then(|library| self.libraries.get_mut(&library))
            .map(|library| &mut library.managed);
        let (mut addresses, mut fresh) = (Vec::new(), Vec::<(usize, Arc<Allocation>)>::new());
        for (index, variable) in ptx.globals().iter().enumerate() {
            if let Some(&address) = shared.as_ref().and_then(|shared| shared.get(&index)) {
                addresses.push(address);
                continue;
            }
            let context = (!variable.managed || shared.is_none()).then_some(context);
            let kind = Kind::Variable {
                managed: variable.managed,
            };
            let allocation = memory::allocate(
                variable.size.max(1),
                kind,
                Owner { device, context },
                &[budget],
            )
            .inspect_err(|_| {
                fresh
                    .iter()
                    .for_each(|(_, allocation)| memory::free(allocation))
            })?;
            addresses.push(allocation.start);
            fresh.push((index, allocation));
        }
        let program = ptx::Program::new(Arc::clone(ptx), addresses);
        for (index, allocation) in fresh {
            Transfer::from_bytes(allocation.start, program.initializer(index)).run(drop)?;
            if let (Some(shared), None) = (&mut shared, allocation.owner.context) {
                shared.insert(index, allocation.start);
            }
        }
        Ok(program)
    }

    /// The caller has drained the module's context.
    pub fn unload_module(&mut self, handle: CUmodule) {
        let Some(module) = self.modules.remove(&handle) else {
            return;
        };
        for function in &module.functions {
            self.functions.remove(function);
        }
        let variables = module
            .program
            .addresses()
            .iter()
            .filter_map(|&address| memory::find(address));
        variables
            .filter(|variable| variable.owner.context.is_some())
            .for_each(|variable| memory::free(&variable));
    }

    pub fn module(&mut self, handle: CUmodule) -> Result<&Module> {
        self.usable()?;
        let context = self
            .modules
            .get(&handle)
            .ok_or(Status::INVALID_HANDLE)?
            .context;
        self.healthy(context)?;
        Ok(&self.modules[&handle])
    }

    pub fn load_library(&mut self, ptx: Arc<ptx::Module>) -> CUlibrary {
        let library = CUlibrary(fresh_handle());
        let kernels = ParsedKernel::all(&ptx).map(|entry| {
            let handle = CUkernel(fresh_handle());
            self.kernels.insert(
                handle,
                LibraryKernel {
                    entry,
                    library,
                    tuning: FxHashMap::default(),
                },
            );
            handle
        });
        let kernels = kernels.collect();
        let (modules, managed) = Default::default();
        self.libraries.insert(
            library,
            Library {
                ptx,
                kernels,
                modules,
                managed,
            },
        );
        library
    }

    pub fn library(&mut self, handle: CUlibrary) -> Result<&mut Library> {
        self.usable()?;
        self.libraries
            .get_mut(&handle)
            .ok_or(Status::INVALID_HANDLE)
    }

    pub fn library_kernel(&mut self, handle: CUkernel) -> Result<&mut LibraryKernel> {
        self.usable()?;
        self.kernels.get_mut(&handle).ok_or(Status::INVALID_HANDLE)
    }

    /// The library's module in `context`, loaded on first use.
    pub fn library_module(&mut self, handle: CUlibrary, context: CUcontext) -> Result<CUmodule> {
        let library = self.library(handle)?;
        if let Some(&module) = library.modules.get(&context) {
            return Ok(module);
        }
        let ptx = Arc::clone(&library.ptx);
        let module = self.load_module(context, ptx, Some(handle))?;
        self.library(handle)?.modules.insert(context, module);
        Ok(module)
    }

    /// The function that `handle` means. A `CUkernel` in its place means its function in `context`.
    pub fn resolve_function(
        &mut self,
        handle: CUfunction,
        context: CUcontext,
    ) -> Result<CUfunction> {
        if self.functions.contains_key(&handle) {
            return Ok(handle);
        }
        let kernel = self.library_kernel(CUkernel(handle.0))?;
        let (library, index) = (kernel.library, kernel.entry.index);
        let module = self.library_module(library, context)?;
        Ok(self.modules[&module].functions[index])
    }

    /// What is set on the function, or else on its library's kernel for that device.
    pub fn tuning(&self, function: &LoadedKernel) -> Tuning {
        let inherited = (self.modules[&function.module].library)
            .and_then(|library| self.libraries.get(&library))
            .and_then(|library| {
                self.kernels[&library.kernels[function.entry.index]]
                    .tuning
                    .get(&function.device)
            })
            .copied()
            .unwrap_or_default();
        Tuning {
            max_dynamic_shared: function
                .tuning
                .max_dynamic_shared
                .or(inherited.max_dynamic_shared),
            carveout: function.tuning.carveout.or(inherited.carveout),
        }
    }
}
