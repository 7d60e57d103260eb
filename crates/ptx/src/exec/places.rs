//! Moves bytes to and from the places that `access` has checked.
//!
//! Other host threads may be running blocks on the same memory. If a kernel races with itself it gets
//! some mix of the values, as on a GPU, so these use raw pointers and never form a reference.

use std::ops::RangeInclusive;

use super::access::{Lattice, Plan};
use super::affine::rectangle_reach;
use super::host::opaque;
use super::mask::{Active, Geometry, WARPS, bits};
use super::rows::{Line, Word};
use crate::observer::LaneValues;

/// A value in memory, and the word that a register holds it in.
pub trait Element: Copy {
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

/// Writes the low `bytes` bytes of `value`.
///
/// # Safety
/// They are valid to write.
#[inline(always)]
pub unsafe fn write(pointer: *mut u8, bytes: usize, value: u64) {
    // SAFETY: the caller's promise.
    unsafe {
        match bytes {
            4 => pointer.cast::<u32>().write_unaligned(value as u32),
            8 => pointer.cast::<u64>().write_unaligned(value),
            2 => pointer.cast::<u16>().write_unaligned(value as u16),
            _ => pointer.write(value as u8),
        }
    }
}

/// The element at `place`, as a register holds it.
///
/// # Safety
/// `place` is valid for an `E`.
#[inline(always)]
pub unsafe fn get<E: Element, W: From<E::Word>>(place: *const u8) -> W {
    // SAFETY: the caller's promise.
    W::from(unsafe { place.cast::<E>().read_unaligned() }.extend())
}

/// Loads `N` lanes whose places are `step` apart.
///
/// # Safety
/// The places are valid to read, and `lanes` to write.
#[inline(always)]
unsafe fn load_run<E: Element, W: Copy + From<E::Word>, const N: usize>(
    lanes: *mut W,
    place: *mut u8,
    step: isize,
) {
    // SAFETY: the caller's promise.
    unsafe {
        if step == size_of::<E>() as isize {
            let elements = place.cast::<[E; N]>().read_unaligned();
            for (index, element) in elements.iter().enumerate() {
                lanes.add(index).write(W::from(element.extend()));
            }
        } else if step == 0 {
            lanes.cast::<[W; N]>().write([get::<E, W>(place); N]);
        } else {
            for index in 0..N {
                lanes
                    .add(index)
                    .write(get::<E, W>(place.offset(step * index as isize)));
            }
        }
    }
}

/// Stores `N` lanes whose places are `step` apart.
///
/// # Safety
/// The places are valid to write, and `lanes` to read.
#[inline(always)]
unsafe fn store_run<E: Element, const N: usize>(
    lanes: *const E::Word,
    place: *mut u8,
    step: isize,
) {
    // SAFETY: the caller's promise.
    unsafe {
        if step == size_of::<E>() as isize {
            let words = lanes.cast::<[E::Word; N]>().read();
            for (index, &word) in words.iter().enumerate() {
                place
                    .cast::<E>()
                    .add(index)
                    .write_unaligned(E::truncate(word));
            }
        } else {
            for index in 0..N {
                let element = E::truncate(lanes.add(index).read());
                place
                    .offset(step * index as isize)
                    .cast::<E>()
                    .write_unaligned(element);
            }
        }
    }
}

/// Runs `$body` for runs of `$N` neighbours that together make up a lattice, each with the number of
/// its first lane and that lane's place. `$pitch` is the width of the gang.
macro_rules! each_run {
    ($lattice:expr, $pitch:expr, |$N:ident, $lane:ident, $place:ident| $body:expr) => {{
        let Lattice {
            lane,
            first,
            dx,
            dy,
            width,
            rows,
        } = *$lattice;
        macro_rules! runs {
            ($length:literal, $count:expr, $start:expr, $next:expr) => {{
                const $N: usize = $length;
                let ((mut $lane, mut $place), (lanes, bytes)) = ($start, $next);
                for _ in 0..$count {
                    $body;
                    ($lane, $place) = (opaque($lane + lanes), $place.wrapping_offset(bytes));
                }
                ($lane, $place)
            }};
        }
        match width {
            32 => _ = runs!(32, rows, (lane, first), ($pitch, dy)),
            16 => _ = runs!(16, rows, (lane, first), ($pitch, dy)),
            8 => _ = runs!(8, rows, (lane, first), ($pitch, dy)),
            _ => {
                for y in 0..rows {
                    let start = (lane + y * $pitch, first.wrapping_offset(y as isize * dy));
                    let rest = runs!(32, width / 32, start, (32, 32 * dx));
                    let rest = runs!(8, width % 32 / 8, rest, (8, 8 * dx));
                    runs!(1, width % 8, rest, (1, dx));
                }
            }
        }
    }};
}

impl Lattice {
    /// # Safety
    /// The lattice was checked for an `E`, and `row` has room for the gang's lanes.
    #[inline(always)]
    pub unsafe fn load<E: Element, W: Copy + From<E::Word>>(&self, row: *mut W, pitch: usize) {
        let size = size_of::<E>() as isize;
        // SAFETY: only the lattice's lanes and their places are touched.
        unsafe {
            match self.dx {
                0 => each_run!(self, pitch, |N, lane, place| load_run::<E, W, N>(
                    row.add(lane),
                    place,
                    0
                )),
                dx if dx == size => each_run!(self, pitch, |N, lane, place| load_run::<E, W, N>(
                    row.add(lane),
                    place,
                    size
                )),
                _ => self.load_strided::<E, W>(row, pitch),
            }
        }
    }

    #[inline(never)]
    unsafe fn load_strided<E: Element, W: Copy + From<E::Word>>(&self, row: *mut W, pitch: usize) {
        // SAFETY: as for `load`.
        unsafe {
            each_run!(self, pitch, |N, lane, place| load_run::<E, W, N>(
                row.add(lane),
                place,
                self.dx
            ))
        }
    }

    /// # Safety
    /// As for `load`, and the lattice was checked for a store and has only active lanes.
    #[inline(always)]
    pub unsafe fn store<E: Element>(&self, row: &[Line], pitch: usize) {
        let (row, size) = (row.as_ptr().cast::<E::Word>(), size_of::<E>() as isize);
        // SAFETY: only the lattice's lanes and their places are touched.
        unsafe {
            if self.dx == size {
                each_run!(self, pitch, |N, lane, place| store_run::<E, N>(
                    row.add(lane),
                    place,
                    size
                ))
            } else {
                self.store_strided::<E>(row, pitch)
            }
        }
    }

    #[inline(never)]
    unsafe fn store_strided<E: Element>(&self, row: *const E::Word, pitch: usize) {
        // SAFETY: as for `store`.
        unsafe {
            each_run!(self, pitch, |N, lane, place| store_run::<E, N>(
                row.add(lane),
                place,
                self.dx
            ))
        }
    }

    /// The bytes from one warp to the next, if the lanes of each are in one row.
    #[inline(always)]
    pub fn warp_step(&self, pitch: usize) -> Option<isize> {
        match (self.rows, pitch) {
            (1, _) => Some(32 * self.dx),
            (_, 32) => Some(self.dy),
            _ => None,
        }
    }

    /// Where the gang's first lane would be, given the bytes from one warp to the next.
    #[inline(always)]
    pub fn origin(&self, warp_step: isize) -> *mut u8 {
        let (warp, lane) = ((self.lane / 32) as isize, (self.lane % 32) as isize);
        self.first
            .wrapping_offset(-(warp * warp_step + lane * self.dx))
    }

    /// The same places, so many bytes further on.
    #[inline(always)]
    pub fn shifted(&self, offset: usize) -> Lattice {
        Lattice {
            first: self.first.wrapping_add(offset),
            ..*self
        }
    }
}

/// The lanes of an access, and where their bytes are. The plan tells that if there is no lattice.
#[derive(Clone, Copy)]
pub struct Places<'a> {
    pub lattice: Option<&'a Lattice>,
    pub plan: &'a Plan,
    pub active: &'a Active,
    pub geometry: Geometry,
    /// Of the element of a vector that is being moved.
    pub offset: usize,
}

impl Places<'_> {
    /// Calls `visit` with the warp, the number in it and the place of each active lane of these
    /// warps, in order.
    #[inline(always)]
    pub fn each(&self, warps: u32, mut visit: impl FnMut(usize, usize, *mut u8)) {
        #[inline(always)]
        fn each(
            (warps, active): (u32, &Active),
            visit: &mut impl FnMut(usize, usize, *mut u8),
            place: impl Fn(usize, usize) -> *mut u8,
        ) {
            for warp in bits(warps).map(|warp| warp % WARPS) {
                match active.mask.0[warp] {
                    u32::MAX => {
                        for lane in 0..32 {
                            visit(warp, lane, place(warp, lane));
                        }
                    }
                    lanes => {
                        for lane in bits(lanes) {
                            visit(warp, lane % 32, place(warp, lane % 32));
                        }
                    }
                }
            }
        }
        let Places {
            plan,
            geometry,
            offset,
            ..
        } = *self;
        let lanes = (warps, self.active);
        if let Some(lattice) = self.lattice
            && let Some(warp_step) = lattice.warp_step(geometry.width)
        {
            let (origin, dx) = (lattice.origin(warp_step).wrapping_add(offset), lattice.dx);
            each(lanes, &mut visit, |warp, lane| {
                origin.wrapping_offset(warp as isize * warp_step + lane as isize * dx)
            })
        } else if let Some(lattice) = self.lattice.map(|lattice| lattice.shifted(offset)) {
            each(lanes, &mut visit, |warp, lane| {
                lattice.place(32 * warp + lane, &geometry)
            })
        } else if let Some((scatter, origin)) = plan.scattered() {
            let origin = origin.wrapping_add(offset);
            each(lanes, &mut visit, |warp, lane| {
                origin.wrapping_offset(scatter.distances[warp][lane] as isize)
            })
        } else {
            each(lanes, &mut visit, |warp, lane| {
                // SAFETY: the lane is active, and the plan is not scattered.
                unsafe { plan.pointer(32 * warp + lane) }.wrapping_add(offset)
            })
        }
    }

    /// The host's addresses among which the places start.
    pub fn bounds(&self) -> RangeInclusive<usize> {
        let (center, (below, above)) = if let Some(lattice) = self.lattice {
            let Lattice {
                first,
                dx,
                dy,
                width,
                rows,
                ..
            } = *lattice;
            (
                first,
                rectangle_reach((dx as i64, width), (dy as i64, rows)),
            )
        } else if let Some((scatter, origin)) = self.plan.scattered() {
            (origin, scatter.reach)
        } else {
            let (mut least, mut greatest) = (usize::MAX, 0);
            self.each(self.active.warps, |_, _, place| {
                (least, greatest) = (least.min(place.addr()), greatest.max(place.addr()))
            });
            return least..=greatest;
        };
        let at = |distance: i64| center.addr().wrapping_add_signed(distance as isize);
        at(below)..=at(above)
    }

    /// Loads at least the active lanes. If it returns true, the first warp of `row` stands for all.
    ///
    /// # Safety
    /// The places were checked for an access that includes this element, and `row` is a whole row.
    #[inline(always)]
    pub unsafe fn load<E: Element, W: Copy + From<E::Word>>(
        &self,
        row: *mut W,
        may_repeat: bool,
    ) -> bool {
        // SAFETY: the caller's promise. Every lane of a scattered warp has a place that was checked.
        unsafe {
            if let Some(lattice) = self.lattice {
                lattice
                    .shifted(self.offset)
                    .load::<E, W>(row, self.geometry.width);
                return false;
            }
            let Some((scatter, origin)) = self.plan.scattered() else {
                self.each(self.active.warps, |warp, lane, place| {
                    row.add(32 * warp + lane).write(get::<E, W>(place))
                });
                return false;
            };
            let (origin, repeats) = (origin.add(self.offset), may_repeat && scatter.repeats);
            for warp in bits(self.active.warps).map(|warp| warp % WARPS) {
                let (lanes, distances) = (
                    row.add(if repeats { 0 } else { 32 * warp }),
                    &scatter.distances[warp],
                );
                match scatter.steps[warp] {
                    Some(step) => load_run::<E, W, 32>(
                        lanes,
                        origin.offset(distances[0] as isize),
                        step as isize,
                    ),
                    None => {
                        for (lane, &distance) in distances.iter().enumerate() {
                            lanes
                                .add(lane)
                                .write(get::<E, W>(origin.offset(distance as isize)));
                        }
                    }
                }
                if repeats {
                    break;
                }
            }
            repeats
        }
    }

    /// Reads an element of so many bytes for each lane, zero-extended.
    ///
    /// # Safety
    /// As for `load`, and the gang is one warp.
    #[inline(always)]
    pub unsafe fn peek(&self, bytes: u32, values: &mut LaneValues) {
        let row = values.as_mut_ptr();
        // SAFETY: the caller's promise.
        unsafe {
            match bytes {
                4 => self.load::<u32, u64>(row, false),
                8 => self.load::<u64, u64>(row, false),
                1 => self.load::<u8, u64>(row, false),
                _ => self.load::<u16, u64>(row, false),
            };
        }
    }

    /// # Safety
    /// As for `load`, and they were checked for a store.
    #[inline(always)]
    pub unsafe fn store<E: Element>(&self, row: &[Line]) {
        let (lanes, mut warps) = (row.as_ptr().cast::<E::Word>(), self.active.warps);
        // SAFETY: the caller's promise. Only the places of active lanes are written.
        unsafe {
            match (self.lattice, self.plan.scattered()) {
                (Some(lattice), _) if self.active.fill(lattice.width * lattice.rows) => {
                    return lattice
                        .shifted(self.offset)
                        .store::<E>(row, self.geometry.width);
                }
                (None, Some((scatter, origin))) if self.active.whole_warps => {
                    // The warps go in order, so that the last lane to write a place is the highest.
                    for warp in bits(warps).map(|warp| warp % WARPS) {
                        let Some(step) = scatter.steps[warp] else {
                            break;
                        };
                        let place = origin
                            .add(self.offset)
                            .offset(scatter.distances[warp][0] as isize);
                        store_run::<E, 32>(lanes.add(32 * warp), place, step as isize);
                        warps &= !(1 << warp);
                    }
                }
                _ => {}
            }
            self.each(warps, |warp, lane, place| {
                place
                    .cast::<E>()
                    .write_unaligned(E::truncate(lanes.add(32 * warp + lane).read()))
            });
        }
    }
}
