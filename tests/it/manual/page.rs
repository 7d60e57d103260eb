//! Finds the commands on a page, and what the page says comes of them.
//!
//! A command is a line of an `sh` block, a `$` line of a `console` block, or a whole
//! `ocannl-debug` command between backticks. It succeeds unless its comment says `exits with N`.
//! A `text` block right under an `sh` block holds lines of that block's output. In a `console` block, what
//! stands at the stepper's prompt is the command's input.

use regex_lite::Regex;

const PROMPT: &str = "(step) ";

/// Commands that a reader types one after the other, and lines that they print.
#[derive(Debug, Default)]
pub struct Passage {
    pub commands: Vec<String>,
    pub output: Vec<String>,
}

pub fn passages(page: &str) -> Vec<Passage> {
    let mut passages: Vec<Passage> = Vec::new();
    let joined = page.replace("\\\n", " ");
    let mut lines = joined.lines();
    let mut follows_commands = false;
    while let Some(line) = lines.next() {
        let Some(language) = line.strip_prefix("```") else {
            passages.extend(inline_commands(line).map(|command| Passage {
                commands: vec![command.into()],
                ..Passage::default()
            }));
            follows_commands = false;
            continue;
        };
        let block = lines.by_ref().take_while(|line| *line != "```");
        let block: Vec<String> = block.map(str::to_owned).collect();
        match language {
            "sh" => passages.push(Passage {
                commands: block,
                ..Passage::default()
            }),
            "text" if follows_commands => passages.last_mut().unwrap().output = block,
            "console" => {
                let (typed, output): (Vec<_>, _) =
                    block.into_iter().partition(|line| line.starts_with("$ "));
                let (input, output): (Vec<String>, _) = output
                    .into_iter()
                    .partition(|line| line.starts_with(PROMPT));
                let input =
                    String::from_iter(input.iter().map(|it| format!(" '{}'", &it[PROMPT.len()..])));
                let pipe = if input.is_empty() {
                    input
                } else {
                    format!("printf '%s\\n'{input} | ")
                };
                let commands = typed
                    .iter()
                    .map(|line| format!("{pipe}{}", &line[2..]))
                    .collect();
                passages.push(Passage { commands, output });
            }
            _ => assert!(
                !block.iter().any(|line| line.starts_with("$ ")),
                "commands belong in a `console` block: {block:?}"
            ),
        }
        follows_commands = language == "sh";
    }
    passages
}

/// Not a command's bare name, nor a synopsis with placeholders.
fn inline_commands(line: &str) -> impl Iterator<Item = &str> {
    let spans = line.split('`').skip(1).step_by(2);
    spans.filter(|span| {
        let words: Vec<_> = span.split(' ').collect();
        let is_placeholder = |word: &&str| word.starts_with(|c: char| c.is_uppercase() || c == '[');
        words[0] == "ocannl-debug" && words.len() > 2 && !words.iter().any(is_placeholder)
    })
}

pub fn exit_status(command: &str) -> i32 {
    let said = Regex::new(r"#.*exits with (\d+)").unwrap();
    said.captures(command)
        .map_or(0, |found| found[1].parse().unwrap())
}

/// Matches the output that a page's line stands for. Times, addresses, spacing and the reader's
/// home may differ, and `…` is anything.
pub fn pattern(line: &str) -> Regex {
    let mut pattern = regex_lite::escape(line.trim());
    for (varying, stand_in) in [
        (r"\d+\\\.\d+ (?:ms|s)\b", r"[\d.]+\s(?:ms|s)"),
        (r"\b\d+\\\.\d{6}\b", r"[\d.]+"),
        (r"0x[0-9a-f]{9,}", "0x[0-9a-f]+"),
        ("/home/me|…", ".*"),
        (" +", " +"),
    ] {
        let varying = Regex::new(varying).unwrap();
        pattern = varying
            .replace_all(&pattern, regex_lite::NoExpand(stand_in))
            .into_owned();
    }
    Regex::new(&pattern).unwrap()
}
