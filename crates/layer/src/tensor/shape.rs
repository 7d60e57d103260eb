//! Shapes as a caller gives them, and as they are once they are known to fit the data.

use std::ops::RangeFull;

use ocannl_debug_trace::op::Axes;

use super::Error;

/// As in NumPy.
const MAX_DIMENSIONS: usize = 64;

/// How entries are arranged.
///
/// An array, slice or `Vec` of lengths, outermost first, is a row-major shape, which must have
/// exactly as many entries as the data; `[]` is a scalar. `..` is the shape that was
/// [declared](super::declare), or else one dimension.
#[derive(Clone, Debug)]
pub struct Shape(Form);

#[derive(Clone, Debug)]
enum Form {
    Own,
    Dense(Vec<usize>),
    Strided(Vec<usize>, Vec<usize>),
}

impl Shape {
    /// A shape with the distance between neighbours along each dimension, counted in entries. It
    /// may leave some of the data out, and a stride of 0 repeats an entry.
    ///
    /// ```
    /// use ocannl_debug::tensor::{Shape, Tensor, Tolerance};
    ///
    /// let transposed = Tensor::new(&[1, 2, 3, 4, 5, 6], Shape::strided([3, 2], [1, 3]))?;
    /// let expected = Tensor::new(&[1, 4, 2, 5, 3, 6], [3, 2])?;
    /// assert!(transposed.compare(&expected, Tolerance::default())?.matches());
    /// # Ok::<(), ocannl_debug::tensor::Error>(())
    /// ```
    pub fn strided(shape: impl Into<Vec<usize>>, strides: impl Into<Vec<usize>>) -> Self {
        Self(Form::Strided(shape.into(), strides.into()))
    }

    pub(super) fn is_own(&self) -> bool {
        matches!(self.0, Form::Own)
    }

    /// Checks it against data of `available` entries.
    pub(super) fn fit(self, available: usize) -> Result<Grid, Error> {
        let (shape, strides) = match self.0 {
            Form::Own => (vec![available], None),
            Form::Dense(shape) => (shape, None),
            Form::Strided(shape, strides) => (shape, Some(strides)),
        };
        let misfit = |why: String| Err(Error::Shape(format!("the shape {} {why}", Axes(&shape))));
        if shape.len() > MAX_DIMENSIONS {
            return misfit(format!("has more than {MAX_DIMENSIONS} dimensions"));
        }
        let product = shape
            .iter()
            .try_fold(1_usize, |len, &length| len.checked_mul(length));
        let Some(len) = shape.contains(&0).then_some(0).or(product) else {
            return misfit("has more entries than can be counted".into());
        };
        match &strides {
            None if len != available => {
                return misfit(format!("has {len} entries, but the data has {available}"));
            }
            Some(strides) if strides.len() != shape.len() => {
                return misfit(format!(
                    "needs {} strides, not {}",
                    shape.len(),
                    Axes(strides)
                ));
            }
            Some(strides) if len > 0 => {
                let spans = shape
                    .iter()
                    .zip(strides)
                    .map(|(length, &stride)| (length - 1).saturating_mul(stride));
                let last = spans.fold(0, usize::saturating_add);
                if last >= available {
                    let strides = Axes(strides);
                    return misfit(format!(
                        "with strides {strides} reaches entry {last}, but the data has {available}"
                    ));
                }
            }
            _ => {}
        }
        let dense = row_major(&shape);
        let strides = strides.unwrap_or_else(|| dense.clone());
        Ok(Grid {
            is_dense: strides == dense,
            shape,
            strides,
            len,
        })
    }
}

/// The strides of a shape with no gaps, whose last index moves fastest.
pub(super) fn row_major(shape: &[usize]) -> Vec<usize> {
    let inner = |axis: usize| {
        shape[axis + 1..]
            .iter()
            .copied()
            .fold(1, usize::saturating_mul)
    };
    (0..shape.len()).map(inner).collect()
}

impl From<RangeFull> for Shape {
    fn from(_: RangeFull) -> Self {
        Self(Form::Own)
    }
}

impl From<Vec<usize>> for Shape {
    fn from(shape: Vec<usize>) -> Self {
        Self(Form::Dense(shape))
    }
}

impl From<&[usize]> for Shape {
    fn from(shape: &[usize]) -> Self {
        shape.to_vec().into()
    }
}

impl<const N: usize> From<[usize; N]> for Shape {
    fn from(shape: [usize; N]) -> Self {
        shape.to_vec().into()
    }
}

/// A shape whose every position lies within the data.
#[derive(Clone, Debug)]
pub(super) struct Grid {
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
    pub len: usize,
    pub is_dense: bool,
}

impl Grid {
    /// Where in the data each entry lies, in row-major order.
    pub fn positions(&self) -> impl Iterator<Item = usize> {
        (0..self.len).map(|flat| {
            if self.is_dense {
                flat
            } else {
                self.position(flat)
            }
        })
    }

    fn position(&self, mut flat: usize) -> usize {
        let mut position = 0;
        for (length, stride) in self.shape.iter().zip(&self.strides).rev() {
            position += flat % length * stride;
            flat /= length;
        }
        position
    }
}
