//! NumPy's `.npy` format: a signature, a Python dictionary of three keys, and the entries.
//!
//! A file may come from anywhere. So the header is matched rather than parsed as
//! Python, and no size in it is believed before it has been checked against the file's.
//! The libraries for this format do parse Python, by way of `py_literal`, whose time doubles with
//! each open bracket: `npyz` 0.9.1 takes six seconds to refuse a file of 83 bytes.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::shape::row_major;
use super::{Element, Error, Layout, Shape, Tensor};

const MAGIC: &[u8] = b"\x93NUMPY";
/// The entries start at a multiple of this.
const ALIGNMENT: usize = 64;

/// NumPy's name for a type, without the byte order. It has no `bf16`, which `ml_dtypes` stores as
/// two untyped bytes.
fn code(element: Element) -> String {
    let kind = if element == Element::BF16 {
        "V"
    } else {
        &element.name()[..1]
    };
    format!("{kind}{}", element.size())
}

impl Tensor<'_> {
    /// Writes it in NumPy's `.npy` format. `bf16` becomes the type `|V2`, for
    /// `.view(ml_dtypes.bfloat16)`.
    pub fn write_npy(&self, mut out: impl Write) -> io::Result<()> {
        let has_order = self.element.size() > 1 && self.element != Element::BF16;
        let (order, code) = (if has_order { '<' } else { '|' }, code(self.element));
        let shape: String = self
            .shape()
            .iter()
            .map(|length| format!("{length},"))
            .collect();
        let header =
            format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({shape}), }}");
        let preamble = MAGIC.len() + 4;
        let length = (preamble + header.len() + 1).next_multiple_of(ALIGNMENT) - preamble;
        let header = format!("{header:0$}\n", length - 1);
        out.write_all(
            &[
                MAGIC,
                &[1, 0],
                &(length as u16).to_le_bytes(),
                header.as_bytes(),
            ]
            .concat(),
        )?;
        out.write_all(&self.to_bytes())
    }

    /// Saves it as a `.npy` file, in place of any file at `path`.
    ///
    /// ```
    /// use ocannl_debug::tensor::Tensor;
    ///
    /// # let directory = tempfile::tempdir().unwrap();
    /// # let path = directory.path().join("weights.npy");
    /// Tensor::new(&[1.5f32, 2.5], ..)?.save_npy(&path)?;
    /// assert_eq!(Tensor::load_npy(&path)?.summary().mean, Some(2.0));
    /// # Ok::<(), ocannl_debug::tensor::Error>(())
    /// ```
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        let written = File::create(path).and_then(|file| self.write_npy(file));
        written.map_err(|cause| Error::File {
            action: "write",
            path: path.into(),
            cause,
        })
    }

    /// Loads a `.npy` file of numbers or booleans, in either order of bytes and of dimensions.
    pub fn load_npy(path: impl AsRef<Path>) -> Result<Tensor<'static>, Error> {
        let path = path.as_ref();
        let loaded = contents(path).and_then(|file| {
            let invalid = |error| io::Error::new(io::ErrorKind::InvalidData, error);
            let Tensor {
                name,
                element,
                grid,
                bytes,
            } = Tensor::read_npy(&file).map_err(invalid)?;
            Ok(Tensor {
                name,
                element,
                grid,
                bytes: bytes.into_owned().into(),
            })
        });
        loaded.map_err(|cause| Error::File {
            action: "read",
            path: path.into(),
            cause,
        })
    }

    /// Reads the contents of a `.npy` file.
    pub fn read_npy(file: &[u8]) -> Result<Tensor<'_>, Error> {
        let (header, data) = split(file).map_err(Error::Npy)?;
        let Header {
            layout,
            is_big_endian,
            is_fortran,
        } = Header::parse(header).map_err(Error::Npy)?;
        if layout.bytes() != data.len() as u64 {
            let (needed, found) = (layout.bytes(), data.len());
            return Err(Error::Npy(format!(
                "{layout} takes {needed} bytes, but {found} follow the header"
            )));
        }
        let Layout { element, shape } = layout;
        let mut data = Cow::from(data);
        if is_big_endian {
            data.to_mut()
                .chunks_exact_mut(element.size())
                .for_each(<[u8]>::reverse);
        }
        let tensor = Tensor::from_bytes(element, data, shape)?;
        if !is_fortran {
            return Ok(tensor);
        }
        let mut strides = row_major(&tensor.shape().iter().rev().copied().collect::<Vec<_>>());
        strides.reverse();
        Tensor::from_bytes(
            element,
            tensor.bytes,
            Shape::strided(tensor.grid.shape, strides),
        )
    }
}

/// Reads a file, unless its start shows that it is of another kind. That one may have no end.
fn contents(path: &Path) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    (&file).take(MAGIC.len() as u64).read_to_end(&mut bytes)?;
    if bytes == MAGIC {
        file.read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

/// A file's header and its data.
fn split(file: &[u8]) -> Result<(&str, &[u8]), String> {
    let cut_short = || "it ends within its header".to_owned();
    let (length, rest) = match file
        .strip_prefix(MAGIC)
        .ok_or("it lacks NumPy's signature")?
    {
        [1, _, a, b, rest @ ..] => (u32::from_le_bytes([*a, *b, 0, 0]), rest),
        [2 | 3, _, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
        [major @ (0 | 4..), ..] => {
            return Err(format!("its version is {major}, and 1 to 3 are known"));
        }
        _ => return Err(cut_short()),
    };
    let (header, data) = rest
        .split_at_checked(length as usize)
        .ok_or_else(cut_short)?;
    Ok((
        str::from_utf8(header).map_err(|_| "its header is not text")?,
        data,
    ))
}

struct Header {
    layout: Layout,
    is_big_endian: bool,
    is_fortran: bool,
}

impl Header {
    fn parse(text: &str) -> Result<Self, String> {
        static ENTRY: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(
                r#"['"](\w+)['"]\s*:\s*(?:['"]([\w<>|=]*)['"]|\(([\d\s,L]*)\)|(True|False))"#,
            )
            .expect("it is valid")
        });
        let value = |key: &str| {
            let entry = ENTRY.captures_iter(text).find(|entry| &entry[1] == key);
            let value = entry.and_then(|entry| entry.iter().skip(2).flatten().next());
            value
                .map(|value| value.as_str())
                .ok_or(format!("its header has no plain `{key}`"))
        };
        let descr = value("descr")?;
        let element = match descr.trim_start_matches(['<', '>', '|', '=']) {
            "b1" => Some(Element::U8),
            wanted => Element::ALL
                .iter()
                .copied()
                .find(|&element| code(element) == wanted),
        };
        let element = element.ok_or(format!("its type `{descr}` is not an integer or a float"))?;
        // Python 2 wrote an `L` after each length.
        let layout = format!("{element}[{}]", value("shape")?.replace('L', "")).parse()?;
        Ok(Self {
            layout,
            is_big_endian: descr.starts_with('>'),
            is_fortran: value("fortran_order")? == "True",
        })
    }
}
