//! Checks the addresses of an access, and finds where on the host each lane's bytes are.
//!
//! A linear address takes one check for the whole gang. Otherwise a warp whose addresses are evenly
//! spaced takes one check, and any other warp one vector pass. Whatever those cannot vouch for is
//! checked lane by lane, which is also the only place that finds faults.

use std::mem::MaybeUninit;

use super::gang::{Fallible, Run};
use super::mask::{Active, Geometry, LANES, Mask, WARPS, bits};
use super::memory::{Request, Window};
use super::registers::{Word, with_word};
use crate::ptx::error::FaultKind;
use crate::ptx::ir::Reg;

/// Lane `(x, y)` is at `origin + dx * x + dy * y`, for every lane in the active rectangle.
#[derive(Clone, Copy, Debug)]
pub struct Lattice {
    pub origin: *mut u8,
    pub dx: isize,
    pub dy: isize,
}

impl Lattice {
    #[inline(always)]
    pub fn at(&self, x: usize, y: usize) -> *mut u8 {
        self.origin
            .wrapping_offset(self.dx.wrapping_mul(x as isize))
            .wrapping_offset(self.dy.wrapping_mul(y as isize))
    }
}

/// Where the active lanes' bytes are, when no one lattice says so.
pub struct Plan {
    /// For each warp that is whole and evenly spaced, its lattice of one row.
    pub even: [Option<Lattice>; WARPS],
    /// For each active lane of the other warps.
    pointers: [MaybeUninit<*mut u8>; LANES],
    /// The lanes that faulted, if an observer let them go on. They point at `void`.
    pub faulted: Mask,
    void: [u128; 2],
}

impl Plan {
    pub fn new() -> Plan {
        Plan {
            even: [None; WARPS],
            pointers: [MaybeUninit::uninit(); LANES],
            faulted: Mask::default(),
            void: [0; 2],
        }
    }

    /// # Safety
    /// `lane` was active when this was last planned, and its warp is not in `even`.
    #[inline(always)]
    pub unsafe fn pointer(&self, lane: usize) -> *mut u8 {
        // SAFETY: planning wrote the pointer of every such lane.
        unsafe { self.pointers[lane % LANES].assume_init() }
    }

    /// Gives every active lane its own pointer, and empties `even`.
    pub fn spell_out(&mut self, lattice: Option<Lattice>, active: &Active, geometry: Geometry) {
        let mut fill =
            |first_lane: usize, count: usize, lattice: Lattice, (x, y): (usize, usize)| {
                let mut next = lattice.at(x, y);
                for pointer in &mut self.pointers[first_lane..first_lane + count] {
                    (*pointer, next) = (MaybeUninit::new(next), next.wrapping_offset(lattice.dx));
                }
            };
        let extent = active.extent;
        match lattice {
            Some(lattice) => (extent.y..extent.y + extent.rows).for_each(|y| {
                fill(
                    y * geometry.width + extent.x,
                    extent.width,
                    lattice,
                    (extent.x, y),
                )
            }),
            None => bits(active.warps).for_each(|warp| {
                self.even[warp]
                    .into_iter()
                    .for_each(|lattice| fill(32 * warp, 32, lattice, (0, 0)))
            }),
        }
        self.even = [None; WARPS];
    }
}

impl Run<'_, '_> {
    /// Checks an access at `base + offset`. It gives a lattice, or else fills the worker's plan.
    #[inline(always)]
    pub fn plan(&mut self, request: &Request, base: Reg, offset: u64) -> Fallible<Option<Lattice>> {
        if let Some(lattice) = self.lattice(request, base, offset) {
            return Ok(Some(lattice));
        }
        self.plan_warps(request, base, offset).map(|()| None)
    }

    #[inline(always)]
    fn lattice(&mut self, request: &Request, base: Reg, offset: u64) -> Option<Lattice> {
        let (registers, extent) = (&self.gang.registers, self.active.extent);
        let mut address = registers.linear(base).filter(|_| !self.job.plain)?;
        address.base = address.base.wrapping_add(offset);
        let (mut corner, (below, above)) =
            (address.at(extent.x, extent.y), address.reach(&extent)?);
        if !registers.is_wide(base) {
            // Shared and local windows end far below 2^31, so no lane of a lattice inside one wraps.
            corner = corner as i32 as u64;
        }
        let width = registers.geometry.width;
        let window = self.window(request.space, corner);
        let offset = corner.wrapping_sub(window.start) as i64;
        let inside = offset.checked_add(below)? >= 0
            && offset.checked_add(above)? as u64 <= window.last_offset(request.size)?;
        let aligned = (corner | address.dx | address.dy) & (request.alignment - 1) == 0;
        if !(inside && aligned && request.is_allowed_in(window.space)) {
            return None;
        }
        let (dx, dy) = (
            (address.dx as isize).wrapping_add_unsigned(window.lane_stride),
            (address.dy as isize).wrapping_add_unsigned(window.lane_stride * width),
        );
        let backwards = Lattice {
            origin: window.pointer(corner, extent.y * width + extent.x),
            dx: dx.wrapping_neg(),
            dy: dy.wrapping_neg(),
        };
        Some(Lattice {
            origin: backwards.at(extent.x, extent.y),
            dx,
            dy,
        })
    }

    #[inline(never)]
    fn plan_warps(&mut self, request: &Request, base: Reg, offset: u64) -> Fallible {
        let (active, wide) = (self.active, self.gang.registers.is_wide(base));
        let mut pending = active.warps;
        // Most accesses stay in one window, so each pass tries that of the first warp that is left.
        while pending != 0 && !self.job.plain {
            let first = pending.trailing_zeros() as usize;
            let address = self.gang.registers.read_lane(
                base,
                32 * first + active.mask.0[first].trailing_zeros() as usize,
            );
            let window = self.window(request.space, address.wrapping_add(offset));
            let Some(last) = window
                .last_offset(request.size)
                .filter(|_| request.is_allowed_in(window.space))
            else {
                break;
            };
            let check = Check {
                window,
                offset,
                last,
                misaligned: request.alignment - 1,
            };
            let (vectors, before) = (self.gang.registers.vectors, pending);
            let addresses = self.gang.registers.row(base, &active);
            pending = vectors.run(&mut self.worker.plan, #[inline(always)] |plan| {
                let mut failed = 0;
                for warp in bits(before) {
                    let passed = with_word!(wide, W => check.warp(addresses.warp::<W>(warp), warp, active.mask.0[warp], plan));
                    failed |= u32::from(!passed) << warp;
                }
                failed
            });
            if pending >> first & 1 != 0 {
                break;
            }
        }
        if pending == 0 {
            Ok(())
        } else {
            self.plan_lanes(active.mask.in_warps(pending), base, offset, |_, _| *request)
        }
    }

    /// The plain way. A lane whose request is for no bytes is not checked.
    pub fn plan_lanes(
        &mut self,
        lanes: Mask,
        base: Reg,
        offset: u64,
        request: impl Fn(&mut Self, usize) -> Request,
    ) -> Fallible {
        let mut faults = Vec::new();
        let void = self.worker.plan.void.as_mut_ptr().cast();
        for warp in bits(lanes.warps()) {
            let addresses = self.gang.registers.read_warp(base, warp);
            self.worker.plan.even[warp] = None;
            for lane in bits(lanes.0[warp]).map(|lane| 32 * warp + lane) {
                let request = request(self, lane);
                let located = if request.size == 0 {
                    Ok(void)
                } else {
                    self.locate(&request, addresses[lane % 32].wrapping_add(offset), lane)
                };
                self.worker.plan.pointers[lane].write(located.unwrap_or_else(|kind| {
                    faults.push((lane as u32, kind));
                    void
                }));
            }
        }
        if faults.is_empty() {
            Ok(())
        } else {
            self.bad_accesses(&faults)
        }
    }

    #[cold]
    fn bad_accesses(&mut self, faults: &[(u32, FaultKind)]) -> Fallible {
        let lanes = faults.iter().fold(Mask::default(), |lanes, &(lane, _)| {
            lanes | Mask::of_lane(lane as usize)
        });
        let fault = self.fault(faults[0].1.clone(), lanes);
        let mut goes_on = false;
        self.report(self.pc, lanes, |observer, site| {
            goes_on = observer.bad_access(site, faults).is_continue()
        });
        if !goes_on {
            return Err(fault);
        }
        self.worker.report.fault.get_or_insert(fault);
        (self.worker.plan.faulted, self.worker.plan.void) = (lanes, [0; 2]);
        Ok(())
    }
}

/// The test of a warp's addresses against one window.
struct Check {
    window: Window,
    offset: u64,
    /// The highest offset in the window at which an access may start.
    last: u64,
    misaligned: u64,
}

impl Check {
    /// Zero if an access at `base` is good.
    #[inline(always)]
    fn flaws(&self, base: u64) -> u64 {
        let address = base.wrapping_add(self.offset);
        let inside = address.wrapping_sub(self.window.start);
        (inside | self.last.wrapping_sub(inside)) & 1 << 63 | address & self.misaligned
    }

    #[inline(always)]
    fn warp<W: Word>(&self, bases: &[W; 32], warp: usize, lanes: u32, plan: &mut Plan) -> bool {
        let base = |lane: usize| -> u64 { bases[lane].into() };
        let pointer = |lane: usize| {
            self.window
                .pointer(base(lane).wrapping_add(self.offset), 32 * warp + lane)
        };
        let pointers = &mut plan.pointers.as_chunks_mut::<32>().0[warp];
        plan.even[warp] = None;
        let mut flaws = 0;
        if lanes != u32::MAX {
            for lane in bits(lanes) {
                flaws |= self.flaws(base(lane));
                pointers[lane].write(pointer(lane));
            }
            return flaws == 0;
        }
        let step = base(1).wrapping_sub(base(0));
        if base(31).wrapping_sub(base(0)) == step.wrapping_mul(31) && step as i32 as u64 == step {
            let uneven = |from: usize| {
                (from..from + 16).fold(0, |uneven, lane| {
                    uneven | base(lane + 1).wrapping_sub(base(lane)) ^ step
                })
            };
            if uneven(0) | uneven(15) == 0 {
                plan.even[warp] = Some(Lattice {
                    origin: pointer(0),
                    dx: step as isize + self.window.lane_stride as isize,
                    dy: 0,
                });
                return self.flaws(base(0)) | self.flaws(base(1)) | self.flaws(base(31)) == 0;
            }
        }
        for (lane, slot) in pointers.iter_mut().enumerate() {
            flaws |= self.flaws(base(lane));
            slot.write(pointer(lane));
        }
        flaws == 0
    }
}
