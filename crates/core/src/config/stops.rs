//! The value of `stop_before`: launches, by kernel and number.

use std::fmt;
use std::num::NonZeroU64;

use serde_json::Value as Json;

use super::value::{Invalid, Shape, Value};
use crate::glob::{Glob, KernelName, split_list};

/// The launches that a debugger stops before.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LaunchStops(Vec<LaunchStop>);

/// `saxpy:3`, the third launch of `saxpy`; or `fill_*`, every launch of those kernels.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LaunchStop {
    kernels: Glob,
    number: Option<NonZeroU64>,
}

impl LaunchStops {
    /// The entries.
    pub fn iter(&self) -> impl Iterator<Item = &LaunchStop> {
        self.0.iter()
    }
}

impl LaunchStop {
    /// Whether it covers launch `number` of `kernel`, counted from 1.
    pub fn is_due(&self, kernel: &str, number: u64) -> bool {
        self.covers(kernel.into(), Some(number))
    }

    /// The same. A launch that only goes into a graph has no number.
    #[doc(hidden)]
    pub fn covers(&self, kernel: KernelName<'_>, number: Option<u64>) -> bool {
        self.number.is_none_or(|own| Some(own.get()) == number) && self.kernels.picks(kernel)
    }

    fn parse(entry: &str) -> Option<Self> {
        // A C++ kernel's name has colons too, but only in pairs.
        let (kernels, number) = match entry
            .rsplit_once(':')
            .filter(|(kernels, _)| !kernels.ends_with(':'))
        {
            Some((kernels, number)) => (kernels.trim(), Some(number.trim().parse().ok()?)),
            None => (entry, None),
        };
        (!kernels.is_empty()).then(|| Self {
            kernels: Glob::new(kernels),
            number,
        })
    }
}

impl fmt::Display for LaunchStop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kernels.as_str())?;
        self.number.map_or(Ok(()), |number| write!(f, ":{number}"))
    }
}

impl Value for LaunchStops {
    const SHAPE: Shape = Shape::Table;

    fn parse(text: &str) -> Result<Self, Invalid> {
        let entries = split_list(text).filter(|entry| !entry.eq_ignore_ascii_case("none"));
        let parse = |entry: &str| {
            let start = entry.as_ptr().addr() - text.as_ptr().addr();
            LaunchStop::parse(entry)
                .ok_or_else(|| Invalid::default().at(start..start + entry.len()))
        };
        entries.map(parse).collect::<Result<_, _>>().map(Self)
    }

    fn expected() -> String {
        "names or globs, each with an optional launch number from 1, such as `saxpy:3,fill_*`"
            .to_owned()
    }

    fn to_json(&self) -> Json {
        self.iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(",")
            .into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_follows_a_single_colon() {
        let stops = LaunchStops::parse("ops::gemm:2, ops::fill*").unwrap();
        let is_due = |kernel, number| stops.iter().any(|stop| stop.is_due(kernel, number));
        assert_eq!(
            [1, 2, 3].map(|number| is_due("ops::gemm", number)),
            [false, true, false]
        );
        assert!(is_due("ops::fill<float>", 7));
        assert!(is_due("ops::gemm<half>", 2));
        for bad in ["saxpy:0", "saxpy:", "saxpy:third", ":3"] {
            assert!(LaunchStops::parse(bad).is_err(), "{bad}");
        }
    }
}
