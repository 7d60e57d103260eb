//! Devices, contexts, and questions to the driver itself.

use std::sync::atomic::Ordering::Relaxed;

use ocannl_debug_core::guest::Process;
use ocannl_debug_sys::abi::*;
use ocannl_debug_trace::op::{Awaited, ContextId, Op};

use super::{Decoder, raw};
use crate::driver::model::{Context, Primary};
use crate::driver::{model, proc_address, routes};

pub fn cuInit(d: &mut Decoder, _: u32) -> Op {
    d.on_success(|_| _ = routes::INITIALIZED_IN.get_or_init(Process::current));
    Op::Plain
}

pub fn cuGetExportTable(d: &mut Decoder, _: *mut *const c_void, _: *const CUuuid) -> Op {
    d.on_success(|_| routes::GAVE_PRIVATE_TABLE.store(true, Relaxed));
    Op::Plain
}

pub fn cuDeviceGet(_: &mut Decoder, _: *mut CUdevice, device: i32) -> Op {
    Op::Device { device }
}

pub fn cuDeviceGetAttribute(_: &mut Decoder, _: *mut i32, attribute: u32, device: CUdevice) -> Op {
    Op::Lookup {
        what: format!("attribute={attribute} device={device}").into(),
    }
}

pub fn cuDevicePrimaryCtxRetain(d: &mut Decoder, out: *mut CUcontext, device: CUdevice) -> Op {
    let id = {
        let model = &mut *model();
        let new = || Primary {
            id: ContextId(model.counts.contexts.next()),
            retained: 0,
        };
        model.primaries.entry(device).or_insert_with(new).id
    };
    d.on_answer(out, move |model, handle| {
        let id = model
            .add_context(CUcontext(handle), Context { id, device })
            .id;
        model.primaries.entry(device).and_modify(|primary| {
            *primary = Primary {
                id,
                retained: primary.retained + 1,
            };
        });
    });
    Op::OpenContext {
        context: id,
        device,
    }
}

fn primary(device: CUdevice) -> (ContextId, u32) {
    model()
        .primaries
        .get(&device)
        .map_or((ContextId::UNKNOWN, 0), |p| (p.id, p.retained))
}

pub fn cuDevicePrimaryCtxRelease(d: &mut Decoder, device: CUdevice) -> Op {
    let (context, retained) = primary(device);
    let (driver, stack) = (d.call.driver, d.call.stack);
    d.commit = Some(Box::new(move || {
        // A library that we cannot see may hold it too, so the driver has the last word.
        let is_active = driver.primary_context_is_active(device);
        let mut model = model();
        model
            .primaries
            .entry(device)
            .and_modify(|p| p.retained = p.retained.saturating_sub(1));
        if !is_active
            && model
                .primaries
                .get(&device)
                .is_some_and(|p| p.retained == 0)
        {
            model.end_context(context, stack);
        }
    }));
    Op::CloseContext {
        context,
        device,
        last: retained == 1,
    }
}

pub fn cuDevicePrimaryCtxReset(d: &mut Decoder, device: CUdevice) -> Op {
    close(
        d,
        Context {
            id: primary(device).0,
            device,
        },
    )
}

pub fn cuCtxCreate(d: &mut Decoder, out: *mut CUcontext, _: u32, device: CUdevice) -> Op {
    let id = ContextId(model().counts.contexts.next());
    d.on_answer(out, move |model, handle| {
        model.contexts.remove(&CUcontext(handle));
        model.add_context(CUcontext(handle), Context { id, device });
    });
    Op::OpenContext {
        context: id,
        device,
    }
}

pub fn cuCtxCreate_v3(
    d: &mut Decoder,
    out: *mut CUcontext,
    _: *mut c_void,
    _: i32,
    flags: u32,
    device: CUdevice,
) -> Op {
    cuCtxCreate(d, out, flags, device)
}

pub fn cuCtxCreate_v4(
    d: &mut Decoder,
    out: *mut CUcontext,
    _: *mut c_void,
    flags: u32,
    device: CUdevice,
) -> Op {
    cuCtxCreate(d, out, flags, device)
}

pub fn cuCtxDestroy(d: &mut Decoder, handle: CUcontext) -> Op {
    let context = model().contexts.get(&handle).copied();
    context.map_or(Op::Plain, |context| close(d, context))
}

fn close(d: &mut Decoder, Context { id, device }: Context) -> Op {
    let stack = d.call.stack;
    if id != ContextId::UNKNOWN {
        d.on_success(move |model| model.end_context(id, stack));
    }
    Op::CloseContext {
        context: id,
        device,
        last: true,
    }
}

pub fn cuCtxSynchronize(d: &mut Decoder) -> Op {
    Op::Synchronize(Awaited::Context(d.context_id()))
}

pub fn cuCtxSynchronize_v2(d: &mut Decoder, handle: CUcontext) -> Op {
    if handle.0 == 0 {
        return cuCtxSynchronize(d);
    }
    let id = model().contexts.get(&handle).map(|context| context.id);
    Op::Synchronize(Awaited::Context(id.unwrap_or(ContextId::UNKNOWN)))
}

pub unsafe fn cuGetProcAddress(
    d: &mut Decoder,
    symbol: *const c_char,
    out: *mut *mut c_void,
    version: i32,
    flags: u64,
) -> Op {
    // SAFETY: the driver takes it as a C string too.
    let name = unsafe { raw::text(symbol) }.into_owned();
    let what = format!("{name} version={version}").into();
    let driver = d.call.driver;
    d.commit = Some(Box::new(move || {
        // SAFETY: the driver has just written its answer there.
        if let Some(answer) = unsafe { out.as_mut() } {
            *answer =
                proc_address::substitute(driver, &name, version, flags, *answer as usize) as _;
        }
    }));
    Op::Lookup { what }
}

pub unsafe fn cuGetProcAddress_v2(
    d: &mut Decoder,
    symbol: *const c_char,
    out: *mut *mut c_void,
    version: i32,
    flags: u64,
    _: *mut u32,
) -> Op {
    // SAFETY: the arguments are the same.
    unsafe { cuGetProcAddress(d, symbol, out, version, flags) }
}

pub use cuCtxCreate as cuCtxCreate_v2;
pub use cuCtxDestroy as cuCtxDestroy_v2;
pub use cuDevicePrimaryCtxRelease as cuDevicePrimaryCtxRelease_v2;
pub use cuDevicePrimaryCtxReset as cuDevicePrimaryCtxReset_v2;
