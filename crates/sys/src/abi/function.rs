//! The rows of the table as values: what each function is called, and where it is logged.

use ocannl_debug_core::logging::Channel;

use super::types::*;
use super::{Status, driver_functions};

/// What a null stream means to a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DefaultStream {
    /// The stream that synchronizes with every blocking stream of its context.
    Legacy,
    /// The calling thread's own stream, in the `_ptds` and `_ptsz` symbols.
    PerThread,
}

impl DefaultStream {
    /// `stream`, with null replaced by the handle that it stands for.
    pub fn resolve(self, stream: CUstream) -> CUstream {
        match (stream.0, self) {
            (0, Self::Legacy) => CUstream::LEGACY,
            (0, Self::PerThread) => CUstream::PER_THREAD,
            _ => stream,
        }
    }
}

#[derive(PartialEq)]
enum Importance {
    Call,
    Chatter,
}

struct Row {
    symbol: &'static str,
    since: i32,
    default_stream: DefaultStream,
    importance: Importance,
    channels: &'static [Channel],
}

macro_rules! functions {
    ($($symbol:ident = $plain:ident($($name:ident: $type:ty),*),
        $since:literal, $stream:ident, $importance:ident, [$first:ident $(+ $more:ident)*];)*) => {
        /// A symbol of the driver. The numbering changes with the table, so it is never stored.
        #[allow(non_camel_case_types, missing_docs)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u16)]
        pub enum Function {
            $($symbol,)*
        }

        impl Function {
            /// Every function, in the order of their numbers.
            pub const ALL: &'static [Self] = &[$(Self::$symbol,)*];
        }

        static ROWS: [Row; Function::COUNT] = [$(Row {
            symbol: stringify!($symbol),
            since: $since,
            default_stream: DefaultStream::$stream,
            importance: Importance::$importance,
            channels: &[Channel::$first $(, Channel::$more)*],
        },)*];

        /// The type of each function.
        #[allow(non_camel_case_types, missing_docs)]
        pub mod signature {
            use super::*;
            $(pub type $symbol = unsafe extern "C" fn($($type),*) -> Status;)*
        }
    };
}
driver_functions!(functions);

impl Function {
    /// The number of rows.
    pub const COUNT: usize = Self::ALL.len();

    fn row(self) -> &'static Row {
        &ROWS[self as usize]
    }

    /// The exported name, such as `cuMemcpyHtoDAsync_v2_ptsz`.
    pub fn symbol(self) -> &'static str {
        self.row().symbol
    }

    /// The name in the documentation, such as `cuMemcpyHtoDAsync`.
    pub fn name(self) -> &'static str {
        let symbol = self.symbol();
        symbol.split_once('_').map_or(symbol, |(name, _)| name)
    }

    /// What a null stream means in a call of it.
    pub fn default_stream(self) -> DefaultStream {
        self.row().default_stream
    }

    /// The channels that its calls are logged on.
    pub fn channels(self) -> Channel {
        let channels = self.row().channels;
        channels[1..].iter().fold(channels[0], |sum, &c| sum + c)
    }

    /// Whether it only asks a question, as clients do all the time.
    pub fn is_chatter(self) -> bool {
        self.row().importance == Importance::Chatter
    }

    /// Whether a driver answers it without `cuInit`.
    pub fn works_before_init(self) -> bool {
        let names = [
            "cuDriverGetVersion",
            "cuGetErrorName",
            "cuGetErrorString",
            "cuGetProcAddress",
        ];
        names.contains(&self.name())
    }

    /// The function that is exported as `symbol`.
    pub fn from_symbol(symbol: &str) -> Option<Self> {
        let name = symbol.split('_').next()?;
        Self::variants(name)
            .iter()
            .copied()
            .find(|f| f.symbol() == symbol)
    }

    /// The functions of that name, by version, with per-thread variants last.
    pub fn variants(name: &str) -> &'static [Self] {
        let from = &Self::ALL[Self::ALL.partition_point(|f| f.name() < name)..];
        &from[..from.partition_point(|f| f.name() == name)]
    }

    /// What `cuGetProcAddress` offers: the newest variant of `name` that `version` has.
    pub fn offered(name: &str, version: i32, stream: DefaultStream) -> Result<Self, NotOffered> {
        let variants = Self::variants(name);
        let fits = |f: &&Self| {
            f.row().since <= version
                && [DefaultStream::Legacy, stream].contains(&f.default_stream())
        };
        match variants.iter().rfind(fits) {
            Some(&function) => Ok(function),
            None if variants.is_empty() => Err(NotOffered::NoSuchSymbol),
            None => Err(NotOffered::VersionTooLow),
        }
    }
}

/// Why `cuGetProcAddress` found nothing, numbered as in `CUdriverProcAddressQueryResult`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotOffered {
    /// No version has the name.
    NoSuchSymbol = 1,
    /// Only a later version has it.
    VersionTooLow = 2,
}

#[cfg(test)]
mod tests {
    use super::DefaultStream::{Legacy, PerThread};
    use super::*;

    #[test]
    fn the_table_is_sorted_for_lookup() {
        assert!(Function::ALL.is_sorted_by_key(|f| (f.name(), f.row().since)));
    }

    #[test]
    fn a_lookup_gives_the_newest_variant_of_its_version() {
        use Function::*;
        for (name, version, stream, expected) in [
            ("cuCtxCreate", 11030, Legacy, Ok(cuCtxCreate_v2)),
            ("cuCtxCreate", 11040, Legacy, Ok(cuCtxCreate_v3)),
            ("cuCtxCreate", 13000, PerThread, Ok(cuCtxCreate_v4)),
            ("cuMemcpyHtoD", 12000, Legacy, Ok(cuMemcpyHtoD_v2)),
            ("cuMemcpyHtoD", 12000, PerThread, Ok(cuMemcpyHtoD_v2_ptds)),
            (
                "cuLaunchKernelEx",
                11050,
                Legacy,
                Err(NotOffered::VersionTooLow),
            ),
            (
                "cuMemAlloc_v2",
                12000,
                Legacy,
                Err(NotOffered::NoSuchSymbol),
            ),
        ] {
            assert_eq!(Function::offered(name, version, stream), expected, "{name}");
        }
    }
}
