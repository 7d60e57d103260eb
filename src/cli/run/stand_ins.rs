//! The libraries that `run` provides on the `cpu` backend, for a program that has none to load, and for a
//! linker.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use ocannl_debug_libs::Provided;
use ocannl_debug_libs::cudart::{self, Version};
use ocannl_debug_sys::abi::Function;
use ocannl_debug_sys::host::alias::Alias;
use ocannl_debug_sys::libraries::{DRIVER, RUNTIME_LINK_NAME};

use super::files::write;

type Symbols<'a> = &'a dyn Fn() -> Vec<&'static str>;

fn names(functions: impl IntoIterator<Item = (&'static str, usize)>) -> Vec<&'static str> {
    functions.into_iter().map(|(name, _)| name).collect()
}

/// Writes a library of stubs, unless this very build of the command has. Such a file has the command's time.
fn keep(path: &Path, command: &Path, alias: Alias<'_>, symbols: Symbols<'_>) -> io::Result<()> {
    let time = |path| fs::metadata(path)?.modified();
    let built = time(command)?;
    if time(path).ok() != Some(built) {
        let stubs = &symbols();
        write(path, &Alias { stubs, ..alias }.to_elf()?)?;
        File::open(path)?.set_modified(built)?;
    }
    Ok(())
}

/// Writes the runtime into `first` and the others into `last`. Each has src/main.rs fill it.
pub(super) fn for_programs(first: &Path, last: &Path, command: &Path) -> io::Result<()> {
    let stand_in = |directory: &Path, soname, symbols: Symbols<'_>| {
        let alias = Alias {
            soname,
            needed: &[command.as_os_str()],
            symbols: &[("ocannl_debug_fill_runtime", 0)],
            ..Alias::default()
        };
        keep(&directory.join(soname), command, alias, symbols)
    };
    for version in Version::ALL
        .into_iter()
        .filter(|_| cfg!(target_arch = "x86_64"))
    {
        stand_in(first, version.soname(), &|| {
            names(cudart::functions(version))
        })?;
        for library in Provided::ALL {
            stand_in(last, library.soname(version), &|| {
                names(library.functions())
            })?;
        }
    }
    Ok(())
}

/// Writes each library of one version of CUDA, under the name that a linker asks for.
pub(super) fn for_linkers(directory: &Path, command: &Path, version: Version) -> io::Result<()> {
    let stub = |name, soname, symbols: Symbols<'_>| {
        let alias = Alias {
            soname,
            ..Alias::default()
        };
        keep(&directory.join(name), command, alias, symbols)
    };
    let of_driver = || Function::ALL.iter().map(|it| it.symbol()).collect();
    stub(DRIVER.link_name, DRIVER.sonames[0], &of_driver)?;
    stub(RUNTIME_LINK_NAME, version.soname(), &|| {
        names(cudart::functions(version))
    })?;
    Provided::ALL.into_iter().try_for_each(|library| {
        stub(library.link_name, library.soname(version), &|| {
            names(library.functions())
        })
    })
}
