//! Every command in the README and the manual works, and prints what the page says.

mod desk;
mod page;

use std::fs;
use std::path::Path;

use desk::Desk;

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

/// Commands that build, install or test the project itself, and the script of CI that runs each.
const IN_SCRIPTS: [(&str, &str); 4] = [
    ("cargo test", ".ci/run"),
    ("cargo bench", ".ci/full"),
    ("cargo install", "scripts/test-install.sh"),
    ("pip install", ".ci/setup"),
];

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(CHECKOUT).join(path)).unwrap()
}

fn is_run_by_a_script(command: &str) -> bool {
    let command = command.trim_start_matches("OCANNL_TOOL_FULL=1 ");
    IN_SCRIPTS
        .iter()
        .any(|(start, script)| command.starts_with(start) && read(script).contains(start))
}

/// Types the page's commands from top to bottom.
fn follow(path: &str) {
    let (desk, mut exports) = (Desk::new(), String::new());
    let passages = page::passages(&read(path));
    assert!(!passages.is_empty());
    for passage in passages {
        let mut printed = String::new();
        for command in passage.commands.iter().filter(|c| !is_run_by_a_script(c)) {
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
    #[ignore = "needs nvcc"]
    needs_nvcc_a_program_that_nvcc_builds: "docs/nvcc.md",
    #[ignore = "needs numba-cuda"]
    needs_python_libraries: "docs/libraries.md",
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
    pages.chain(["README.md".into()]).collect()
}

#[test]
fn no_other_page_has_a_command() {
    for path in all_pages()
        .iter()
        .filter(|p| !FOLLOWED.contains(&p.as_str()))
    {
        for command in page::passages(&read(path)).iter().flat_map(|p| &p.commands) {
            assert!(
                is_run_by_a_script(command),
                "nothing runs `{command}` of {path}"
            );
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
