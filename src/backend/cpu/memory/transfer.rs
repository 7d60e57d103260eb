//! Copies and fills. Every one is a 3D copy or a 2D fill, kept in the form that graphs report.
//!
//! Addresses are checked when one is made, and looked up again when it runs, since the memory may
//! have been freed in between.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use super::allocation::{Allocation, Kind};
use super::space::{self, DEVICE_ADDRESSES};
use crate::abi::*;
use crate::backend::cpu::device::MAX_PITCH;
use crate::backend::cpu::{Result, valid};

/// Bytes that can be read and written for as long as this lasts.
struct Span {
    host: *mut u8,
    /// `None` for the program's ordinary, pageable memory.
    allocation: Option<Arc<Allocation>>,
}

impl Span {
    /// An address in no allocation is pageable memory, unless `memory_type` rules that out.
    fn locate(address: u64, len: usize, memory_type: u32) -> Result<Self> {
        let end = address
            .checked_add(len as u64)
            .ok_or(Status::INVALID_VALUE)?;
        let Some(first) = space::find(address) else {
            valid(
                memory_type != memory_type::DEVICE
                    && address >= 4096
                    && end <= DEVICE_ADDRESSES.start,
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

    fn live(self) -> Result<Self> {
        valid(
            self.allocation
                .as_ref()
                .is_none_or(|allocation| allocation.is_live()),
        )
        .map(|()| self)
    }

    /// The device address of a row, if it has one.
    fn address(&self, layout: Layout, row: usize) -> Option<u64> {
        self.allocation.as_ref().map(|_| layout.first + row as u64)
    }

    fn place(&self) -> Place {
        match self.allocation.as_ref().map(|allocation| &allocation.kind) {
            None => Place::Pageable,
            Some(Kind::Pinned { .. } | Kind::Registered { .. }) => Place::Pinned,
            Some(_) => Place::Device,
        }
    }

    fn wants_synchronous_copies(&self) -> bool {
        self.allocation
            .as_ref()
            .is_some_and(|allocation| allocation.sync_copies.load(Ordering::Relaxed))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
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
struct Layout {
    first: u64,
    pitch: usize,
    slice_pitch: usize,
    /// From the first byte to the last.
    len: usize,
    memory_type: u32,
}

impl Layout {
    /// `extent` has no zero.
    fn of(side: &Side3D, [width, height, depth]: [usize; 3]) -> Option<Self> {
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

    fn locate(self) -> Result<Span> {
        Span::locate(self.first, self.len, self.memory_type)
    }

    /// The offset of each row from the first.
    fn rows(self, [_, height, depth]: [usize; 3]) -> impl Iterator<Item = usize> {
        (0..depth)
            .flat_map(move |z| (0..height).map(move |y| z * self.slice_pitch + y * self.pitch))
    }
}

#[derive(Clone)]
pub struct Transfer {
    pub description: CUDA_MEMCPY3D,
    /// The source and the destination.
    places: [Place; 2],
    synchronous: bool,
    /// The source's rows, packed, if they were read ahead.
    staged: Option<Vec<u8>>,
}

// SAFETY: the pointers in the description are addresses that the program lends to the driver,
// whichever thread does the copy.
unsafe impl Send for Transfer {}

impl Transfer {
    /// Each side is a memory type and an address.
    pub fn linear(dst: (u32, u64), src: (u32, u64), len: usize) -> CUDA_MEMCPY3D {
        let side = |(memory_type, address): (u32, u64)| Side3D {
            x_in_bytes: 0,
            y: 0,
            z: 0,
            lod: 0,
            memory_type,
            host: if memory_type == memory_type::HOST {
                address as *mut c_void
            } else {
                ptr::null_mut()
            },
            device: if memory_type == memory_type::HOST {
                0
            } else {
                address
            },
            array: Opaque(0),
            context: CUcontext(0),
            pitch: 0,
            height: 0,
        };
        CUDA_MEMCPY3D {
            src: side(src),
            dst: side(dst),
            width_in_bytes: len,
            height: 1,
            depth: 1,
        }
    }

    pub fn new(description: CUDA_MEMCPY3D) -> Result<Self> {
        let mut transfer = Self {
            description,
            places: [Place::Device; 2],
            synchronous: false,
            staged: None,
        };
        if !transfer.is_empty() {
            let [src, dst] = transfer.layouts()?;
            let spans = [src.locate()?, dst.locate()?];
            transfer.places = spans.each_ref().map(Span::place);
            transfer.synchronous = spans.iter().any(Span::wants_synchronous_copies);
        }
        Ok(transfer)
    }

    /// A copy of our own `bytes` to the device.
    pub fn from_bytes(dst: u64, bytes: Vec<u8>) -> Self {
        Self {
            description: Self::linear(
                (memory_type::DEVICE, dst),
                (memory_type::HOST, 0),
                bytes.len(),
            ),
            places: [Place::Pageable, Place::Device],
            synchronous: false,
            staged: Some(bytes),
        }
    }

    fn extent(&self) -> [usize; 3] {
        [
            self.description.width_in_bytes,
            self.description.height,
            self.description.depth,
        ]
    }

    pub fn is_empty(&self) -> bool {
        self.extent().contains(&0)
    }

    fn layouts(&self) -> Result<[Layout; 2]> {
        let layout = |side| Layout::of(side, self.extent()).ok_or(Status::INVALID_VALUE);
        Ok([
            layout(&self.description.src)?,
            layout(&self.description.dst)?,
        ])
    }

    /// Whether the call returns only when the copy is done. A plain call waits unless both sides
    /// are on the device. An `Async` call waits if it writes pageable memory or stays on the host.
    pub fn blocks(&self, asynchronous: bool) -> bool {
        if asynchronous {
            self.places[1] == Place::Pageable || !self.places.contains(&Place::Device)
        } else {
            self.synchronous || self.places != [Place::Device; 2]
        }
    }

    /// Whether an instantiated graph may swap it for `other`.
    pub fn can_become(&self, other: &Self) -> bool {
        let on_device = |transfer: &Self| transfer.places.map(|place| place == Place::Device);
        on_device(self) == on_device(other)
    }

    /// Reads a pageable source now, since the program may reuse it once the call has returned.
    pub fn stage(&mut self) -> Result {
        if self.places[0] != Place::Pageable {
            return Ok(());
        }
        let ([layout, _], extent) = (self.layouts()?, self.extent());
        let source = layout.locate()?;
        let mut staged = Vec::new();
        staged
            .try_reserve_exact(extent.iter().product())
            .or(Err(Status::OUT_OF_MEMORY))?;
        for row in layout.rows(extent) {
            // SAFETY: the row is within the memory that the program described.
            staged.extend_from_slice(unsafe {
                std::slice::from_raw_parts(source.host.add(row), extent[0])
            });
        }
        self.staged = Some(staged);
        Ok(())
    }

    pub fn run(&self, moved: impl Fn(Row)) -> Result {
        if self.is_empty() {
            return Ok(());
        }
        let ([mut from, to], extent @ [width, height, _]) = (self.layouts()?, self.extent());
        let source = match &self.staged {
            Some(staged) => {
                (from.pitch, from.slice_pitch) = (width, width * height);
                Span {
                    host: staged.as_ptr().cast_mut(),
                    allocation: None,
                }
            }
            None => from.locate()?.live()?,
        };
        let target = to.locate()?.live()?;
        for (from_row, to_row) in from.rows(extent).zip(to.rows(extent)) {
            // SAFETY: each row is within its span: checked for an allocation, and the program's
            // promise for pageable memory. The two may overlap.
            unsafe { ptr::copy(source.host.add(from_row), target.host.add(to_row), width) };
            moved(Row {
                from: source.address(from, from_row),
                to: target.address(to, to_row),
                bytes: width as u64,
            });
        }
        Ok(())
    }
}

#[derive(Clone)]
pub struct Fill {
    pub description: CUDA_MEMSET_NODE_PARAMS,
    /// Whether a call without `Async` waits for it.
    pub blocks: bool,
}

impl Fill {
    pub fn new(description: CUDA_MEMSET_NODE_PARAMS) -> Result<Self> {
        let size = description.element_size;
        valid([1, 2, 4].contains(&size) && description.dst.is_multiple_of(size.into()))?;
        valid(description.height <= 1 || description.pitch.is_multiple_of(size as usize))?;
        let mut fill = Self {
            description,
            blocks: false,
        };
        if let Some((layout, _)) = fill.layout()? {
            let span = layout.locate()?;
            let is_shared = span
                .allocation
                .as_ref()
                .is_some_and(|allocation| allocation.kind.is_shared());
            fill.blocks = is_shared || span.wants_synchronous_copies();
        }
        Ok(fill)
    }

    /// With its extent in bytes, unless it is empty.
    fn layout(&self) -> Result<Option<(Layout, [usize; 3])>> {
        let CUDA_MEMSET_NODE_PARAMS {
            dst,
            pitch,
            element_size,
            width,
            height,
            ..
        } = self.description;
        let extent = [width.saturating_mul(element_size as usize), height, 1];
        if extent.contains(&0) {
            return Ok(None);
        }
        let side = Side3D {
            pitch,
            ..Transfer::linear((memory_type::DEVICE, dst), (0, 0), 0).dst
        };
        Ok(Some((
            Layout::of(&side, extent).ok_or(Status::INVALID_VALUE)?,
            extent,
        )))
    }

    /// Whether an instantiated graph may swap it for `other`: a 2D fill keeps its shape.
    pub fn can_become(&self, other: &Self) -> bool {
        let shape = |Self {
                         description: fill, ..
                     }: &Self| {
            (fill.height > 1).then_some((fill.pitch, fill.element_size, fill.width, fill.height))
        };
        shape(self) == shape(other)
    }

    pub fn run(&self, moved: impl Fn(Row)) -> Result {
        let Some((layout, extent)) = self.layout()? else {
            return Ok(());
        };
        let CUDA_MEMSET_NODE_PARAMS {
            value,
            element_size,
            width,
            ..
        } = self.description;
        let target = layout.locate()?.live()?;
        for row in layout.rows(extent) {
            // SAFETY: the row is within the span, and aligned for its elements.
            unsafe {
                let row = target.host.add(row);
                match element_size {
                    1 => row.write_bytes(value as u8, width),
                    2 => std::slice::from_raw_parts_mut(row.cast(), width).fill(value as u16),
                    _ => std::slice::from_raw_parts_mut(row.cast(), width).fill(value),
                }
            }
            moved(Row {
                from: None,
                to: target.address(layout, row),
                bytes: extent[0] as u64,
            });
        }
        Ok(())
    }
}

/// Four or eight bytes that a stream writes or waits on.
#[derive(Clone, Copy)]
pub struct Word {
    address: u64,
    pub size: usize,
}

impl Word {
    pub fn new(address: u64, size: usize) -> Result<Self> {
        valid(address.is_multiple_of(size as u64))?;
        Span::locate(address, size, memory_type::DEVICE).map(|_| Self { address, size })
    }

    pub fn read(self) -> Result<u64> {
        let span = Span::locate(self.address, self.size, memory_type::DEVICE)?.live()?;
        // SAFETY: the word is within the span, and aligned.
        Ok(unsafe {
            match self.size {
                4 => AtomicU32::from_ptr(span.host.cast())
                    .load(Ordering::Acquire)
                    .into(),
                _ => AtomicU64::from_ptr(span.host.cast()).load(Ordering::Acquire),
            }
        })
    }

    pub fn write(self, value: u64) -> Transfer {
        Transfer::from_bytes(self.address, value.to_le_bytes()[..self.size].to_vec())
    }
}
