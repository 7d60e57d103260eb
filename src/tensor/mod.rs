//! Printing, summarizing, comparing and saving what a buffer holds.
//!
//! A [`Tensor`] is a snapshot of a `CudaSlice`, a view or a host slice, with a shape. Taking one
//! from a device waits for the slice's stream.
//!
//! ```
//! use ocannl_debug::tensor::{self, Tensor, Tolerance};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! ocannl_debug::init()?;
//! let stream = cudarc::driver::CudaContext::new(0)?.default_stream();
//! let values = [1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0];
//! let weights = stream.clone_htod(&values)?;
//! tensor::print(&weights, [2, 3])?;
//!
//! tensor::declare(&weights, [2, 3])?; // From here on, `..` stands for this shape.
//! let expected = Tensor::new(&values, [2, 3])?;
//! let comparison = Tensor::new(&weights, ..)?.compare(&expected, Tolerance::default())?;
//! assert!(comparison.matches(), "{comparison}");
//! # Ok(()) }
//! ```

mod compare;
#[doc(hidden)]
pub mod device;
mod display;
mod error;
mod npy;
mod number;
mod shape;
mod source;
mod summary;

use std::borrow::Cow;

pub use compare::{Comparison, Mismatch, Tolerance};
pub use device::{declare, declare_at};
pub(crate) use display::set_precision;
pub use error::Error;
pub use number::{Number, Scalar};
pub use shape::Shape;
pub use source::Source;
pub use summary::Summary;

pub use crate::op::{Element, Layout};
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
    crate::logging::print(&Tensor::new(source, shape)?.to_string());
    Ok(())
}

/// Logs a tensor on some channels, as [`log_info!`](crate::log_info) does a line.
///
/// Nothing is evaluated, copied or waited for unless the line is on. Without a shape, the tensor
/// has the declared one, or else is flat. An error is logged in the tensor's place.
///
/// ```
/// use ocannl_debug::{Channel, log_tensor};
///
/// let logits = vec![0.5f32; 12];
/// log_tensor!(Channel::KERNEL, &logits, [3, 4]);
/// log_tensor!(Channel::MEMORY, &logits);
/// ```
#[macro_export]
macro_rules! log_tensor {
    ($channels:expr, $source:expr $(,)?) => {
        $crate::log_tensor!($channels, $source, ..)
    };
    ($channels:expr, $source:expr, $shape:expr $(,)?) => {
        $crate::log_info!(
            $channels,
            "{}",
            $crate::tensor::__logged(
                ::core::stringify!($source),
                $crate::tensor::Tensor::new($source, $shape)
            )
        )
    };
}

/// The text of [`log_tensor!`]. A tensor with no name goes by the `expression` that gave it.
#[doc(hidden)]
pub fn __logged(expression: &str, tensor: Result<Tensor<'_>, Error>) -> String {
    let name = expression.trim_start_matches('&');
    match tensor {
        Ok(tensor) if tensor.name.is_some() => tensor.to_string(),
        Ok(tensor) => tensor.named(name).to_string(),
        Err(error) => format!("{name}: {error}"),
    }
}
