//! `mma` and `wmma.mma`, as a grid of tiles.
//!
//! The registers of `A` and `C` go through their tiles column by column, and so do those of `B`. The ISA
//! says so for `mma`, and we choose the same for `wmma`.

use super::{Element, Shape, bits_of, register_type, registers_in_tile};
use crate::ir::{Action, Reg, Regs};
use crate::math::{Factor, Flags, Function, Operation, Product, Rounding, Sparsity};
use crate::parse::{Result, invalid};
use crate::translate::Translator;
use crate::translate::operands::Elements;
use crate::types::Type::{self, *};

/// The operands of a product, with the types of `C` and `D`.
pub struct Operands {
    pub d: (Type, Elements),
    pub a: Elements,
    pub b: Elements,
    pub c: (Type, Elements),
}

/// Whether `mma` has this shape.
fn is_of_mma(shape: Shape, factor: Factor, is_sparse: bool) -> bool {
    let ([m, n, k], [.., depth]) = (shape.0, shape.tiles(factor));
    let is_whole = k * bits_of(factor) == depth * 4 * register_type(factor).bits() as usize;
    let exists = match (m, depth) {
        (16, 2 | 4) if is_sparse => !matches!(factor, Factor::F64 | Factor::B1),
        _ if is_sparse => false,
        (8, 1) => factor.sum() != F32,
        (16, 1 | 2) => true,
        (16, 4) => factor == Factor::F64,
        _ => false,
    };
    n == 8 && is_whole && exists
}

/// Where the tile in row `i` and column `k` of a sparse `A` is, if that is `depth` tiles wide.
fn sparsity(factor: Factor, depth: usize, selector: usize, [i, k]: [usize; 2]) -> Sparsity {
    let (holder, shift) = if factor.bits() >= 16 {
        (selector * depth / 2 + k / 2, 16 * i + 8 * (k % 2))
    } else {
        (selector * 2 + k / 2 * 2 + i, 16 * (k % 2))
    };
    Sparsity {
        first: 2 * (k % 2) as u8,
        holder: holder as u8,
        shift: shift as u8,
    }
}

impl Translator<'_> {
    /// The types of `D`, of `A` and `B`, and of `C`.
    fn product_types(&mut self, is_wmma: bool) -> Result<(Type, [Factor; 2], Type)> {
        let (d, factors, c) = match self.modifiers.pick_all(Element::from_name)[..] {
            [d, c] if is_wmma => (d, [Factor::F16; 2], c),
            [d, Element::Factor(a), Element::Factor(b), c] => (d, [a, b], c),
            _ => return self.modifiers.missing("the types of D, A, B and C"),
        };
        let [a, b] = factors;
        let holds_sums = |&ty: &Type| ty == a.sum() || ty == F16x2 && a.sum() == F32;
        let are_alike = a == b || a.bits() == b.bits() && a.bits() <= 8 && a.sum() == b.sum();
        match [d, c].map(|it| it.accumulator().filter(holds_sums)) {
            [Some(d), Some(c)] if are_alike => Ok((d, factors, c)),
            _ => self.modifiers.missing("types that go together"),
        }
    }

    pub(super) fn multiply(&mut self, is_wmma: bool) -> Result<()> {
        let is_sparse =
            !is_wmma && (self.modifiers.take("sp") || self.modifiers.take("sp::ordered_metadata"));
        let (shape, layouts) = (self.shape()?, [self.is_by_rows()?, self.is_by_rows()?]);
        let (d, factors @ [factor, _], c) = self.product_types(is_wmma)?;
        let saturates = self.modifiers.take("satfinite");
        let product = Product {
            factors,
            rounding: (self.modifiers.rounding().filter(|_| d == F64)).unwrap_or(Rounding::Nearest),
            is_xor: factor == Factor::B1 && {
                self.modifiers.require("popc")?;
                self.modifiers
                    .must_choose(&[("xor", true), ("and", false)])?
            },
            sparsity: None,
        };
        let by_quads = !is_wmma && !is_sparse && (shape.0, factor) == ([8, 8, 4], Factor::F16);
        let exists = match is_wmma {
            true => shape.is_of_wmma(factor),
            false => by_quads || layouts == [true, false] && is_of_mma(shape, factor, is_sparse),
        };
        if !exists {
            return self
                .modifiers
                .missing("a shape and layouts that its types have");
        } else if saturates && d != S32 {
            self.lacking = true;
            return Ok(());
        }

        let tiles @ [rows, columns, depth] = shape.tiles(factor);
        let (sums, in_a, in_b) = match () {
            () if by_quads => (4, 2, 2),
            () if is_wmma && factor == Factor::F16 => (4, 8, 8),
            () if is_sparse => (2, depth, depth),
            () => (rows * columns, rows * depth, depth * columns),
        };
        let mut operands = Operands {
            d: (d, self.destinations(d, sums * registers_in_tile(d), false)?),
            a: self.sources(register_type(factor), in_a, false)?,
            b: self.sources(register_type(factor), in_b, false)?,
            c: (c, self.sources(c, sums * registers_in_tile(c), false)?),
        };
        let mut metadata = None;
        if is_sparse {
            let indices = self.source(B32)?;
            self.next_operand()?;
            let (at, selector) = (self.cursor.token.at, self.cursor.integer_expression()?);
            let selector = selector.min(4) as usize;
            if sparsity(factor, depth, selector, [1, depth - 1]).holder > 3 {
                return invalid(at, "the sparsity selector is out of range for this shape");
            }
            metadata = Some((self.kept_from(&operands.d.1, B32, indices), selector));
        }
        self.keep_sources(&mut operands, register_type(factor));
        if by_quads {
            self.multiply_by_quads(&operands, layouts);
        } else {
            self.multiply_tiles(product, tiles, &operands, metadata, saturates);
        }
        Ok(())
    }

    /// `reg`, or a copy if it is about to be `written`.
    fn kept_from(&mut self, written: &[Reg], ty: Type, reg: Reg) -> Reg {
        match written.contains(&reg) {
            true => self.value(Operation::Move, ty, &[reg]),
            false => reg,
        }
    }

    /// Copies the sources that one tile's results would overwrite before another has read them.
    fn keep_sources(&mut self, Operands { d, a, b, c }: &mut Operands, ty: Type) {
        for reg in a.iter_mut().chain(b.iter_mut()) {
            *reg = self.kept_from(&d.1, ty, *reg);
        }
        if c.1[..] != d.1[..] {
            for reg in c.1.iter_mut() {
                *reg = self.kept_from(&d.1, c.0, *reg);
            }
        }
    }

    fn multiply_tiles(
        &mut self,
        product: Product,
        [rows, columns, depth]: [usize; 3],
        Operands { d, a, b, c }: &Operands,
        metadata: Option<(Reg, usize)>,
        saturates: bool,
    ) {
        let [factor, _] = product.factors;
        let is_final = d.0 != F16x2 && !saturates;
        for tile in 0..rows * columns {
            let (i, j) = (tile % rows, tile / rows);
            let addends = [0, 1].map(|index| self.accumulated(c, 2 * tile + index));
            let mut sums = if saturates {
                [self.word(0); 2]
            } else {
                addends
            };
            for k in 0..depth {
                let own = if metadata.is_some() { k / 2 } else { k };
                let mut src =
                    Regs::<5>::new(&[a[i + rows * own], b[k + depth * j], sums[0], sums[1]]);
                src.extend(metadata.map(|(indices, _)| indices));
                sums = [0, 1].map(|index| match is_final && k + 1 == depth {
                    true => d.1[2 * tile + index],
                    false => self.register(factor.sum().is_wide()),
                });
                let sparsity =
                    metadata.map(|(_, selector)| sparsity(factor, depth, selector, [i, k]));
                self.emit(
                    Action::Product(Product {
                        sparsity,
                        ..product
                    }),
                    &sums,
                    &src,
                );
            }
            if saturates {
                let add = Function {
                    flags: Flags::SAT,
                    ..Function::new(Operation::Add, S32)
                };
                for index in 0..2 {
                    let (dst, src) = (d.1[2 * tile + index], [sums[index], addends[index]]);
                    self.emit(Action::Compute(add), &[dst], &src);
                }
            } else if !is_final {
                self.round_to_halves(d.1[tile], sums);
            }
        }
    }

    /// A lane's element of `C`, as wide as sums are.
    fn accumulated(&mut self, (ty, registers): &(Type, Elements), index: usize) -> Reg {
        if *ty != F16x2 {
            return registers[index];
        }
        let half = self.value_of(
            Function::extract(B16, B32, index % 2),
            &[registers[index / 2]],
        );
        self.value_of(Function::convert(F32, F16), &[half])
    }

    pub(in crate::translate) fn round_to_halves(&mut self, dst: Reg, [low, high]: [Reg; 2]) {
        self.emit(
            Action::Compute(Function::convert(F16x2, F32)),
            &[dst],
            &[high, low],
        );
    }
}
