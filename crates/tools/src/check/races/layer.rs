//! One cell for each element of a page.
//!
//! A cell of four bytes is too dear for elements of one or two. But a page is mostly accessed by few
//! warps, so there a cell is two bytes that point into the layer's own short list of records.

use super::records::{Cell, TAG_BITS, Used};

const LONGEST_LIST: usize = 1 << (u16::BITS - TAG_BITS);
/// A record is listed again unless it is among the last so many.
const SEARCHED: usize = 32;

#[derive(Default)]
pub enum Layer {
    /// Every cell is empty.
    #[default]
    Unused,
    Short {
        cells: Box<[u16]>,
        /// The first is an empty cell's.
        numbers: Vec<u32>,
    },
    Long(Box<[Cell]>),
}

impl Layer {
    pub fn short(length: usize) -> Self {
        Self::Short {
            cells: vec![0; length].into(),
            numbers: vec![0],
        }
    }

    pub fn long(length: usize) -> Self {
        Self::Long(vec![Cell::EMPTY; length].into())
    }

    pub fn is_unused(&self) -> bool {
        matches!(self, Self::Unused)
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Cell {
        match self {
            Self::Unused => Cell::EMPTY,
            Self::Short { cells, numbers } => {
                let short = u32::from(cells[index]);
                Cell::new(
                    numbers[(short >> TAG_BITS) as usize],
                    short % (1 << TAG_BITS),
                )
            }
            Self::Long(cells) => cells[index],
        }
    }

    /// Sets a cell of a layer that is in use, and gives the bytes that this has allocated.
    #[inline]
    pub fn set(&mut self, index: usize, cell: Cell) -> usize {
        match self {
            Self::Unused => unreachable!("a layer is allocated before it is set"),
            Self::Long(cells) => cells[index] = cell,
            Self::Short { cells, .. } if cell.is_empty() => cells[index] = 0,
            Self::Short { cells, numbers } => {
                let mut latest = numbers.iter().rev().take(SEARCHED);
                let back = latest.position(|&number| number == cell.number());
                if back.is_none() && numbers.len() == LONGEST_LIST {
                    return self.lengthen_and_set(index, cell);
                }
                numbers.extend(back.is_none().then_some(cell.number()));
                let position = numbers.len() - 1 - back.unwrap_or(0);
                cells[index] = (position << TAG_BITS) as u16 | cell.tag() as u16;
            }
        }
        0
    }

    #[cold]
    fn lengthen_and_set(&mut self, index: usize, cell: Cell) -> usize {
        if let Self::Short { cells, .. } = &*self {
            let pick = |own| if own == index { cell } else { self.get(own) };
            *self = Self::Long((0..cells.len()).map(pick).collect());
        }
        self.bytes()
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Unused => 0,
            Self::Short { cells, numbers } => size_of_val(&**cells) + size_of_val(&**numbers),
            Self::Long(cells) => size_of_val(&**cells),
        }
    }

    /// Notes its records as used, and gives back the room that it does not need.
    pub fn keep(&mut self, used: &mut Used) {
        match self {
            Self::Unused => {}
            Self::Short { numbers, .. } => {
                numbers.shrink_to_fit();
                numbers.iter().for_each(|&number| used.add(number));
            }
            Self::Long(cells) => cells.iter().for_each(|cell| used.add(cell.number())),
        }
    }
}
