//! How every message and every line writes a number of bytes.

use std::fmt;

/// A number of bytes, shown as `4.0 KiB`.
#[derive(Clone, Copy, Debug)]
pub struct Size(pub u64);

impl Size {
    /// It in tenths of its unit, and that unit, unless it is below 1 KiB. The unit is chosen after
    /// rounding, so that nothing reads `1024.0 KiB`.
    pub fn rounded(self) -> Option<(u64, &'static str)> {
        const UNITS: [&str; 6] = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
        let power = self.0.max(1).ilog2() / 10;
        let index = power.checked_sub(1)? as usize;
        let units = self.0 as f64 / (1u64 << (10 * power)) as f64;
        Some(match (10.0 * units).round_ties_even() as u64 {
            10_240 => (10, UNITS[index + 1]),
            tenths => (tenths, UNITS[index]),
        })
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.rounded() {
            None => write!(f, "{} B", self.0),
            Some((tenths, unit)) => write!(f, "{}.{} {unit}", tenths / 10, tenths % 10),
        }
    }
}
