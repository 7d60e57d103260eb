//! The fatbins, kernels and variables that nvcc's code registers before `main`.
//!
//! Registering only notes addresses. A fatbin is read when something in it is first used.

use std::ffi::CString;
use std::sync::{Arc, LazyLock, OnceLock};

use ocannl_debug_sys::abi::{CUcontext, CUkernel, CUlibrary, Driver, Status};
use ocannl_debug_sys::image::{self, Architecture};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use super::Result;
use super::args::{Ptr, ask, call};
use super::errors::Error;
use super::runtime::{Runtime, aside};

/// The device code of one source file, or of one device link.
struct Binary {
    wrapper: Ptr,
    library: OnceLock<Result<CUlibrary>>,
}

/// A kernel or a variable.
struct Symbol {
    binary: Arc<Binary>,
    /// Its name in the device code, which lives as long as the program's file.
    name: Ptr,
    kernel: OnceLock<CUkernel>,
    /// The context that the variable was last used in, by its id, and where it is there.
    place: Mutex<Option<(u64, Variable)>>,
}

#[derive(Clone, Copy)]
pub struct Variable {
    pub address: Ptr,
    pub size: usize,
}

/// By the address that stands for each on the host. A template's may be in several binaries.
type Symbols = FxHashMap<Ptr, Vec<Arc<Symbol>>>;

#[derive(Default)]
struct Registry {
    binaries: FxHashMap<Ptr, Registered>,
    kernels: Symbols,
    variables: Symbols,
}

struct Registered {
    binary: Arc<Binary>,
    /// The keys of its symbols.
    hosts: Vec<Ptr>,
    /// The pointers through which the host reaches its `__managed__` variables, and their names.
    managed: Vec<(Ptr, Ptr)>,
}

static REGISTRY: LazyLock<RwLock<Registry>> = LazyLock::new(RwLock::default);

pub extern "C" fn add_binary(wrapper: Ptr) -> Ptr {
    let library = OnceLock::new();
    let binary = Arc::new(Binary { wrapper, library });
    let handle = Ptr(Arc::as_ptr(&binary) as usize);
    let registered = Registered {
        binary,
        hosts: Vec::new(),
        managed: Vec::new(),
    };
    REGISTRY.write().binaries.insert(handle, registered);
    handle
}

pub extern "C" fn end_binary() {}

fn add(handle: Ptr, host: Ptr, name: Ptr, among: fn(&mut Registry) -> &mut Symbols) {
    let mut registry = REGISTRY.write();
    if let Some(registered) = registry.binaries.get_mut(&handle) {
        registered.hosts.push(host);
        let symbol = Symbol {
            binary: registered.binary.clone(),
            name,
            kernel: OnceLock::new(),
            place: Mutex::default(),
        };
        let alike = among(&mut registry).entry(host).or_default();
        alike.push(symbol.into());
    }
}

pub extern "C" fn add_kernel(handle: Ptr, host: Ptr, _: Ptr, name: Ptr) {
    add(handle, host, name, |it| &mut it.kernels);
}

pub extern "C" fn add_variable(handle: Ptr, host: Ptr, _: Ptr, name: Ptr) {
    add(handle, host, name, |it| &mut it.variables);
}

pub extern "C" fn add_managed(handle: Ptr, pointer: Ptr, _: Ptr, name: Ptr) {
    if let Some(registered) = REGISTRY.write().binaries.get_mut(&handle) {
        registered.managed.push((pointer, name));
    }
}

/// Points the host at a binary's `__managed__` variables. Their addresses stand for them from then on.
pub fn place_managed(rt: &Runtime, handle: Ptr) -> Result {
    let contents = |it: &Registered| (it.binary.clone(), it.managed.clone());
    let found = REGISTRY.read().binaries.get(&handle).map(contents);
    let (binary, managed) = found.ok_or(Error::INVALID_VALUE)?;
    for (pointer, name) in managed {
        let address = binary.variable(rt, name)?.address;
        pointer.write(address)?;
        add_variable(handle, address, Ptr::NULL, name);
    }
    Ok(())
}

/// Forgets a binary whose file is being closed, and gives its library if that was loaded.
pub fn remove(handle: Ptr) -> Option<CUlibrary> {
    let registry = &mut *REGISTRY.write();
    let Registered { binary, hosts, .. } = registry.binaries.remove(&handle)?;
    for symbols in [&mut registry.kernels, &mut registry.variables] {
        for host in &hosts {
            let mut alike = symbols.remove(host).unwrap_or_default();
            alike.retain(|symbol| !Arc::ptr_eq(&symbol.binary, &binary));
            symbols.extend((!alike.is_empty()).then_some((*host, alike)));
        }
    }
    binary.library.get()?.ok()
}

impl Binary {
    fn library(&self, rt: &Runtime) -> Result<CUlibrary> {
        let layer = rt.in_context()?;
        if let Some(&known) = self.library.get() {
            return known;
        }
        // A fault must not be remembered as this binary's error.
        let device = ask!(rt.backend()?, |out: i32| cuCtxGetDevice(out))?;
        let architecture = Architecture(rt.backend()?.capability(device).unwrap_or(0));
        *self.library.get_or_init(|| {
            // SAFETY: the wrapper and its fatbins are constants of a file that is still loaded.
            let linked = unsafe { image::linked_ptx(self.wrapper.0, architecture) };
            let linked = linked.and_then(|text| CString::new(text).ok());
            let image = linked
                .as_ref()
                .map_or(self.wrapper, |it| Ptr(it.as_ptr() as usize));
            let none = Ptr::NULL;
            aside(|| {
                ask!(layer, |out: CUlibrary| cuLibraryLoadData(
                    out, image, none, none, 0, none, none, 0
                ))
            })
        })
    }

    fn variable(&self, rt: &Runtime, name: Ptr) -> Result<Variable> {
        let (library, layer, mut size) = (self.library(rt)?, rt.layer()?, 0);
        let address = aside(|| {
            ask!(layer, |out: Ptr| cuLibraryGetGlobal(
                out,
                &raw mut size,
                library,
                name
            ))
        })?;
        Ok(Variable { address, size })
    }
}

fn find(symbols: fn(&Registry) -> &Symbols, host: Ptr) -> Option<Arc<Symbol>> {
    symbols(&REGISTRY.read()).get(&host)?.first().cloned()
}

/// The kernel that the function at `host` launches, if it is one of nvcc's.
pub fn kernel(rt: &Runtime, host: Ptr) -> Result<Option<CUkernel>> {
    let known = |alike: &Vec<Arc<Symbol>>| alike.first()?.kernel.get().copied();
    if let Some(kernel) = REGISTRY.read().kernels.get(&host).and_then(known) {
        return Ok(Some(kernel));
    }
    let Some(symbol) = find(|it| &it.kernels, host) else {
        return Ok(None);
    };
    if symbol.kernel.get().is_none() {
        let (library, layer) = (symbol.binary.library(rt)?, rt.layer()?);
        let found = aside(|| {
            ask!(layer, |out: CUkernel| cuLibraryGetKernel(
                out,
                library,
                symbol.name
            ))
        });
        let found = found.map_err(|error| match Status(error.0) {
            Status::NOT_FOUND => Error::INVALID_DEVICE_FUNCTION,
            _ => error,
        });
        _ = symbol.kernel.set(found?);
    }
    Ok(symbol.kernel.get().copied())
}

/// Each kernel that has been used, with the function that launches it.
pub fn used_kernels() -> Vec<(CUkernel, Ptr)> {
    let used =
        |(&host, alike): (&Ptr, &Vec<Arc<Symbol>>)| Some((*alike.first()?.kernel.get()?, host));
    REGISTRY.read().kernels.iter().filter_map(used).collect()
}

/// Where the variable that `host` stands for is, in the current context.
pub fn variable(rt: &Runtime, host: Ptr) -> Result<Variable> {
    let context: CUcontext = rt.context()?;
    let Some(symbol) = find(|it| &it.variables, host) else {
        let why = "the symbol is no `__device__`, `__constant__` or `__managed__` variable; pass the \
            variable itself, not its name or a pointer to device memory";
        return Err(rt.refuse(Error::INVALID_SYMBOL, why));
    };
    let id = ask!(rt.backend()?, |out: u64| cuCtxGetId(context, out))?;
    if let Some((_, known)) = symbol.place.lock().filter(|(known, _)| *known == id) {
        return Ok(known);
    }
    let found = symbol.binary.variable(rt, symbol.name)?;
    *symbol.place.lock() = Some((id, found));
    Ok(found)
}
