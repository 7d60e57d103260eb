//! How scopes and messages get from the logging macros into the journal.

use log::kv::{self, Key, Value, VisitSource};
use ocannl_debug_core::logging::{self, Event, Sink};

use super::Journal;
use crate::SiteId;
use crate::store::record::{Body, Head, Statement};

impl Sink for Journal {
    fn enter(&self, event: &Event<'_>) {
        self.record(Body::Enter(self.statement(event)));
        self.record_overflow(event, event.depth.saturating_add(1));
    }

    fn exit(&self, event: &Event<'_>, panicked: bool) {
        self.record(Body::Leave {
            statement: self.statement(event),
            panicked,
        });
        self.record_overflow(event, event.depth);
    }

    fn message(&self, event: &Event<'_>) {
        match event.key_values.count() {
            0 => self.record_message(event, Vec::new()),
            _ => self.record_with_fields(event),
        }
    }
}

impl Journal {
    #[inline(always)]
    fn record_message(&self, event: &Event<'_>, fields: Vec<(&str, &str)>) {
        let statement = self.statement(event);
        self.record(Body::Message { statement, fields });
        self.record_overflow(event, event.depth);
    }

    #[inline(never)]
    fn record_with_fields(&self, event: &Event<'_>) {
        let mut pairs = Pairs(Vec::new());
        // A value that fails to format costs only itself and those after it.
        _ = event.key_values.visit(&mut pairs);
        let mut room = self.text_limit();
        let fitting = pairs.0.iter().take_while(|(key, value)| {
            room = room.saturating_sub(key.len() + value.len() + 8);
            room > 0
        });
        let fields: Vec<_> = fitting
            .map(|(key, value)| (key.as_str(), value.as_str()))
            .collect();
        let too_long = &pairs.0[fields.len()..];

        self.record_message(event, fields);
        for (key, value) in too_long {
            let text = &format!("{key}={value}");
            self.message(&Event {
                text,
                key_values: &None::<(&str, &str)>,
                ..*event
            });
        }
    }

    /// A text and its key-values can each have this many bytes, and still fit in a piece.
    fn text_limit(&self) -> usize {
        self.ring.piece_size / 2 - 512
    }

    /// The statement, with as much of its text as one record holds.
    #[inline(always)]
    fn statement<'a>(&self, event: &Event<'a>) -> Statement<'a> {
        let Event { site, text, .. } = event;
        let define = || self.define_statement(event).get();
        let site = site.id.map_or_else(define, |id| id.get_or_assign(define));
        Statement {
            head: Head {
                level: event.level.to_i8(),
                depth: event.depth,
                site: SiteId::from_raw(site),
            },
            channels: event.channels.to_byte(),
            text: &text[..text.floor_char_boundary(self.text_limit())],
        }
    }

    #[cold]
    fn define_statement(&self, event: &Event<'_>) -> SiteId {
        let site = event.site;
        // A scope without channels has a name that the program chose, and not a function's.
        let function = match event.channels.is_empty() {
            true => site.function.into(),
            false => logging::options().detail.function(site.function),
        };
        self.define_site(&function, site.target, site.file, site.line, site.file)
    }

    /// Records the part of a long text that its own record had no room for, as further messages.
    #[inline(always)]
    fn record_overflow(&self, event: &Event<'_>, depth: u16) {
        if event.text.len() > self.text_limit() {
            self.record_rest(event, depth);
        }
    }

    #[cold]
    fn record_rest(&self, event: &Event<'_>, depth: u16) {
        let mut text = event.text;
        while text.len() > self.text_limit() {
            text = &text[text.floor_char_boundary(self.text_limit())..];
            let statement = self.statement(&Event {
                text,
                depth,
                ..*event
            });
            let fields = Vec::new();
            self.record(Body::Message { statement, fields });
        }
    }
}

struct Pairs(Vec<(String, String)>);

impl<'kv> VisitSource<'kv> for Pairs {
    fn visit_pair(&mut self, key: Key<'kv>, value: Value<'kv>) -> Result<(), kv::Error> {
        use std::fmt::Write;
        let mut text = String::new();
        write!(text, "{value}")?;
        self.0.push((key.to_string(), text));
        Ok(())
    }
}
