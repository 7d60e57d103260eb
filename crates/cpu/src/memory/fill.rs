//! Fills. Every one is a 2D fill, kept in the form that graphs report.

use ocannl_debug_sys::abi::*;

use super::span::{Layout, Row};
use super::transfer::Transfer;
use crate::{Result, valid};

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
