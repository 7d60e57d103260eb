//! The sources that are not on the disk, which the client gets from us.
//!
//! A client keeps the text of a reference for the whole session. So a reference stands for a text and not for a name,
//! which all the programs of NVRTC may share.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Server;
use crate::Result;
use crate::protocol::{At, Frame, Question};

#[derive(PartialEq)]
pub struct Source {
    pub name: String,
    lines: Vec<String>,
}

#[derive(Default)]
pub struct Sources {
    /// Their references count from 1.
    all: Vec<Source>,
    /// The reference for each name in the launch of the latest stop, if its text can be had.
    pub of_launch: BTreeMap<String, Option<usize>>,
}

impl Sources {
    pub fn get(&self, reference: Option<u64>) -> Option<&Source> {
        self.all.get(reference?.checked_sub(1)? as usize)
    }

    fn add(&mut self, source: Source) -> usize {
        let known = self.all.iter().position(|it| *it == source);
        self.all.extend(known.is_none().then_some(source));
        known.map_or(self.all.len(), |it| it + 1)
    }
}

impl Server<'_> {
    pub(super) fn describe_source(&mut self, frame: &Frame) -> Value {
        let (file, name) = (&frame.file, frame.file.rsplit('/').next());
        if let Some(path) = &frame.path {
            return json!({ "name": name, "path": self.dialect.write_path(path) });
        }
        if !self.sources.of_launch.contains_key(file) {
            let lines = self
                .debuggee
                .ask(Question::Source(file.clone()), At::default());
            let source = lines.ok().map(|lines| Source {
                name: file.clone(),
                lines,
            });
            let reference = source.map(|it| self.sources.add(it));
            self.sources.of_launch.insert(file.clone(), reference);
        }
        match self.sources.of_launch[file] {
            Some(reference) => json!({ "name": name, "sourceReference": reference }),
            None => {
                json!({ "name": name, "presentationHint": "deemphasize", "origin": "its text cannot be found" })
            }
        }
    }

    pub(super) fn source(&self, arguments: &Value) -> Result<Value> {
        let reference = (arguments["source"]["sourceReference"].as_u64())
            .or(arguments["sourceReference"].as_u64());
        let source = self
            .sources
            .get(reference)
            .ok_or("the text of that source cannot be found")?;
        Ok(json!({ "content": source.lines.join("\n") + "\n" }))
    }
}
