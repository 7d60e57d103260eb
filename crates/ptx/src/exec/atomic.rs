//! Atomic operations.
//!
//! They are plain reads and writes, made under a [`PageGuard`]. Only those of `.sys` scope also use the
//! host's atomics, since the program's own threads may take part in them.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64};

use super::gang::{Fallible, Run};
use super::loops::real::{canonical, flush};
use super::mask::bits;
use super::page_locks::PageGuard;
use super::places::{Places, read};
use super::report::Recorder;
use super::rows::{Line, Source, Word, warps_mut, with_word};
use crate::ir::{Access, Op};
use crate::math::{Flags, Function, Operation};
use crate::observer::AccessKind;
use crate::types::{Scope, Space, Type};

/// Replaces the value at `pointer` by `new` of it, and returns the old one. A value that stays the
/// same is not written, so that a failed attempt at a lock cannot undo a plain store that frees it.
///
/// # Safety
/// `pointer` is valid and aligned for `bytes` bytes.
unsafe fn update(pointer: *mut u8, bytes: u32, on_host: bool, new: impl Fn(u64) -> u64) -> u64 {
    macro_rules! update {
        ($atomic:ty, $int:ty) => {{
            // SAFETY: the caller's promise.
            let place = unsafe { <$atomic>::from_ptr(pointer.cast()) };
            if on_host {
                place
                    .update(SeqCst, SeqCst, |old| new(old.into()) as $int)
                    .into()
            } else {
                // SAFETY: the caller's promise.
                let old = unsafe { read(pointer, bytes) };
                let new = new(old) as $int;
                if u64::from(new) != old {
                    place.store(new, std::sync::atomic::Ordering::Relaxed);
                }
                old
            }
        }};
    }
    match bytes {
        2 => update!(AtomicU16, u16),
        4 => update!(AtomicU32, u32),
        _ => update!(AtomicU64, u64),
    }
}

/// Adds each active lane's operand to its place, in order, and leaves the old values in `out` if
/// they are `wanted`. An observer's `recorder` gets the old and the new ones.
///
/// # Safety
/// The places were checked for a `W`.
#[inline(never)]
unsafe fn accumulate<W: Word>(
    (out, wanted): (&mut [Line], bool),
    operand: Source<'_>,
    places: Places<'_>,
    recorder: Option<&mut Recorder<'_>>,
    add: impl Fn(W, W) -> W,
) {
    let (olds, warps) = (warps_mut::<W>(out), places.active.warps);
    // SAFETY: the caller's promise.
    let visit = |warp: usize, lane: usize, place: *mut u8| unsafe {
        let old = place.cast::<W>().read();
        place
            .cast::<W>()
            .write(add(old, operand.warp::<W>(warp)[lane]));
        old
    };
    if let Some(lattice) = places.lattice.filter(|_| places.active.whole_warps)
        && (lattice.dx == 0 || lattice.dx == size_of::<W>() as isize)
        && let Some(warp_step) = lattice.warp_step(places.geometry.width)
    {
        for warp in bits(warps) {
            let first = lattice
                .origin(warp_step)
                .wrapping_offset(warp as isize * warp_step);
            let operands = operand.warp::<W>(warp);
            // SAFETY: the caller's promise. The warp is whole, and these are its places.
            unsafe {
                accumulate_warp(
                    &mut olds[warp],
                    operands,
                    first.cast(),
                    lattice.dx == 0,
                    &add,
                )
            }
        }
    } else if wanted {
        places.each(warps, |warp, lane, place| {
            olds[warp][lane] = visit(warp, lane, place)
        });
    } else {
        places.each(warps, |warp, lane, place| _ = visit(warp, lane, place));
    }
    if let Some(recorder) = recorder {
        for (lane, &old) in warps_mut::<W>(out)[0].iter().enumerate() {
            let new = add(old, operand.warp::<W>(0)[lane]);
            (recorder.old[0][lane], recorder.new[0][lane]) = (old.into(), new.into());
        }
    }
}

/// The same for a whole warp that has one place, or else 32 that follow each other.
///
/// # Safety
/// They are valid, and start at `first`.
#[inline(always)]
unsafe fn accumulate_warp<W: Word>(
    olds: &mut [W; 32],
    operands: &[W; 32],
    first: *mut W,
    has_one: bool,
    add: impl Fn(W, W) -> W,
) {
    // SAFETY: the caller's promise.
    unsafe {
        if has_one {
            let mut total = first.read();
            for (old, &operand) in olds.iter_mut().zip(operands) {
                (*old, total) = (total, add(total, operand));
            }
            first.write(total);
        } else {
            let mut values = first.cast::<[W; 32]>().read();
            *olds = values;
            for (value, &operand) in values.iter_mut().zip(operands) {
                *value = add(*value, operand);
            }
            first.cast::<[W; 32]>().write(values);
        }
    }
}

impl Run<'_, '_> {
    #[inline(never)]
    pub fn atomic(&mut self, access: &Access, function: &Function, op: &Op) -> Fallible {
        let (request, ty) = (access.request(AccessKind::Atomic, 1), access.ty);
        let lattice = self.plan(&request, op.src[0], access.offset)?;
        self.screen_access(access, &request, lattice.as_ref(), op)?;

        let (active, shared) = (&self.active, self.shared);
        let places = Places {
            lattice: lattice.as_ref(),
            plan: &self.worker.plan,
            active,
            geometry: self.gang.registers.geometry,
            offset: 0,
        };
        let bounds = places.bounds();
        let (out, [b, c]) = self
            .gang
            .registers
            .operands(ty.is_wide(), [op.src[1], op.src[op.src.len() - 1]]);
        let guard = (access.space != Some(Space::Shared)).then(|| PageGuard::take(bounds.clone()));
        let on_host = access.scope == Scope::System;
        let simple_sum = function.operation == Operation::Add && !on_host && !self.job.plain;
        let sum = |old: u32, value: u32| canonical(f32::from_bits(old) + f32::from_bits(value));
        let flushed = |bits: u32| flush(f32::from_bits(bits)).to_bits();
        let mut recorder = self.worker.recorder.as_deref_mut();
        let first = active.span.x;
        let mut progressed =
            simple_sum && with_word!(ty.is_wide(), W => b.warp::<W>(first / 32)[first % 32] != 0);
        let sums = (&mut *out, !op.dst.is_empty() || recorder.is_some());
        // SAFETY: the places were checked for this type.
        unsafe {
            match (ty, access.space) {
                (Type::U32 | Type::S32, _) if simple_sum => {
                    accumulate(sums, b, places, recorder, u32::wrapping_add)
                }
                (Type::U64 | Type::S64, _) if simple_sum => {
                    accumulate(sums, b, places, recorder, u64::wrapping_add)
                }
                (Type::F32, Some(Space::Shared)) if simple_sum => {
                    accumulate(sums, b, places, recorder, |old, value| {
                        sum(old, value).to_bits()
                    })
                }
                (Type::F32, Some(_)) if simple_sum && function.flags == Flags::FTZ => {
                    accumulate(sums, b, places, recorder, |old, value| {
                        flush(sum(flushed(old), flushed(value))).to_bits()
                    });
                }
                _ => {
                    with_word!(ty.is_wide(), W => places.each(active.warps, |warp, index, pointer| {
                        let in_shared = (pointer.addr().wrapping_sub(shared.host.addr()) as u64) < shared.len;
                        let function = Function { flags: if in_shared { function.flags.without(Flags::FTZ) } else { function.flags }, ..*function };
                        let operand = |source: &Source<'_>| Into::<u64>::into(source.warp::<W>(warp)[index]);
                        let (b, c) = (operand(&b), operand(&c));
                        let old = update(pointer, ty.bytes(), on_host, |old| function.apply([old, b, c, 0]));
                        warps_mut::<W>(out)[warp][index] = W::truncate(old);
                        let new = read(pointer, ty.bytes());
                        progressed |= new != old;
                        if let Some(recorder) = &mut recorder {
                            (recorder.old[0][index], recorder.new[0][index]) = (old, new);
                        }
                    }))
                }
            }
        }
        drop(guard);

        // The address register may be the destination, and an observer must see it first.
        if self.worker.observer.is_some() {
            self.report_access(
                access,
                &request,
                op,
                self.active.mask.0[0],
                lattice.is_some(),
            );
        }
        if let Some(&dst) = op.dst.first() {
            self.gang.registers.commit(dst, &self.active);
            if progressed {
                self.gang.spin.progressed();
            } else {
                self.gang.spin.polled(*bounds.start());
            }
        }
        Ok(())
    }
}
