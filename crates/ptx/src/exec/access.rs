//! Checks the addresses of an access, and finds where on the host each lane's bytes are.
//!
//! A linear address takes one check for the whole gang. Otherwise a warp whose addresses are evenly
//! spaced takes one check, and any other warp one vector pass. Whatever those cannot vouch for is
//! checked lane by lane, which is also the only place that finds faults.

use std::mem::MaybeUninit;

use super::gang::{Fallible, Run};
use super::mask::{Active, Geometry, LANES, Mask, WARPS, bits};
use super::memory::{Request, Window};
use super::rows::{Word, with_word};
use crate::error::FaultKind;
use crate::ir::Reg;

/// A rectangle of lanes whose bytes are evenly spaced.
#[derive(Clone, Copy, Debug)]
pub struct Lattice {
    /// The number of the first lane, and where its bytes are.
    pub lane: usize,
    pub first: *mut u8,
    /// The bytes from one lane to the next in a row, and from one row to the next.
    pub dx: isize,
    pub dy: isize,
    pub width: usize,
    pub rows: usize,
}

impl Lattice {
    /// Where the bytes of one of its lanes are.
    #[inline(always)]
    pub fn place(&self, lane: usize, geometry: &Geometry) -> *mut u8 {
        let (x, y) = if self.rows == 1 {
            (lane - self.lane, 0)
        } else {
            geometry.coordinates(lane - self.lane)
        };
        self.first
            .wrapping_offset(self.dx * x as isize + self.dy * y as isize)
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
    pub fn spell_out(&mut self, lattice: Option<Lattice>, active: &Active, geometry: &Geometry) {
        for warp in bits(active.warps) {
            let (even, lanes) = (self.even[warp].take(), active.mask.0[warp]);
            let Some(lattice) = lattice.or(even) else {
                continue;
            };
            if lattice.rows == 1 && lanes == u32::MAX {
                let mut next = lattice.place(32 * warp, geometry);
                for pointer in &mut self.pointers.as_chunks_mut::<32>().0[warp] {
                    (*pointer, next) = (MaybeUninit::new(next), next.wrapping_offset(lattice.dx));
                }
                continue;
            }
            for lane in bits(lanes).map(|lane| 32 * warp + lane) {
                self.pointers[lane % LANES].write(lattice.place(lane, geometry));
            }
        }
    }

    /// Where the first active lane's bytes are, as a number.
    pub fn first_place(&self, lattice: Option<Lattice>, active: &Active) -> usize {
        let lane = active.span.x;
        // SAFETY: the lane is active, and this is only reached if its warp is not even.
        lattice
            .or(self.even[lane / 32])
            .map_or_else(|| unsafe { self.pointer(lane) }, |lattice| lattice.first)
            .addr()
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
        let registers = &self.gang.registers;
        let (address, pitch) = (
            registers.linear(base).filter(|_| !self.job.plain)?,
            registers.geometry.width,
        );
        // If each row takes up where the last left off, the gang is as good as one row.
        let is_flat = address.dy == address.dx.wrapping_mul(pitch as u64);
        let extent = if is_flat {
            self.active.span
        } else {
            self.active.extent
        };
        let (mut corner, (below, above)) = (
            address.at(extent.x, extent.y).wrapping_add(offset),
            address.reach(&extent)?,
        );
        if !registers.is_wide(base) {
            // Shared and local windows end far below 2^31, so no lane of a lattice inside one wraps.
            corner = corner as i32 as u64;
        }
        let window = self.window(request.space, corner);
        let offset = corner.wrapping_sub(window.start) as i64;
        let inside = offset.checked_add(below)? >= 0
            && offset.checked_add(above)? as u64 <= window.last_offset(request.size)?;
        let aligned = (corner | address.dx | address.dy) & (request.alignment - 1) == 0;
        if !(inside && aligned && request.is_allowed_in(window.space)) {
            return None;
        }
        let lane = extent.y * pitch + extent.x;
        Some(Lattice {
            lane,
            first: window.pointer(corner, lane),
            dx: (address.dx as isize).wrapping_add_unsigned(window.lane_stride),
            dy: (address.dy as isize).wrapping_add_unsigned(window.lane_stride * pitch),
            width: extent.width,
            rows: extent.rows,
        })
    }

    #[inline(never)]
    fn plan_warps(&mut self, request: &Request, base: Reg, offset: u64) -> Fallible {
        let (active, wide) = (self.active.mask, self.gang.registers.is_wide(base));
        let mut pending = self.active.warps;
        // Most accesses stay in one window, so each pass tries that of the first warp that is left.
        while pending != 0 && !self.job.plain {
            let first = pending.trailing_zeros() as usize;
            let address = self
                .gang
                .registers
                .read_lane(base, 32 * first + active.0[first].trailing_zeros() as usize);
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
            let addresses = self.gang.registers.source(base);
            pending = vectors.run(&mut self.worker.plan, #[inline(always)] |plan| {
                let mut failed = 0;
                for warp in bits(before) {
                    let passed = with_word!(wide, W => check.warp(addresses.warp::<W>(warp), warp, active.0[warp], plan));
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
            self.plan_lanes(active.in_warps(pending), base, offset, |_, _| *request)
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
        if lanes != u32::MAX {
            return self.some_lanes(bases, warp, lanes, pointers);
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
                    lane: 32 * warp,
                    first: pointer(0),
                    dx: step as isize + self.window.lane_stride as isize,
                    dy: 0,
                    width: 32,
                    rows: 1,
                });
                return self.flaws(base(0)) | self.flaws(base(1)) | self.flaws(base(31)) == 0;
            }
        }
        if self.window.lane_stride != 0 {
            return self.some_lanes(bases, warp, lanes, pointers);
        }
        // The same tests, with the last step of each taken once for all lanes.
        let (mut outside, mut low_bits) = (0, 0);
        for (slot, &base) in pointers.iter_mut().zip(bases) {
            let address = self.offset.wrapping_add(base.into());
            let inside = address.wrapping_sub(self.window.start);
            (outside, low_bits) = (
                outside | inside | self.last.wrapping_sub(inside),
                low_bits | address,
            );
            slot.write(self.window.host.wrapping_add(inside as usize));
        }
        outside >> 63 | low_bits & self.misaligned == 0
    }

    #[inline(never)]
    fn some_lanes<W: Word>(
        &self,
        bases: &[W; 32],
        warp: usize,
        lanes: u32,
        pointers: &mut [MaybeUninit<*mut u8>; 32],
    ) -> bool {
        bits(lanes).all(|lane| {
            let base = bases[lane].into();
            pointers[lane].write(
                self.window
                    .pointer(self.offset.wrapping_add(base), 32 * warp + lane),
            );
            self.flaws(base) == 0
        })
    }
}
