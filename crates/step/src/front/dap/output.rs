//! What the program writes, on its way to the editor's console.
//!
//! It goes through a file that has no name. A pipe would kill the program if the editor killed us.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// One event has at most this many bytes.
const CHUNK: usize = 64 << 10;

pub struct Output {
    pub category: &'static str,
    file: File,
    read: u64,
    /// A character may be cut in two.
    decoder: encoding_rs::Decoder,
}

impl Output {
    /// Also gives the end for the program.
    pub fn new(category: &'static str) -> io::Result<(Self, File)> {
        let file = tempfile::Builder::new()
            .append(true)
            .tempfile()?
            .into_file();
        let output = Self {
            category,
            file: file.try_clone()?,
            read: 0,
            decoder: encoding_rs::UTF_8.new_decoder_without_bom_handling(),
        };
        Ok((output, file))
    }

    /// Some of what has been written since it was last asked.
    pub fn take(&mut self) -> Option<String> {
        let mut bytes = [0; CHUNK];
        let length = (self.file.read_at(&mut bytes, self.read).ok()).filter(|&it| it > 0)?;
        self.read += length as u64;
        let mut text = String::with_capacity(self.decoder.max_utf8_buffer_length(length)?);
        _ = self
            .decoder
            .decode_to_string(&bytes[..length], &mut text, false);
        Some(text)
    }
}
