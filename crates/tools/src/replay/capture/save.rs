//! Writes a capture: the launch before it runs, and its results afterwards.

use std::collections::BTreeSet;
use std::io::{self, Write};

use ocannl_debug_layer::source::{File, Source};
use ocannl_debug_layer::tensor::Tensor;
use ocannl_debug_sys::abi::Status;
use ocannl_debug_trace::RunDir;
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use super::format::{self, Buffer, Bytes, Changed, Data, Manifest, Results, Word};
use super::gather::{self, Gathered};
use crate::replay::job::Job;
use crate::replay::original::OriginalMemory;

/// The longest name that is made from one of the program's.
const NAME_LENGTH: usize = 80;

/// What a capture says of a launch beyond its job.
pub struct Occasion {
    /// It is its kernel's n-th.
    pub number: u64,
    pub device: String,
    pub call: String,
    pub call_site: Option<String>,
}

/// A capture whose launch has not ended.
pub struct Pending {
    run: &'static RunDir,
    /// Its directory, within the run's.
    path: String,
    names: BTreeSet<String>,
    buffers: Vec<Buffer>,
    is_output: Vec<bool>,
    /// How much has been written.
    pub bytes: u64,
}

/// A name with nothing in it that a file system or a shell would take amiss.
pub fn harmless(name: &str) -> String {
    let tame = |c: char| {
        if c.is_ascii_alphanumeric() || "._-".contains(c) {
            c
        } else {
            '_'
        }
    };
    let name: String = name.chars().map(tame).take(NAME_LENGTH).collect();
    name.trim_matches(['.', '-', '_']).into()
}

/// The source files that the kernel's lines are in, and the one that its module was compiled from.
pub fn sources(job: &Job<'_>) -> Vec<File> {
    let listing = job.program.listing(job.launch.kernel).ok();
    let lines =
        (listing.iter()).flat_map(|it| it.ops().iter().map(|op| it.location(op.instruction)));
    let names: BTreeSet<_> = lines
        .flat_map(|it| [it.source, it.library])
        .filter_map(|it| Some(it?.file))
        .collect();
    let texts = job.program.module().texts().iter();
    let units: Vec<_> = texts.map(|text| Source::of(text)).collect();
    let find = |name: String| {
        let text = units.iter().find_map(|unit| unit.text(&name))?;
        Some(File { name, text })
    };
    let mut files: Vec<_> = names.into_iter().filter_map(find).collect();
    for main in units.iter().filter_map(Source::main) {
        if files.iter().all(|file| file.text != main.text) {
            files.push(main);
        }
    }
    files
}

impl Pending {
    /// Nothing is written yet.
    pub fn new(run: &'static RunDir, path: String) -> Self {
        Self {
            run,
            path,
            names: [format::MANIFEST, format::RESULTS].map(Into::into).into(),
            buffers: Vec::new(),
            is_output: Vec::new(),
            bytes: 0,
        }
    }

    /// Writes all but the results.
    pub fn begin(
        &mut self,
        job: &Job<'_>,
        occasion: Occasion,
        sources: &[File],
        gathered: Vec<Gathered>,
    ) -> io::Result<()> {
        let texts = job.program.module().texts().iter();
        let ptx = texts.map(|text| self.text("module.ptx", text));
        let ptx = ptx.collect::<io::Result<_>>()?;
        let sources = sources.iter().map(|File { name, text }| {
            // The extension keeps it from being taken for a file of settings, or for a program.
            let mut file = harmless(name.rsplit(['/', '\\']).next().unwrap_or(name));
            if !file.contains('.') || file.starts_with("ocannl_config") {
                file += ".cu";
            }
            let (name, file) = (name.clone(), self.text(&file, text)?);
            Ok(format::Source { name, file })
        });
        let sources = sources.collect::<io::Result<_>>()?;
        let mut buffers = Vec::new();
        for Gathered {
            mut buffer,
            contents,
            is_output,
        } in gathered
        {
            if !contents.is_empty() {
                buffer.before = Some(self.data(&buffer, "before", &contents)?);
            }
            self.is_output.push(is_output);
            buffers.push(buffer);
        }
        let argument = |param: &ocannl_debug_ptx::Param| {
            Bytes(job.launch.params[param.offset as usize..][..param.size as usize].into())
        };
        let manifest = Manifest {
            version: format::VERSION,
            kernel: job.kernel().name.clone(),
            launch: occasion.number,
            device: occasion.device,
            call: occasion.call,
            call_site: occasion.call_site,
            grid: job.launch.grid,
            block: job.launch.block,
            dynamic_shared: job.launch.dynamic_shared,
            cooperative: job.launch.cooperative,
            arguments: job.kernel().params.iter().map(argument).collect(),
            floats: job.floats(),
            ptx,
            sources,
            buffers,
        };
        self.json(format::MANIFEST, &manifest)?;
        self.buffers = manifest.buffers;
        Ok(())
    }

    /// Adds how the launch ended, and if that was well, the buffers that it changed.
    pub fn finish(&mut self, status: Status, origin: &dyn OriginalMemory) -> io::Result<()> {
        let mut changed = Vec::new();
        for (index, buffer) in std::mem::take(&mut self.buffers).iter().enumerate() {
            if status.is_success()
                && self.is_output[index]
                && let Some(before) = &buffer.before
            {
                let contents = gather::read(origin, buffer).map_err(io::Error::other)?;
                if before.checksum != Some(Word(xxh3_64(&contents))) {
                    let after = self.data(buffer, "after", &contents)?;
                    changed.push(Changed {
                        buffer: index,
                        after,
                    });
                }
            }
        }
        let status = status.to_string();
        self.json(format::RESULTS, &Results { status, changed })
    }

    /// A name like `wanted` that no file has yet, even where case does not count.
    fn reserve(&mut self, wanted: &str) -> String {
        let others = (2..).map(|copy| format!("{copy}-{wanted}"));
        let mut names = [wanted.into()].into_iter().chain(others);
        let is_free = |name: &String| self.names.insert(name.to_lowercase());
        names.find(is_free).expect("there is no end of names")
    }

    fn write(
        &mut self,
        name: &str,
        fill: impl FnOnce(&std::fs::File) -> io::Result<()>,
    ) -> io::Result<()> {
        let file = self.run.create(&format!("{}/{name}", self.path))?;
        let written = ocannl_debug_core::guest::survive_size_limit(|| fill(&file));
        self.bytes += file.metadata()?.len();
        written
    }

    fn text(&mut self, wanted: &str, text: &str) -> io::Result<String> {
        let name = self.reserve(wanted);
        self.write(&name, |mut file| file.write_all(text.as_bytes()))?;
        Ok(name)
    }

    fn json(&mut self, name: &str, value: &impl Serialize) -> io::Result<()> {
        let text = serde_json::to_string_pretty(value)? + "\n";
        self.write(name, |mut file| file.write_all(text.as_bytes()))
    }

    fn data(&mut self, buffer: &Buffer, when: &str, contents: &[u8]) -> io::Result<Data> {
        let title = harmless(&buffer.title().replace('#', ""));
        let stem = if title.is_empty() { "buffer" } else { &title };
        let file = self.reserve(&format!("{stem}.{when}.npy"));
        let layout = buffer.typing.layout(contents.len() as u64);
        let tensor = Tensor::from_bytes(layout.element, contents, layout.shape);
        self.write(&file, |out| {
            tensor.map_err(io::Error::other)?.write_npy(out)
        })?;
        let checksum = Some(Word(xxh3_64(contents)));
        Ok(Data { file, checksum })
    }
}
