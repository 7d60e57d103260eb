//! Numba's arrays, which are structs that users index as arrays.

use ocannl_debug_trace::op::Element;

use super::{Context, Member, Shape, Type, Value};
use crate::Result;

#[derive(Clone)]
pub struct Strided {
    pub first: Value,
    /// Each one's extent, and its stride in bytes.
    pub axes: Vec<(i64, i64)>,
}

impl Context<'_, '_> {
    pub(super) fn strided(&self, value: &Value) -> Option<Result<Strided>> {
        let Shape::Struct(members) = &value.ty.shape else {
            return None;
        };
        let find = |name| members.iter().find(|it| it.name == name);
        let [data, shape, strides, _] = [
            find("data")?,
            find("shape")?,
            find("strides")?,
            find("meminfo")?,
        ];
        let numbers = |member: &Member| {
            let (tuple, word) = (self.member_of(value, member)?, Type::number(Element::I64));
            let number = |at| Ok(self.bits(&tuple.part(word.clone(), 8 * at), 8)? as i64);
            (0..tuple.ty.size.min(256) / 8)
                .map(number)
                .collect::<Result<Vec<_>>>()
        };
        let read = || {
            let (element, address) = self.target(&self.member_of(value, data)?)?;
            if address == 0 {
                return Err(
                    "Numba has cleared that array's variable, as nothing uses it any more".into(),
                );
            }
            let axes = numbers(shape)?.into_iter().zip(numbers(strides)?).collect();
            Ok(Strided {
                first: Value::at(element, address),
                axes,
            })
        };
        Some(read())
    }
}

impl Strided {
    /// What is left of it after its first index.
    pub fn row(&self, index: i64) -> Self {
        let (extent, stride) = self.axes[0];
        let index = if index < 0 {
            index.wrapping_add(extent)
        } else {
            index
        };
        Self {
            first: self
                .first
                .part(self.first.ty.clone(), index.wrapping_mul(stride) as u64),
            axes: self.axes[1..].into(),
        }
    }

    pub fn element(self, indices: &[i128]) -> Result<Value> {
        if indices.len() != self.axes.len() {
            return Err(format!(
                "the array takes {} indices, as in `a[i, j]`",
                self.axes.len()
            ));
        }
        Ok(indices
            .iter()
            .fold(self, |rest, &index| rest.row(index as i64))
            .first)
    }

    /// All memory from its lowest element to its highest. Unless it has one axis and no gaps, that is called `data`.
    pub fn whole(&self) -> Value {
        let reaches = (self.axes.iter())
            .map(|&(extent, stride)| extent.saturating_sub(1).max(0).saturating_mul(stride));
        let below = reaches
            .clone()
            .fold(0_i64, |sum, it| sum.saturating_add(it.min(0)));
        let span = reaches.fold(0_u64, |sum, it| sum.saturating_add(it.unsigned_abs()));
        let entry = &self.first.ty;
        let mut ty = Type::array(entry.clone(), (span / entry.size.max(1)).saturating_add(1));
        if !matches!(self.axes[..], [(_, stride)] if stride as u64 == entry.size) {
            let (name, size) = ("data".into(), ty.size);
            ty = Type::new(
                "array",
                size,
                Shape::Struct(
                    [Member {
                        name,
                        offset: 0,
                        ty,
                        bits: None,
                    }]
                    .into(),
                ),
            );
        }
        self.first.part(ty, below as u64)
    }
}
