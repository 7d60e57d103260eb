//! Loading and linking modules, and finding their kernels and variables.

use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;

use ocannl_debug_sys::image::{self, Image};

use super::prelude::*;
use crate::device::model;
use crate::jit::{self, Linker, Log};
use crate::module::{find_kernel, find_variable};

const LAZY_LOADING: u32 = 2;

pub(super) fn read_file(path: &CStr) -> Result<Vec<u8>> {
    std::fs::read(OsStr::from_bytes(path.to_bytes())).or(Err(Status::FILE_NOT_FOUND))
}

fn load(cpu: &mut Cpu, module: &mut CUmodule, image: Image, log: &Log) -> Result {
    let context = cpu.current()?;
    cpu.flush_output(context);
    let ptx = cpu.compiling(log, || jit::compile(image))?;
    *module = cpu.load_module(context, ptx, None)?;
    Ok(())
}

pub fn cuModuleLoad(cpu: &mut Cpu, module: &mut CUmodule, path: &CStr) -> Result {
    cuModuleLoadData(cpu, module, Image::from_bytes(&read_file(path)?))
}

pub fn cuModuleLoadData(cpu: &mut Cpu, module: &mut CUmodule, image: Image) -> Result {
    load(cpu, module, image, &Log::default())
}
pub use cuModuleLoadData as cuModuleLoadFatBinary;

pub fn cuModuleLoadDataEx(
    cpu: &mut Cpu,
    module: &mut CUmodule,
    image: Image,
    count: u32,
    options: Array<u32>,
    values: Untyped,
) -> Result {
    load(cpu, module, image, &Log::new(count, &options, values)?)
}

pub fn cuModuleUnload(cpu: &mut Cpu, handle: CUmodule) -> Result {
    let module = cpu.module(handle)?;
    if module.library.is_some() {
        return Err(Status::NOT_PERMITTED);
    }
    // Pending launches hold on to their code, but not to its variables.
    let (context, has_variables) = (module.context, !module.program.addresses().is_empty());
    if has_variables {
        cpu.drain(context);
    }
    cpu.unload_module(handle);
    cpu.flush_output(context);
    Ok(())
}

pub fn cuModuleGetLoadingMode(cpu: &mut Cpu, mode: &mut u32) -> Result {
    *mode = LAZY_LOADING;
    cpu.usable()
}

pub fn cuModuleGetFunction(
    cpu: &mut Cpu,
    function: &mut CUfunction,
    module: CUmodule,
    name: &CStr,
) -> Result {
    let module = cpu.module(module)?;
    *function = module.functions[find_kernel(module.program.module(), name.to_bytes())?];
    Ok(())
}

pub fn cuModuleGetFunctionCount(cpu: &mut Cpu, count: &mut u32, module: CUmodule) -> Result {
    *count = cpu.module(module)?.functions.len() as u32;
    Ok(())
}

pub fn cuModuleEnumerateFunctions(
    cpu: &mut Cpu,
    functions: ArrayOut<CUfunction>,
    capacity: u32,
    module: CUmodule,
) -> Result {
    functions.fill(
        capacity as usize,
        cpu.module(module)?.functions.iter().copied(),
    )
}

pub fn cuModuleGetGlobal_v2(
    cpu: &mut Cpu,
    address: Option<&mut CUdeviceptr>,
    len: Option<&mut usize>,
    module: CUmodule,
    name: &CStr,
) -> Result {
    let program = &cpu.module(module)?.program;
    valid(address.is_some() || len.is_some())?;
    let index = find_variable(program.module(), name.to_bytes())?;
    optionally(address, program.addresses()[index]);
    optionally(len, program.module().globals()[index].size as usize);
    Ok(())
}

pub fn cuLinkCreate_v2(
    cpu: &mut Cpu,
    count: u32,
    options: Array<u32>,
    values: Untyped,
    handle: &mut CUlinkState,
) -> Result {
    cpu.current()?;
    let linker = Linker {
        log: Log::new(count, &options, values)?,
        ..Linker::default()
    };
    *handle = CUlinkState(fresh_handle());
    cpu.linkers.insert(*handle, linker);
    Ok(())
}
pub use cuLinkCreate_v2 as cuLinkCreate;

/// Lends out the linker, so that `step` can let go of the driver's lock.
fn with_linker(
    cpu: &mut Cpu,
    handle: CUlinkState,
    step: impl FnOnce(&mut Cpu, &mut Linker) -> Result,
) -> Result {
    let mut linker = cpu.linkers.remove(&handle).ok_or(Status::INVALID_HANDLE)?;
    let result = step(cpu, &mut linker);
    cpu.linkers.insert(handle, linker);
    result
}

fn add_input(
    cpu: &mut Cpu,
    handle: CUlinkState,
    kind: u32,
    bytes: &[u8],
    name: Option<&CStr>,
) -> Result {
    with_linker(cpu, handle, |cpu, linker| {
        match kind {
            // A cubin, PTX or a fatbin.
            0..=2 => {}
            3..=5 => return Err(cpu.unsupported("host objects, archives or NVVM as input")),
            _ => return Err(Status::INVALID_VALUE),
        }
        let unnamed = || format!("input {}", linker.units.len() + 1);
        let name = name.map_or_else(unnamed, |name| name.to_string_lossy().into_owned());
        cpu.compiling(&linker.log, || {
            let text = Image::from_bytes(bytes).ptx(model().architecture)?;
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
    cpu: &mut Cpu,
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
    add_input(cpu, handle, kind, data.array()?.first(len)?, name)
}
pub use cuLinkAddData_v2 as cuLinkAddData;

pub fn cuLinkAddFile_v2(
    cpu: &mut Cpu,
    handle: CUlinkState,
    kind: u32,
    path: &CStr,
    _option_count: u32,
    _options: Array<u32>,
    _values: Untyped,
) -> Result {
    add_input(cpu, handle, kind, &read_file(path)?, Some(path))
}
pub use cuLinkAddFile_v2 as cuLinkAddFile;

pub fn cuLinkComplete(
    cpu: &mut Cpu,
    handle: CUlinkState,
    output: &mut *mut c_void,
    len: Option<&mut usize>,
) -> Result {
    with_linker(cpu, handle, |cpu, linker| {
        valid(!linker.units.is_empty())?;
        let (names, units): (Vec<&str>, Vec<&str>) = linker
            .units
            .iter()
            .map(|(name, text)| (&**name, &**text))
            .unzip();
        cpu.compiling(&linker.log, || jit::link(&units, &names))?;
        linker.output = CString::new(image::join_units(&units)).or(Err(Status::INVALID_PTX))?;
        *output = linker.output.as_ptr().cast_mut().cast();
        optionally(len, linker.output.count_bytes() + 1);
        Ok(())
    })
}

pub fn cuLinkDestroy(cpu: &mut Cpu, handle: CUlinkState) -> Result {
    cpu.linkers
        .remove(&handle)
        .map(drop)
        .ok_or(Status::INVALID_HANDLE)
}
