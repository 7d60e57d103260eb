//! Where the bytes of a copy or a fill are.
//!
//! Addresses are checked when one is made, and looked up again when it runs, since the memory may
//! have been freed in between.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use ocannl_debug_sys::abi::*;
use ocannl_debug_sys::host::peek;

use super::allocation::{Allocation, Kind};
use super::space::{self, DEVICE_ADDRESSES};
use crate::device::MAX_PITCH;
use crate::{Result, valid};

/// Bytes that can be read and written for as long as this lasts.
pub(super) struct Span {
    pub host: *mut u8,
    /// `None` for the program's ordinary, pageable memory.
    pub allocation: Option<Arc<Allocation>>,
}

impl Span {
    /// An address in no allocation is pageable memory, unless `memory_type` rules that out.
    pub fn locate(address: u64, len: usize, memory_type: u32) -> Result<Self> {
        let end = address
            .checked_add(len as u64)
            .ok_or(Status::INVALID_VALUE)?;
        let Some(first) = space::find(address) else {
            valid(
                memory_type != memory_type::DEVICE
                    && end <= DEVICE_ADDRESSES.start
                    && peek::has_ends(address as usize, len),
            )?;
            return Ok(Self {
                host: ptr::with_exposed_provenance_mut(address as usize),
                allocation: None,
            });
        };
        valid(memory_type != memory_type::HOST || first.kind.is_shared())?;
        let mut last = Arc::clone(&first);
        while last.end() < end {
            last = space::find(last.end())
                .filter(|next| last.adjoins(next))
                .ok_or(Status::INVALID_VALUE)?;
        }
        Ok(Self {
            host: first.host(address),
            allocation: Some(first),
        })
    }

    pub fn live(self) -> Result<Self> {
        valid(
            self.allocation
                .as_ref()
                .is_none_or(|allocation| allocation.is_live() && allocation.is_there()),
        )
        .map(|()| self)
    }

    /// The device address of a row, if it has one.
    pub fn address(&self, layout: Layout, row: usize) -> Option<u64> {
        self.allocation.as_ref().map(|_| layout.first + row as u64)
    }

    pub fn place(&self) -> Place {
        match self.allocation.as_ref().map(|allocation| &allocation.kind) {
            None => Place::Pageable,
            Some(Kind::Pinned { .. } | Kind::Registered { .. }) => Place::Pinned,
            Some(_) => Place::Device,
        }
    }

    pub fn wants_synchronous_copies(&self) -> bool {
        self.allocation
            .as_ref()
            .is_some_and(|allocation| allocation.sync_copies.load(Ordering::Relaxed))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Device,
    Pinned,
    Pageable,
}

/// Contiguous bytes that have been written. An end that is not a device's memory is `None`.
pub struct Row {
    pub from: Option<u64>,
    pub to: Option<u64>,
    pub bytes: u64,
}

/// Where the rows of one side of a copy are.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    first: u64,
    pub pitch: usize,
    pub slice_pitch: usize,
    /// From the first byte to the last.
    len: usize,
    memory_type: u32,
}

impl Layout {
    /// `extent` has no zero.
    pub fn of(side: &Side3D, [width, height, depth]: [usize; 3]) -> Option<Self> {
        let base = match side.memory_type {
            memory_type::HOST => side.host as u64,
            memory_type::DEVICE | memory_type::UNIFIED => side.device,
            _ => return None,
        };
        let row_fits = side.pitch >= side.x_in_bytes.checked_add(width)? && side.pitch <= MAX_PITCH;
        let slice_fits = side.height >= side.y.checked_add(height)?;
        if (height > 1 || depth > 1) && !row_fits || depth > 1 && !slice_fits {
            return None;
        }
        let slice_pitch = side.pitch.checked_mul(side.height)?;
        let offset = |x: usize, y: usize, z: usize| {
            z.checked_mul(slice_pitch)?
                .checked_add(y.checked_mul(side.pitch)?)?
                .checked_add(x)
        };
        Some(Self {
            first: base.checked_add(offset(side.x_in_bytes, side.y, side.z)? as u64)?,
            pitch: side.pitch,
            slice_pitch,
            len: offset(width, height - 1, depth - 1)?,
            memory_type: side.memory_type,
        })
    }

    pub fn locate(self) -> Result<Span> {
        Span::locate(self.first, self.len, self.memory_type)
    }

    /// The offset of each row from the first.
    pub fn rows(self, [_, height, depth]: [usize; 3]) -> impl Iterator<Item = usize> {
        (0..depth)
            .flat_map(move |z| (0..height).map(move |y| z * self.slice_pitch + y * self.pitch))
    }
}
