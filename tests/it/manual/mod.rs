//! Every command in the README and the manual works, and prints what the page says.

mod desk;
mod job;
mod page;
mod scripts;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use desk::Desk;
use scripts::script_for;

use crate::support;

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(CHECKOUT).join(path)).unwrap()
}

/// Types the page's commands from top to bottom.
fn follow(path: &str) {
    let (desk, mut exports) = (Desk::new(), String::new());
    let passages = page::passages(&read(path));
    assert!(!passages.is_empty());
    for passage in passages {
        if let ([command], false) = (&passage.commands[..], passage.output.is_empty())
            && let Some(script) = script_for(command)
        {
            let text = read(script);
            for piece in passage.output.iter().flat_map(|line| line.split('…')) {
                assert!(text.contains(piece.trim()), "{script} lacks `{piece}`");
            }
            continue;
        }
        let mut printed = String::new();
        for command in passage.commands.iter().filter(|c| script_for(c).is_none()) {
            let ran = desk.run(&format!("{exports}{command}"));
            if command.starts_with("export ") {
                exports += &format!("{command}; ");
            }
            let expected = Some(page::exit_status(command));
            assert_eq!(ran.status().code(), expected, "{command}\n{}", ran.stdout);
            printed += &ran.stdout;
        }
        let mut rest = printed.lines();
        for line in passage.output.iter().filter(|line| !line.trim().is_empty()) {
            let pattern = page::pattern(line);
            assert!(
                rest.any(|printed| pattern.is_match(printed)),
                "`{line}` is missing, or out of order, in the output of {:?}:\n{printed}",
                passage.commands
            );
        }
    }
}

macro_rules! pages {
    ($($(#[$attribute:meta])* $test:ident: $path:literal,)*) => {
        const FOLLOWED: &[&str] = &[$($path),*];
        $(
            #[test]
            $(#[$attribute])*
            fn $test() {
                follow($path);
            }
        )*
    };
}

pages! {
    the_readme: "README.md",
    installing: "docs/install.md",
    rust_with_cudarc: "docs/cudarc.md",
    candle_and_burn: "docs/candle-and-burn.md",
    #[ignore = "needs Graphviz"]
    needs_graphviz_a_wrong_value: "docs/wrong-value.md",
    a_crash: "docs/crash.md",
    a_hang: "docs/hang.md",
    out_of_memory: "docs/out-of-memory.md",
    ci_with_no_gpu: "docs/ci.md",
    coming_from_other_systems: "docs/coming-from.md",
    build_files: "docs/build-files.md",
    checks: "docs/checks.md",
    configuration: "docs/configuration.md",
    the_cpu_backend: "docs/cpu-backend.md",
    #[ignore = "needs gdb and valgrind"]
    needs_gdb_and_valgrind_debuggers: "docs/debuggers.md",
    the_driver_layer: "docs/driver-layer.md",
    #[ignore = "needs Graphviz"]
    needs_graphviz_graphs: "docs/graphs.md",
    #[ignore = "needs nvcc and CMake"]
    needs_nvcc_a_program_that_nvcc_builds: "docs/nvcc.md",
    #[ignore = "needs numba-cuda, Triton, CuPy and pytest"]
    needs_python_numba_and_triton: "docs/python.md",
    #[ignore = "needs DuckDB"]
    needs_duckdb_many_ranks: "docs/ranks.md",
    logging: "docs/logging.md",
    shadow_runs_and_replay: "docs/shadow-and-replay.md",
    #[ignore = "needs nvcc"]
    needs_nvcc_stepping: "docs/stepping.md",
    the_trace: "docs/trace.md",
    trace_formats: "docs/trace-formats.md",
}

fn all_pages() -> Vec<String> {
    let docs = fs::read_dir(Path::new(CHECKOUT).join("docs")).unwrap();
    let names = docs.map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
    let pages = names.filter(|name| name.ends_with(".md"));
    pages
        .chain(["README.md".into(), "CHANGELOG.md".into()])
        .collect()
}

#[test]
fn no_other_page_has_a_command() {
    for path in all_pages()
        .iter()
        .filter(|p| !FOLLOWED.contains(&p.as_str()))
    {
        for command in page::passages(&read(path)).iter().flat_map(|p| &p.commands) {
            assert!(
                script_for(command).is_some(),
                "nothing runs `{command}` of {path}"
            );
        }
    }
}

#[test]
fn every_synopsis_has_a_real_subcommand_and_real_flags() {
    let directory = tempfile::tempdir().unwrap();
    let ask = |arguments: &[&str]| {
        support::run(support::isolated(support::command_path(), directory.path()).args(arguments))
    };
    let synopses = BTreeSet::from_iter(all_pages().iter().flat_map(|it| page::synopses(&read(it))));
    assert!(!synopses.is_empty());
    for (subcommand, flags) in synopses {
        let help = ask(&[&subcommand, "--help"]).success().stdout;
        for flag in flags {
            let is_key = || ask(&["config", "get", &flag]).status().success();
            assert!(
                help.contains(&format!("--{flag}")) || is_key(),
                "`{subcommand}` has no `--{flag}`"
            );
        }
    }
}

#[test]
fn the_code_that_a_page_quotes_is_in_a_file_that_it_links_to() {
    let link = regex_lite::Regex::new(r"\]\(\.\./([^)]*)\)").unwrap();
    for (name, language) in [
        ("cudarc", "cuda"),
        ("candle-and-burn", "rust"),
        ("nvcc", "cuda"),
        ("python", "python"),
        ("hang", "cuda"),
    ] {
        let page = read(&format!("docs/{name}.md"));
        let linked = String::from_iter(link.captures_iter(&page).map(|found| read(&found[1])));
        let blocks = page::blocks(&page, language);
        assert!(!blocks.is_empty(), "{name}");
        for block in blocks {
            assert!(linked.contains(&block), "{name}: {block}");
        }
    }
}

#[test]
fn every_link_leads_somewhere_and_the_readme_leads_to_every_page() {
    let link = regex_lite::Regex::new(r"\]\(([^)#:]*)(?:#([^)]*))?\)").unwrap();
    let anchor = |heading: &str| {
        let title = heading.trim_start_matches('#').trim().to_lowercase();
        let kept = title.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
        kept.replace(' ', "-")
    };
    for path in all_pages() {
        assert!(
            path == "README.md" || read("README.md").contains(&path),
            "{path}"
        );
        let page = Path::new(CHECKOUT).join(&path);
        for found in link.captures_iter(&read(&path)) {
            let target = match &found[1] {
                "" => page.clone(),
                file => page.parent().unwrap().join(file),
            };
            assert!(target.exists(), "{path}: {}", &found[0]);
            if let Some(wanted) = found.get(2) {
                let text = fs::read_to_string(target).unwrap();
                let mut headings = text.lines().filter(|line| line.starts_with('#'));
                assert!(
                    headings.any(|h| anchor(h) == wanted.as_str()),
                    "{path}: {}",
                    &found[0]
                );
            }
        }
    }
}
