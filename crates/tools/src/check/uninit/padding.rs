//! Tells a copy of a struct's padding from a copy of data that nothing wrote.
//!
//! PTX has no structs, and compilers copy one in pieces of any size and in any order. But padding always
//! follows a member, runs on to a multiple of an alignment, and is moved as bits and never computed with.
//! The unwritten end of an array may do all that too, so that alone does not excuse a copy.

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
    /// They lie where padding may, as the last elements of an array may too. That is a warning.
    Some,
    /// They were loaded at once with the member before them, or by a thread that also loaded the members on
    /// both sides. That is no finding.
    Full,
}

/// An address, as one thread of a block loads from it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Spot {
    thread: u32,
    space: Space,
    /// Where its shared variable starts, or 0 in the other spaces.
    variable: u64,
    address: u64,
}

impl Spot {
    /// `shared` has the starts of the shared variables, rising.
    pub fn new(thread: u32, space: Space, address: u64, shared: &[u64]) -> Self {
        let variable = shared
            .iter()
            .rfind(|&&it| space == Space::Shared && it <= address);
        Self {
            thread,
            space,
            variable: variable.copied().unwrap_or(0),
            address,
        }
    }

    fn plus(self, bytes: i64) -> Self {
        let address = self.address.wrapping_add_signed(bytes);
        Self { address, ..self }
    }

    /// Whether padding may lie here, which is at `start` in `unwritten`, and was loaded as `size` bytes.
    fn may_be_padding(self, start: u64, size: u64, unwritten: &ByteSet) -> bool {
        let reach = (self.address % LARGEST_ALIGNMENT).min(self.address - self.variable);
        let is_written = |back: &u64| !unwritten.intersects(start - back..start - back + 1);
        let Some(back) = (1..=reach).find(is_written) else {
            return false;
        };
        // The least alignment that would pad the written byte as far as here pads it to its next multiple.
        let alignment = (((self.address - back) ^ self.address) + 1).next_power_of_two();
        let rest = alignment - self.address % alignment;
        // A struct that is moved byte by byte need not be aligned.
        size == 1 || unwritten.contains(start..start + rest)
    }
}

/// What is known of whether a value's unwritten bits are padding.
#[derive(Clone, Copy, Default)]
pub struct Padding {
    pub so_far: Likeness,
    /// Where it was loaded. The thread may yet load the members around it.
    spot: Option<Spot>,
}

impl Padding {
    /// That of bytes that one instruction loads together with the written bytes before them.
    pub const WITH_MEMBER: Self = Self {
        so_far: Likeness::Full,
        spot: None,
    };

    /// That of any other element of `size` bytes that is loaded at `spot`, which is at `start` in `unwritten`.
    pub fn of_load(spot: Spot, start: u64, size: u64, undefined: u64, unwritten: &ByteSet) -> Self {
        // A few written bits are a bit field, or were set in a bitmap that nothing cleared.
        let has_first_bit = undefined & 1 == 0;
        match has_first_bit || spot.may_be_padding(start, size, unwritten) {
            true => Self {
                so_far: Likeness::Some,
                spot: (!has_first_bit).then_some(spot),
            },
            false => Self::default(),
        }
    }

    /// The same, for bytes that had this likeness before they passed through memory.
    pub fn stored_with(self, earlier: Likeness) -> Self {
        let so_far = self.so_far.max(earlier);
        match earlier {
            Likeness::None => Self::default(),
            _ => Self { so_far, ..self },
        }
    }

    /// That of what `function` makes of the value.
    pub fn after(self, function: Function) -> Self {
        use Operation::*;
        let Function { ty, from, .. } = function;
        match function.operation {
            Move | Select | Pack | Extract(_) | Permute(_) | FieldInsert => self,
            // Only a number has a sign to extend.
            Convert if !ty.is_float() && !from.is_float() && !from.is_signed() => self,
            // These take structs apart and put them together, but are also how programs compute.
            And | Or | Shl | Shr | FieldExtract | FunnelLeft | FunnelRight => Self {
                so_far: self.so_far.min(Likeness::Some),
                spot: None,
            },
            _ => Self::default(),
        }
    }
}

/// What the threads of a block have loaded in and next to what may be padding.
#[derive(Default)]
pub struct Pieces {
    /// For each byte, whether it was written.
    bytes: FxHashMap<Spot, bool>,
}

impl Pieces {
    pub fn add(&mut self, spot: Spot, size: u64, undefined: u64) {
        let byte = |at: i64| (spot.plus(at), (undefined >> (8 * at)) as u8 != u8::MAX);
        self.bytes.extend((0..size.min(8) as i64).map(byte));
    }

    /// Judges a value that is being stored.
    pub fn likeness(&self, padding: Padding) -> Likeness {
        let reaches_member = |spot: Spot, direction: i64| {
            (1..)
                .map_while(|distance| self.bytes.get(&spot.plus(direction * distance)))
                .any(|&is_written| is_written)
        };
        match padding.spot {
            Some(spot) if reaches_member(spot, -1) && reaches_member(spot, 1) => Likeness::Full,
            _ => padding.so_far,
        }
    }
}
