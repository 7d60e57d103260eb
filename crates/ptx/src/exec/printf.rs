//! Device `printf`. As on a GPU, the device supplies the arguments and the host's C library formats
//! them, one conversion at a time.

use std::ffi::{CString, c_char, c_int};

use super::gang::Fallible;
use super::provided::LaneMemory;

/// A GPU takes this many arguments, and prints later conversions as they are written.
const MOST_ARGUMENTS: i32 = 32;
/// Widths and precisions are cut to this.
const LONGEST_FIELD: i64 = 1 << 20;

/// The arguments, laid out like the fields of a C structure.
struct Arguments {
    next: u64,
    taken: i32,
}

impl Arguments {
    fn take(&mut self, memory: &mut LaneMemory<'_, '_, '_>, size: u32) -> Fallible<u64> {
        let address = self.next.wrapping_add(u64::from(size) - 1) & !(u64::from(size) - 1);
        (self.next, self.taken) = (address.wrapping_add(size.into()), self.taken + 1);
        memory.read(address, size)
    }

    /// A width or a precision, from its digits or for `*` from an argument.
    fn field(&mut self, memory: &mut LaneMemory<'_, '_, '_>, written: &[u8]) -> Fallible<c_int> {
        let value = match written {
            b"*" => (self.take(memory, 4)? as i32).into(),
            digits => digits.iter().fold(0, |value, digit| {
                (value * 10 + i64::from(digit - b'0')).min(LONGEST_FIELD)
            }),
        };
        Ok(value.clamp(-LONGEST_FIELD, LONGEST_FIELD) as c_int)
    }
}

enum Value {
    Int(c_int),
    Long(i64),
    Double(f64),
    Pointer(*const c_char),
}

/// Takes the longest prefix of `rest` whose bytes are all in `set`.
fn span<'t>(rest: &mut &'t [u8], set: &[u8]) -> &'t [u8] {
    let (taken, after) = rest.split_at(rest.iter().take_while(|byte| set.contains(byte)).count());
    *rest = after;
    taken
}

fn number<'t>(rest: &mut &'t [u8]) -> &'t [u8] {
    if rest.starts_with(b"*") {
        rest.split_off(..1).unwrap_or_default()
    } else {
        span(rest, b"0123456789")
    }
}

/// The text, and how many arguments it took.
pub fn format(
    memory: &mut LaneMemory<'_, '_, '_>,
    format: u64,
    arguments: u64,
) -> Fallible<(Vec<u8>, i32)> {
    let format = memory.string(format, usize::MAX)?;
    let (mut text, mut rest, mut arguments) = (
        Vec::new(),
        &format[..],
        Arguments {
            next: arguments,
            taken: 0,
        },
    );
    loop {
        let start = rest;
        match rest.split_off_first() {
            None => return Ok((text, arguments.taken)),
            Some(b'%') => {}
            Some(&byte) => {
                text.push(byte);
                continue;
            }
        }
        let (flags, width) = (span(&mut rest, b"# 0+-"), number(&mut rest));
        let precision = (span(&mut rest, b".") == b".").then(|| number(&mut rest));
        let size = span(&mut rest, b"hl");
        let conversion = rest.split_off_first().copied().unwrap_or(b' ');
        if !b"cdiouxXpeEfFgGaAs".contains(&conversion) || arguments.taken >= MOST_ARGUMENTS {
            text.extend(if conversion == b'%' {
                b"%"
            } else {
                &start[..start.len() - rest.len()]
            });
            continue;
        }

        let width = arguments.field(memory, width)?;
        let precision = precision.map_or(Ok(-1), |written| arguments.field(memory, written))?;
        let string;
        let (size, value): (&[u8], _) = match conversion {
            b'c' => (b"", Value::Int(arguments.take(memory, 4)? as c_int)),
            b'p' => (
                b"",
                Value::Pointer(std::ptr::without_provenance(
                    arguments.take(memory, 8)? as usize
                )),
            ),
            b's' => {
                let address = arguments.take(memory, 8)?;
                let bytes = if address == 0 {
                    b"(null)".to_vec()
                } else {
                    memory.string(address, precision.try_into().unwrap_or(usize::MAX))?
                };
                string = CString::new(bytes).unwrap_or_default();
                (b"", Value::Pointer(string.as_ptr()))
            }
            _ if !b"diouxX".contains(&conversion) => (
                b"",
                Value::Double(f64::from_bits(arguments.take(memory, 8)?)),
            ),
            _ if size.contains(&b'l') => (b"ll", Value::Long(arguments.take(memory, 8)? as i64)),
            _ => (
                &size[..size.len().min(2)],
                Value::Int(arguments.take(memory, 4)? as c_int),
            ),
        };
        let specification = [b"%", flags, b"*.*", size, &[conversion, 0]].concat();
        let write = |buffer: &mut [u8]| {
            let (out, room, specification) = (
                buffer.as_mut_ptr().cast(),
                buffer.len(),
                specification.as_ptr().cast(),
            );
            // SAFETY: the specification is one conversion, built above from known bytes to take two
            // integers and a value of this type, and only `%s` follows its pointer, into `string`.
            unsafe {
                match value {
                    Value::Int(value) => {
                        libc::snprintf(out, room, specification, width, precision, value)
                    }
                    Value::Long(value) => {
                        libc::snprintf(out, room, specification, width, precision, value)
                    }
                    Value::Double(value) => {
                        libc::snprintf(out, room, specification, width, precision, value)
                    }
                    Value::Pointer(value) => {
                        libc::snprintf(out, room, specification, width, precision, value)
                    }
                }
            }
        };
        let (end, length) = (text.len(), write(&mut []).max(0) as usize);
        text.resize(end + length + 1, 0);
        write(&mut text[end..]);
        text.pop();
    }
}
