//! Loads and stores: moves bytes between registers and the places that `access` has checked.
//!
//! Other host threads may be running blocks on the same memory. If a kernel races with itself it gets
//! some mix of the values, as on a GPU, so these use raw pointers and never form a reference.

use std::sync::atomic::{Ordering, fence};

use super::access::{Lattice, Plan};
use super::affine::Affine;
use super::atomic;
use super::gang::{Fallible, Run};
use super::mask::{Active, Geometry, bits};
use super::memory::Request;
use super::registers::{Word, warps_mut};
use crate::ptx::ir::{Access, Op};
use crate::ptx::observer::AccessKind;
use crate::ptx::types::{Order, Space, Type};

/// A value in memory, and the word that a register holds it in.
trait Element: Copy {
    type Word: Word;

    fn extend(self) -> Self::Word;
    fn truncate(word: Self::Word) -> Self;
}

macro_rules! elements {
    ($($element:ty => $word:ty),*) => {$(
        impl Element for $element {
            type Word = $word;

            #[inline(always)]
            fn extend(self) -> $word {
                self as $word
            }

            #[inline(always)]
            fn truncate(word: $word) -> $element {
                word as $element
            }
        }
    )*};
}
elements!(u8 => u32, i8 => u32, u16 => u32, i16 => u32, u32 => u32, u64 => u64);

/// The value of `bytes` bytes at `pointer`, zero-extended.
///
/// # Safety
/// They are valid to read.
#[inline(always)]
pub unsafe fn read(pointer: *const u8, bytes: u32) -> u64 {
    // SAFETY: the caller's promise.
    unsafe {
        match bytes {
            1 => pointer.read().into(),
            2 => pointer.cast::<u16>().read_unaligned().into(),
            4 => pointer.cast::<u32>().read_unaligned().into(),
            _ => pointer.cast::<u64>().read_unaligned(),
        }
    }
}

/// The lanes of an access, and where their bytes are.
#[derive(Clone, Copy)]
struct Places<'a> {
    lattice: Option<Lattice>,
    plan: &'a Plan,
    active: &'a Active,
    geometry: Geometry,
    /// Of the element of a vector that is being moved.
    offset: usize,
}

impl Places<'_> {
    /// Calls `run` for lanes that are evenly spaced, with the first's number and pointer, their count
    /// and their spacing, and calls `one` for each other lane.
    #[inline(always)]
    fn each<T>(
        &self,
        state: &mut T,
        run: impl Fn(&mut T, usize, *mut u8, usize, isize),
        one: impl Fn(&mut T, usize, *mut u8),
    ) {
        if let Some(lattice) = self.lattice {
            let extent = self.active.extent;
            for y in extent.y..extent.y + extent.rows {
                run(
                    state,
                    y * self.geometry.width + extent.x,
                    lattice.at(extent.x, y).wrapping_add(self.offset),
                    extent.width,
                    lattice.dx,
                );
            }
            return;
        }
        for warp in bits(self.active.warps) {
            // SAFETY: the lanes below are active, and their warp is not even.
            let mut visit = |lane: usize| {
                one(
                    state,
                    32 * warp + lane,
                    unsafe { self.plan.pointer(32 * warp + lane) }.wrapping_add(self.offset),
                )
            };
            match (self.plan.even[warp], self.active.mask.0[warp]) {
                (None, u32::MAX) => (0..32).for_each(&mut visit),
                (None, lanes) => bits(lanes).for_each(&mut visit),
                (Some(lattice), _) => run(
                    state,
                    32 * warp,
                    lattice.origin.wrapping_add(self.offset),
                    32,
                    lattice.dx,
                ),
            }
        }
    }

    /// # Safety
    /// The places were checked for an access that includes this element.
    #[inline(always)]
    unsafe fn load<E: Element>(&self, mut row: &mut [E::Word]) {
        // SAFETY: here and below, only checked places are read.
        let read = |pointer: *mut u8| unsafe { pointer.cast::<E>().read_unaligned() }.extend();
        self.each(
            &mut row,
            #[inline(always)]
            |row, lane, first, count, spacing| {
                let lanes = &mut row[lane..lane + count];
                let mut done = 0;
                if spacing == size_of::<E>() as isize {
                    for chunk in lanes.as_chunks_mut::<8>().0 {
                        // SAFETY: these are the places of eight lanes.
                        let elements = unsafe {
                            first
                                .cast::<E>()
                                .add(done)
                                .cast::<[E; 8]>()
                                .read_unaligned()
                        };
                        (*chunk, done) = (
                            std::array::from_fn(|index| elements[index].extend()),
                            opaque(done + 8),
                        );
                    }
                } else if spacing == 0 {
                    let repeated = [read(first); 8];
                    lanes
                        .as_chunks_mut::<8>()
                        .0
                        .iter_mut()
                        .for_each(|chunk| (*chunk, done) = (repeated, opaque(done + 8)));
                }
                for index in done..count {
                    lanes[index] = read(first.wrapping_offset(spacing * index as isize));
                }
            },
            #[inline(always)]
            |row, lane, pointer| row[lane] = read(pointer),
        );
    }

    /// # Safety
    /// The places were checked for a store that includes this element, and a lattice has only active
    /// lanes.
    #[inline(always)]
    unsafe fn store<E: Element>(&self, row: &[E::Word]) {
        // SAFETY: here and below, only checked places are written.
        let write = |pointer: *mut u8, word| unsafe {
            pointer.cast::<E>().write_unaligned(E::truncate(word))
        };
        self.each(
            &mut (),
            #[inline(always)]
            |(), lane, first, count, spacing| {
                let lanes = &row[lane..lane + count];
                let mut done = 0;
                if spacing == size_of::<E>() as isize {
                    for chunk in lanes.as_chunks::<8>().0 {
                        let elements: [E; 8] =
                            std::array::from_fn(|index| E::truncate(chunk[index]));
                        // SAFETY: these are the places of eight lanes.
                        unsafe {
                            first
                                .cast::<E>()
                                .add(done)
                                .cast::<[E; 8]>()
                                .write_unaligned(elements)
                        };
                        done = opaque(done + 8);
                    }
                }
                for index in done..count {
                    write(
                        first.wrapping_offset(spacing * index as isize),
                        lanes[index],
                    );
                }
            },
            #[inline(always)]
            |(), lane, pointer| write(pointer, row[lane]),
        );
    }
}

/// Hides a counter from the optimizer, which would otherwise turn the short loops above into calls of
/// `memcpy` or into long loops with costly starts.
#[inline(always)]
fn opaque(mut counter: usize) -> usize {
    // SAFETY: the assembly is empty.
    unsafe {
        std::arch::asm!("/* {0} */", inout(reg) counter, options(pure, nomem, nostack, preserves_flags))
    };
    counter
}

impl Access {
    pub(super) fn request(&self, kind: AccessKind, elements: usize) -> Request {
        let size = u64::from(self.ty.bytes()) * elements as u64;
        Request {
            space: self.space,
            size,
            alignment: size,
            kind,
        }
    }
}

impl Run<'_, '_> {
    pub fn load(&mut self, access: &Access, op: &Op) -> Fallible {
        let (request, ty) = (access.request(AccessKind::Load, op.dst.len()), access.ty);
        let lattice = self.plan(&request, op.src[0], access.offset)?;
        if self.worker.observer.is_some() {
            self.report_transfer(access, &request, lattice, op);
        }
        let (registers, active) = (&mut self.gang.registers, &self.active);
        for (index, &dst) in op.dst.iter().enumerate() {
            let offset = index * ty.bytes() as usize;
            if let Some(Lattice {
                origin,
                dx: 0,
                dy: 0,
            }) = lattice
            {
                // SAFETY: every lane has this place, which was checked.
                registers.write(
                    dst,
                    Affine::uniform(ty.extend(unsafe { read(origin.add(offset), ty.bytes()) })),
                    active,
                );
                continue;
            }
            let places = Places {
                lattice,
                plan: &self.worker.plan,
                active,
                geometry: registers.geometry,
                offset,
            };
            let vectors = registers.vectors;
            // SAFETY: `plan` checked the places for all of the elements.
            vectors.run(
                registers.operands(ty.is_wide(), &[]).0,
                #[inline(always)]
                |row| unsafe {
                    match (ty, ty.bytes()) {
                        (_, 4) => places.load::<u32>(warps_mut(row).as_flattened_mut()),
                        (Type::S8, _) => places.load::<i8>(warps_mut(row).as_flattened_mut()),
                        (Type::S16, _) => places.load::<i16>(warps_mut(row).as_flattened_mut()),
                        (_, 1) => places.load::<u8>(warps_mut(row).as_flattened_mut()),
                        (_, 2) => places.load::<u16>(warps_mut(row).as_flattened_mut()),
                        _ => places.load::<u64>(warps_mut(row).as_flattened_mut()),
                    }
                },
            );
            registers.commit(dst, active);
        }
        if access.order != Order::Weak {
            fence(Ordering::Acquire);
            self.gang.polled = true;
        }
        Ok(())
    }

    pub fn store(&mut self, access: &Access, op: &Op) -> Fallible {
        let (request, bytes) = (
            access.request(AccessKind::Store, op.src.len() - 1),
            access.ty.bytes() as usize,
        );
        let mut lattice = self.plan(&request, op.src[0], access.offset)?;
        if self.worker.observer.is_some() {
            self.report_transfer(access, &request, lattice, op);
        }
        let (registers, active) = (&mut self.gang.registers, &self.active);
        let (geometry, vectors) = (registers.geometry, registers.vectors);
        if lattice.is_some() && !active.is_dense() {
            self.worker.plan.spell_out(lattice.take(), active, geometry);
        }
        let _turn = (access.order != Order::Weak && access.space != Some(Space::Shared))
            .then(atomic::take_turn);
        for (index, &src) in op.src[1..].iter().enumerate() {
            let places = Places {
                lattice,
                plan: &self.worker.plan,
                active,
                geometry,
                offset: index * bytes,
            };
            let row = registers.row(src, active);
            // SAFETY: `plan` checked the places for all of the elements, and a lattice is dense.
            vectors.run(
                &mut (),
                #[inline(always)]
                |()| unsafe {
                    match bytes {
                        4 => places.store::<u32>(row.warps().as_flattened()),
                        1 => places.store::<u8>(row.warps().as_flattened()),
                        2 => places.store::<u16>(row.warps().as_flattened()),
                        _ => places.store::<u64>(row.warps().as_flattened()),
                    }
                },
            );
        }
        Ok(())
    }

    /// The source of a `cp.async` that copies fewer bytes than it writes.
    pub fn load_prefix(&mut self, access: &Access, op: &Op) -> Fallible {
        let whole = access.request(AccessKind::Load, op.dst.len());
        let request = |run: &mut Self, lane| Request {
            size: run
                .gang
                .registers
                .read_lane(op.src[1], lane)
                .min(whole.size),
            ..whole
        };
        let lanes = self.active.mask;
        self.plan_lanes(lanes, op.src[0], access.offset, request)?;
        let mut loaded = vec![0_u128; lanes.lanes().last().map_or(0, |last| last + 1)];
        for lane in lanes.lanes() {
            let (mut bytes, size) = ([0; 16], request(self, lane).size as usize);
            // SAFETY: the lane is active, and its place was checked for this size, which is at most 16.
            unsafe {
                self.worker
                    .plan
                    .pointer(lane)
                    .copy_to_nonoverlapping(bytes.as_mut_ptr(), size)
            };
            loaded[lane] = u128::from_le_bytes(bytes);
        }
        if self.worker.observer.is_some() {
            self.report_prefixes(access, &whole, op, &loaded);
        }
        for (index, &dst) in op.dst.iter().enumerate() {
            self.gang
                .registers
                .write_lanes(dst, lanes, |lane| (loaded[lane] >> (32 * index)) as u64);
        }
        Ok(())
    }
}
