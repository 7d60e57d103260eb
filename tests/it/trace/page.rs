//! The HTML page, in a real browser. A script added to the page acts as a user, and reports.

use std::process::Command;

use ocannl_debug::config::DebugBackend;
use serde_json::{Value as Json, json};

use super::fixture::*;
use super::formats::{HOSTILE, hostile_run};

const HELPERS: &str = r#"
    const texts = (selector) => [...document.querySelectorAll(selector)].map((it) => it.textContent);
    const rows = () => texts(".row:not(.thread) .says");
    const row = (text) => [...document.querySelectorAll(".row")].find((it) => it.textContent.includes(text));
    const type = (text) => { $("search").value = text; $("search").dispatchEvent(new Event("input")); };
    const repaint = () => document.dispatchEvent(new Event("theme"));
"#;

/// Opens the project's page, runs `script` as a function's body, and gives what that returns.
fn browse(project: &Project, script: &str) -> Json {
    let watch = "<script>const errors = []; onerror = (message) => errors.push(message);</script>";
    let act = format!(
        "<script>{HELPERS} let result; try {{ result = (() => {{ {script} }})(); }} catch (error) {{ errors.push(error.stack); }} \
         document.body.textContent = `REPORT${{encodeURIComponent(JSON.stringify({{ errors, result }}))}} END`;</script>"
    );
    let page =
        project
            .read("log_files/app/debug.html")
            .replacen("<body>", &format!("<body>{watch}"), 1);
    std::fs::write(
        project.path("test.html"),
        page.replacen("</body>", &format!("{act}</body>"), 1),
    )
    .unwrap();
    // SAFETY: this call has no preconditions.
    let is_root = unsafe { libc::geteuid() } == 0;
    let output = Command::new("chromium")
        .args(is_root.then_some("--no-sandbox"))
        .args([
            "--headless",
            "--disable-gpu",
            "--disable-background-networking",
            "--window-size=1400,1200",
            "--dump-dom",
        ])
        .arg(format!(
            "--user-data-dir={}",
            project.path("profile").display()
        ))
        .arg(project.path("test.html"))
        .output()
        .expect("chromium is not installed");
    let dom = String::from_utf8(output.stdout).unwrap();
    let report = dom
        .split_once("REPORT")
        .and_then(|it| it.1.split_once(" END"))
        .expect(&dom)
        .0;
    let report: Json =
        serde_json::from_slice(&percent_encoding::percent_decode_str(report).collect::<Vec<_>>())
            .unwrap();
    assert_eq!(report["errors"], json!([]));
    report["result"].clone()
}

fn start(project: &Project) -> Run {
    project.start_with(|options| options.formats = vec![DebugBackend::Html.into()])
}

#[test]
#[ignore = "needs Chromium"]
fn needs_chromium_the_page_folds_searches_zooms_and_links() {
    let project = Project::new();
    start(&project).train().finish();
    let seen = browse(
        &project,
        r#"
        const seen = { all: rows().length, tiles: texts(".tile b").slice(1), problems: texts(".problem pre") };
        seen.link = row("cuMemcpyHtoD").querySelector("a").href;
        row("first").click();
        seen.folded = rows().length;
        type("BUF#5");
        seen.found = [rows().map((it) => it.trim()), texts(".row mark"), $("match-count").textContent];

        const picture = () => (repaint(), $("timeline").toDataURL()), whole = picture();
        $("zoom-in").click();
        seen.zooms = picture() !== whole;
        $("zoom-all").click();
        seen.returns = picture() === whole;

        const brightness = () => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]);
        const before = brightness();
        $("theme").click();
        seen.themes = Math.abs(brightness() - before) > 200;
        seen.fetched = performance.getEntriesByType("resource").length;
        return seen;
        "#,
    );
    let expected = json!({
        "all": 19,
        "tiles": ["19", "13", "4", "4.00 KiB", "5.20 KiB"],
        "problems": ["cuStreamSynchronize stream=0 → CUDA_ERROR_ILLEGAL_ADDRESS"],
        "link": "file:///home/me/app/src/gpu.rs#L20",
        "folded": 12,
        "found": [["second", "pass", "cuMemAlloc buf#5 100 B"], ["buf#5"], "1 match"],
        "zooms": true, "returns": true, "themes": true, "fetched": 0,
    });
    assert_eq!(seen, expected);
}

#[test]
#[ignore = "needs Chromium"]
fn needs_chromium_markup_in_a_record_stays_text() {
    let project = Project::new();
    hostile_run(&project);
    let seen = browse(
        &project,
        "row('key=').click(); return [document.images.length, document.title, texts('#detail pre')];",
    );
    let shown = HOSTILE.replace('\u{1b}', "\\u{1b}");
    assert_eq!(
        seen,
        json!([0, "app · ocannl-debug", [format!("{shown} key={shown}")]])
    );
}

#[test]
#[ignore = "needs Chromium"]
fn needs_chromium_a_long_run_has_few_elements_and_says_what_it_leaves_out() {
    let project = Project::new();
    let run = start(&project);
    run.scope("main", |run| {
        for step in 0..40_000 {
            run.scope("step", |run| {
                run.say(&format!("step {step}."));
                run.journal.end(
                    run.begin_launch(&launch(1, 1)),
                    (step == 5000).then_some(ILLEGAL_ADDRESS),
                );
            });
        }
    });
    run.finish();
    let seen = browse(
        &project,
        r#"
        $("expand").click();
        const isLight = document.querySelectorAll("*").length < 2000;
        const matches = (text) => (type(text), $("match-count").textContent);
        return [isLight, matches("step 0."), matches("step 6000."), matches("step 39999."), matches("ILLEGAL"), $("notices").textContent];
        "#,
    );
    assert_eq!(
        seen.as_array().unwrap()[..5],
        [
            json!(true),
            json!("1 match"),
            json!("0 matches"),
            json!("1 match"),
            json!("1 match")
        ]
    );
    // Of the 20,001 in the middle, the failure and its step stay.
    assert!(
        seen[5]
            .as_str()
            .unwrap()
            .contains("leaves out 19999 of 120001 records"),
        "{seen}"
    );
}
