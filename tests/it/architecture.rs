//! The rules of docs/architecture.md that the compiler cannot hold.

use std::fs;
use std::path::{Path, PathBuf};

use ocannl_debug_core::own_crates::PARTS;
use syn::visit::{self, Visit};
use syn::{ExprMatch, Pat};

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

fn sources(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|it| sources(it.unwrap().path())).collect(),
        Err(_) if path.extension().is_some_and(|it| it == "rs") => vec![path],
        Err(_) => Vec::new(),
    }
}

/// Counts the matches that name a kind of action, and take any other in one arm.
#[derive(Default)]
struct Wildcards(usize);

struct NamesAction(bool);

impl Visit<'_> for NamesAction {
    fn visit_path(&mut self, path: &syn::Path) {
        self.0 |= (path.segments.iter().rev().nth(1)).is_some_and(|it| it.ident == "Action");
    }
}

fn takes_anything(pattern: &Pat) -> bool {
    match pattern {
        Pat::Wild(_) => true,
        Pat::Ident(name) => name.subpat.is_none() && name.ident != "None",
        Pat::Tuple(tuple) => tuple.elems.iter().all(takes_anything),
        _ => false,
    }
}

impl Visit<'_> for Wildcards {
    fn visit_expr_match(&mut self, expression: &ExprMatch) {
        let patterns = || expression.arms.iter().map(|arm| &arm.pat);
        let mut names = NamesAction(false);
        patterns().for_each(|pattern| names.visit_pat(pattern));
        self.0 += usize::from(names.0 && patterns().any(takes_anything));
        visit::visit_expr_match(self, expression);
    }
}

fn wildcards(source: &str) -> usize {
    let mut found = Wildcards::default();
    found.visit_file(&syn::parse_file(source).unwrap());
    found.0
}

#[test]
fn no_match_on_an_action_has_a_wildcard_arm() {
    let sample = |arms| wildcards(&format!("fn f() {{ match x {{ {arms} }} }}"));
    assert_eq!(sample("ir::Action::Exit => 1, _ => 0"), 1);
    assert_eq!(sample("(_, Action::Jump(_)) => 1, (_, other) => 0"), 1);
    assert_eq!(sample("Action::Exit | Action::Trap => 1"), 0);

    let files = sources(Path::new(CHECKOUT).join("crates"));
    assert!(files.len() > 100);
    for file in files {
        let source = fs::read_to_string(&file).unwrap();
        assert!(
            !source.contains("Action::") || wildcards(&source) == 0,
            "{}",
            file.display()
        );
    }
}

#[test]
fn each_crate_is_known_as_ours_and_needs_only_those_before_it_on_the_page() {
    let crates = Path::new(CHECKOUT).join("crates");
    assert_eq!(fs::read_dir(&crates).unwrap().count(), PARTS.len());
    let page = fs::read_to_string(Path::new(CHECKOUT).join("docs/architecture.md")).unwrap();
    let place = |part: &str| page.find(&format!("\n## `{part}`")).expect(part);
    for part in PARTS {
        assert!(crates.join(part).join("README.md").exists(), "{part}");
        let manifest = fs::read_to_string(crates.join(part).join("Cargo.toml")).unwrap();
        let manifest: toml::Table = manifest.parse().unwrap();
        let needed = manifest["dependencies"].as_table().unwrap().keys();
        for other in needed.filter_map(|name| name.strip_prefix("ocannl-debug-")) {
            assert!(place(other) < place(part), "{part} needs {other}");
        }
    }
}
