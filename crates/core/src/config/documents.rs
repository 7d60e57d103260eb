//! The documents that are generated from the table of keys: the example files, the JSON schema and
//! the reference page.

use serde_json::{Map, Value as Json, json};

use super::keys::{INERT_FAMILIES, INERT_KEYS, INERT_PROFILES, Key, Settings};
use super::spec::Spec;
use super::value::Shape;

const WIDTH: usize = 96;

/// `ocannl_config.example`: every key with its default, commented out.
pub fn example() -> String {
    let intro = "Settings for ocannl-debug, one `key=value` to a line. Save this as `ocannl_config` in \
        the directory that the program runs in, or in any directory above it. Each key is shown with \
        its default: remove the `#` before those that you change. An empty value means unset.";
    commented_file(intro, |key| {
        format!(
            "{key}={}",
            if key.spec().optional {
                ""
            } else {
                key.spec().default
            }
        )
    })
}

/// The same for `ocannl_config.toml`.
pub fn toml_example() -> String {
    let intro = "Settings for ocannl-debug. This file counts for programs that run in its directory or \
        below it. Each key is shown with its default: remove the `#` before those that you change. An \
        empty string means unset. Keys under `[profile.NAME]` apply when `profile` is NAME.";
    commented_file(intro, |key| format!("{key} = {}", default_in_toml(key)))
}

fn commented_file(intro: &str, line: impl Fn(Key) -> String) -> String {
    let mut text = comment(intro);
    for keys in sections() {
        text += &format!("\n## {}\n", keys[0].spec().section);
        for &key in keys {
            text += &format!("\n{}#{}\n", comment(&description(key)), line(key));
        }
    }
    text
}

fn comment(text: &str) -> String {
    wrap(text)
        .iter()
        .map(|line| format!("# {line}\n"))
        .collect()
}

/// `text` in lines that fit a terminal.
pub(crate) fn wrap(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < WIDTH => *line += &format!(" {word}"),
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

/// The keys, in the sections of the table.
pub(crate) fn sections() -> impl Iterator<Item = &'static [Key]> {
    Key::ALL.chunk_by(|a, b| a.spec().section == b.spec().section)
}

/// What the key does, what it takes, and the rules that it is under.
pub(crate) fn description(key: Key) -> String {
    let spec = key.spec();
    let mut sentences = vec![spec.help().to_owned()];
    sentences.extend(takes(spec));
    if spec.optional && spec.default != "none" {
        sentences.push(format!("When unset: {}.", spec.default));
    }
    sentences.extend(rules(spec));
    sentences.join(" ")
}

fn takes(spec: &Spec) -> Option<String> {
    let is_plain = matches!(spec.shape, Shape::Bool | Shape::Path) || spec.expected() == "text";
    (!is_plain).then(|| format!("Takes {}.", spec.expected()))
}

fn rules(spec: &Spec) -> impl Iterator<Item = String> {
    let alias = spec.alias.map(|alias| format!("Also read from `{alias}`."));
    let rules = [
        (
            spec.runs_code,
            "Ignored in a discovered file, since it loads or runs code.",
        ),
        (spec.before_files, "Ignored in any file."),
    ];
    alias.into_iter().chain(
        rules
            .into_iter()
            .filter(|rule| rule.0)
            .map(|rule| rule.1.to_owned()),
    )
}

fn default_in_toml(key: Key) -> Json {
    match key.spec().shape {
        _ if key.spec().optional => "".into(),
        Shape::Size => key.spec().default.into(),
        _ => Settings::default().json(key),
    }
}

/// A JSON schema of `ocannl_config.toml`, for editors.
pub fn schema() -> String {
    let reference = |key: &Key| {
        (
            key.to_string(),
            json!({ "$ref": format!("#/definitions/{key}") }),
        )
    };
    let in_tables = Key::ALL.iter().filter(|key| key.spec().per_kernel).map(|key| {
        let (name, usual) = reference(key);
        match key.spec().picks_kernels {
            true => (name, json!({ "description": description(*key), "anyOf": [{ "type": "boolean" }, usual] })),
            false => (name, usual),
        }
    });
    let in_tables: Map<_, _> = in_tables.collect();
    let kernels = json!({
        "description": "Settings for the kernels that a name or a glob picks.",
        "type": "object",
        "additionalProperties": { "type": "object", "properties": in_tables, "additionalProperties": false },
    });
    let table = |mut properties: Map<String, Json>| {
        properties.insert(
            "app".into(),
            json!({ "description": "The program's own settings.", "type": "object" }),
        );
        properties.insert("kernel".into(), json!({ "$ref": "#/definitions/kernel" }));
        let inert = format!(
            "^({}.*|{})$",
            INERT_FAMILIES.join(".*|"),
            INERT_KEYS.join("|")
        );
        json!({
            "type": "object",
            "properties": properties,
            "patternProperties": { inert: { "description": "One of OCANNL's keys, with no effect here." } },
            "additionalProperties": false,
        })
    };
    let in_profiles = Key::ALL.iter().filter(|key| !key.spec().outside_profiles);
    let profiles = json!({ "type": "object", "additionalProperties": table(in_profiles.map(reference).collect()) });
    let mut properties: Map<_, _> = Key::ALL.iter().map(reference).collect();
    let (_, name) = reference(&Key::profile);
    properties.insert("ocannl_profile".to_owned(), name.clone());
    properties["profile"] =
        json!({ "description": description(Key::profile), "anyOf": [name, profiles] });

    let mut schema = table(properties);
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "ocannl_config.toml".into();
    schema["definitions"] = Key::ALL
        .iter()
        .map(|&key| (key.to_string(), key_schema(key)))
        .collect();
    schema["definitions"]["kernel"] = kernels;
    format!("{schema:#}\n")
}

fn key_schema(key: Key) -> Json {
    let spec = key.spec();
    let text = json!({ "type": "string" });
    let word = json!({ "enum": spec.words });
    let number = |least: u64, greatest: u64| json!({ "type": "integer", "minimum": least, "maximum": greatest });
    let list = |items: &Json| json!({ "type": "array", "items": items });
    let matching = |pattern: String| json!({ "type": "string", "pattern": pattern });
    let joined = |more: &str| {
        let one = format!("({}|{more})", spec.words.join("|"));
        matching(format!("^{one}( *[,+|] *{one})*$"))
    };
    let mut forms = match spec.shape {
        Shape::Bool => vec![json!({ "type": "boolean" })],
        Shape::Number => vec![
            spec.range
                .map_or(json!({ "type": "integer", "minimum": 0 }), |(a, b)| {
                    number(a, b)
                }),
        ],
        Shape::Size => vec![
            json!({ "type": "integer", "minimum": 1 }),
            matching("^[0-9.]+ *([KkMmGgTt]i?)?[Bb]?$".to_owned()),
        ],
        Shape::Fraction => vec![json!({ "type": "number", "minimum": 0, "maximum": 1 })],
        Shape::Time => vec![json!({ "type": "number", "exclusiveMinimum": 0 }), text],
        Shape::Level => vec![word, number(0, 9)],
        Shape::Word if key == Key::backend => vec![
            word,
            matching("^((sync|multicore|multidev)_)?cc$".to_owned()),
        ],
        Shape::Word if !spec.words.is_empty() => vec![word],
        Shape::Set => vec![list(&word), word, joined("none")],
        Shape::Mask => vec![
            list(&word),
            word,
            joined("[0-9]+|0x[0-9a-fA-F]+"),
            number(0, 31),
        ],
        Shape::Table => vec![list(&text), text, json!({ "type": ["object", "integer"] })],
        Shape::Terms => vec![list(&text), text],
        Shape::Word | Shape::Text | Shape::Path | Shape::Program => vec![text],
    };
    let mut schema = json!({ "description": description(key) });
    if spec.optional {
        forms.push(json!({ "const": "" }));
    } else {
        schema["default"] = default_in_toml(key);
    }
    schema["anyOf"] = forms.into();
    schema
}

/// The page of the manual that lists every key.
pub fn reference() -> String {
    let mut page = String::from(
        "<!-- Generated from crates/core/src/config/keys.rs by `OCANNL_TOOL_BLESS=1 cargo test generated`. -->\n\
         # Keys\n\n\
         This page lists every setting. You can give each one as a line in a config file (`log_level=2`), as a\n\
         variable (`OCANNL_LOG_LEVEL=2`) or as a flag (`--ocannl_log_level=2`). [Configuration](configuration.md)\n\
         says which of those wins.\n\n\
         Some keys have marks after their names:\n\n\
         - *bare*: your program also takes the flag without the prefix, as in `--log-level=2`.\n\
         - *live*: the value can [change while the program runs](configuration.md#changes-while-the-program-runs).\n\
         - *kernel*: the key can also be [set for some kernels only](configuration.md#settings-for-some-kernels).\n\n\
         A *discovered* file is one that was found in the working directory or above it. Such a file\n\
         [is not trusted](configuration.md#trust) with the keys that load code.\n",
    );
    for keys in sections() {
        page += &format!(
            "\n## {}\n\n| Key | Default | Meaning |\n|---|---|---|\n",
            keys[0].spec().section
        );
        for &key in keys {
            let spec = key.spec();
            let marks = [
                (spec.takes_unprefixed_flag(), " *bare*"),
                (spec.live, " *live*"),
                (spec.per_kernel, " *kernel*"),
            ];
            let marks: String = marks
                .iter()
                .filter(|mark| mark.0)
                .map(|mark| mark.1)
                .collect();
            let sentences = [spec.help().to_owned()]
                .into_iter()
                .chain(takes(spec))
                .chain(rules(spec));
            let meaning = sentences.collect::<Vec<_>>().join(" ").replace('|', "\\|");
            page += &format!(
                "| `{key}`{marks} | {} | {meaning} |\n",
                spec.shown_default()
            );
        }
    }
    let families = INERT_FAMILIES.iter().map(|family| format!("`{family}*`"));
    let keys: Vec<_> = families
        .chain(INERT_KEYS.iter().map(|key| format!("`{key}`")))
        .collect();
    let inert = format!(
        "So that one file can serve both projects, these keys of OCANNL's are accepted, but have no effect \
         here: {}. The same goes for OCANNL's built-in profiles, `{}`.",
        keys.join(", "),
        INERT_PROFILES.join("`, `"),
    );
    page + "\n## OCANNL's other keys\n\n" + &wrap(&inert).join("\n") + "\n"
}
