//! Function names and paths, at the length that `log_detail` asks for.

use std::borrow::Cow;
use std::path::Path;

use super::Detail;

impl Detail {
    /// A function's name as the compiler spells it, made fit for a line.
    ///
    /// `Short` gives `app::Grid<...>::fill` for `<app::Grid<f32> as app::Fill>::fill`.
    #[doc(hidden)]
    pub fn function(self, name: &str) -> Cow<'_, str> {
        // The macros learn a function's name from the type of a closure inside it.
        let name = name.strip_suffix("::{{closure}}").unwrap_or(name);
        match self {
            Self::Long => name.into(),
            Self::Short => {
                let name = fold_generics(&without_trait(name)).replace("::{{closure}}", "");
                name.strip_prefix("ocannl_debug::")
                    .unwrap_or(&name)
                    .to_owned()
                    .into()
            }
        }
    }

    /// A source file's path. `Short` starts a dependency's at its package, and `Long` is absolute
    /// if the file can be found from the working directory.
    #[doc(hidden)]
    pub fn path(self, path: &str) -> Cow<'_, str> {
        match self {
            Self::Short if Path::new(path).is_absolute() => {
                let package = path.rfind("/src/").and_then(|src| path[..src].rfind('/'));
                package.map_or(path, |slash| &path[slash + 1..]).into()
            }
            Self::Short => path.into(),
            Self::Long => std::fs::canonicalize(path).map_or(path.into(), |path| {
                path.to_string_lossy().into_owned().into()
            }),
        }
    }
}

/// Each character with its offset and the number of `<…>` around it. A bracket is not in itself.
fn nesting(name: &str) -> impl Iterator<Item = (usize, char, usize)> {
    name.char_indices()
        .scan(0_usize, move |depth, (offset, c)| {
            if c == '>' && !name[..offset].ends_with('-') {
                *depth = depth.saturating_sub(1);
            }
            let around = *depth;
            *depth += usize::from(c == '<');
            Some((offset, c, around))
        })
}

/// `Type::method` for `<Type as Trait>::method`.
fn without_trait(name: &str) -> Cow<'_, str> {
    let end = nesting(name).find(|&(_, c, depth)| c == '>' && depth == 0);
    let (true, Some((end, ..))) = (name.starts_with('<'), end) else {
        return name.into();
    };
    let type_end = nesting(&name[..end])
        .find(|&(offset, _, depth)| depth == 1 && name[offset..].starts_with(" as "))
        .map_or(end, |(offset, ..)| offset);
    format!("{}{}", &name[1..type_end], &name[end + 1..]).into()
}

fn fold_generics(name: &str) -> String {
    let outermost: String = nesting(name)
        .filter(|&(.., depth)| depth == 0)
        .map(|(_, c, _)| c)
        .collect();
    outermost.replace("<>", "<...>")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_names_fold_generics_and_drop_traits_and_closures() {
        for (long, short) in [
            ("saxpy::step::{{closure}}", "saxpy::step"),
            ("app::main::{{closure}}::{{closure}}", "app::main"),
            ("app::map<alloc::vec::Vec<u8>, fn() -> u8>", "app::map<...>"),
            (
                "<app::Grid<<u8 as a::B>::C> as app::Fill<u8>>::fill",
                "app::Grid<...>::fill",
            ),
            ("<app::Grid>::new", "app::Grid::new"),
            ("ocannl_debug::driver::load", "driver::load"),
        ] {
            assert_eq!(Detail::Short.function(long), short);
        }
        assert_eq!(
            Detail::Long.function("app::map<u8>::{{closure}}"),
            "app::map<u8>"
        );
    }

    #[test]
    #[cfg(unix)]
    fn short_paths_start_at_the_package() {
        let path = "/home/me/.cargo/registry/src/index/solver-1.0.0/src/row/mod.rs";
        assert_eq!(Detail::Short.path(path), "solver-1.0.0/src/row/mod.rs");
        assert_eq!(
            Detail::Short.path("crates/app/src/main.rs"),
            "crates/app/src/main.rs"
        );
        assert_eq!(Detail::Long.path(path), path);
    }
}
