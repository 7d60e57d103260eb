//! The memory that a copy or a fill names.

use ocannl_debug_trace::op::{Op, Place};

/// The ends of a copy or a fill, each with the bytes from its first to its last, and its role.
pub fn ends(op: &Op) -> impl Iterator<Item = (Place, u64, &'static str)> {
    let (from, to, bytes, pitched) = match *op {
        Op::Copy(copy) => (Some(copy.from), Some(copy.to), copy.bytes, copy.pitched),
        Op::Fill(fill) => (None, Some(fill.to), fill.bytes, fill.pitched),
        _ => (None, None, 0, None),
    };
    let span = move |is_source: bool| {
        pitched.map_or(bytes, |shape| {
            let ([width, rows, slices], [row, slice]) = (
                shape.extent,
                if is_source {
                    shape.from_strides
                } else {
                    shape.to_strides
                },
            );
            let last = |count: u64, stride: u64| count.saturating_sub(1).saturating_mul(stride);
            width
                .saturating_add(last(rows, row))
                .saturating_add(last(slices, slice))
        })
    };
    let both = [
        from.map(|place| (place, span(true), "source")),
        to.map(|place| (place, span(false), "destination")),
    ];
    both.into_iter().flatten().filter(move |_| bytes > 0)
}
