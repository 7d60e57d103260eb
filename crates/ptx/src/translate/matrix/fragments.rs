//! `wmma.load` and `wmma.store`, in which each lane moves its own elements.

use super::{Element, bits_of, register_type, registers_in_tile};
use crate::ir::{Action, Reg};
use crate::math::{Factor, Function, Operation};
use crate::parse::Result;
use crate::translate::Translator;
use crate::translate::operands::Address;
use crate::types::Space;
use crate::types::Type::{self, *};

/// How a matrix lies in registers. Four lanes share each *line* of a tile, which is a column for `B`
/// and else a row.
struct Fragment {
    /// Each tile's place across the lines and along them, in the order of the registers.
    tiles: Vec<[usize; 2]>,
    /// The elements that a lane has of each tile, and their size.
    elements: usize,
    bits: usize,
    /// The type of one element, and of a register of neighbours.
    types: [Type; 2],
    /// The type that its operand has, and how many registers. Those after the tiles' repeat them.
    operand: (Type, usize),
}

impl Fragment {
    fn of_factor(factor: Factor, tiles: Vec<[usize; 2]>) -> Fragment {
        let (bits, ty) = (bits_of(factor), register_type(factor));
        Fragment {
            elements: ty.bits() as usize / bits,
            bits,
            types: match factor {
                Factor::F16 => [F16, F16x2],
                Factor::BF16 => [BF16, BF16x2],
                Factor::TF32 => [F32; 2],
                Factor::F64 => [F64; 2],
                _ => [B8, B32],
            },
            operand: (
                ty,
                if factor == Factor::F16 {
                    8
                } else {
                    tiles.len()
                },
            ),
            tiles,
        }
    }

    fn of_sums(ty: Type, tiles: Vec<[usize; 2]>) -> Fragment {
        Fragment {
            elements: 2,
            bits: ty.element().bits() as usize,
            types: [ty.element(), ty],
            operand: (ty, tiles.len() * registers_in_tile(ty)),
            tiles,
        }
    }

    /// How many elements the matrix has across its lines, and along them.
    fn extent(&self) -> [usize; 2] {
        let [across, along] = self.tiles[self.tiles.len() - 1];
        [8 * (across + 1), 4 * self.elements * (along + 1)]
    }
}

/// The places of a grid, with the first axis counting fastest.
fn grid(first: usize, second: usize) -> impl Iterator<Item = [usize; 2]> {
    (0..first * second).map(move |index| [index % first, index / first])
}

impl Translator<'_> {
    /// Reads the modifiers. Also returns whether the elements of a line are neighbours in memory.
    fn fragment(&mut self, matrix: char) -> Result<(Fragment, bool)> {
        let (shape, is_by_rows) = (self.shape()?, self.is_by_rows()?);
        let fragment = match (matrix, &self.modifiers.pick_all(Element::from_name)[..]) {
            ('a' | 'b', &[Element::Factor(factor)]) if shape.is_of_wmma(factor) => {
                let [rows, columns, depth] = shape.tiles(factor);
                let tiles = match matrix {
                    'a' => grid(rows, depth).collect(),
                    _ => grid(depth, columns).map(|[k, j]| [j, k]).collect(),
                };
                Fragment::of_factor(factor, tiles)
            }
            ('c', &[element])
                if let Some(ty) = element.accumulator()
                    && let [16, 16, _] | [8, 8 | 32, _] | [32, 8, _] = shape.0 =>
            {
                Fragment::of_sums(ty, grid(shape.0[0] / 8, shape.0[1] / 8).collect())
            }
            _ => return self.modifiers.missing("a type that its shape has"),
        };
        let is_along = is_by_rows != (matrix == 'b');
        if !is_along && fragment.bits < 8 {
            return self.modifiers.missing("`.row` for A, and `.col` for B");
        }
        Ok((fragment, is_along))
    }

    pub(super) fn transfer_fragment(&mut self) -> Result<()> {
        let is_store = self
            .modifiers
            .must_choose(&[("load", false), ("store", true)])?;
        let matrix = match is_store {
            true => self.modifiers.must_choose(&[("d", 'c')])?,
            false => self
                .modifiers
                .must_choose(&[("a", 'a'), ("b", 'b'), ("c", 'c')])?,
        };
        let ((fragment, is_along), space) = (self.fragment(matrix)?, self.modifiers.space());
        let (ty, count) = fragment.operand;
        let (address, registers) = if is_store {
            (
                self.writable_address(space)?,
                self.sources(ty, count, false)?,
            )
        } else {
            let registers = self.destinations(ty, count, false)?;
            (self.address(space)?, registers)
        };
        let stride = match self.has_operand() {
            true => self.source(U32)?,
            false => self.word(fragment.extent()[usize::from(is_along)] as u64),
        };
        let pitch = match fragment.bits as u64 {
            bits @ 8.. => self.with_number(Operation::Mul, stride, bits / 8),
            bits => self.with_number(Operation::Div, stride, 8 / bits),
        };
        if matrix != 'c' && fragment.bits == 16 && address.space == Some(Space::Shared) {
            let [row, _] = self.place_in_tile();
            let start = self.step_from(address.base, row, pitch);
            let base = match self.body.values[start.index()].wide {
                true => self.value_of(Function::convert(U32, U64), &[start]),
                false => start,
            };
            self.require_rows_aligned(&Address { base, ..address }, 32, false);
        }

        let in_tile = (fragment.elements * fragment.bits / ty.bits() as usize).max(1);
        let (own, repeats) = registers.split_at(in_tile * fragment.tiles.len());
        self.move_tiles(&fragment, is_along, (&address, pitch), own, is_store);
        for (&repeat, &original) in repeats.iter().zip(own.iter().cycle()) {
            self.compute(Operation::Move, ty, repeat, &[original]);
        }
        Ok(())
    }

    fn move_tiles(
        &mut self,
        fragment: &Fragment,
        is_along: bool,
        (address, pitch): (&Address, Reg),
        registers: &[Reg],
        is_store: bool,
    ) {
        let Fragment { elements, bits, .. } = *fragment;
        let [line, place] = self.place_in_tile();
        let first = self.with_number(Operation::Mul, place, elements as u64);
        let (far, near) = if is_along {
            (line, first)
        } else {
            (first, line)
        };
        let near = self.with_number(Operation::Mul, near, bits as u64);
        let near = self.with_number(Operation::Shr, near, 3);
        let one = self.word(1);
        let offset = self.step_from(near, far, pitch);
        let start = self.step_from(address.base, offset, one);

        // One access, to what is so many pitches and elements beyond the lane's first.
        let mut bases = vec![(0, start)];
        let mut transfer = |this: &mut Self, [far, near]: [usize; 2], ty, values: &[Reg]| {
            let known = bases.iter().find(|it| it.0 == far).map(|it| it.1);
            let base = known.unwrap_or_else(|| {
                let pitches = this.word(far as u64);
                bases.push((far, this.step_from(start, pitches, pitch)));
                bases[bases.len() - 1].1
            });
            let mut access = address.access(ty);
            access.offset = access.offset.wrapping_add((near * bits / 8) as u64);
            match is_store {
                true => this.emit_store(access, base, values),
                false => this.emit(Action::Load(access), values, &[base]),
            }
        };
        let [single, packed] = fragment.types;
        let tiles = registers.chunks(registers.len() / fragment.tiles.len());
        for (&[across, along], tile) in fragment.tiles.iter().zip(tiles) {
            let (line, first) = (8 * across, 4 * elements * along);
            if is_along {
                transfer(self, [line, first], packed, tile);
                continue;
            }
            let part = |this: &mut Self, index| match tile.len() == elements {
                true => tile[index],
                false if is_store => this.value_of(Function::extract(B16, B32, index), tile),
                false => this.register(false),
            };
            let parts: Vec<Reg> = (0..elements).map(|index| part(self, index)).collect();
            for (index, &part) in parts.iter().enumerate() {
                transfer(self, [first + index, line], single, &[part]);
            }
            if !is_store && parts != tile {
                self.join(B32, tile[0], &parts);
            }
        }
    }
}
