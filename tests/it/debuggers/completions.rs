//! The completion scripts, in the shells that they are for.

use std::process::Command;

use tempfile::TempDir;

use super::command;
use crate::support::run;

/// What `shell` prints for `line`, after it has read its script.
fn after_script(shell: &str, before: &str, line: &str) -> String {
    let directory = TempDir::new().unwrap();
    let script = run(command(directory.path()).args(["completions", shell]))
        .success()
        .stdout;
    std::fs::write(directory.path().join("script"), script).unwrap();
    let mut shell = Command::new(shell);
    shell.current_dir(&directory).env("HOME", directory.path());
    let ran = run(shell.args(["-c", &format!("{before} source ./script; {line}")])).success();
    assert_eq!(ran.stderr, "");
    ran.stdout
}

#[test]
fn bash_completes_subcommands_and_keys() {
    let complete = |words: &str| {
        let line = format!(
            r#"COMP_WORDS=(ocannl-debug {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            read -r function < <(complete -p ocannl-debug | sed 's/.*-F \([^ ]*\).*/\1/')
            $function ocannl-debug "${{COMP_WORDS[COMP_CWORD]}}" "${{COMP_WORDS[COMP_CWORD - 1]}}"
            echo "${{COMPREPLY[@]}}""#
        );
        after_script("bash", "", &line)
    };
    assert_eq!(complete("prof"), "profile\n");
    assert_eq!(complete("run --log-cha"), "--log-channels\n");
}

#[test]
#[ignore = "needs fish"]
fn needs_fish_completes_subcommands_and_keys() {
    assert!(after_script("fish", "", "complete -C 'ocannl-debug prof'").starts_with("profile\t"));
    assert!(
        after_script("fish", "", "complete -C 'ocannl-debug run --log-cha'")
            .starts_with("--log-channels\t")
    );
}

#[test]
#[ignore = "needs zsh"]
fn needs_zsh_registers_the_completion() {
    let registered = after_script(
        "zsh",
        "autoload -U compinit; compinit -u;",
        "echo $_comps[ocannl-debug]",
    );
    assert_eq!(registered, "_ocannl-debug\n");
}
