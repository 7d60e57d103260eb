//! Reads a capture, which may come from anyone.
//!
//! Only plain files directly in its directory are opened, never through a link. No size that it
//! states is believed before it has been checked, and no path in its PTX is ever looked at.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use ocannl_debug_core::config::Settings;
use ocannl_debug_core::glob::KernelName;
use ocannl_debug_core::logging::Escaped;
use ocannl_debug_layer::tensor::Tensor;
use ocannl_debug_sys::abi::Status;
use ocannl_debug_sys::host::demangle;
use ocannl_debug_trace::op::Size;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;

use super::format::{self, Buffer, Data, Manifest, Results, Word};
use crate::replay::original;

/// The largest file of text.
const MAX_TEXT: u64 = 256 << 20;
/// The most that a `.npy` file has before its entries.
const MAX_HEADER: u64 = 1 << 16;
/// The most files of PTX, or of source.
const MAX_TEXTS: usize = 1024;

/// Why a capture is refused.
#[derive(Debug, thiserror::Error)]
#[error("{}: {}", Escaped(&.path.to_string_lossy()), Escaped(.reason))]
pub struct Error {
    path: PathBuf,
    reason: String,
}

/// A capture whose manifest is sound. Its data is read when it is asked for.
pub struct Capture {
    directory: PathBuf,
    pub(in crate::replay) manifest: Manifest,
    /// There are none if the program ended first.
    pub(in crate::replay) results: Option<Results>,
}

/// The saved parts of a buffer, at one time.
#[derive(Clone, Default)]
pub struct Contents {
    /// The offsets that each part covers, and where it starts in `bytes`.
    parts: Vec<(Range<u64>, usize)>,
    bytes: Vec<u8>,
}

impl Contents {
    /// Each part, with its offset in the buffer.
    pub fn parts(&self) -> impl Iterator<Item = (u64, &[u8])> {
        (self.parts.iter()).filter_map(|(range, _)| Some((range.start, self.get(range.clone())?)))
    }

    fn find(&self, offset: u64) -> Option<&(Range<u64>, usize)> {
        let after = self
            .parts
            .partition_point(|(range, _)| range.start <= offset);
        self.parts[..after].last().filter(|it| offset < it.0.end)
    }

    /// The part that holds this offset.
    pub fn part_at(&self, offset: u64) -> Option<Range<u64>> {
        Some(self.find(offset)?.0.clone())
    }

    /// The bytes at these offsets, if one part holds them all.
    pub fn get(&self, range: Range<u64>) -> Option<&[u8]> {
        let (part, start) = self.find(range.start).filter(|it| range.end <= it.0.end)?;
        let at = |offset: u64| start + (offset - part.start) as usize;
        self.bytes.get(at(range.start)..at(range.end))
    }
}

fn read_file(directory: &Path, name: &str, limit: u64) -> io::Result<Vec<u8>> {
    let mut components = Path::new(name).components();
    if name.contains('/') || !matches!(components.next(), Some(Component::Normal(_))) {
        return Err(io::Error::other(
            "only files directly in the directory are read",
        ));
    }
    let path = directory.join(name);
    let found = path.symlink_metadata()?;
    if !found.is_file() {
        let what = if found.is_symlink() {
            "a link"
        } else {
            "not a plain file"
        };
        return Err(io::Error::other(format!("it is {what}")));
    }
    if found.len() > limit {
        let (size, limit) = (Size(found.len()), Size(limit));
        return Err(io::Error::other(format!(
            "it has {size}, and can have no more than {limit}"
        )));
    }
    let mut options = File::options();
    let file = (options
        .read(true)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK))
    .open(path)?;
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(found.len() as usize + 1)?;
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The text of a plain file directly in `directory`.
pub fn read_text(directory: &Path, name: &str) -> io::Result<String> {
    let bytes = read_file(directory, name, MAX_TEXT)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into())
}

impl Capture {
    /// What applies to its kernel.
    pub fn settings_under(&self, settings: &Settings) -> Arc<Settings> {
        let symbol = &self.manifest.kernel;
        Arc::new(settings.clone()).for_kernel(KernelName {
            name: &demangle(symbol),
            symbol,
        })
    }

    /// Opens the capture at `path`: its directory, or its `capture.json`.
    pub fn open(path: &Path) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let directory = match path.parent().filter(|_| path.ends_with(format::MANIFEST)) {
            Some(parent) if parent.as_os_str().is_empty() => Path::new("."),
            parent => parent.unwrap_or(path),
        };
        let refuse = |reason| Error {
            path: directory.into(),
            reason,
        };
        let read = |name| match read_text(directory, name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            text => text
                .map(Some)
                .map_err(|error| refuse(format!("cannot read {name}: {error}"))),
        };
        directory
            .read_dir()
            .map_err(|error| refuse(error.to_string()))?;
        let text = read(format::MANIFEST)?.ok_or_else(|| {
            refuse(format!(
                "it is not a capture: it has no {}",
                format::MANIFEST
            ))
        })?;
        let Versioned { version } = parse(format::MANIFEST, &text).map_err(refuse)?;
        if version != format::VERSION {
            return Err(refuse(format!(
                "its format has version {version}, and this ocannl-debug reads version {}",
                format::VERSION
            )));
        }
        let results = read(format::RESULTS)?.map(|text| parse(format::RESULTS, &text));
        let mut capture = Self {
            directory: directory.into(),
            manifest: parse(format::MANIFEST, &text).map_err(refuse)?,
            results: results.transpose().map_err(refuse)?,
        };
        if let Some(results) = &mut capture.results {
            results.changed.sort_by_key(|it| it.buffer);
        }
        capture.check().map_err(|why| capture.damaged(why))?;
        Ok(capture)
    }

    /// Its directory.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub(in crate::replay) fn refuse(&self, reason: String) -> Error {
        let path = self.directory.clone();
        Error { path, reason }
    }

    pub(in crate::replay) fn damaged(&self, why: impl std::fmt::Display) -> Error {
        self.refuse(format!("the capture is damaged: {why}"))
    }

    fn check(&self) -> Result<(), String> {
        let Manifest {
            buffers,
            ptx,
            sources,
            ..
        } = &self.manifest;
        if ptx.is_empty() || ptx.len().max(sources.len()) > MAX_TEXTS {
            let (ptx, sources) = (ptx.len(), sources.len());
            return Err(format!(
                "it names {ptx} files of PTX and {sources} of source"
            ));
        }
        for buffer in buffers {
            check_buffer(buffer).map_err(|why| format!("{} {why}", buffer.title()))?;
        }
        let mut sorted: Vec<_> = buffers.iter().collect();
        sorted.sort_by_key(|buffer| buffer.address.0);
        if let Some([a, b]) = sorted
            .windows(2)
            .find(|it| it[0].range().end > it[1].address.0)
        {
            return Err(format!("{} overlaps {}", a.title(), b.title()));
        }
        let mut changed = self.results.iter().flat_map(|results| &results.changed);
        match changed.find(|changed| changed.buffer >= buffers.len()) {
            Some(it) => Err(format!(
                "it has results for buffer {}, which it lacks",
                it.buffer
            )),
            None => Ok(()),
        }
    }

    /// Refuses it if its data, before and after, is more than `limit` bytes.
    pub(in crate::replay) fn check_size(&self, limit: u64) -> Result<(), Error> {
        let copies = (0..).map(|index| 1 + u64::from(self.changed(index).is_some()));
        let sizes = self
            .manifest
            .buffers
            .iter()
            .map(Buffer::saved_bytes)
            .zip(copies);
        match sizes.fold(0, |sum: u64, (size, copies)| {
            sum.saturating_add(size * copies)
        }) {
            total if total <= limit => Ok(()),
            total => Err(self.refuse(format!(
                "its buffers take {}, which is more than `cpu_memory`, {}",
                Size(total),
                Size(limit)
            ))),
        }
    }

    /// The texts of these files, which together are no larger than one may be.
    pub(in crate::replay) fn texts<'a>(
        &self,
        files: impl Iterator<Item = &'a String>,
    ) -> Result<Vec<String>, Error> {
        let mut total = 0;
        let read = |file: &String| {
            let text = read_text(&self.directory, file)
                .map_err(|error| self.damaged(format_args!("cannot read {file}: {error}")))?;
            total += text.len() as u64;
            (total <= MAX_TEXT)
                .then_some(text)
                .ok_or_else(|| self.refuse(format!("it has more than {} of text", Size(MAX_TEXT))))
        };
        files.map(read).collect()
    }

    /// How the launch ended, unless that was well or is not known.
    pub(in crate::replay) fn failure(&self) -> Option<&str> {
        let status = &self.results.as_ref()?.status;
        (*status != Status::SUCCESS.to_string()).then_some(status)
    }

    fn changed(&self, index: usize) -> Option<&Data> {
        let changed = &self.results.as_ref()?.changed;
        let at = changed.binary_search_by_key(&index, |it| it.buffer).ok()?;
        Some(&changed[at].after)
    }

    /// What the buffer with this index held before the launch.
    pub(in crate::replay) fn before(&self, index: usize) -> Result<Contents, Error> {
        let buffer = &self.manifest.buffers[index];
        (buffer.before.as_ref()).map_or(Ok(Contents::default()), |data| self.load(buffer, data))
    }

    /// What it held afterwards, if that was something else.
    pub(in crate::replay) fn after(&self, index: usize) -> Result<Option<Contents>, Error> {
        let load = |data| self.load(&self.manifest.buffers[index], data);
        self.changed(index).map(load).transpose()
    }

    fn load(&self, buffer: &Buffer, Data { file, checksum }: &Data) -> Result<Contents, Error> {
        let wanted = buffer.saved_bytes();
        let unreadable = |why: String| self.damaged(format_args!("cannot read {file}: {why}"));
        let whole = read_file(&self.directory, file, wanted + MAX_HEADER);
        let whole = whole.map_err(|it| unreadable(it.to_string()))?;
        let tensor = Tensor::read_npy(&whole).map_err(|it| unreadable(it.to_string()))?;
        let saved_as = buffer.typing.layout(wanted).element;
        if tensor.element() != saved_as {
            let found = tensor.element();
            return Err(self.refuse(format!(
                "{file} holds {found}, but {} was saved as {saved_as}. Convert it back, as with numpy's `astype`",
                buffer.title()
            )));
        }
        let bytes = tensor.to_bytes().into_owned();
        if bytes.len() as u64 != wanted {
            let (found, title) = (bytes.len(), buffer.title());
            return Err(self.damaged(format_args!(
                "{file} has {found} bytes of {title}, not {wanted}"
            )));
        }
        if checksum.is_some_and(|checksum| checksum != Word(xxh3_64(&bytes))) {
            return Err(self.damaged(format_args!(
                "{file} does not match its checksum. If it was changed on purpose, set its `checksum` to null"
            )));
        }
        let mut next = 0;
        let part = |(offset, length): (u64, u64)| {
            next += length as usize;
            (offset..offset + length, next - length as usize)
        };
        let parts = buffer.saved_parts().into_iter().map(part).collect();
        Ok(Contents { parts, bytes })
    }
}

fn parse<T: DeserializeOwned>(name: &str, text: &str) -> Result<T, String> {
    serde_json::from_str(text).map_err(|error| format!("the capture is damaged: {name}: {error}"))
}

/// The error follows the buffer's name.
fn check_buffer(buffer: &Buffer) -> Result<(), &'static str> {
    let range = buffer.range();
    if range.is_empty() || range.start == 0 || original::is_spare(range.end) {
        return Err("has addresses that no device has");
    }
    // Saved parts do not even touch.
    for (parts, gap) in [(&buffer.parts, 1), (&buffer.unwritten, 0)] {
        let mut least = 0;
        for &(offset, length) in parts.iter().flatten() {
            let end = offset.saturating_add(length);
            if offset < least || length == 0 || end > buffer.bytes {
                return Err("has parts that are out of order, or outside it");
            }
            least = end + gap;
        }
    }
    if (buffer.typing.declared.as_ref()).is_some_and(|it| it.bytes() > buffer.bytes) {
        return Err("is smaller than its declared shape");
    }
    match (buffer.saved_bytes(), &buffer.before) {
        (1.., None) => Err("has no file"),
        _ => Ok(()),
    }
}
