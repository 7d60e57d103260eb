//! Tells a copy of a struct's padding from a copy of data that nothing wrote.
//!
//! PTX has no structs, and compilers copy one in pieces of any size and in any order. But padding always
//! follows a member, ends where the struct's alignment does, and is moved as bits and never computed with.

use ocannl_debug_ptx::math::{Function, Operation};
use ocannl_debug_ptx::{ByteSet, Space};
use rustc_hash::FxHashMap;

/// The largest alignment that a struct is taken to have, which is a cache line.
const LARGEST_ALIGNMENT: u64 = 128;

/// How much some unwritten bytes look like padding.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    /// Copying them to global memory is an error.
    #[default]
    None,
    /// They closely follow written bytes, as the last elements of an array may too. That is a warning.
    Some,
    /// The thread that loaded them also loaded the written bytes before them. That is no finding.
    Full,
}

/// An address, as one thread of a block loads from it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Spot {
    thread: u32,
    space: Space,
    address: u64,
    /// A member that this is the padding of starts no lower.
    floor: u64,
}

impl Spot {
    /// `shared` has the starts of the shared variables, rising.
    pub fn new(thread: u32, space: Space, address: u64, shared: &[u64]) -> Self {
        let variable = shared
            .iter()
            .rfind(|&&it| space == Space::Shared && it <= address);
        let floor = (address - address % LARGEST_ALIGNMENT).max(variable.copied().unwrap_or(0));
        Self {
            thread,
            space,
            address,
            floor,
        }
    }
}

/// What is known of whether a value's unwritten bits are padding.
#[derive(Clone, Copy, Default)]
pub struct Padding {
    so_far: Likeness,
    /// Where it was loaded. The thread may yet load the member before it.
    spot: Option<Spot>,
}

impl Padding {
    /// That of an element that is loaded at `spot`, which is at `start` in `unwritten`.
    pub fn of_load(spot: Spot, start: u64, undefined: u64, unwritten: &ByteSet) -> Self {
        let before = start - (spot.address - spot.floor)..start;
        let so_far = if undefined & 1 == 0 {
            Likeness::Full
        } else if before.is_empty() || unwritten.contains(before) {
            Likeness::None
        } else {
            Likeness::Some
        };
        let spot = Some(spot);
        Self { so_far, spot }
    }

    /// The same, for bytes that had this likeness before they passed through memory.
    pub fn or(self, earlier: Likeness) -> Self {
        let so_far = self.so_far.max(earlier);
        Self { so_far, ..self }
    }

    /// That of what `function` makes of the value.
    pub fn after(self, function: Function) -> Self {
        use Operation::*;
        match function.operation {
            Move | Select | Pack | Extract(_) | Permute(_) | FieldInsert => self,
            Convert if !function.ty.is_float() && !function.from.is_float() => self,
            // These take structs apart and put them together, but are also how programs compute.
            And | Or | Shl | Shr | FieldExtract | FunnelLeft | FunnelRight => Self {
                so_far: self.so_far.min(Likeness::Some),
                spot: None,
            },
            _ => Self::default(),
        }
    }
}

/// What the threads of a block have loaded in unwritten memory and just before it.
#[derive(Default)]
pub struct Pieces {
    /// By its end, each one's start, and whether any bit of it was written.
    by_end: FxHashMap<Spot, (u64, bool)>,
}

impl Pieces {
    pub fn add(&mut self, spot: Spot, size: u64, has_written_bits: bool) {
        let address = spot.address + size;
        let end = Spot { address, ..spot };
        self.by_end.insert(end, (spot.address, has_written_bits));
    }

    /// Judges a value that is being stored.
    pub fn likeness(&self, padding: Padding) -> Likeness {
        let mut next = padding.spot;
        while let Some(spot) = next {
            next = match self.by_end.get(&spot) {
                Some((_, true)) => return Likeness::Full,
                Some(&(address, false)) => Some(Spot { address, ..spot }),
                None => None,
            };
        }
        padding.so_far
    }
}
