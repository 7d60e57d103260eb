//! The code that a replay runs: the capture's own, or a corrected `.ptx` or `.cu` in its place.

use std::ffi::CString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ocannl_debug_layer::nvrtc::{self, Library};
use ocannl_debug_layer::source::File;
use ocannl_debug_ptx::{Module, SourceLine};
use ocannl_debug_sys::image::{Architecture, Image};

use super::capture::{Capture, Error, read_text};

/// A file to run in place of a capture's module.
pub struct Correction {
    /// PTX, or CUDA C++ unless its name ends in `.ptx`.
    pub file: PathBuf,
    /// For NVRTC, after our own.
    pub options: Vec<String>,
    /// The `nvrtc_path` key.
    pub nvrtc_path: Option<PathBuf>,
}

/// A module, and where the text of its lines is.
pub struct Code {
    pub module: Arc<Module>,
    lines: Lines,
}

/// PTX can name any path, and a corrected one is likely an edited copy of a stranger's. So a name
/// only ever picks among files that were given.
enum Lines {
    Saved(Vec<File>),
    /// The files directly in this directory.
    Beside(PathBuf),
}

impl Code {
    /// The capture's own.
    pub fn saved(capture: &Capture) -> Result<Self, Error> {
        let (files, sources) = (&capture.manifest.ptx, &capture.manifest.sources);
        let texts = capture.texts(files.iter())?;
        let module = Module::link(&texts.iter().map(String::as_str).collect::<Vec<_>>())
            .map_err(|error| capture.damaged(format_args!("{}: {error}", files[error.input])))?;
        let texts = capture.texts(sources.iter().map(|source| &source.file))?;
        let sources = sources.iter().zip(texts).map(|(source, text)| File {
            name: source.name.clone(),
            text: text.into(),
        });
        Ok(Self {
            module: module.into(),
            lines: Lines::Saved(sources.collect()),
        })
    }

    /// The text of a line of its source.
    pub fn line(&self, line: &SourceLine) -> Option<String> {
        let text = match &self.lines {
            Lines::Saved(files) => files.iter().find(|it| it.name == line.file)?.text.clone(),
            Lines::Beside(directory) => read_text(directory, line.file.rsplit(['/', '\\']).next()?)
                .ok()?
                .into(),
        };
        let index = line.line.checked_sub(1)? as usize;
        Some(text.lines().nth(index)?.trim_end().into())
    }
}

impl Correction {
    /// Reads the file, and compiles it if need be, for about the architecture `sm`.
    pub(super) fn load(&self, sm: u32) -> Result<Code, String> {
        let name = self.file.display();
        let bytes =
            std::fs::read(&self.file).map_err(|error| format!("cannot read {name}: {error}"))?;
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        let path = std::path::absolute(&self.file).map_err(|error| format!("{name}: {error}"))?;
        let directory = path.parent().unwrap_or(Path::new("/"));
        let is_ptx = self
            .file
            .extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("ptx"));
        let ptx = match is_ptx {
            true if !self.options.is_empty() => {
                return Err(format!("{name} is PTX, so options for NVRTC mean nothing"));
            }
            true => text.into_owned(),
            false => self.compile(&text, directory, sm)?,
        };
        let ptx = Image::Ptx(ptx.as_bytes()).ptx(Architecture(sm));
        let module = Module::parse(&ptx.map_err(|error| format!("{name}: {error}"))?);
        Ok(Code {
            module: module.map_err(|error| format!("{name}: {error}"))?.into(),
            lines: Lines::Beside(directory.into()),
        })
    }

    fn compile(&self, source: &str, directory: &Path, sm: u32) -> Result<String, String> {
        let name = self.file.to_string_lossy();
        let found = nvrtc::find(self.nvrtc_path.as_deref()).map_err(|it| it.to_string())?;
        let found = found.ok_or_else(|| {
            format!(
                "compiling {name} needs NVRTC, and there is none\n  = help: `pip install \
                 nvidia-cuda-nvrtc`, set `nvrtc_path`, or give PTX from `nvcc --ptx -lineinfo`"
            )
        })?;
        let mut options = vec![format!("-I{}", directory.display())];
        // A toolkit and pip both keep the headers beside the directory of libraries.
        let headers = found
            .path
            .ancestors()
            .nth(2)
            .map(|root| root.join("include"));
        options.extend(headers.map(|it| format!("-I{}", it.display())));
        let is_given = |names: &[&str]| {
            (self.options.iter()).any(|it| names.iter().any(|name| it.starts_with(name)))
        };
        options.extend(nvrtc::lacking_option(&self.options).map(|it| it.to_string_lossy().into()));
        if !is_given(&["-arch", "--gpu-architecture"]) {
            // Every NVRTC from 12.0 on knows the architectures in this range.
            options.push(format!("-arch=compute_{}", sm.clamp(75, 90)));
        }
        options.extend_from_slice(&self.options);
        let c_string = |text: &str| CString::new(text).map_err(|_| format!("{name} is not text"));
        let options: Result<Vec<_>, _> = options.iter().map(|it| c_string(it)).collect();
        let compiled =
            Library::open(&found.path)?.compile(&c_string(&name)?, &c_string(source)?, &options?);
        let ptx = compiled.map_err(|log| format!("cannot compile {name}: {log}"))?;
        Ok(ptx.to_string_lossy().into())
    }
}
