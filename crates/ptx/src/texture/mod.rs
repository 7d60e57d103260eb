//! Textures and surfaces: what a driver says about one, and where a lookup in it leads.
//!
//! Nothing here touches memory. A kernel reads its texels by ordinary operations, so observers see them.

mod sampling;

use std::fmt;

use crate::math::{from_f64, to_f64};
use crate::types::Type;

/// What a texture object or a surface object stands for.
#[derive(Clone, Debug)]
pub struct Texture {
    /// The whole image, and then any smaller ones of a mipmap.
    pub levels: Vec<Level>,
    /// How many layers each level has, with six for each cubemap. It is 0 if it is not layered.
    pub layers: u32,
    /// The type of a channel: an integer of up to 32 bits, `f16` or `f32`.
    pub ty: Type,
    /// 1, 2 or 4.
    pub channels: u32,
    /// How it is read. A surface has none.
    pub sampler: Option<Sampler>,
}

/// One image. Its slices or layers follow one another.
#[derive(Clone, Copy, Debug)]
pub struct Level {
    /// The device address of its first texel.
    pub address: u64,
    /// The bytes from one row to the next.
    pub pitch: u64,
    /// Its texels along each axis, at least one.
    pub extent: [u32; 3],
}

/// How coordinates lead to texels, and texels to values.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sampler {
    /// What lies beyond the ends of each axis.
    pub edges: [Edge; 3],
    /// The bits of each channel of a border.
    pub border: [u32; 4],
    /// Whether coordinates go from 0 to 1.
    pub has_unit_coordinates: bool,
    /// Whether neighbouring texels are mixed.
    pub mixes_texels: bool,
    /// Whether neighbouring levels are.
    pub mixes_levels: bool,
    /// Whether integers of 8 and 16 bits are read as fractions.
    pub reads_fractions: bool,
    /// Whether the colours among those are converted from sRGB.
    pub is_srgb: bool,
    /// What is added to a level of detail.
    pub level_bias: f32,
    /// The least and the most that it may then be.
    pub level_range: [f32; 2],
}

/// An address mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Edge {
    /// The image repeats.
    Wrap,
    /// Its outermost texel does.
    #[default]
    Clamp,
    /// It repeats, in turn reversed.
    Mirror,
    /// It has a border.
    Border,
}

/// An operation that needs to know a texture. Its first source is the object's handle.
///
/// A *place* is two wide sources, which hold `x` and `y`, and then `z` and the layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Texturing {
    /// Gives a property of the level that `src[1]` names.
    Ask {
        /// Which one.
        property: Property,
        /// Whether it asks a surface.
        of_surface: bool,
    },
    /// Gives a level of detail, from a wide source for each axis with its two derivatives.
    Detail,
    /// Finds one of the texels that a lookup mixes. It takes a place, then the level of detail with a
    /// byte of offset for each axis, and then which texel, from 0. It gives that one's address, its size
    /// or 0 for a border, its weight, and the next texel or 0.
    Texel(Lookup),
    /// Gives this channel's value, from its bits and the size of the texel.
    Channel(u8),
    /// Gives the address of a place in a surface, and whether it is inside.
    Locate {
        /// The size of the access.
        bytes: u8,
        /// What a place outside leads to.
        outside: Outside,
    },
}

/// What `txq` and `suq` ask, and what a lookup needs to know.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Property {
    Extent(u8),
    Layers,
    Levels,
    UnitCoordinates,
    MixesTexels,
    ChannelBits,
}

/// The form of a `tex` or `tld4`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lookup {
    /// How many axes it has. A cubemap's faces have two.
    pub axes: u8,
    /// Whether its three coordinates are a direction from the middle of a cube.
    pub is_cube: bool,
    /// Whether they are integers.
    pub is_integral: bool,
    /// Whether it takes all four neighbours, whatever their weights.
    pub gathers: bool,
}

/// A surface instruction's `.trap`, `.clamp` or `.zero`.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outside {
    Trap,
    Clamp,
    Zero,
}

/// How a texture or a surface was misused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Misuse {
    /// The handle is no live object of this kind.
    NoSuch {
        /// The handle.
        handle: u64,
        /// Whether a surface was needed.
        of_surface: bool,
    },
    /// An access with `.trap` was outside its surface.
    Outside {
        /// Its byte, its row, and its slice or layer.
        place: [i64; 3],
        /// How many of each the surface has.
        extent: [i64; 3],
    },
}

impl fmt::Display for Misuse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Misuse::NoSuch { handle, of_surface } => {
                let kind = if *of_surface { "surface" } else { "texture" };
                write!(
                    f,
                    "used {handle:#x}, which is no live {kind} object of its context"
                )
            }
            Misuse::Outside {
                place: [x, y, z],
                extent: [width, height, depth],
            } => write!(
                f,
                "went outside a surface, to ({x},{y},{z}) of {width} bytes × {height} × {depth}"
            ),
        }
    }
}

impl Texturing {
    pub(crate) fn is_of_surface(self) -> bool {
        matches!(
            self,
            Texturing::Locate { .. }
                | Texturing::Ask {
                    of_surface: true,
                    ..
                }
        )
    }

    /// The results for one lane, from its sources after the handle.
    pub(crate) fn apply(self, texture: &Texture, sources: [u64; 4]) -> Result<[u64; 4], Misuse> {
        let [first, second, ..] = sources;
        let place = [first, first >> 32, second, second >> 32].map(|word| word as u32);
        let one = match self {
            Texturing::Texel(lookup) => {
                return Ok(texture.texel(lookup, place, sources[2], sources[3] as u32));
            }
            Texturing::Locate { bytes, outside } => {
                return texture.locate(place, bytes.into(), outside);
            }
            Texturing::Ask { property, .. } => texture.property(property, first as u32),
            Texturing::Detail => texture.detail([first, second, sources[2]]).to_bits(),
            Texturing::Channel(index) => texture.channel(index.into(), first, second as u32 == 0),
        };
        Ok([one.into(), 0, 0, 0])
    }
}

impl Texture {
    fn texel_bytes(&self) -> u64 {
        (self.ty.bytes() * self.channels).into()
    }

    fn sampler(&self) -> Sampler {
        self.sampler.unwrap_or_default()
    }

    fn property(&self, property: Property, level: u32) -> u32 {
        match property {
            Property::Extent(axis) => {
                self.levels[(level as usize).min(self.levels.len() - 1)].extent[usize::from(axis)]
            }
            Property::Layers => self.layers,
            Property::Levels if self.levels.len() == 1 => 0,
            Property::Levels => self.levels.len() as u32,
            Property::UnitCoordinates => self.sampler().has_unit_coordinates.into(),
            Property::MixesTexels => self.sampler().mixes_texels.into(),
            Property::ChannelBits => self.ty.bits(),
        }
    }

    fn channel(&self, index: usize, bits: u64, is_border: bool) -> u32 {
        let (ty, sampler) = (self.ty, self.sampler());
        let number = match ty {
            _ if is_border => return sampler.border[index],
            Type::F16 => to_f64(ty, bits),
            _ if ty.bytes() == 4 || !sampler.reads_fractions => return ty.extend(bits) as u32,
            _ => {
                let most = ty.truncate(u64::MAX) >> u8::from(ty.is_signed());
                match (ty.extend(bits) as i64 as f64 / most as f64).max(-1.0) {
                    fraction if !(sampler.is_srgb && ty == Type::U8 && index < 3) => fraction,
                    dark @ ..=0.04045 => dark / 12.92,
                    bright => libm::pow((bright + 0.055) / 1.055, 2.4),
                }
            }
        };
        if number.is_nan() {
            from_f64(Type::F32, number) as u32
        } else {
            (number as f32).to_bits()
        }
    }

    fn locate(
        &self,
        [x, y, z, layer]: [u32; 4],
        bytes: i64,
        outside: Outside,
    ) -> Result<[u64; 4], Misuse> {
        let level = &self.levels[0];
        let [width, height, depth] = level.extent.map(i64::from);
        let extent = [
            width * self.texel_bytes() as i64,
            height,
            depth.max(self.layers.into()),
        ];
        let place = [x, y, z | layer].map(|it| i64::from(it as i32));
        let last = [
            (extent[0] / bytes - 1).max(0) * bytes,
            height - 1,
            extent[2] - 1,
        ];
        let nearest = [0, 1, 2].map(|axis| place[axis].clamp(0, last[axis]));
        if nearest != place && outside == Outside::Trap {
            return Err(Misuse::Outside { place, extent });
        }
        Ok([
            level.address_of(nearest),
            crate::math::predicate(nearest == place),
            0,
            0,
        ])
    }
}

impl Level {
    /// Takes a byte, a row, and a slice or layer.
    fn address_of(&self, [x, y, z]: [i64; 3]) -> u64 {
        self.address + (z * i64::from(self.extent[1]) + y) as u64 * self.pitch + x as u64
    }
}
