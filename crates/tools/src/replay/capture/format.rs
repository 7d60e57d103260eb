//! The two JSON files of a capture. docs/shadow-and-replay.md describes them field by field.

use std::ops::Range;

use ocannl_debug_trace::op::Element;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::replay::compare::Typing;

/// The version of the format.
pub const VERSION: u32 = 1;
/// The file that describes the launch. It is written last of those from before the launch.
pub const MANIFEST: &str = "capture.json";
/// The file that says how it ended. It is written last of all.
pub const RESULTS: &str = "results.json";

/// A launch, before it ran.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub version: u32,
    /// The kernel's name in the PTX.
    pub kernel: String,
    /// It is that kernel's n-th launch, from 1.
    pub launch: u64,
    /// The backend and the device, in words.
    pub device: String,
    /// The launch as a log shows it.
    pub call: String,
    pub call_site: Option<String>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared: u32,
    pub cooperative: bool,
    /// The bytes of each.
    pub arguments: Vec<Bytes>,
    /// The floating-point types that the kernel computes with.
    pub floats: Vec<Element>,
    /// The files of the module's PTX, which are linked.
    pub ptx: Vec<String>,
    pub sources: Vec<Source>,
    pub buffers: Vec<Buffer>,
}

/// A source file.
#[derive(Serialize, Deserialize)]
pub struct Source {
    /// What the line information calls it. This is never opened.
    pub name: String,
    pub file: String,
}

/// An allocation or a variable.
#[derive(Serialize, Deserialize)]
pub struct Buffer {
    /// The N of `buf#N`, if it was seen being allocated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub number: Option<u32>,
    /// What the program named it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Its name in the PTX, if it is a variable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variable: Option<String>,
    /// How the kernel gets to it, which is the same from run to run.
    pub role: String,
    pub address: Word,
    pub bytes: u64,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub freed: bool,
    /// Whether it was mapped or registered, and so may go on in its neighbours.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub mapping: bool,
    /// The offset and length of each stretch that nothing had written, if that was known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unwritten: Option<Vec<(u64, u64)>>,
    #[serde(flatten)]
    pub typing: Typing,
    /// The offset and length of each part that was saved, unless all was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parts: Option<Vec<(u64, u64)>>,
    /// Those parts, end to end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<Data>,
}

/// A `.npy` file.
#[derive(Serialize, Deserialize)]
pub struct Data {
    pub file: String,
    /// The XXH3 hash of its entries.
    #[serde(default)]
    pub checksum: Option<Word>,
}

/// How a launch ended.
#[derive(Serialize, Deserialize)]
pub struct Results {
    /// The name of the driver's code.
    pub status: String,
    /// If that is success, the buffers that changed.
    pub changed: Vec<Changed>,
}

/// What a buffer held afterwards.
#[derive(Serialize, Deserialize)]
pub struct Changed {
    /// Its index among the manifest's.
    pub buffer: usize,
    pub after: Data,
}

impl Buffer {
    /// Its addresses.
    pub fn range(&self) -> Range<u64> {
        self.address.0..self.address.0.saturating_add(self.bytes)
    }

    /// The offset and length of each part that was saved.
    pub fn saved_parts(&self) -> Vec<(u64, u64)> {
        let whole = || Vec::from_iter((!self.freed).then_some((0, self.bytes)));
        self.parts.clone().unwrap_or_else(whole)
    }

    /// The size of those together.
    pub fn saved_bytes(&self) -> u64 {
        let lengths = self.saved_parts().into_iter().map(|(_, length)| length);
        lengths.fold(0, u64::saturating_add)
    }

    /// What messages call it.
    pub fn title(&self) -> String {
        match (&self.variable, &self.name, self.number) {
            (Some(variable), ..) => crate::check::words::variable(variable),
            (_, Some(name), _) => name.clone(),
            (.., Some(number)) => ocannl_debug_trace::op::BufferId(number).to_string(),
            _ => format!("the memory at {:#x}", self.address.0),
        }
    }
}

/// 64 bits as `0x…`, since many readers of JSON round large numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Word(pub u64);

impl Serialize for Word {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:#x}", self.0))
    }
}

impl<'de> Deserialize<'de> for Word {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let number = (text.strip_prefix("0x")).and_then(|it| u64::from_str_radix(it, 16).ok());
        let wrong = || D::Error::custom(format!("`{text}` is not a number such as `0x7f00`"));
        number.map(Self).ok_or_else(wrong)
    }
}

/// Bytes in the order of memory, two hexadecimal digits to each.
pub struct Bytes(pub Vec<u8>);

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let text: String = self.0.iter().map(|byte| format!("{byte:02x}")).collect();
        serializer.serialize_str(&text)
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let byte = |at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok();
        let bytes: Option<_> = (0..text.len()).step_by(2).map(byte).collect();
        let wrong = || D::Error::custom(format!("`{text}` is not pairs of hexadecimal digits"));
        bytes.map(Self).ok_or_else(wrong)
    }
}
