//! The functions that the driver provides, which run for one lane at a time.

use std::sync::Arc;

use super::gang::{Fallible, Run};
use super::mask::Mask;
use super::memory::{Regions, Request};
use super::stepping::Tape;
use super::{places, printf};
use crate::error::{Fault, FaultKind};
use crate::heap::{Heap, HeapCall};
use crate::ir::{FunctionId, Op, Reg};
use crate::launch::Services;
use crate::lower::Provided;
use crate::observer::{AccessKind, KernelObserver, Site};
use crate::translate::argument_offsets;
use crate::types::{Space, window};

/// One lane's view of memory.
pub struct LaneMemory<'m, 'r, 'a> {
    run: &'m mut Run<'r, 'a>,
    lane: usize,
}

impl LaneMemory<'_, '_, '_> {
    fn locate(&mut self, address: u64, size: u64, kind: AccessKind) -> Fallible<*mut u8> {
        let located = self.run.locate(
            &Request {
                space: None,
                size,
                alignment: 1,
                kind,
            },
            address,
            self.lane,
        );
        if located.is_ok() && Space::of_generic(address) == Space::Local {
            let start = address - window::LOCAL;
            self.report(|observer, site| {
                observer.argument_access(site, kind, &(start..start + size))
            });
        }
        located.map_err(|kind| self.fault(kind))
    }

    /// The `size` bytes at a generic address.
    pub fn read(&mut self, address: u64, size: u32) -> Fallible<u64> {
        let pointer = self.locate(address, size.into(), AccessKind::Load)?;
        // SAFETY: it was checked for this size.
        Ok(unsafe { places::read(pointer, size) })
    }

    fn write(&mut self, address: u64, size: u32, value: u64) -> Fallible {
        let pointer = self.locate(address, size.into(), AccessKind::Store)?;
        // SAFETY: it was checked for this size.
        unsafe { places::write(pointer, size as usize, value) };
        Ok(())
    }

    fn report(&mut self, tell: impl FnMut(&mut dyn KernelObserver, Site)) {
        self.run.report(self.run.pc, Mask::of_lane(self.lane), tell);
    }

    fn fault(&self, kind: FaultKind) -> Box<Fault> {
        self.run.fault(kind, Mask::of_lane(self.lane))
    }

    /// The bytes of a C string, up to `most` of them.
    pub fn string(&mut self, address: u64, most: usize) -> Fallible<Vec<u8>> {
        let mut bytes = Vec::new();
        while bytes.len() < most
            && let byte @ 1.. = self.read(address.wrapping_add(bytes.len() as u64), 1)?
        {
            bytes.push(byte as u8);
        }
        Ok(bytes)
    }

    /// The generic addresses of the results and arguments of the call, which have these sizes.
    fn slots<const N: usize>(&mut self, sizes: [u64; N]) -> [u64; N] {
        let frame = self
            .run
            .gang
            .registers
            .read_lane(Reg::FRAME, self.lane)
            .wrapping_add(Space::Local.generic_offset());
        let mut offsets = argument_offsets(sizes);
        sizes.map(|_| frame.wrapping_add(offsets.next().unwrap_or_default()))
    }

    /// `int vprintf(const char *format, void *arguments)`
    fn vprintf(&mut self, returns: bool) -> Fallible {
        let [result, format, arguments] = self.slots([if returns { 4 } else { 0 }, 8, 8]);
        let (format, arguments) = (self.read(format, 8)?, self.read(arguments, 8)?);
        let (text, count) = if format == 0 {
            (Vec::new(), -1)
        } else {
            printf::format(self, format, arguments)?
        };
        if returns {
            self.write(result, 4, count as u64)?;
        }
        self.run.worker.report.print(self.run.block, &text);
        self.report(|observer, site| observer.print(site, &text));
        Ok(())
    }

    /// `void *malloc(size_t size)`
    /// Not named `malloc`, since gdb calls any function of that name to make room for a string.
    fn call_malloc(&mut self, heap: &Heap, call: &Arc<HeapCall>) -> Fallible {
        let [result, size] = self.slots([8, 8]);
        if let Some(address) = (self.run.worker.tape.as_mut()).and_then(Tape::repeat_malloc) {
            return self.write(result, 8, address);
        }
        let bytes = heap.allocate(self.read(size, 8)?, call);
        bytes
            .iter()
            .for_each(|bytes| self.report(|observer, site| observer.allocated(site, bytes)));
        let address = bytes.map_or(0, |bytes| bytes.start);
        (self.run.worker.tape.iter_mut()).for_each(|it| it.record_malloc(address));
        self.write(result, 8, address)
    }

    /// `void free(void *address)`
    fn free(&mut self, heap: &Heap, call: &Arc<HeapCall>) -> Fallible {
        let [slot] = self.slots([8]);
        let address = self.read(slot, 8)?;
        match heap.free(address, call) {
            Some(bytes) => self.report(|observer, site| observer.freed(site, &bytes)),
            None if address == 0 => {}
            None => return Err(self.fault(FaultKind::BadFree { address })),
        }
        self.run.worker.regions = Regions::default();
        Ok(())
    }

    /// `void cudaGraphSetConditional(cudaGraphConditionalHandle handle, unsigned value)`
    fn set_conditional(&mut self, services: &dyn Services) -> Fallible {
        let [handle, value] = self.slots([8, 4]);
        let (handle, value) = (self.read(handle, 8)?, self.read(value, 4)?);
        match services.set_condition(handle, value as u32) {
            true => Ok(()),
            false => Err(self.fault(FaultKind::BadCondition { handle })),
        }
    }

    /// `void __assertfail(const char *message, const char *file, unsigned line, const char *function, ...)`
    fn assertion(&mut self) -> Fallible<FaultKind> {
        let [message, file, line, function] = self.slots([8, 8, 4, 8]);
        let line = self.read(line, 4)? as u32;
        let mut text = |slot| -> Fallible<String> {
            let address = self.read(slot, 8)?;
            Ok(if address == 0 {
                String::new()
            } else {
                String::from_utf8_lossy(&self.string(address, usize::MAX)?).into_owned()
            })
        };
        Ok(FaultKind::Assert {
            message: text(message)?,
            file: text(file)?,
            line,
            function: text(function)?,
        })
    }
}

impl<'a> Run<'_, 'a> {
    /// The driver's services, which `op` or the function that it calls needs.
    pub fn services(&self, op: &Op, callee: Option<FunctionId>) -> Fallible<&'a dyn Services> {
        let services = self.job.memory.services();
        services.ok_or_else(|| self.unsupported(op, callee, self.active.mask))
    }

    pub fn provide(
        &mut self,
        function: Provided,
        id: FunctionId,
        op: &Op,
        lanes: Mask,
    ) -> Fallible {
        let job = self.job;
        let each = |run: &mut Self, call: &dyn Fn(&mut LaneMemory<'_, '_, '_>) -> Fallible| {
            lanes
                .lanes()
                .try_for_each(|lane| call(&mut LaneMemory { run, lane }))
        };
        let is_repeat = self.worker.tape.as_ref().is_some_and(|it| it.is_repeat);
        match function {
            Provided::Free | Provided::SetConditional if is_repeat => Ok(()),
            Provided::Printf => {
                let returns = !job.module.function(id).signature.results.is_empty();
                each(self, &|lane| lane.vprintf(returns))
            }
            Provided::AssertFail => each(self, &|lane| {
                let kind = lane.assertion()?;
                Err(lane.run.fault(kind, lanes))
            }),
            Provided::Malloc | Provided::Free => {
                let heap = self.services(op, Some(id))?.heap();
                let call = Arc::new(HeapCall {
                    kernel: job.module.kernels()[job.launch.kernel.index()].name.clone(),
                    location: job
                        .module
                        .locate(&job.executable.code.origins[op.instruction.index()]),
                });
                each(self, &|lane| match function {
                    Provided::Malloc => lane.call_malloc(heap, &call),
                    _ => lane.free(heap, &call),
                })
            }
            Provided::SetConditional => {
                let services = self.services(op, Some(id))?;
                each(self, &|lane| lane.set_conditional(services))
            }
        }
    }
}
