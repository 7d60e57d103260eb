//! Turns a return address into functions, files and lines.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};

use addr2line::Loader;

use super::objects::Object;

/// One function on a stack.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    /// Its name; for stripped code, the object's name and an offset.
    pub function: String,
    /// Where in the source it makes the call, given debug information.
    pub line: Option<SourceLine>,
}

/// A line of the program's source.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceLine {
    /// The full path.
    pub file: String,
    /// Counted from 1.
    pub number: u32,
    short_from: usize,
}

impl SourceLine {
    pub(super) fn new(file: &str, number: u32) -> Self {
        let path = Path::new(file);
        let root = match file.split_once("/registry/src/") {
            // The package's directory stays, since it has the name and the version.
            Some((_, rest)) => path.ancestors().nth(rest.matches('/').count()),
            None => path
                .ancestors()
                .find(|directory| directory.join("Cargo.lock").is_file()),
        };
        let root = root
            .map(Path::to_path_buf)
            .or_else(|| std::env::current_dir().ok());
        let short = root.and_then(|root| path.strip_prefix(root).ok()?.to_str());
        Self {
            file: file.into(),
            number,
            short_from: short
                .filter(|short| file.ends_with(short))
                .map_or(0, |short| file.len() - short.len()),
        }
    }

    /// The path from the root of its cargo workspace, or else from the working directory.
    pub fn short_file(&self) -> &str {
        &self.file[self.short_from..]
    }
}

/// Shows the line, or else the function. The alternate form has the full path.
impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.line {
            Some(line) if f.alternate() => write!(f, "{}:{}", line.file, line.number),
            Some(line) => write!(f, "{}:{}", line.short_file(), line.number),
            None => f.write_str(&self.function),
        }
    }
}

/// Reads debug information, keeping each object's open.
#[derive(Default)]
pub struct Symbolizer {
    loaders: HashMap<PathBuf, Option<Loader>>,
}

impl Symbolizer {
    /// The frames at a return address: more than one where functions were inlined, innermost
    /// first. There are none where `skip` says so of the symbol, which saves most of the work.
    pub fn frames_at(&mut self, return_address: usize, skip: fn(&str) -> bool) -> Vec<Frame> {
        // The return address may already belong to the next line.
        let address = return_address - 1;
        let Some(object) = Object::holding(address) else {
            return Vec::new();
        };
        let path = object.file();
        let offset = (address - object.bias) as u64;
        let loader = self
            .loaders
            .entry(path.into())
            .or_insert_with(|| Loader::new(path).ok());

        let symbol = loader
            .as_ref()
            .and_then(|loader| loader.find_symbol(offset))
            .map(demangle);
        if symbol.as_deref().is_some_and(skip) {
            return Vec::new();
        }
        let mut frames = loader
            .as_ref()
            .map_or(Vec::new(), |loader| inlined_frames(loader, offset));
        match (frames.last_mut(), symbol) {
            // Line tables alone name a function without its module, and the symbol has both.
            (Some(outermost), Some(symbol)) => outermost.function = symbol.into(),
            (Some(_), None) => {}
            (None, symbol) => {
                let by_offset = || {
                    let file = std::fs::canonicalize(path).unwrap_or_else(|_| path.into());
                    format!(
                        "{}+{offset:#x}",
                        file.file_name().unwrap_or_default().display()
                    )
                };
                frames.push(Frame {
                    function: symbol.map_or_else(by_offset, Cow::into_owned),
                    line: None,
                });
            }
        }
        frames
    }
}

fn inlined_frames(loader: &Loader, offset: u64) -> Vec<Frame> {
    let mut frames = Vec::new();
    if let Ok(mut found) = loader.find_frames(offset) {
        while let Ok(Some(frame)) = found.next() {
            let name = frame.function.as_ref().and_then(|f| f.raw_name().ok());
            frames.push(Frame {
                function: demangle(&name.unwrap_or_default()).into_owned(),
                line: frame
                    .location
                    .and_then(|at| Some(SourceLine::new(at.file?, at.line?))),
            });
        }
    }
    frames
}

/// A Rust or C++ symbol as its source spells it, without parameter or return types.
pub fn demangle(symbol: &str) -> Cow<'_, str> {
    if let Ok(name) = rustc_demangle::try_demangle(symbol) {
        return format!("{name:#}").into();
    }
    let options = cpp_demangle::DemangleOptions::new()
        .no_params()
        .no_return_type();
    // A plain name such as `f` or `i` would be read as the code of a C++ type.
    let mangled = symbol
        .starts_with("_Z")
        .then(|| cpp_demangle::Symbol::new(symbol).ok());
    let name = mangled
        .flatten()
        .and_then(|name| name.demangle_with_options(&options).ok());
    name.map_or(symbol.into(), |name| as_written(&name).into())
}

/// The same without the namespaces, the types and the function that it is declared in.
pub fn short_name(symbol: &str) -> String {
    // Compilers add a suffix to the variables of a function that they have copied.
    let name = demangle(symbol.split_once("$$").map_or(symbol, |(name, _)| name));
    // A template's arguments have scopes of their own.
    let is_outside = |rest: &&str| rest.matches('<').count() >= rest.matches('>').count();
    let mut tails = name.rmatch_indices("::").map(|(at, _)| &name[at + 2..]);
    tails.find(is_outside).unwrap_or(&name).into()
}

/// Leaves out ABI tags, and the scopes that Numba puts before a function of a script or of another function.
fn as_written(name: &str) -> String {
    let mut parts = name.split("[abi:");
    let first = parts.next().unwrap_or_default();
    let first = first.rsplit("_3clocals_3e::").next().unwrap_or(first);
    let rest = parts.map(|it| it.split_once(']').map_or(it, |(_, after)| after));
    [first.trim_start_matches("__main__::")]
        .into_iter()
        .chain(rest)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::{demangle, short_name};

    #[test]
    fn a_short_name_keeps_the_scopes_of_its_template_arguments_alone() {
        // c++filt gives `scale<float>(float*)::tile`, `ns::table<ns::Tag>` and `(anonymous namespace)::step()`.
        assert_eq!(short_name("_ZZ5scaleIfEvPT_E4tile"), "tile");
        assert_eq!(short_name("_ZZ5scaleIfEvPT_E4tile$$2"), "tile");
        assert_eq!(short_name("_ZN2ns5tableINS_3TagEEE"), "table<ns::Tag>");
        assert_eq!(short_name("_ZN12_GLOBAL__N_14stepEv"), "step");
        assert_eq!(short_name("plain"), "plain");
    }

    #[test]
    fn kernel_names_read_as_in_their_source() {
        // The first two as c++filt -p prints them.
        assert_eq!(demangle("_Z5saxpyfPKfPfi"), "saxpy");
        assert_eq!(
            demangle("_ZN3ops5scaleIfLi4EEEvPT_"),
            "ops::scale<float, 4>"
        );
        assert_eq!(
            demangle("_ZN7kernels3add17h0123456789abcdefE"),
            "kernels::add"
        );
        assert_eq!(demangle("f"), "f");
        for (of_numba, name) in [
            ("_ZN8__main__5saxpyB2v1B4cw51Ef", "saxpy"),
            ("_ZN6solver4stepB3v12B4cw51Ef", "solver::step"),
            ("_ZN7test_it6test_a12_3clocals_3e4fillB2v3B4cw51Ef", "fill"),
        ] {
            assert_eq!(demangle(of_numba), name);
        }
    }
}
