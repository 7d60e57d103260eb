//! Calls and returns, and the two functions that the driver provides.
//!
//! Each lane has a stack of its own for where to return to, out of the kernel's reach. So lanes may
//! call different functions, or be at different depths of a recursion, and still run together.

use super::gang::{Fallible, Next, Run, State};
use super::mask::Mask;
use super::memory::Request;
use super::{places, printf};
use crate::error::{Fault, FaultKind};
use crate::ir::{FunctionId, Op, Reg};
use crate::limits;
use crate::lower::Callee;
use crate::observer::AccessKind;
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
            self.run
                .report(self.run.pc, Mask::of_lane(self.lane), |observer, site| {
                    observer.printf_access(site, kind, &(start..start + size))
                });
        }
        located.map_err(|kind| self.run.fault(kind, Mask::of_lane(self.lane)))
    }

    /// The `size` bytes at a generic address.
    pub fn read(&mut self, address: u64, size: u32) -> Fallible<u64> {
        let pointer = self.locate(address, size.into(), AccessKind::Load)?;
        // SAFETY: it was checked for this size.
        Ok(unsafe { places::read(pointer, size) })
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
            // SAFETY: it was checked for this size.
            unsafe {
                self.locate(result, 4, AccessKind::Store)?
                    .cast::<i32>()
                    .write_unaligned(count)
            };
        }
        self.run.worker.report.print(self.run.block, &text);
        self.run
            .report(self.run.pc, Mask::of_lane(self.lane), |observer, site| {
                observer.print(site, &text)
            });
        Ok(())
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

impl Run<'_, '_> {
    #[inline(never)]
    pub fn call(&mut self, callee: Option<FunctionId>, op: &Op) -> Fallible<Next> {
        let mut remaining = self.active.mask;
        while let Some(first) = remaining.lanes().next() {
            let (id, lanes) = match callee {
                Some(id) => (id, remaining),
                None => self.pointed_to(op.src[0], first, remaining)?,
            };
            self.enter(id, op, lanes)?;
            remaining = remaining & !lanes;
        }
        Ok(if self.time_to_pause() {
            Next::Pause
        } else {
            Next::Elsewhere
        })
    }

    /// The function that one lane points to, and the lanes among `lanes` that agree.
    fn pointed_to(
        &mut self,
        pointer: Reg,
        first: usize,
        lanes: Mask,
    ) -> Fallible<(FunctionId, Mask)> {
        let registers = &mut self.gang.registers;
        let address = registers.read_lane(pointer, first);
        let same = lanes
            .lanes()
            .filter(|&lane| registers.read_lane(pointer, lane) == address)
            .fold(Mask::default(), |same, lane| same | Mask::of_lane(lane));
        let id = u32::try_from(address.wrapping_sub(window::CODE))
            .map(|index| FunctionId::new(index as usize));
        match id {
            Ok(id)
                if self.job.module.addressed.binary_search(&id).is_ok()
                    && self.job.executable.code.callees.contains_key(&id) =>
            {
                Ok((id, same))
            }
            _ => Err(self.fault(FaultKind::BadCall { address }, same)),
        }
    }

    fn enter(&mut self, id: FunctionId, op: &Op, lanes: Mask) -> Fallible {
        match &self.job.executable.code.callees[&id] {
            Callee::Defined {
                entry,
                frame_bytes,
                saved,
            } => {
                for lane in lanes.lanes() {
                    let (registers, calls) = (&mut self.gang.registers, &mut self.gang.calls[lane]);
                    calls.extend(
                        saved
                            .clone()
                            .map(|index| registers.read_lane(Reg::new(index), lane)),
                    );
                    calls.push(self.pc as u64 + 1);
                    let top = registers
                        .read_lane(Reg::FRAME, lane)
                        .saturating_add(*frame_bytes);
                    if top.max(size_of_val(&calls[..]) as u64) > limits::STACK_BYTES {
                        return Err(self.fault(FaultKind::StackOverflow, Mask::of_lane(lane)));
                    }
                }
                self.gang.park(entry.index(), lanes, State::Ready);
            }
            Callee::Printf => {
                let returns = !self.job.module.function(id).signature.results.is_empty();
                lanes
                    .lanes()
                    .try_for_each(|lane| LaneMemory { run: self, lane }.vprintf(returns))?;
                self.gang.park(self.pc + 1, lanes, State::Ready);
            }
            Callee::AssertFail => {
                let kind = LaneMemory {
                    lane: lanes.lanes().next().unwrap_or_default(),
                    run: self,
                }
                .assertion()?;
                return Err(self.fault(kind, lanes));
            }
            Callee::Missing => return Err(self.unsupported(op, Some(id), lanes)),
        }
        Ok(())
    }

    pub fn return_from_call(&mut self) -> Next {
        let (code, gang, lanes) = (&self.job.executable.code, &mut *self.gang, self.active.mask);
        let pop = |calls: &mut Vec<u64>| calls.pop().expect("only a call leads into a function");
        let mut destinations: Vec<(u64, Mask)> = Vec::new();
        for lane in lanes.lanes() {
            let pc = pop(&mut gang.calls[lane]);
            match destinations.iter_mut().find(|(other, _)| *other == pc) {
                Some((_, returning)) => returning.0[lane / 32] |= 1 << (lane % 32),
                None => destinations.push((pc, Mask::of_lane(lane))),
            }
        }
        if let Callee::Defined { saved, .. } =
            &code.callees[&code.origins[code.ops[self.pc].instruction.index()].function]
        {
            saved.clone().rev().for_each(|index| {
                gang.registers.write_lanes(
                    Reg::new(index),
                    lanes,
                    |lane| pop(&mut gang.calls[lane]),
                )
            });
        }
        destinations
            .into_iter()
            .for_each(|(pc, lanes)| gang.park(pc as usize, lanes, State::Ready));
        Next::Elsewhere
    }

    #[cold]
    pub fn unsupported(&self, op: &Op, callee: Option<FunctionId>, lanes: Mask) -> Box<Fault> {
        let job = self.job;
        self.fault(
            FaultKind::Unsupported(job.executable.code.unsupported(
                job.module,
                job.launch.kernel,
                op,
                callee,
            )),
            lanes,
        )
    }
}
