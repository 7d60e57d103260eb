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

pub use ocannl_debug_layer::tensor::{
    Comparison, Element, Error, Layout, Mismatch, Number, Scalar, Shape, Source, Summary, Tensor,
    Tolerance, declare, declare_at, print,
};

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
        Ok(tensor) if tensor.name().is_some() => tensor.to_string(),
        Ok(tensor) => tensor.named(name).to_string(),
        Err(error) => format!("{name}: {error}"),
    }
}
