//! Printing, summarizing, comparing and saving what a buffer holds.

mod compare;
pub mod device;
mod display;
mod error;
mod npy;
mod scalar;
mod shape;
mod source;
mod summary;

use std::borrow::Cow;

pub use compare::{Comparison, Mismatch, Tolerance};
pub use device::{declare, declare_at};
pub use display::set_precision;
pub use error::Error;
pub use scalar::{Scalar, element_of};
pub use shape::Shape;
pub use source::Source;
pub use summary::Summary;

pub use ocannl_debug_trace::op::{Element, Layout, Number};
use shape::Grid;

/// Entries of one type, with a shape.
///
/// It displays as nested brackets, with long dimensions cut and its [`Summary`] below. `{:.4}`
/// takes the place of the `print_decimals_precision` setting.
///
/// ```
/// use ocannl_debug::tensor::Tensor;
///
/// let tensor = Tensor::new(&[1, -2, 30, 4], [2, 2])?.named("counts");
/// assert_eq!(
///     tensor.to_string(),
///     "counts: i32[2,2]\n\
///      [[ 1, -2],\n \
///       [30,  4]]\n\
///      sum=33 min=-2 max=30 mean=8.25 nan=0 inf=0"
/// );
/// # Ok::<(), ocannl_debug::tensor::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Tensor<'a> {
    name: Option<String>,
    element: Element,
    grid: Grid,
    /// Little-endian, as on every host that CUDA runs on.
    bytes: Cow<'a, [u8]>,
}

impl<'a> Tensor<'a> {
    /// Borrows a host slice, or copies a device's. A shape that does not fit is an error.
    pub fn new(source: &'a (impl Source + ?Sized), shape: impl Into<Shape>) -> Result<Self, Error> {
        source.snapshot(shape.into())
    }

    /// Reads little-endian bytes, which need no alignment, as entries of type `element`.
    pub fn from_bytes(
        element: Element,
        bytes: impl Into<Cow<'a, [u8]>>,
        shape: impl Into<Shape>,
    ) -> Result<Self, Error> {
        let bytes = bytes.into();
        let grid = shape.into().fit(bytes.len() / element.size())?;
        Ok(Self {
            name: None,
            element,
            grid,
            bytes,
        })
    }

    /// Gives it the name that it is printed with.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        Self {
            name: Some(name.into()),
            ..self
        }
    }

    /// The name that it is printed with, if any.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The type of its entries.
    pub fn element(&self) -> Element {
        self.element
    }

    /// The length of each dimension, outermost first.
    pub fn shape(&self) -> &[usize] {
        &self.grid.shape
    }

    /// Its type and shape together.
    pub fn layout(&self) -> Layout {
        Layout {
            element: self.element,
            shape: self.shape().into(),
        }
    }

    /// The number of its entries.
    pub fn len(&self) -> usize {
        self.grid.len
    }

    /// Whether one of its dimensions is zero.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Its entries, in row-major order.
    pub fn numbers(&self) -> impl Iterator<Item = Number> {
        self.grid
            .positions()
            .map(|position| self.number_at(position))
    }

    /// The bytes of its entries, in row-major order.
    pub fn to_bytes(&self) -> Cow<'_, [u8]> {
        if self.grid.is_dense {
            return self.bytes[..self.len() * self.element.size()].into();
        }
        self.grid
            .positions()
            .flat_map(|position| self.bytes_at(position))
            .copied()
            .collect()
    }

    fn bytes_at(&self, position: usize) -> &[u8] {
        &self.bytes[position * self.element.size()..][..self.element.size()]
    }

    fn number_at(&self, position: usize) -> Number {
        let bytes = self.bytes_at(position).iter();
        self.element
            .number(bytes.rfold(0, |bits, &byte| bits << 8 | u64::from(byte)))
    }
}

/// Prints a tensor to stderr, whatever the log level.
///
/// ```
/// use ocannl_debug::tensor::{self, Shape};
///
/// let values = [1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0];
/// tensor::print(&values, [2, 3])?;
/// tensor::print(&values, Shape::strided([3, 2], [1, 3]))?; // Its transpose.
/// assert!(tensor::print(&values, [4, 2]).is_err());
/// # Ok::<(), tensor::Error>(())
/// ```
pub fn print(source: &(impl Source + ?Sized), shape: impl Into<Shape>) -> Result<(), Error> {
    ocannl_debug_core::logging::print(&Tensor::new(source, shape)?.to_string());
    Ok(())
}
