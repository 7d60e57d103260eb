//! A tensor as nested brackets, with its columns aligned and its long dimensions cut.

use std::fmt::{self, Formatter};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use ocannl_debug_core::logging::Escaped;

use super::Tensor;

/// How many entries stay at each end of a dimension that is cut.
const EDGE: usize = 3;

static PRECISION: AtomicUsize = AtomicUsize::new(2);

/// Sets how many decimals are printed where a format string does not say.
pub fn set_precision(decimals: usize) {
    PRECISION.store(decimals, Relaxed);
}

pub(super) fn precision(f: &Formatter<'_>) -> usize {
    f.precision().unwrap_or_else(|| PRECISION.load(Relaxed))
}

/// The indices that are shown along a dimension, with `None` for the cut.
fn shown(length: usize) -> impl Iterator<Item = Option<usize>> {
    let is_cut = length > 2 * EDGE;
    let (head, tail) = if is_cut {
        (EDGE, length - EDGE)
    } else {
        (length, length)
    };
    (0..head)
        .map(Some)
        .chain(is_cut.then_some(None))
        .chain((tail..length).map(Some))
}

struct Printer<'a> {
    tensor: &'a Tensor<'a>,
    decimals: usize,
}

impl Printer<'_> {
    fn cell(&self, position: usize) -> String {
        format!("{:.*}", self.decimals, self.tensor.number_at(position))
    }

    /// The widest cell shown in the part that starts at `position` and spans the axes from `axis`.
    fn width(&self, axis: usize, position: usize) -> usize {
        let grid = &self.tensor.grid;
        let Some(&length) = grid.shape.get(axis) else {
            return self.cell(position).len();
        };
        let width = |index| self.width(axis + 1, position + index * grid.strides[axis]);
        shown(length).flatten().map(width).max().unwrap_or(0)
    }

    fn write(
        &self,
        f: &mut Formatter<'_>,
        axis: usize,
        position: usize,
        width: usize,
    ) -> fmt::Result {
        let grid = &self.tensor.grid;
        let Some(&length) = grid.shape.get(axis) else {
            return write!(f, "{:>width$}", self.cell(position));
        };
        let separator = match grid.shape.len() - axis {
            1 => ", ".into(),
            2 => format!(",\n{:1$}", "", axis + 1),
            _ => format!(",\n\n{:1$}", "", axis + 1),
        };
        f.write_str("[")?;
        for index in shown(length) {
            if index != Some(0) {
                f.write_str(&separator)?;
            }
            match index {
                Some(index) => {
                    self.write(f, axis + 1, position + index * grid.strides[axis], width)
                }
                None => f.write_str("..."),
            }?;
        }
        f.write_str("]")
    }
}

impl Tensor<'_> {
    /// The brackets alone, with neither heading nor footer.
    #[doc(hidden)]
    pub fn entries(&self) -> impl fmt::Display {
        fmt::from_fn(|f| {
            if self.is_empty() {
                return f.write_str("[]");
            }
            let printer = Printer {
                tensor: self,
                decimals: precision(f),
            };
            let has_rows = self.shape().len() > 1;
            printer.write(f, 0, 0, if has_rows { printer.width(0, 0) } else { 0 })
        })
    }
}

impl fmt::Display for Tensor<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let decimals = precision(f);
        if let Some(name) = &self.name {
            write!(f, "{}: ", Escaped(name))?;
        }
        let (layout, entries, summary) = (self.layout(), self.entries(), self.summary());
        write!(f, "{layout}\n{entries:.decimals$}\n{summary:.decimals$}")
    }
}
