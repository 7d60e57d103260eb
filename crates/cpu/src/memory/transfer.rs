//! Copies. Every one is a 3D copy, kept in the form that graphs report.

use std::ptr;

use ocannl_debug_sys::abi::*;

use super::span::{Layout, Place, Row, Span};
use crate::{Result, valid};

#[derive(Clone)]
pub struct Transfer {
    /// As the program gave it.
    pub given: CUDA_MEMCPY3D,
    /// The same, with each array replaced by its memory.
    description: CUDA_MEMCPY3D,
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

    pub fn new(given: CUDA_MEMCPY3D, description: CUDA_MEMCPY3D) -> Result<Self> {
        let mut transfer = Self {
            given,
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
        let description = Self::linear(
            (memory_type::DEVICE, dst),
            (memory_type::HOST, 0),
            bytes.len(),
        );
        Self {
            given: description,
            description,
            places: [Place::Pageable, Place::Device],
            synchronous: false,
            staged: Some(bytes),
        }
    }

    /// Whether the bytes are our own, and not the program's memory.
    pub fn writes_a_value(&self) -> bool {
        self.staged.is_some() && self.description.src.host.is_null()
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

    pub fn reads_pageable(&self) -> bool {
        self.places[0] == Place::Pageable
    }

    /// Reads the source now, so that the program may reuse it before the copy runs.
    pub fn stage(&mut self) -> Result {
        let ([layout, _], extent) = (self.layouts()?, self.extent());
        let source = layout.locate()?.live()?;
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
        // Whatever has the address of freed pinned memory now is not what the program meant.
        let find = |layout: Layout, place| {
            let span = layout.locate()?.live()?;
            valid(place == Place::Pageable || span.allocation.is_some()).map(|()| span)
        };
        let source = match &self.staged {
            Some(staged) => {
                (from.pitch, from.slice_pitch) = (width, width * height);
                Span {
                    host: staged.as_ptr().cast_mut(),
                    allocation: None,
                }
            }
            None => find(from, self.places[0])?,
        };
        let target = find(to, self.places[1])?;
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
