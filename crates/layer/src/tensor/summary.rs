//! A few numbers that say whether a tensor looks healthy, in one pass over it.

use std::fmt;

use half::{bf16, f16};

use super::{Element, Number, Tensor, display};

/// What a tensor's footer shows. The sum, extremes and mean are those of the finite entries, so
/// that one NaN does not hide the rest.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// How many entries there are.
    pub count: usize,
    /// Exact for integers, and added up in `f64` for floats.
    pub sum: Number,
    /// The least, unless no entry is finite.
    pub min: Option<Number>,
    /// The greatest.
    pub max: Option<Number>,
    /// The mean.
    pub mean: Option<f64>,
    /// How many entries are NaN.
    pub nans: usize,
    /// How many are infinite.
    pub infinities: usize,
}

impl Tensor<'_> {
    /// Its sum, extremes, mean, and counts of NaN and infinity.
    ///
    /// ```
    /// let summary = ocannl_debug::tensor::Tensor::new(&[1.0, f32::NAN, 3.0], ..)?.summary();
    /// assert_eq!((summary.mean, summary.nans), (Some(2.0), 1));
    /// # Ok::<(), ocannl_debug::tensor::Error>(())
    /// ```
    pub fn summary(&self) -> Summary {
        let bytes = self.to_bytes();
        let single = |value| Number::Single(value as f32);
        match self.element {
            Element::U8 => of_integers(entries(&bytes, u8::from_le_bytes)),
            Element::U16 => of_integers(entries(&bytes, u16::from_le_bytes)),
            Element::U32 => of_integers(entries(&bytes, u32::from_le_bytes)),
            Element::U64 => of_integers(entries(&bytes, u64::from_le_bytes)),
            Element::I8 => of_integers(entries(&bytes, i8::from_le_bytes)),
            Element::I16 => of_integers(entries(&bytes, i16::from_le_bytes)),
            Element::I32 => of_integers(entries(&bytes, i32::from_le_bytes)),
            Element::I64 => of_integers(entries(&bytes, i64::from_le_bytes)),
            Element::F16 => of_floats(entries(&bytes, f16::from_le_bytes), single),
            Element::BF16 => of_floats(entries(&bytes, bf16::from_le_bytes), single),
            Element::F32 => of_floats(entries(&bytes, f32::from_le_bytes), single),
            Element::F64 => of_floats(entries(&bytes, f64::from_le_bytes), Number::Float),
        }
    }
}

fn entries<T, const N: usize>(
    bytes: &[u8],
    read: impl Fn([u8; N]) -> T + Clone,
) -> impl ExactSizeIterator<Item = T> + Clone {
    bytes.as_chunks().0.iter().copied().map(read)
}

impl Summary {
    const EMPTY: Self = Self {
        count: 0,
        sum: Number::Int(0),
        min: None,
        max: None,
        mean: None,
        nans: 0,
        infinities: 0,
    };
}

fn of_integers<T: Ord + Into<i128>>(values: impl ExactSizeIterator<Item = T> + Clone) -> Summary {
    let (count, sum): (_, i128) = (values.len(), values.clone().map(T::into).sum());
    let number = |value: T| Number::Int(value.into());
    Summary {
        count,
        sum: Number::Int(sum),
        min: values.clone().min().map(number),
        max: values.max().map(number),
        mean: (count > 0).then(|| sum as f64 / count as f64),
        ..Summary::EMPTY
    }
}

fn of_floats<T: Into<f64>>(
    values: impl ExactSizeIterator<Item = T>,
    number: impl Fn(f64) -> Number,
) -> Summary {
    let mut summary = Summary {
        count: values.len(),
        ..Summary::EMPTY
    };
    let (mut sum, mut min, mut max) = (0.0, f64::INFINITY, f64::NEG_INFINITY);
    for value in values.map(T::into) {
        if value.is_finite() {
            sum += value;
            min = if value < min { value } else { min };
            max = if value > max { value } else { max };
        } else if value.is_nan() {
            summary.nans += 1;
        } else {
            summary.infinities += 1;
        }
    }
    summary.sum = Number::Float(sum);
    let finite = summary.count - summary.nans - summary.infinities;
    if finite > 0 {
        (summary.min, summary.max) = (Some(number(min)), Some(number(max)));
        summary.mean = Some(sum / finite as f64);
    }
    summary
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = display::precision(f);
        write!(f, "sum={:.decimals$}", self.sum)?;
        for (label, number) in [
            ("min", self.min),
            ("max", self.max),
            ("mean", self.mean.map(Number::Float)),
        ] {
            match number {
                Some(number) => write!(f, " {label}={number:.decimals$}"),
                None => write!(f, " {label}=none"),
            }?;
        }
        write!(f, " nan={} inf={}", self.nans, self.infinities)
    }
}
