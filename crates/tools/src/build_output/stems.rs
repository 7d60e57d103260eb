//! Gives each module a name for its files: its source's, or its kernel's.

use std::hash::BuildHasher;
use std::path::Path;

use ocannl_debug_layer::source::{File, Fingerprint, Program};
use ocannl_debug_sys::host::short_name;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

const MAX_LENGTH: usize = 80;

#[derive(Default)]
pub(super) struct Stems {
    taken: FxHashSet<String>,
    /// By the hash of a program with its options.
    of_sources: FxHashMap<u64, String>,
    /// What NVRTC made has its source's stem.
    of_code: FxHashMap<Fingerprint, String>,
    loaded: FxHashSet<Fingerprint>,
}

impl Stems {
    /// The same for the same program with the same options.
    pub fn for_source(&mut self, program: &Program, options: &[String]) -> String {
        let key = FxBuildHasher.hash_one((program, options));
        if let Some(stem) = self.of_sources.get(&key) {
            return stem.clone();
        }
        let stem = Some(file_stem(&program.main));
        let stem = self.take(stem.filter(|&stem| stem != ocannl_debug_layer::source::UNNAMED));
        self.of_sources.insert(key, stem.clone());
        stem
    }

    pub fn inherit(&mut self, code: &[u8], stem: &str) {
        self.of_code
            .entry(Fingerprint::of(code))
            .or_insert_with(|| stem.to_owned());
    }

    /// `None` for an image that was loaded before.
    pub fn for_module(
        &mut self,
        image: &[u8],
        ptx: Option<&str>,
        source: Option<&File>,
    ) -> Option<String> {
        let fingerprint = Fingerprint::of(image);
        if !self.loaded.insert(fingerprint) {
            return None;
        }
        if let Some(stem) = self.of_code.get(&fingerprint) {
            return Some(stem.clone());
        }
        let mut kernels = kernels_in_ptx(ptx.unwrap_or_default());
        let first = kernels.next().map(short_name);
        // Of `solver::step<float>(float*)`, `step`.
        let first = first.as_deref().and_then(|name| name.split('<').next());
        let file = source.map(file_stem);
        Some(self.take(if kernels.next().is_some() {
            file.or(first)
        } else {
            first.or(file)
        }))
    }

    fn take(&mut self, wanted: Option<&str>) -> String {
        let plain = |c: char| {
            if c.is_ascii_alphanumeric() || c == '-' {
                c
            } else {
                '_'
            }
        };
        let wanted = wanted
            .map(|wanted| wanted.trim_start_matches('-'))
            .filter(|wanted| !wanted.is_empty())
            .unwrap_or("module");
        let wanted: String = wanted.chars().map(plain).take(MAX_LENGTH).collect();
        numbered(&wanted)
            .find(|stem| self.taken.insert(stem.clone()))
            .unwrap_or_default()
    }
}

/// `stem`, `stem-2`, `stem-3` and so on.
pub(super) fn numbered(stem: &str) -> impl Iterator<Item = String> {
    [stem.to_owned()]
        .into_iter()
        .chain((2..).map(move |number: u64| format!("{stem}-{number}")))
}

fn file_stem(file: &File) -> &str {
    Path::new(&file.name)
        .file_stem()
        .and_then(|stem| stem.to_str())
        .unwrap_or_default()
}

/// By their text, since PTX that does not parse needs a name too.
fn kernels_in_ptx(ptx: &str) -> impl Iterator<Item = &str> {
    let declarations = ptx
        .lines()
        .filter(|line| line.trim_start().starts_with('.'));
    declarations.filter_map(|line| {
        line.split_once(".entry")?
            .1
            .trim_start()
            .split(['(', ' ', '\t', '{'])
            .next()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stems_are_plain_distinct_and_short() {
        let mut stems = Stems::default();
        let mut stem = |ptx: &str| stems.for_module(ptx.as_bytes(), Some(ptx), None);
        assert_eq!(
            stem(".visible .entry _ZN6solver4stepIfEEvPT_(").unwrap(),
            "step"
        );
        assert_eq!(stem(".entry step(").unwrap(), "step-2");
        assert_eq!(stem(".entry step("), None);
        assert_eq!(stem(".entry _ZN12_GLOBAL__N_14fillEv(").unwrap(), "fill");
        assert_eq!(stem(".entry --(").unwrap(), "module");
        assert_eq!(stem(".entry ../../x(").unwrap(), "______x");
        assert_eq!(
            stem(&format!(".entry {}(", "k".repeat(999))).unwrap().len(),
            MAX_LENGTH
        );
        assert_eq!(stem("not PTX").unwrap(), "module-2");
    }
}
