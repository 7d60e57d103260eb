//! The `extra` list of a launch: pairs of keys and values, which may name one buffer that holds all
//! of the kernel's arguments.

const END: usize = 0;
const BUFFER_POINTER: usize = 1;
const BUFFER_SIZE: usize = 2;
const WORD: usize = size_of::<usize>();

/// What a launch's `extra` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extra {
    /// It is null, or empty.
    Nothing,
    /// The arguments are packed in a buffer.
    Packed {
        /// The buffer's address.
        start: usize,
        /// Its size in bytes.
        size: usize,
    },
    /// It has an unknown key, has only one of the buffer and its size, or cannot be read.
    Invalid,
}

impl Extra {
    /// Reads the list at `address`, through a function that gives the word at an address.
    pub fn read(address: usize, word: impl Fn(usize) -> Option<usize>) -> Self {
        let parse = || {
            let (mut pair, mut start, mut size) = (address, None, None);
            loop {
                let value = || word(pair.checked_add(WORD)?);
                match word(pair)? {
                    END => break,
                    BUFFER_POINTER => start = Some(value()?),
                    BUFFER_SIZE => size = Some(word(value()?)?),
                    _ => return None,
                }
                pair = pair.checked_add(2 * WORD)?;
            }
            match (start, size) {
                (Some(start), Some(size)) => Some(Self::Packed { start, size }),
                (None, None) => Some(Self::Nothing),
                _ => None,
            }
        };
        match address {
            0 => Self::Nothing,
            _ => parse().unwrap_or(Self::Invalid),
        }
    }
}
