//! How far one tensor is from another.

use std::fmt;

use ocannl_debug_trace::op::Axes;

use super::{Error, Number, Tensor};

/// Two floats match when they differ by at most `absolute + relative * |expected|`.
///
/// NaN matches NaN, and an infinity matches itself. Two integers must be equal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tolerance {
    /// The difference that is always allowed. By default 1e-5.
    pub absolute: f64,
    /// What is allowed on top, as a fraction of the expected value. By default 1e-4.
    pub relative: f64,
}

impl Tolerance {
    /// Allows no difference.
    pub const EXACT: Self = Self {
        absolute: 0.0,
        relative: 0.0,
    };

    #[doc(hidden)]
    pub fn allows(self, actual: Number, expected: Number) -> bool {
        difference(actual, expected, self).1
    }
}

impl Default for Tolerance {
    fn default() -> Self {
        Self {
            absolute: 1e-5,
            relative: 1e-4,
        }
    }
}

/// An entry that is not as expected.
#[derive(Clone, Debug, PartialEq)]
pub struct Mismatch {
    /// Its coordinates.
    pub index: Vec<usize>,
    /// What it is.
    pub actual: Number,
    /// What it should be.
    pub expected: Number,
}

/// The result of [`Tensor::compare`]. A NaN or infinity on one side alone is an infinite error.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Comparison {
    /// How many entries were compared.
    pub count: usize,
    /// How many differ by more than the tolerance.
    pub mismatches: usize,
    /// The first of those, in row-major order.
    pub first: Option<Mismatch>,
    /// The one with the largest difference.
    pub worst: Option<Mismatch>,
    /// The largest difference of any entry.
    pub max_absolute: f64,
    /// The largest difference as a fraction of the expected value, where that is not zero.
    pub max_relative: f64,
    /// The normalized squared error: the sum of the squared differences, over the sum of the
    /// squares of the expected values.
    pub nmse: f64,
}

impl Comparison {
    /// Whether every entry is within the tolerance.
    pub fn matches(&self) -> bool {
        self.mismatches == 0
    }
}

/// The distance between two numbers, and whether `tolerance` allows it.
fn difference(actual: Number, expected: Number, tolerance: Tolerance) -> (f64, bool) {
    if let (Number::Int(actual), Number::Int(expected)) = (actual, expected) {
        return (actual.abs_diff(expected) as f64, actual == expected);
    }
    let (actual, expected) = (actual.to_f64(), expected.to_f64());
    if actual == expected || (actual.is_nan() && expected.is_nan()) {
        (0.0, true)
    } else if actual.is_finite() && expected.is_finite() {
        let distance = (actual - expected).abs();
        (
            distance,
            distance <= tolerance.absolute + tolerance.relative * expected.abs(),
        )
    } else {
        (f64::INFINITY, false)
    }
}

impl Tensor<'_> {
    /// Compares it with `expected`, entry by entry. The types may differ, but not the shapes.
    ///
    /// ```
    /// use ocannl_debug::tensor::{Tensor, Tolerance};
    ///
    /// let actual = Tensor::new(&[1.0f32, 2.5, 3.0, 6.0], [2, 2])?;
    /// let expected = Tensor::new(&[1.0f64, 2.0, 3.0, 4.0], [2, 2])?;
    /// let comparison = actual.compare(&expected, Tolerance::default())?;
    /// assert_eq!(comparison.first.unwrap().index, [0, 1]);
    /// assert_eq!(comparison.worst.unwrap().index, [1, 1]);
    /// # Ok::<(), ocannl_debug::tensor::Error>(())
    /// ```
    pub fn compare(
        &self,
        expected: &Tensor<'_>,
        tolerance: Tolerance,
    ) -> Result<Comparison, Error> {
        let layout = self.layout();
        if self.shape() != expected.shape() {
            let other = expected.layout();
            return Err(Error::Shape(format!(
                "cannot compare {layout} with {other}: the shapes differ"
            )));
        }
        let mut comparison = Comparison {
            count: self.len(),
            ..Comparison::default()
        };
        let (mut first, mut worst, mut worst_distance) = (None, None, -1.0);
        let (mut squared_error, mut squared_expected) = (0.0, 0.0);
        for entry @ (_, (actual, expected)) in self.numbers().zip(expected.numbers()).enumerate() {
            let (distance, is_allowed) = difference(actual, expected, tolerance);
            let magnitude = Some(expected.to_f64().abs()).filter(|it| it.is_finite());
            comparison.max_absolute = comparison.max_absolute.max(distance);
            if magnitude != Some(0.0) {
                let relative = distance / magnitude.unwrap_or(1.0);
                comparison.max_relative = comparison.max_relative.max(relative);
            }
            squared_error += distance * distance;
            squared_expected += magnitude.unwrap_or(0.0).powi(2);
            if !is_allowed {
                comparison.mismatches += 1;
                first.get_or_insert(entry);
                if distance > worst_distance {
                    (worst, worst_distance) = (Some(entry), distance);
                }
            }
        }
        if squared_error > 0.0 {
            comparison.nmse = squared_error / squared_expected;
        }
        let mismatch = |(flat, (actual, expected))| Mismatch {
            index: layout.index_of(flat),
            actual,
            expected,
        };
        (comparison.first, comparison.worst) = (first.map(mismatch), worst.map(mismatch));
        Ok(comparison)
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} is {}, expected {}",
            Axes(&self.index),
            self.actual,
            self.expected
        )
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.first.as_ref().zip(self.worst.as_ref()) {
            None => writeln!(f, "all {} entries match", self.count)?,
            Some((first, worst)) => {
                writeln!(f, "{} of {} entries differ", self.mismatches, self.count)?;
                writeln!(f, "first: {first}\nworst: {worst}")?;
            }
        }
        write!(
            f,
            "largest error: absolute {:.2e}, relative {:.2e}; normalized squared error {:.2e}",
            self.max_absolute, self.max_relative, self.nmse
        )
    }
}
