//! Moves bytes to and from the places that `access` has checked.
//!
//! Other host threads may be running blocks on the same memory. If a kernel races with itself it gets
//! some mix of the values, as on a GPU, so these use raw pointers and never form a reference.

use super::access::{Lattice, Plan};
use super::host::opaque;
use super::mask::{Active, bits};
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

impl Lattice {
    /// Calls `sixteen` for that many neighbours in a row, and `one` for each lane that is left, with
    /// the number of the first lane and where its bytes are. `pitch` is the width of the gang.
    #[inline(always)]
    fn each(
        &self,
        pitch: usize,
        offset: usize,
        sixteen: impl Fn(usize, *mut u8),
        one: impl Fn(usize, *mut u8),
    ) {
        let (mut row, mut start) = (self.lane, self.first.wrapping_add(offset));
        let Lattice {
            dx,
            dy,
            width,
            rows,
            ..
        } = *self;
        for _ in 0..rows {
            let (mut lane, mut pointer, end) = (row, start, row + width);
            while lane + 16 <= end {
                sixteen(lane, pointer);
                (lane, pointer) = (
                    opaque(lane + 16),
                    pointer.wrapping_offset(dx.wrapping_mul(16)),
                );
            }
            while lane < end {
                one(lane, pointer);
                (lane, pointer) = (opaque(lane + 1), pointer.wrapping_offset(dx));
            }
            (row, start) = (row + pitch, start.wrapping_offset(dy));
        }
    }

    /// Calls `one` for every lane, where neighbours are too far apart to move together.
    #[inline(always)]
    fn each_singly(&self, pitch: usize, offset: usize, one: impl Fn(usize, *mut u8) + Copy) {
        let dx = self.dx;
        let sixteen = |lane: usize, pointer: *mut u8| {
            (0..16)
                .for_each(|index| one(lane + index, pointer.wrapping_offset(dx * index as isize)))
        };
        self.each(pitch, offset, sixteen, one);
    }

    /// # Safety
    /// The lattice was checked for an element at `offset`, and `row` has room for the gang's lanes.
    #[inline(never)]
    pub unsafe fn load<E: Element, W: Copy + From<E::Word>>(
        &self,
        row: *mut W,
        pitch: usize,
        offset: usize,
    ) {
        // SAFETY: only the lattice's lanes and their places are touched.
        unsafe {
            let read = |pointer: *mut u8| W::from(pointer.cast::<E>().read_unaligned().extend());
            let one = |lane, pointer| row.add(lane).write(read(pointer));
            if self.dx == size_of::<E>() as isize {
                let sixteen = |lane: usize, pointer: *mut u8| {
                    let elements = pointer.cast::<[E; 16]>().read_unaligned();
                    (0..16).for_each(|index| {
                        row.add(lane + index)
                            .write(W::from(elements[index].extend()))
                    });
                };
                self.each(pitch, offset, sixteen, one);
            } else if self.dx == 0 {
                self.each(
                    pitch,
                    offset,
                    |lane, pointer| row.add(lane).cast::<[W; 16]>().write([read(pointer); 16]),
                    one,
                );
            } else {
                self.each_singly(pitch, offset, one);
            }
        }
    }

    /// # Safety
    /// As for `load`, and the lattice was checked for a store and has only active lanes.
    #[inline(never)]
    pub unsafe fn store<E: Element>(&self, row: *const E::Word, pitch: usize, offset: usize) {
        // SAFETY: only the lattice's lanes and their places are touched.
        unsafe {
            let one = |lane: usize, pointer: *mut u8| {
                pointer
                    .cast::<E>()
                    .write_unaligned(E::truncate(row.add(lane).read()))
            };
            if self.dx == size_of::<E>() as isize {
                let sixteen = |lane: usize, pointer: *mut u8| {
                    let words = row.add(lane).cast::<[E::Word; 16]>().read();
                    (0..16).for_each(|index| {
                        pointer
                            .cast::<E>()
                            .add(index)
                            .write_unaligned(E::truncate(words[index]))
                    });
                };
                self.each(pitch, offset, sixteen, one);
            } else {
                self.each_singly(pitch, offset, one);
            }
        }
    }
}

/// The lanes of an access, and where their bytes are.
pub struct Places<'a> {
    pub lattice: Option<&'a Lattice>,
    pub plan: &'a Plan,
    pub active: &'a Active,
    pub pitch: usize,
    /// Of the element of a vector that is being moved.
    pub offset: usize,
}

impl Places<'_> {
    /// Calls `even` for each lattice, and `one` for each other lane.
    #[inline(always)]
    fn each(&self, even: impl Fn(&Lattice), one: impl Fn(usize, *mut u8)) {
        match self.lattice {
            Some(lattice) => even(lattice),
            None => self.each_warp(even, one),
        }
    }

    #[inline(never)]
    fn each_warp(&self, even: impl Fn(&Lattice), one: impl Fn(usize, *mut u8)) {
        let (plan, offset) = (self.plan, self.offset);
        for warp in bits(self.active.warps) {
            let visit = |lane: usize| {
                one(
                    32 * warp + lane,
                    // SAFETY: the lanes below are active, and their warp is not even.
                    unsafe { plan.pointer(32 * warp + lane) }.wrapping_add(offset),
                )
            };
            match (&plan.even[warp], self.active.mask.0[warp]) {
                (None, u32::MAX) => (0..32).for_each(visit),
                (None, lanes) => bits(lanes).for_each(visit),
                (Some(lattice), _) => even(lattice),
            }
        }
    }

    /// # Safety
    /// The places were checked for an access that includes this element, and `row` is a whole row.
    #[inline(always)]
    pub unsafe fn load<E: Element, W: Copy + From<E::Word>>(&self, row: *mut W) {
        // SAFETY: the caller's promise.
        unsafe {
            self.each(
                |lattice| lattice.load::<E, W>(row, self.pitch, self.offset),
                move |lane, pointer| {
                    row.add(lane)
                        .write(W::from(pointer.cast::<E>().read_unaligned().extend()))
                },
            );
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
                4 => self.load::<u32, u64>(row),
                8 => self.load::<u64, u64>(row),
                1 => self.load::<u8, u64>(row),
                _ => self.load::<u16, u64>(row),
            }
        }
    }

    /// # Safety
    /// As for `load`, and they were checked for a store, and a lattice has only active lanes.
    #[inline(always)]
    pub unsafe fn store<E: Element>(&self, row: &[Line]) {
        let row = row.as_ptr().cast::<E::Word>();
        // SAFETY: the caller's promise.
        unsafe {
            self.each(
                |lattice| lattice.store::<E>(row, self.pitch, self.offset),
                move |lane, pointer| {
                    pointer
                        .cast::<E>()
                        .write_unaligned(E::truncate(row.add(lane).read()))
                },
            );
        }
    }
}
