//! Finds the commands on a page, and what the page says comes of them.
//!
//! A command is a line of an `sh` block, a `$` line of a `console` block, or a whole command between
//! backticks. No other block may hold one, apart from the CI job. It succeeds unless its comment says
//! `exits with N`. A `text` block right under an `sh` block holds lines of that block's output. In a
//! `console` block, what stands at the stepper's prompt is the command's input.

use regex_lite::Regex;

const PROMPT: &str = "(step) ";

/// Commands that a reader types one after the other, and lines that they print.
#[derive(Debug, Default)]
pub struct Passage {
    pub commands: Vec<String>,
    pub output: Vec<String>,
}

/// A stretch of a page.
enum Part {
    /// What stands between a pair of backticks, in prose.
    Span(String),
    /// Prose, which parts an `sh` block from a `text` block that is not its output.
    Prose,
    Block {
        language: String,
        lines: Vec<String>,
    },
}

fn parts(page: &str) -> Vec<Part> {
    let (mut parts, mut prose) = (Vec::new(), String::new());
    let joined = page.replace("\\\n", " ");
    let mut lines = joined.lines().chain(["```"]);
    while let Some(line) = lines.next() {
        let Some(language) = line.trim_start().strip_prefix("```") else {
            prose += &format!("{} ", line.trim());
            continue;
        };
        parts.extend((!prose.is_empty()).then_some(Part::Prose));
        let spans = prose.split('`').skip(1).step_by(2);
        parts.extend(spans.map(|span| Part::Span(span.into())));
        prose.clear();
        let block = lines.by_ref().take_while(|line| line.trim() != "```");
        parts.push(Part::Block {
            language: language.into(),
            lines: block.map(str::to_owned).collect(),
        });
    }
    // That is the fence which ended the last prose.
    parts.pop();
    parts
}

/// The text of each block in `wanted`.
pub fn blocks(page: &str, wanted: &str) -> Vec<String> {
    let blocks = parts(page).into_iter().filter_map(|part| match part {
        Part::Block { language, lines } if language == wanted => Some(lines.join("\n")),
        _ => None,
    });
    blocks.collect()
}

pub fn passages(page: &str) -> Vec<Passage> {
    let mut passages: Vec<Passage> = Vec::new();
    let mut follows_commands = false;
    for part in parts(page) {
        let is_commands = matches!(&part, Part::Block { language, .. } if language == "sh");
        match part {
            Part::Span(span) if is_command(&span) => passages.push(Passage {
                commands: vec![span],
                ..Passage::default()
            }),
            Part::Span(_) | Part::Prose => {}
            Part::Block { language, lines } => match language.as_str() {
                "sh" => passages.push(Passage {
                    commands: lines,
                    ..Passage::default()
                }),
                "text" if follows_commands => passages.last_mut().unwrap().output = lines,
                "console" => passages.push(session(lines)),
                "yaml" => {}
                "bash" | "shell" | "zsh" => panic!("commands belong in an `sh` block: {lines:?}"),
                _ => assert!(
                    !lines
                        .iter()
                        .any(|it| it.starts_with("$ ") || is_command(it)),
                    "commands belong in an `sh` or a `console` block: {lines:?}"
                ),
            },
        }
        follows_commands = is_commands;
    }
    passages
}

/// Parts a `console` block into what is typed and what is printed.
fn session(lines: Vec<String>) -> Passage {
    let (mut passage, mut input) = (Passage::default(), String::new());
    for line in lines {
        if let Some(command) = line.strip_prefix("$ ") {
            passage.commands.push(command.into());
        } else if let Some(typed) = line.strip_prefix(PROMPT) {
            input += &format!(" '{typed}'");
        } else {
            passage.output.push(line);
        }
    }
    if !input.is_empty() {
        for command in &mut passage.commands {
            *command = format!("printf '%s\\n'{input} | {command}");
        }
    }
    passage
}

/// Whether `text` can be typed as it is. A subcommand's bare name cannot, nor a synopsis that has
/// placeholders or stops before the program.
fn is_command(text: &str) -> bool {
    let start = r"^([A-Z_]+=\S+ )*(ocannl-debug [a-z]+|pip (install|wheel)|\./\S+) \S";
    let start = Regex::new(start).unwrap();
    let placeholder = Regex::new(r"[ =][A-Z]{2,}…?( |$)| \[|…| --$").unwrap();
    // Quoted text, such as SQL, has capitals of its own.
    let unquoted = String::from_iter(text.split('"').step_by(2));
    start.is_match(text) && !placeholder.is_match(&unquoted)
}

/// Each mention of a subcommand that is not run: its name, and the names of its flags.
pub fn synopses(page: &str) -> Vec<(String, Vec<String>)> {
    let texts = parts(page).into_iter().flat_map(|part| match part {
        Part::Span(span) => vec![span],
        Part::Block { language, lines } if language != "sh" => lines,
        _ => Vec::new(),
    });
    let start = Regex::new("^ocannl-debug ([a-z]+)").unwrap();
    let flag = Regex::new("--([a-z][a-z-]*)").unwrap();
    let synopses = texts.filter(|text| !is_command(text)).filter_map(|text| {
        let ours = text.split(" -- ").next()?;
        let flags = flag.captures_iter(ours).map(|found| found[1].into());
        Some((start.captures(ours)?[1].into(), flags.collect()))
    });
    synopses.collect()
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
