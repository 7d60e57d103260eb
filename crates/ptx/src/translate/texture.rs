//! Texture and surface instructions, on objects. We lack the older references, which name a variable.

use super::Translator;
use super::operands::{Address, Elements};
use crate::ir::{Access, Action, Reg, Route};
use crate::math::{Comparison, Function, Operation};
use crate::parse::{Result, invalid};
use crate::texture::{Lookup, Outside, Property, Texturing};
use crate::types::Type::{self, *};
use crate::types::{Order, Space};

#[derive(Clone, Copy)]
struct Geometry {
    coordinates: usize,
    is_layered: bool,
    is_cube: bool,
}

/// An object's handle, and a place in it: see [`Texturing`].
type Spot = [Reg; 3];

impl Translator<'_> {
    fn geometry(&mut self) -> Result<Geometry> {
        let geometry = self.modifiers.pick(|word| {
            let plain = word.strip_prefix('a').unwrap_or(word);
            Some(Geometry {
                coordinates: match (plain, word) {
                    ("1d", _) => 1,
                    ("2d", _) => 2,
                    ("cube", _) | (_, "3d") => 3,
                    _ => return None,
                },
                is_layered: plain != word,
                is_cube: plain == "cube",
            })
        });
        geometry.map_or_else(|| self.modifiers.missing("a geometry such as `.2d`"), Ok)
    }

    /// The next operand, which is a vector of at least `count` words.
    fn words(&mut self, count: usize) -> Result<Elements> {
        match self.vector_length(1) {
            length if (count..=4).contains(&length) => self.sources(B32, length, false),
            _ => invalid(
                self.cursor.token.at,
                format!("a vector of {count} to 4 values is needed here"),
            ),
        }
    }

    fn pair(&mut self, low: Reg, high: Reg) -> Reg {
        self.value_of(Function::pack(B64, B32), &[low, high])
    }

    /// `[handle` and no more.
    fn handle(&mut self) -> Result<Reg> {
        self.next_operand()?;
        self.cursor.expect(b'[')?;
        self.read(B64, false)
    }

    /// `[handle, {coordinates}]`, unless it needs what we lack.
    fn spot(&mut self, geometry: Geometry) -> Result<Option<Spot>> {
        let handle = self.handle()?;
        let mut ahead = self.cursor.clone();
        let has_sampler = ahead.eat(b',') && !ahead.at(b'{') && ahead.following() == b',';
        self.lacking |= has_sampler;
        if self.lacking {
            return Ok(None);
        }
        let first = usize::from(geometry.is_layered);
        let (words, mut place) = (self.words(first + geometry.coordinates)?, [self.word(0); 4]);
        self.cursor.expect(b']')?;
        place[..geometry.coordinates].copy_from_slice(&words[first..][..geometry.coordinates]);
        place[3..][..first].copy_from_slice(&words[..first]);
        Ok(Some([
            handle,
            self.pair(place[0], place[1]),
            self.pair(place[2], place[3]),
        ]))
    }

    fn texturing(&mut self, texturing: Texturing, src: &[Reg]) -> Reg {
        let dst = self.register(false);
        self.emit(Action::Texturing(texturing), &[dst], src);
        dst
    }

    /// `txq` and `suq`.
    pub(super) fn ask(&mut self, of_surface: bool) -> Result<()> {
        let has_level = self.modifiers.take("level");
        let Some(property) = self.modifiers.choose(&[
            ("width", Property::Extent(0)),
            ("height", Property::Extent(1)),
            ("depth", Property::Extent(2)),
            ("array_size", Property::Layers),
            ("num_mipmap_levels", Property::Levels),
            ("normalized_coords", Property::UnitCoordinates),
            ("filter_mode", Property::MixesTexels),
        ]) else {
            self.lacking = true;
            return Ok(());
        };
        let ty = self.modifiers.ty(&[B32])?;
        let (dst, handle) = (self.destination(ty)?, self.handle()?);
        self.cursor.expect(b']')?;
        let level = if has_level {
            self.source(ty)?
        } else {
            self.word(0)
        };
        let ask = Texturing::Ask {
            property,
            of_surface,
        };
        self.emit(Action::Texturing(ask), &[dst], &[handle, level]);
        Ok(())
    }

    /// `tex`, and `tld4`, which `gathers` one channel of four texels.
    pub(super) fn fetch(&mut self, gathers: bool) -> Result<()> {
        let channel = match gathers {
            true => Some(
                self.modifiers
                    .must_choose(&[("r", 0), ("g", 1), ("b", 2), ("a", 3)])?,
            ),
            false => None,
        };
        let detail = self
            .modifiers
            .choose(&["base", "level", "grad"].map(|word| (word, word)));
        let (geometry, ty) = (
            self.geometry()?,
            self.modifiers.ty(&[U32, S32, F32, F16, F16x2])?,
        );
        self.modifiers
            .require(if ty == F16x2 { "v2" } else { "v4" })?;
        let coordinate = self.modifiers.ty(&[S32, F32])?;
        let lookup = Lookup {
            axes: geometry.coordinates as u8 - u8::from(geometry.is_cube),
            is_cube: geometry.is_cube,
            is_integral: coordinate == S32,
            gathers,
        };
        let register = if ty == F16 { B16 } else { B32 };
        let dst = self.destinations(register, if ty == F16x2 { 2 } else { 4 }, false)?;
        let is_resident = self.second_destination()?;
        self.lacking |= geometry.is_cube && detail == Some("grad");
        let Some(spot) = self.spot(geometry)? else {
            return Ok(());
        };
        let detail = match detail {
            Some("level") => {
                let level = self.source(coordinate)?;
                self.value_of(Function::convert(F32, coordinate), &[level])
            }
            Some("grad") => self.detail_by_gradients(spot[0], geometry.coordinates)?,
            _ => self.word(0),
        };
        let offsets = self.offsets(geometry.coordinates)?;
        // What remains is a value to compare depths with.
        self.lacking |= self.has_operand();

        let extras = self.pair(detail, offsets);
        let values = match channel {
            Some(channel) => [2, 3, 1, 0].map(|texel| {
                let texel = self.word(texel);
                self.texel(lookup, spot, [extras, texel], &[channel]).0[0]
            }),
            None => self.mix_texels(lookup, spot, extras),
        };
        for (index, &dst) in dst.iter().enumerate() {
            match ty {
                F16x2 => self.round_to_halves(dst, [values[2 * index], values[2 * index + 1]]),
                F16 => self.emit(
                    Action::Compute(Function::convert(ty, F32)),
                    &[dst],
                    &[values[index]],
                ),
                _ => self.compute(Operation::Move, ty, dst, &[values[index]]),
            }
        }
        if let Some(dst) = is_resident {
            let always = self.word(u32::MAX.into());
            self.compute(Operation::Move, Pred, dst, &[always]);
        }
        Ok(())
    }

    fn detail_by_gradients(&mut self, handle: Reg, axes: usize) -> Result<Reg> {
        let (along_x, along_y) = (self.words(axes)?, self.words(axes)?);
        let mut src = vec![handle];
        src.extend((0..axes).map(|axis| self.pair(along_x[axis], along_y[axis])));
        Ok(self.texturing(Texturing::Detail, &src))
    }

    /// Any offsets, with a byte for each axis.
    fn offsets(&mut self, axes: usize) -> Result<Reg> {
        let (mut ahead, mut bytes) = (self.cursor.clone(), [self.word(0); 4]);
        if ahead.eat(b',') && ahead.at(b'{') {
            bytes[..axes].copy_from_slice(&self.words(axes)?[..axes]);
        }
        let offsets = self.register(false);
        self.join(B32, offsets, &bytes);
        Ok(offsets)
    }

    /// Reads one texel of a lookup. Gives the values of some `channels`, its weight, and the next texel.
    fn texel(
        &mut self,
        lookup: Lookup,
        [handle, xy, rest]: Spot,
        [extras, texel]: [Reg; 2],
        channels: &[u8],
    ) -> (Vec<Reg>, [Reg; 2]) {
        use Operation::{And, Compare, Mul, Select, Shr, Sub};
        let found @ [address, bytes, weight, next] =
            [true, false, false, false].map(|it| self.register(it));
        let src = [handle, xy, rest, extras, texel];
        self.emit(Action::Texturing(Texturing::Texel(lookup)), &found, &src);
        let access = Access {
            route: Route::ReadOnly,
            ..Address::at(address, Some(Space::Global)).access(B32)
        };
        let words = [(); 4].map(|()| self.register(false));
        self.emit(Action::LoadPrefix(access), &words, &[address, bytes]);

        // A channel is cut out by ordinary operations, so that it depends on its own bits alone.
        let ask = Texturing::Ask {
            property: Property::ChannelBits,
            of_surface: false,
        };
        let (zero, ones, whole) = (self.word(0), self.word(u32::MAX.into()), self.word(32));
        let bits = self.texturing(ask, &[handle, zero]);
        let [is_word, is_half] =
            [32, 16].map(|it| self.with_number(Compare(Comparison::EQ), bits, it));
        let unused = self.value(Sub, U32, &[whole, bits]);
        let mask = self.value(Shr, U32, &[ones, unused]);
        let value = |&channel: &u8| {
            let index = usize::from(channel);
            let word = self.value(Select, B32, &[words[index / 2], words[0], is_half]);
            let word = self.value(Select, B32, &[words[index], word, is_word]);
            let shift = self.with_number(Mul, bits, channel.into());
            let shift = self.with_number(And, shift, 31);
            let shifted = self.value(Shr, U32, &[word, shift]);
            let field = self.value(And, B32, &[shifted, mask]);
            self.texturing(Texturing::Channel(channel), &[handle, field, bytes])
        };
        (channels.iter().map(value).collect(), [weight, next])
    }

    /// A loop over the texels of a lookup, which adds them up by their weights.
    fn mix_texels(&mut self, lookup: Lookup, spot: Spot, extras: Reg) -> [Reg; 4] {
        use Operation::{Compare, Mad, Move, Select};
        let (zero, again) = (self.word(0), self.label());
        let (texel, sums) = (
            self.value(Move, U32, &[zero]),
            [(); 4].map(|()| self.value(Move, B32, &[zero])),
        );
        self.emit(Action::Label(again), &[], &[]);
        let (values, [weight, next]) = self.texel(lookup, spot, [extras, texel], &[0, 1, 2, 3]);
        // One that has all the weight keeps its bits, which may be an integer's.
        let is_alone = self.with_number(Compare(Comparison::EQ), weight, 1_f32.to_bits().into());
        for (sum, value) in sums.into_iter().zip(values) {
            let mixed = self.value(Mad, F32, &[weight, value, sum]);
            self.compute(Select, B32, sum, &[value, mixed, is_alone]);
        }
        self.compute(Move, U32, texel, &[next]);
        let is_done = self.with_number(Compare(Comparison::EQ), next, 0);
        self.branch_if(is_done, false, again);
        sums
    }

    /// `suld`, `sust` and `sured`. We lack the forms that convert values.
    pub(super) fn surface(&mut self, opcode: &str) -> Result<()> {
        use Operation::{Add, And, Max, Min, Move, Or};
        if !self.modifiers.must_choose(&[("b", true), ("p", false)])? {
            self.lacking = true;
            return Ok(());
        }
        let reductions = [
            ("add", Add),
            ("min", Min),
            ("max", Max),
            ("and", And),
            ("or", Or),
        ];
        let (reduction, types): (_, &[Type]) = match opcode {
            "sured" => (
                Some(self.modifiers.must_choose(&reductions)?),
                &[U32, S32, B32, U64, S64],
            ),
            _ => (None, &[B8, B16, B32, B64]),
        };
        let (geometry, count) = (
            self.geometry()?,
            if reduction.is_some() {
                1
            } else {
                self.modifiers.vector()
            },
        );
        let ty = self
            .modifiers
            .ty_if(|ty| types.contains(&ty) && count <= 4 && ty.bytes() as usize * count <= 16)?;
        let modes = [
            ("trap", Outside::Trap),
            ("clamp", Outside::Clamp),
            ("zero", Outside::Zero),
        ];
        let outside = self.modifiers.must_choose(&modes)?;
        self.modifiers.cache_hints();

        let loaded = match opcode {
            "suld" => self.destinations(ty, count, true)?,
            _ => Elements::new(&[]),
        };
        let Some(spot) = self.spot(geometry)? else {
            return Ok(());
        };
        let found @ [address, is_inside] = [true, false].map(|wide| self.register(wide));
        let bytes = (ty.bytes() as usize * count) as u8;
        self.emit(
            Action::Texturing(Texturing::Locate { bytes, outside }),
            &found,
            &spot,
        );
        let after = self.label();
        if outside == Outside::Zero {
            let zero = self.bits(0, ty);
            loaded
                .iter()
                .for_each(|&dst| self.compute(Move, ty, dst, &[zero]));
            self.branch_if(is_inside, false, after);
        }
        let access = Address::at(address, Some(Space::Global)).access(ty);
        match reduction {
            Some(operation) => {
                let (access, value) = (
                    Access {
                        order: Order::Relaxed,
                        ..access
                    },
                    self.source(ty)?,
                );
                self.emit(
                    Action::Atomic(access, Function::new(operation, ty)),
                    &[],
                    &[address, value],
                );
            }
            None if loaded.is_empty() => {
                let values = self.sources(ty, count, true)?;
                self.emit_store(access, address, &values);
            }
            None => self.emit(Action::Load(access), &loaded, &[address]),
        }
        self.emit(Action::Label(after), &[], &[]);
        Ok(())
    }
}
