//! `build_files/<exe>/`: the code of each module, at every stage.
//!
//! Each file is written before the step that takes it, so it is there if that step fails or kills
//! the program. The files of one module share a stem, from its source through to its lowered form.

mod account;
mod lowered;
mod stems;

use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Component, Path};
use std::sync::OnceLock;

use ocannl_debug_core::config::Settings;
use ocannl_debug_core::guest::survive_size_limit;
use ocannl_debug_core::logging;
use ocannl_debug_layer::driver::model::Module;
use ocannl_debug_layer::driver::{Call, CallObserver, Detail, Proceed};
use ocannl_debug_layer::nvrtc::Compiled;
use ocannl_debug_layer::source::{Fingerprint, Program, Source};
use ocannl_debug_sys::image::Image;
use ocannl_debug_trace::{RunDir, RunInfo, rank_from_env};
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;

use stems::Stems;

/// `None` inside when the directory could not be had, which is not tried again.
static FILES: OnceLock<Option<Mutex<Files>>> = OnceLock::new();

struct Files {
    directory: RunDir,
    stems: Stems,
    written: FxHashMap<String, Fingerprint>,
    has_warned: bool,
}

/// Takes this program's directory, and cleans it up, if the settings ask for build files.
pub fn start_if_wanted(settings: &Settings) {
    if !settings.output_debug_files_in_build_directory {
        return;
    }
    FILES.get_or_init(|| {
        let name = settings
            .build_files_prefix
            .as_deref()
            .map_or_else(|| RunInfo::current().program, str::to_owned);
        let keep = settings.clean_up_build_files_on_startup.then_some(0);
        let root = settings.build_dir.display();
        let directory = RunDir::claim(&settings.build_dir, &name, rank_from_env(), keep)
            .inspect_err(|error| {
                logging::warn(format_args!(
                    "no build files are saved: cannot write to {root}: {error}"
                ))
            })
            .ok()?;
        Some(Mutex::new(Files {
            directory,
            stems: Stems::default(),
            written: FxHashMap::default(),
            has_warned: false,
        }))
    });
}

/// Whether build files are being written.
pub fn are_on() -> bool {
    matches!(FILES.get(), Some(Some(_)))
}

fn files() -> Option<MutexGuard<'static, Files>> {
    Some(FILES.get()?.as_ref()?.lock())
}

/// Saves one stage of a code generator's output among the build files, as `name`.
///
/// Unless `output_debug_files_in_build_directory` is set, this does nothing, and `contents` is not
/// formatted. A file that this run has written is never replaced: another with its name gets a
/// number, as in `fused-2.ir`.
///
/// ```
/// # let graph = ["load", "mul", "store"];
/// ocannl_debug::build_file("fused.ir", format_args!("{graph:#?}"));
/// ```
pub fn build_file(name: &str, contents: impl Display) {
    // Formatting is the program's own code, and so runs outside our lock.
    if let Some(text) = are_on().then(|| contents.to_string()) {
        write(name, text.as_bytes());
    }
}

fn write(name: &str, contents: &[u8]) {
    let Some(mut files) = files() else { return };
    let fingerprint = Fingerprint::of(contents);
    let is_taken = |name: &String| {
        files
            .written
            .get(name)
            .is_some_and(|other| *other != fingerprint)
    };
    let file_start = name.rfind('/').map_or(0, |slash| slash + 1);
    let (stem, extension) = name.split_at(
        name[file_start..]
            .rfind('.')
            .map_or(name.len(), |dot| file_start + dot),
    );
    let name = stems::numbered(stem)
        .map(|stem| stem + extension)
        .find(|name| !is_taken(name))
        .unwrap_or_default();
    if files.written.insert(name.clone(), fingerprint).is_some() {
        return;
    }
    let result: io::Result<()> = files
        .directory
        .create(&name)
        .and_then(|mut file| survive_size_limit(|| file.write_all(contents)));
    if let Err(error) = result
        && !std::mem::replace(&mut files.has_warned, true)
    {
        let directory = files.directory.path().display().to_string();
        drop(files);
        logging::warn(format_args!("cannot save `{name}` in {directory}: {error}"));
    }
}

/// A compilation whose input has been saved.
pub struct Saved(String);

/// Saves what is about to be given to NVRTC.
pub fn save_input(program: &Program, options: &[String]) -> Option<Saved> {
    let stem = files()?.stems.for_source(program, options);
    write(&format!("{stem}.cu"), program.main.text.as_bytes());
    let options: String = options.iter().map(|option| format!("{option}\n")).collect();
    write(&format!("{stem}.options"), options.as_bytes());
    for header in &program.headers {
        let parts = Path::new(&header.name)
            .components()
            .filter(|part| matches!(part, Component::Normal(_)));
        let path = parts.fold(
            Path::new(&format!("{stem}.include")).to_owned(),
            |path, part| path.join(part),
        );
        write(&path.to_string_lossy(), header.text.as_bytes());
    }
    Some(Saved(stem))
}

impl Saved {
    /// Saves what NVRTC made of it.
    pub fn save_output(self, compiled: &Compiled) {
        let Self(stem) = self;
        write(
            &format!("{stem}.log"),
            format!("{}\n{}", compiled.result, compiled.log).as_bytes(),
        );
        for (extension, code) in [("ptx", compiled.ptx.as_bytes()), ("cubin", &compiled.cubin)] {
            if let Some(mut files) = files().filter(|_| !code.is_empty()) {
                files.stems.inherit(code, &stem);
                drop(files);
                write(&format!("{stem}.{extension}"), code);
            }
        }
    }
}

/// Saves each module before it is loaded.
pub struct Modules;

impl CallObserver for Modules {
    fn observe(&self, call: &Call<'_>, proceed: Proceed<'_>) {
        if let Detail::Image(module, bytes) = &call.detail {
            save_module(module, Image::from_bytes(bytes));
        }
        proceed();
    }
}

fn save_module(module: &Module, image: Image<'_>) -> Option<()> {
    let ptx = module.ptx.as_deref();
    let source = Source::of(ptx.unwrap_or_default());
    let main = source.main().filter(|file| file.name.ends_with(".cu"));
    let bytes = Some(image.bytes()).filter(|bytes| !bytes.is_empty())?;
    let stem = files()?.stems.for_module(bytes, ptx, main.as_ref())?;
    let save = |extension: &str, contents: &[u8]| write(&format!("{stem}.{extension}"), contents);
    match image {
        Image::Ptx(_) => save("ptx", bytes),
        Image::Cubin(_) => save("cubin", bytes),
        Image::Fatbin(_) => {
            save("fatbin", bytes);
            save("ptx", ptx?.as_bytes());
        }
    }
    if let Some(main) = main {
        save("cu", main.text.as_bytes());
    }
    match module.parsed() {
        Some(parsed) => {
            save("cd", account::of(parsed).as_bytes());
            save("ll", lowered::of(parsed, &source).as_bytes());
        }
        None => save("cd", account::of_unreadable(ptx).as_bytes()),
    }
    Some(())
}
