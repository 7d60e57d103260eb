//! The one rule by which a name or a glob picks a kernel.

use std::borrow::Cow;
use std::fmt;

use wildmatch::WildMatch;

/// A name in which `*` and `?` are wildcards.
#[derive(Clone, Debug)]
pub struct Glob {
    text: Box<str>,
    pattern: WildMatch,
}

/// What a kernel is called.
#[derive(Clone, Copy, Debug)]
pub struct KernelName<'a> {
    /// Its name in its source, such as `ops::scale<float>`.
    pub name: &'a str,
    /// Its name in its module, mangled or not.
    pub symbol: &'a str,
}

impl<'a> From<&'a str> for KernelName<'a> {
    /// For a kernel whose symbol is its name, or is not known.
    fn from(name: &'a str) -> Self {
        Self { name, symbol: name }
    }
}

impl<'a> KernelName<'a> {
    /// Its name without template arguments.
    pub fn bare(self) -> &'a str {
        self.name
            .split_once('<')
            .map_or(self.name, |(bare, _)| bare)
    }

    /// Its name for the console. Of a long one, the innermost template arguments give way to `…`.
    pub fn short(self) -> Cow<'a, str> {
        const LONGEST: usize = 100;
        let to_depth = |limit: usize| {
            let (mut text, mut depth) = (String::new(), 0_usize);
            for character in self.name.chars() {
                depth -= usize::from(character == '>' && depth > 0);
                text.extend((depth <= limit).then_some(character));
                depth += usize::from(character == '<');
                text.extend((character == '<' && depth == limit + 1).then_some('…'));
            }
            text
        };
        if self.name.len() <= LONGEST {
            return self.name.into();
        }
        let fitting = [2, 1]
            .map(to_depth)
            .into_iter()
            .find(|it| it.len() <= LONGEST);
        fitting.unwrap_or_else(|| to_depth(0)).into()
    }

    /// Each way in which a user may name it.
    pub fn spellings(self) -> impl Iterator<Item = &'a str> {
        let others = [self.bare(), self.symbol].into_iter();
        [self.name]
            .into_iter()
            .chain(others.filter(move |&other| other != self.name))
    }
}

impl Glob {
    /// Any text is one.
    pub fn new(text: &str) -> Self {
        Self {
            text: text.into(),
            pattern: WildMatch::new(text),
        }
    }

    /// As it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether it matches the whole of `text`. For a kernel, ask [`Self::picks`].
    pub fn matches(&self, text: &str) -> bool {
        self.pattern.matches(text)
    }

    /// Whether it matches the kernel's name, with or without template arguments, or its symbol.
    pub fn picks(&self, kernel: KernelName<'_>) -> bool {
        kernel.spellings().any(|spelling| self.matches(spelling))
    }
}

/// The entries of a comma list of kernels, trimmed, without the empty ones.
///
/// A comma between `<` and its `>` is part of a name, as in `gemm<float, 4>`. A `<` that is never
/// closed, as in the glob `gemm<*`, protects no comma. Nor does a pair whose two ends are each a
/// useful glob alone: `gemm<*,*int>` is two entries, whereas `gemm<*,*>` is one.
pub fn split_list(list: &str) -> impl Iterator<Item = &str> {
    let (mut commas, mut open) = (Vec::new(), Vec::new());
    // Whether there was a `*` since the last comma, and then a letter or a digit.
    let (mut has_star, mut has_suffix) = (false, false);
    for (offset, byte) in list.bytes().enumerate() {
        match byte {
            b',' => {
                commas.push((offset, has_star));
                (has_star, has_suffix) = (false, false);
            }
            b'*' => has_star = true,
            b'<' => open.push(commas.len()),
            b'>' if let Some(outside) = open.pop() => {
                let opens_in_glob = commas.get(outside).is_some_and(|&(_, had_star)| had_star);
                if !(opens_in_glob && has_suffix) {
                    commas.truncate(outside);
                }
            }
            _ => has_suffix |= has_star && byte.is_ascii_alphanumeric(),
        }
    }
    let mut start = 0;
    let commas = commas.into_iter().map(|(offset, _)| offset);
    let entries = commas.chain([list.len()]).map(move |end| {
        let entry = &list[start..end];
        start = end + 1;
        entry.trim()
    });
    entries.filter(|entry| !entry.is_empty())
}

impl PartialEq for Glob {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Glob {}

impl fmt::Display for Glob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_is_picked_by_any_of_its_spellings() {
        let kernel = KernelName {
            name: "ops::scale<vec<float>>",
            symbol: "_ZN3ops5scaleI3vecIfEEEvv",
        };
        let picks = |glob| Glob::new(glob).picks(kernel);
        let good = [
            "ops::scale",
            "ops::scale<vec<float>>",
            "*::scal?",
            "*<*float*",
            "_ZN3ops*",
        ];
        assert_eq!(good.map(picks), [true; 5]);
        let bad = ["scale", "ops::scale<vec", "ops::scale<float>", "ops", ""];
        assert_eq!(bad.map(picks), [false; 5]);
    }

    #[test]
    fn a_list_is_split_only_outside_template_arguments() {
        for (list, entries) in [
            (" a, b ,,", &["a", "b"][..]),
            ("a<b<1, 2>, 3>,c<*,*>", &["a<b<1, 2>, 3>", "c<*,*>"]),
            ("a<*,b<1,2>,c<*", &["a<*", "b<1,2>", "c<*"]),
            ("*int>,b", &["*int>", "b"]),
            ("a<*,b,c*int>", &["a<*", "b", "c*int>"]),
            ("a<int*, int*>,b<*, 4>", &["a<int*, int*>", "b<*, 4>"]),
        ] {
            assert_eq!(Vec::from_iter(split_list(list)), entries);
        }
    }

    #[test]
    fn a_long_name_loses_its_innermost_template_arguments_first() {
        let long = "T".repeat(100);
        for (name, short) in [
            ("sort<pair<int, int>>".into(), "sort<pair<int, int>>"),
            (format!("sort<by<pair<{long}>>, 4>"), "sort<by<pair<…>>, 4>"),
            (format!("sort<by<{long}>, 4>"), "sort<by<…>, 4>"),
            (format!("box<{long}>::sort<4>"), "box<…>::sort<…>"),
        ] {
            assert_eq!(KernelName::from(&*name).short(), short);
        }
    }
}
