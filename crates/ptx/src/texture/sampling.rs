//! Which texels a lookup mixes, by the formulas of the CUDA programming guide.

use super::{Edge, Lookup, Texture};

/// Weights have eight bits after the point.
const WEIGHT_STEPS: f32 = 256.0;
/// In the number of a lookup's texel, the bit that stands for the second level. Those below it stand
/// for the second texel along each axis.
const SECOND_LEVEL: u32 = 8;

/// The whole part of `x` and its fraction, once it is rounded to a weight's precision.
fn split(x: f32) -> (i64, f32) {
    let steps = (f64::from(x) * f64::from(WEIGHT_STEPS)).round() as i64;
    (steps >> 8, (steps & 255) as f32 / WEIGHT_STEPS)
}

impl Edge {
    /// The texel that stands at `index`, unless the border does.
    fn resolve(self, index: i64, size: i64) -> Option<i64> {
        match self {
            _ if (0..size).contains(&index) => Some(index),
            Edge::Wrap => Some(index.rem_euclid(size)),
            Edge::Clamp => Some(index.clamp(0, size - 1)),
            Edge::Mirror => {
                let index = index.rem_euclid(2 * size);
                Some(index.min(2 * size - 1 - index))
            }
            Edge::Border => None,
        }
    }
}

/// The face of a cube that a direction points at, and where on it, from 0 to 1.
fn face([x, y, z]: [f32; 3]) -> (u32, [f32; 3]) {
    let (axis, major, s, t) = if z.abs() >= x.abs().max(y.abs()) {
        (2, z, x * z.signum(), -y)
    } else if y.abs() >= x.abs() {
        (1, y, x, z * y.signum())
    } else {
        (0, x, -z * x.signum(), -y)
    };
    let face = 2 * axis + u32::from(major.is_sign_negative());
    (face, [s, t, 0.0].map(|it| (it / major.abs() + 1.0) / 2.0))
}

impl Texture {
    /// The level of detail at which a step of one pixel is a step of one texel.
    pub(super) fn detail(&self, derivatives: [u64; 3]) -> f32 {
        let is_unit = self.sampler().has_unit_coordinates;
        let length = |shift: u32| {
            let along = derivatives
                .iter()
                .zip(self.levels[0].extent)
                .map(|(bits, size)| {
                    f32::from_bits((bits >> shift) as u32) * if is_unit { size as f32 } else { 1.0 }
                });
            along.fold(0.0, libm::hypotf)
        };
        libm::log2f(length(0).max(length(32)))
    }

    /// The first level that a lookup reads, and the weight of the next.
    fn levels_at(&self, detail: f32) -> (i64, f32) {
        let sampler = self.sampler();
        let [least, most] = sampler.level_range;
        let detail = (detail + sampler.level_bias).max(least).min(most);
        let detail = detail.clamp(0.0, (self.levels.len() - 1) as f32);
        split(if sampler.mixes_levels {
            detail
        } else {
            detail.round()
        })
    }

    /// See [`Texturing::Texel`](super::Texturing::Texel).
    pub(super) fn texel(
        &self,
        lookup: Lookup,
        place: [u32; 4],
        extras: u64,
        texel: u32,
    ) -> [u64; 4] {
        let ([x, y, z, mut layer], sampler) = (place, self.sampler());
        let mut coordinates = [x, y, z].map(f32::from_bits);
        if lookup.is_cube {
            let face = face(coordinates);
            (layer, coordinates) = (6 * layer.min((self.layers / 6).max(1) - 1) + face.0, face.1);
        }
        let (first, beyond) = match self.levels.len() {
            1 => (0, 0.0),
            _ => self.levels_at(f32::from_bits(extras as u32)),
        };
        let is_second = texel & SECOND_LEVEL != 0;
        let level =
            &self.levels[(first as usize + usize::from(is_second)).min(self.levels.len() - 1)];
        let mut weight = if is_second { beyond } else { 1.0 - beyond };

        let (mut at, mut is_border, mut mixed) = ([0; 3], false, 0_u32);
        for axis in 0..usize::from(lookup.axes) {
            let size = level.extent[axis];
            let is_unit = sampler.has_unit_coordinates || lookup.is_cube;
            let scaled = coordinates[axis] * if is_unit { size as f32 } else { 1.0 };
            let (index, fraction) = match () {
                () if lookup.is_integral => (i64::from(place[axis] as i32), 0.0),
                () if sampler.mixes_texels || lookup.gathers => split(scaled - 0.5),
                () => (scaled.floor() as i64, 0.0),
            };
            let is_next = texel >> axis & 1 != 0;
            weight *= if is_next { fraction } else { 1.0 - fraction };
            mixed |= u32::from(fraction != 0.0) << axis;
            let offset = i64::from((extras >> (32 + 8 * axis)) as i8) + i64::from(is_next);
            let edge = if lookup.is_cube {
                Edge::Clamp
            } else {
                sampler.edges[axis]
            };
            let index = edge.resolve(index.saturating_add(offset), size.into());
            (at[axis], is_border) = (index.unwrap_or(0), is_border || index.is_none());
        }
        at[0] *= self.texel_bytes() as i64;
        at[2] += i64::from(layer.min(self.layers.max(1) - 1));

        // Only texels with some weight are read. This counts through the subsets of `mixed`.
        let next = match (texel % SECOND_LEVEL).wrapping_sub(mixed) & mixed {
            0 if !is_second && beyond != 0.0 => SECOND_LEVEL,
            0 => 0,
            next => next | texel & SECOND_LEVEL,
        };
        let bytes = if is_border { 0 } else { self.texel_bytes() };
        [
            level.address_of(at),
            bytes,
            weight.to_bits().into(),
            next.into(),
        ]
    }
}
