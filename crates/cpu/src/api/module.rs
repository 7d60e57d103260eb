//! Loading and linking modules, and finding their kernels and variables.

use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;

use ocannl_debug_sys::image::{self, Image};

use super::prelude::*;
use crate::device::ARCHITECTURE;
use crate::jit::{self, Linker, Log};
use crate::module::{find_kernel, find_variable};

const LAZY_LOADING: u32 = 2;

pub(super) fn read_file(path: &CStr) -> Result<Vec<u8>> {
    std::fs::read(OsStr::from_bytes(path.to_bytes())).or(Err(Status::FILE_NOT_FOUND))
}

fn load(driver: &mut Driver, module: &mut CUmodule, image: Image, log: &Log) -> Result {
    let context = driver.current()?;
    driver.flush_output(context);
    let ptx = driver.compiling(log, || jit::compile(image))?;
    *module = driver.load_module(context, ptx, None)?;
    Ok(())
}

pub fn cuModuleLoad(driver: &mut Driver, module: &mut CUmodule, path: &CStr) -> Result {
    cuModuleLoadData(driver, module, Image::from_bytes(&read_file(path)?))
}

pub fn cuModuleLoadData(driver: &mut Driver, module: &mut CUmodule, image: Image) -> Result {
    load(driver, module, image, &Log::default())
}
pub use cuModuleLoadData as cuModuleLoadFatBinary;

pub fn cuModuleLoadDataEx(
    driver: &mut Driver,
    module: &mut CUmodule,
    image: Image,
    count: u32,
    options: Array<u32>,
    values: Untyped,
) -> Result {
    load(driver, module, image, &Log::new(count, &options, values)?)
}

pub fn cuModuleUnload(driver: &mut Driver, handle: CUmodule) -> Result {
    let module = driver.module(handle)?;
    if module.library.is_some() {
        return Err(Status::NOT_PERMITTED);
    }
    // Pending launches hold on to their code, but not to its variables.
    let (context, has_variables) = (module.context, !module.program.addresses().is_empty());
    if has_variables {
        driver.drain(context);
    }
    driver.unload_module(handle);
    driver.flush_output(context);
    Ok(())
}

pub fn cuModuleGetLoadingMode(driver: &mut Driver, mode: &mut u32) -> Result {
    *mode = LAZY_LOADING;
    driver.usable()
}

pub fn cuModuleGetFunction(
    driver: &mut Driver,
    function: &mut CUfunction,
    module: CUmodule,
    name: &CStr,
) -> Result {
    let module = driver.module(module)?;
    *function = module.functions[find_kernel(module.program.module(), name.to_bytes())?];
    Ok(())
}

pub fn cuModuleGetFunctionCount(driver: &mut Driver, count: &mut u32, module: CUmodule) -> Result {
    *count = driver.module(module)?.functions.len() as u32;
    Ok(())
}

pub fn cuModuleEnumerateFunctions(
    driver: &mut Driver,
    functions: ArrayOut<CUfunction>,
    capacity: u32,
    module: CUmodule,
) -> Result {
    functions.fill(
        capacity as usize,
        driver.module(module)?.functions.iter().copied(),
    )
}

pub fn cuModuleGetGlobal_v2(
    driver: &mut Driver,
    address: Option<&mut CUdeviceptr>,
    len: Option<&mut usize>,
    module: CUmodule,
    name: &CStr,
) -> Result {
    let program = &driver.module(module)?.program;
    valid(address.is_some() || len.is_some())?;
    let index = find_variable(program.module(), name.to_bytes())?;
    optionally(address, program.addresses()[index]);
    optionally(len, program.module().globals()[index].size as usize);
    Ok(())
}

pub fn cuLinkCreate_v2(
    driver: &mut Driver,
    count: u32,
    options: Array<u32>,
    values: Untyped,
    handle: &mut CUlinkState,
) -> Result {
    driver.current()?;
    let linker = Linker {
        log: Log::new(count, &options, values)?,
        ..Linker::default()
    };
    *handle = CUlinkState(fresh_handle());
    driver.linkers.insert(*handle, linker);
    Ok(())
}
pub use cuLinkCreate_v2 as cuLinkCreate;

/// Lends out the linker, so that `step` can let go of the driver's lock.
fn with_linker(
    driver: &mut Driver,
    handle: CUlinkState,
    step: impl FnOnce(&mut Driver, &mut Linker) -> Result,
) -> Result {
    let mut linker = driver
        .linkers
        .remove(&handle)
        .ok_or(Status::INVALID_HANDLE)?;
    let result = step(driver, &mut linker);
    driver.linkers.insert(handle, linker);
    result
}

fn add_input(
    driver: &mut Driver,
    handle: CUlinkState,
    kind: u32,
    bytes: &[u8],
    name: Option<&CStr>,
) -> Result {
    with_linker(driver, handle, |driver, linker| {
        match kind {
            // A cubin, PTX or a fatbin.
            0..=2 => {}
            3..=5 => return Err(driver.unsupported("host objects, archives or NVVM as input")),
            _ => return Err(Status::INVALID_VALUE),
        }
        let unnamed = || format!("input {}", linker.units.len() + 1);
        let name = name.map_or_else(unnamed, |name| name.to_string_lossy().into_owned());
        driver.compiling(&linker.log, || {
            let text = Image::from_bytes(bytes).ptx(ARCHITECTURE)?;
            let units = image::units(&text);
            units
                .iter()
                .try_for_each(|unit| jit::check_unit(unit, &name))?;
            linker.units.extend(
                units
                    .into_iter()
                    .map(|unit| (name.clone(), unit.to_owned())),
            );
            Ok(())
        })
    })
}

pub fn cuLinkAddData_v2(
    driver: &mut Driver,
    handle: CUlinkState,
    kind: u32,
    data: Untyped,
    len: usize,
    name: Option<&CStr>,
    _option_count: u32,
    _options: Array<u32>,
    _values: Untyped,
) -> Result {
    valid(len > 0)?;
    add_input(driver, handle, kind, data.array()?.first(len)?, name)
}
pub use cuLinkAddData_v2 as cuLinkAddData;

pub fn cuLinkAddFile_v2(
    driver: &mut Driver,
    handle: CUlinkState,
    kind: u32,
    path: &CStr,
    _option_count: u32,
    _options: Array<u32>,
    _values: Untyped,
) -> Result {
    add_input(driver, handle, kind, &read_file(path)?, Some(path))
}
pub use cuLinkAddFile_v2 as cuLinkAddFile;

pub fn cuLinkComplete(
    driver: &mut Driver,
    handle: CUlinkState,
    output: &mut *mut c_void,
    len: Option<&mut usize>,
) -> Result {
    with_linker(driver, handle, |driver, linker| {
        valid(!linker.units.is_empty())?;
        let (names, units): (Vec<&str>, Vec<&str>) = linker
            .units
            .iter()
            .map(|(name, text)| (&**name, &**text))
            .unzip();
        driver.compiling(&linker.log, || jit::link(&units, &names))?;
        linker.output = CString::new(image::join_units(&units)).or(Err(Status::INVALID_PTX))?;
        *output = linker.output.as_ptr().cast_mut().cast();
        optionally(len, linker.output.count_bytes() + 1);
        Ok(())
    })
}

pub fn cuLinkDestroy(driver: &mut Driver, handle: CUlinkState) -> Result {
    driver
        .linkers
        .remove(&handle)
        .map(drop)
        .ok_or(Status::INVALID_HANDLE)
}
