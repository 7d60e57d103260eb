//! `ldmatrix`, `stmatrix` and `movmatrix`, which move tiles of 8 × 8 halves.

use crate::ir::{Action, Reg};
use crate::math::{Comparison, Function, Operation};
use crate::parse::Result;
use crate::translate::Translator;
use crate::translate::operands::Address;
use crate::types::Space;
use crate::types::Type::*;

impl Translator<'_> {
    pub(super) fn transfer_rows(&mut self, is_store: bool) -> Result<()> {
        self.modifiers.require("m8n8")?;
        self.modifiers.ty(&[B16])?;
        let count = self
            .modifiers
            .must_choose(&[("x1", 1), ("x2", 2), ("x4", 4)])?;
        let (space, is_transposed) = (self.modifiers.space(), self.modifiers.take("trans"));
        if space.is_some_and(|space| space != Space::Shared) {
            return self.modifiers.missing("shared memory");
        }
        let (address, tiles) = if is_store {
            (self.address(space)?, self.sources(B32, count, false)?)
        } else {
            let tiles = self.destinations(B32, count, false)?;
            (self.address(space)?, tiles)
        };
        let address = self.in_shared_memory(address);
        self.require_rows_aligned(&address, 8 * count as u64, is_store);

        let ([row, place], four) = (self.place_in_tile(), self.word(4));
        for (first, &tile) in (0..).step_by(8).zip(tiles.iter()) {
            let supplier = self.with_number(Operation::Add, row, first);
            let start = self.in_lane(address.base, supplier);
            let base = self.step_from(start, place, four);
            let by_rows = if is_transposed {
                self.register(false)
            } else {
                tile
            };
            if is_store {
                if is_transposed {
                    self.transpose(by_rows, tile);
                }
                self.emit_store(address.access(B32), base, &[by_rows]);
            } else {
                self.emit(Action::Load(address.access(B32)), &[by_rows], &[base]);
                if is_transposed {
                    self.transpose(tile, by_rows);
                }
            }
        }
        Ok(())
    }

    /// The same place as an offset of 32 bits, in a new register. One that is not in shared memory
    /// ends up far outside it.
    fn in_shared_memory(&mut self, address: Address) -> Address {
        let is_wide = self.body.values[address.base.index()].wide;
        let narrow = Function::convert(U32, if is_wide { U64 } else { U32 });
        let mut base = self.value_of(narrow, &[address.base]);
        if address.space != Some(Space::Shared) {
            let is_shared = self.value(Operation::InSpace(Space::Shared), U64, &[address.base]);
            let src = [self.word(0), self.word(1 << 30), is_shared];
            let astray = self.value(Operation::Select, U32, &src);
            base = self.value(Operation::Add, U32, &[base, astray]);
        }
        Address {
            base,
            space: Some(Space::Shared),
            ..address
        }
    }

    /// Faults if one of the first `lanes` has a narrow address that is no multiple of 16. A GPU moves
    /// whole rows of that size.
    pub(super) fn require_rows_aligned(&mut self, address: &Address, lanes: u64, is_store: bool) {
        let (lane, after) = (self.lane(), self.label());
        let counts = self.with_number(Operation::Compare(Comparison::LT), lane, lanes);
        let src = [self.word(15), self.word(0), counts];
        let src = [
            self.with_number(Operation::Add, address.base, address.offset),
            self.value(Operation::Select, U32, &src),
        ];
        let low_bits = self.value(Operation::And, U32, &src);
        let is_aligned = self.with_number(Operation::Compare(Comparison::EQ), low_bits, 0);
        self.branch_if(is_aligned, true, after);
        if is_store {
            let zeros = [self.word(0); 4];
            self.emit_store(address.access(B32), address.base, &zeros);
        } else {
            let row = [(); 4].map(|()| self.register(false));
            self.emit(Action::Load(address.access(B32)), &row, &[address.base]);
        }
        self.emit(Action::Label(after), &[], &[]);
    }

    pub(super) fn movmatrix(&mut self) -> Result<()> {
        self.modifiers.require("m8n8")?;
        self.modifiers.require("trans")?;
        self.modifiers.ty(&[B16])?;
        let (dst, src) = (self.destination(B32)?, self.source(B32)?);
        self.transpose(dst, src);
        Ok(())
    }

    fn transpose(&mut self, dst: Reg, src: Reg) {
        let ([column, place], eight) = (self.place_in_tile(), self.word(8));
        let holder = self.with_number(Operation::Shr, column, 1);
        let upper = self.step_from(holder, place, eight);
        let lower = self.with_number(Operation::Add, upper, 4);
        let parity = self.with_number(Operation::And, column, 1);
        let shift = self.with_number(Operation::Shl, parity, 4);
        let pairs = [upper, lower].map(|lane| self.in_lane(src, lane));
        let halves = pairs.map(|pair| self.value(Operation::Shr, U32, &[pair, shift]));
        self.join(B32, dst, &halves);
    }
}
