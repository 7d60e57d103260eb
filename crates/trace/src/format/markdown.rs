//! `debug.md`: the facts of the run, then a nested list for each thread.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Write as _};
use std::io::{self, Write};

use ocannl_debug_core::logging::Escaped;
use rustc_hash::FxHashMap;

use super::line::IN_FLIGHT;
use crate::read::ScopeEnds;
use crate::store::record::ThreadId;
use crate::{Body, Event, SiteId, Style, Trace};

/// The records that wait in memory for their thread's turn. More threads take more passes.
const HELD_BACK: u64 = 200_000;
/// Lists nest no deeper, or a runaway recursion would give quadratically much.
const MAX_NESTING: usize = 50;

pub fn write(trace: &Trace, style: &Style, out: &mut impl Write) -> io::Result<()> {
    let ends = ScopeEnds::of(trace)?;
    let mut threads = BTreeMap::<ThreadId, (String, u64)>::new();
    trace.each(|event| {
        let (thread_name, count) = threads.entry(event.thread).or_default();
        *count += 1;
        if let Body::Thread { name, .. } = event.body {
            name.clone_into(thread_name);
        }
        Ok(())
    })?;

    writeln!(out, "# {}\n", Literal(&trace.catalog.run.program))?;
    let damage = trace.damage().into_iter().map(|text| ("note", text));
    for (label, text) in trace.overview().into_iter().chain(damage) {
        writeln!(out, "- **{label}:** {}", Literal(&text))?;
    }

    let heading =
        |thread: ThreadId, name: &str| format!("\n## Thread {thread}: {}\n\n", Literal(name));
    let mut items = Items {
        style,
        ends,
        links: FxHashMap::default(),
    };
    let mut threads = threads.into_iter().peekable();
    while let Some((first, (name, _))) = threads.next() {
        out.write_all(heading(first, &name).as_bytes())?;
        let (mut later, mut held) = (BTreeMap::new(), 0);
        while let Some((thread, (name, count))) =
            threads.next_if(|(_, (_, count))| held + count <= HELD_BACK)
        {
            later.insert(thread, heading(thread, &name));
            held += count;
        }
        let mut item = String::new();
        trace.each(|event| {
            item.clear();
            if let Some(list) = if event.thread == first {
                Some(&mut item)
            } else {
                later.get_mut(&event.thread)
            } {
                _ = items.write(list, event);
            }
            out.write_all(item.as_bytes())
        })?;
        later
            .values()
            .try_for_each(|list| out.write_all(list.as_bytes()))?;
    }
    Ok(())
}

struct Items<'a> {
    style: &'a Style,
    ends: ScopeEnds,
    links: FxHashMap<Option<SiteId>, String>,
}

impl Items<'_> {
    fn write(&mut self, out: &mut String, event: &Event<'_>) -> fmt::Result {
        let style = self.style;
        if event.kind().is_none() {
            return Ok(());
        }
        write!(out, "{:1$}- `", "", 2 * event.nesting.min(MAX_NESTING))?;
        if let Some(time) = style.time(event) {
            write!(out, "{} ", time.to_string().trim_start())?;
        }
        write!(out, "{}` ", event.label())?;
        for (part, is_marked) in style.split_highlights(&event.content()) {
            let (open, close) = if is_marked {
                ("<mark>", "</mark>")
            } else {
                ("", "")
            };
            write!(out, "{open}{}{close}", Literal(part))?;
        }

        let end = self.ends.get(event);
        if let Some(end) = end.filter(|end| !end.result.is_empty()) {
            write!(out, " = {}", Literal(end.result))?;
        }
        let remark = match (event.status, end, &event.body) {
            (Some(status), ..) => Some(status.name.as_str()),
            (_, Some(end), _) => end.panicked.then_some("panicked"),
            (_, None, Body::Enter(_)) => Some("still open"),
            _ => event.is_in_flight().then_some(IN_FLIGHT),
        };
        if let Some(remark) = remark {
            write!(out, " **{}**", Literal(remark))?;
        }
        if let Some(duration) = event
            .duration
            .or(end.map(|end| end.duration))
            .and_then(|it| style.duration(it))
        {
            write!(out, " *{duration}*")?;
        }
        let link = self.links.entry(event.site_id()).or_insert_with(|| {
            let location = event
                .site()
                .and_then(|site| style.location(site))
                .map(|it| it.to_string());
            match (
                location,
                event
                    .site()
                    .and_then(|site| style.link(site, &event.catalog.run)),
            ) {
                (Some(location), Some(url)) => {
                    format!(" [{}]({})", Literal(&location), url.replace('&', "&amp;"))
                }
                (Some(location), None) => format!(" ({})", Literal(&location)),
                (None, _) => String::new(),
            }
        });
        writeln!(out, "{link}")
    }
}

/// Text that Markdown shows as it is, on one line.
struct Literal<'a>(&'a str);

impl Display for Literal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = Escaped(self.0).to_string();
        for (index, c) in text.char_indices() {
            // An underscore within a word means nothing, and names are full of them.
            let in_word = || {
                text[..index].ends_with(char::is_alphanumeric)
                    && text[index + 1..].starts_with(char::is_alphanumeric)
            };
            match c {
                '<' => f.write_str("&lt;"),
                '>' => f.write_str("&gt;"),
                '&' => f.write_str("&amp;"),
                '_' if in_word() => f.write_char(c),
                '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => write!(f, "\\{c}"),
                // It would close a heading.
                '#' if text[index..].trim_end().bytes().all(|it| it == b'#') => f.write_str("\\#"),
                // GitHub would make a link of what follows, with our backslashes in it.
                ':' if text[index..].starts_with("://") => f.write_str("\\:"),
                '.' if text[..index].ends_with("www") => f.write_str("\\."),
                _ => f.write_char(c),
            }?;
        }
        Ok(())
    }
}
