//! Changes while the program runs: from code, and from edits to a file.

use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use ocannl_debug_core::config::{Backend, Key, Live, Update, Values, Watcher};
use ocannl_debug_core::logging::Level;

use super::*;

fn level(level: u8) -> Values {
    Values::new().set(Key::log_level, level)
}

#[test]
fn code_outranks_flags_and_scopes_can_end_in_any_order() {
    let mut live = Live::new(quiet(&sources(&["--log-level=2"], &[])));
    let outer = live.push(&level(4)).unwrap();
    let inner = live.push(&level(5)).unwrap();
    live.undo(outer);
    assert_eq!(live.settings().log_level, Level::new(5));
    assert_eq!(live.settings().origin(Key::log_level), &Origin::Code);
    live.undo(inner);
    assert_eq!(live.settings().log_level, Level::DEBUG);
}

#[test]
fn lasting_changes_survive_a_reload_and_do_not_pile_up() {
    let mut live = Live::new(Settings::default());
    live.set(&level(0).set("log_indent", false)).unwrap();
    (1..=9).for_each(|number| live.set(&level(number)).unwrap());
    live.reload(quiet(&sources(
        &["--ocannl_log_info=false"],
        &[("RUST_LOG", "warn")],
    )));
    let settings = live.settings();
    assert_eq!(
        (settings.log_level, settings.log_indent, settings.log_info),
        (Level::MAX, false, false)
    );
    assert_eq!(settings.history(Key::log_level).len(), 1);
    assert_eq!(settings.log_filter.default_level(), None);
}

#[test]
fn a_bad_change_changes_nothing() {
    let mut live = Live::new(Settings::default());
    let values = level(9)
        .set("backend", "cpu")
        .set("log_chanels", 4)
        .set("log_detail", "loud");
    let error = live.set(&values).unwrap_err().to_string();
    assert_mentions(
        &error,
        &["`backend` cannot change", "`log_channels`?", "`loud`"],
    );
    assert_eq!(live.settings().log_level, Level::INFO);
}

fn watch(project: &Project) -> (Watcher, Receiver<Update>) {
    let (sender, updates) = mpsc::channel();
    let on_update = move |update| drop(sender.send(update));
    (
        Watcher::start(project.sources(&[], &[]), &project.settings(), on_update).unwrap(),
        updates,
    )
}

/// Saves as an editor does, by putting a new file in the old one's place.
fn save(project: &Project, relative: &str, text: &str, updates: &Receiver<Update>) -> Update {
    project.write("draft", text);
    fs::rename(project.path("draft"), project.path(relative)).unwrap();
    updates.recv_timeout(Duration::from_secs(60)).unwrap()
}

#[test]
fn the_watcher_applies_edits_and_keeps_the_old_settings_through_a_broken_one() {
    let project = Project::with("ocannl_config", "log_level=1");
    let (watcher, updates) = watch(&project);
    let save = |text| save(&project, "work/app/ocannl_config", text, &updates);

    assert_eq!(
        save("log_level=2").settings.unwrap().log_level,
        Level::DEBUG
    );
    let broken = save("log_level=lots");
    assert!(broken.settings.is_none());
    assert_mentions(
        &broken.warnings[0].to_string(),
        &["warning", "`lots`", "old settings"],
    );
    let mended = save("log_level=3");
    assert_eq!(
        (mended.settings.unwrap().log_level, mended.warnings),
        (Level::TRACE, vec![])
    );

    drop(watcher);
    assert!(updates.recv().is_err(), "the thread ends");
}

#[test]
fn the_watcher_sees_a_new_file_and_says_what_must_wait_for_the_next_run() {
    let project = Project::new();
    let (_watcher, updates) = watch(&project);
    let update = save(
        &project,
        "work/ocannl_config.toml",
        "log_level = 2\nbackend = 'cpu'",
        &updates,
    );
    let settings = update.settings.unwrap();
    assert_eq!(
        (settings.log_level, settings.backend),
        (Level::DEBUG, Backend::Auto)
    );
    assert_mentions(update.warnings[0].message(), &["`backend`", "next run"]);
}
