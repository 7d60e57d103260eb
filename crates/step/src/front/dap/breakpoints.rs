//! The requests that say where to stop. Each replaces all that the same request had set before.

use serde_json::{Value, json};

use super::Server;
use crate::Result;
use crate::protocol::{Point, Question, Target, Watched};

/// The request that has set a breakpoint.
#[derive(Clone, PartialEq)]
pub enum Owner {
    /// With the source's path, or with its name and its reference.
    Lines(String, Option<u64>),
    Functions,
    Data,
}

impl Server<'_> {
    fn replace(
        &mut self,
        owner: Owner,
        arguments: &Value,
        target: impl Fn(&Value) -> Result<Target>,
    ) -> Result<Value> {
        let given = arguments["breakpoints"]
            .as_array()
            .map_or(&[][..], Vec::as_slice);
        let points = given.iter().map(|it| {
            if let Some(name) = ["hitCondition", "logMessage"]
                .into_iter()
                .find(|name| it[name].as_str().is_some_and(|it| !it.is_empty()))
            {
                return Err(format!("`{name}` is not supported"));
            }
            self.debuggee.point(target(it)?, it["condition"].as_str())
        });
        let points = Vec::from_iter(points);
        let earlier = Vec::from_iter(
            self.owners
                .extract_if(.., |_, it| *it == owner)
                .map(|it| it.0),
        );
        self.owners
            .extend(points.iter().flatten().map(|it| (it.id, owner.clone())));
        self.debuggee.wish(|wishes| {
            wishes.points.retain(|it| !earlier.contains(&it.id));
            wishes.points.extend(points.iter().flatten().cloned());
        });
        let describe = |point: &Result<_>| match point {
            Ok(Point { id, .. }) => self.breakpoint(*id),
            Err(why) => json!({ "verified": false, "reason": "failed", "message": why }),
        };
        Ok(json!({ "breakpoints": Vec::from_iter(points.iter().map(describe)) }))
    }

    fn breakpoint(&self, id: u32) -> Value {
        // Any later launch may have code for it.
        let pending =
            |why: &str| json!({ "id": id, "verified": false, "reason": "pending", "message": why });
        match self.debuggee.bindings.get(&id) {
            Some(Ok(line)) => {
                json!({ "id": id, "verified": true, "line": line.map(|it| self.dialect.write_line(it)) })
            }
            Some(Err(why)) => pending(why),
            None if self.owners.get(&id) == Some(&Owner::Data) => {
                json!({ "id": id, "verified": true })
            }
            None => pending("no kernel has been launched since it was set"),
        }
    }

    /// Tells the client of any of its breakpoints that a typed command has deleted.
    pub(super) fn announce_deletions(&mut self) {
        let points = self.debuggee.wishes().points;
        let is_gone = |id: &u32, _: &mut Owner| points.iter().all(|it| it.id != *id);
        for (id, _) in self.owners.extract_if(.., is_gone) {
            let body =
                json!({ "reason": "removed", "breakpoint": { "id": id, "verified": false } });
            self.client.event("breakpoint", body);
        }
    }

    pub(super) fn breakpoint_changed(&mut self, id: u32) {
        if self.owners.contains_key(&id) {
            let body = json!({ "reason": "changed", "breakpoint": self.breakpoint(id) });
            self.client.event("breakpoint", body);
        }
    }

    pub(super) fn set_lines(&mut self, arguments: &Value) -> Result<Value> {
        let (source, dialect) = (&arguments["source"], self.dialect);
        let reference = source["sourceReference"].as_u64().filter(|&it| it > 0);
        let file = (self.sources.get(reference).map(|it| it.name.clone()))
            .or(source["path"].as_str().map(|it| dialect.read_path(it)))
            .or(source["name"].as_str().map(String::from))
            .ok_or("the source has no path")?;
        // Older clients send only the numbers.
        let numbers = arguments["lines"]
            .as_array()
            .filter(|_| arguments["breakpoints"].is_null());
        let spelled_out = numbers.map(|all| {
            json!({ "breakpoints": Vec::from_iter(all.iter().map(|it| json!({ "line": it }))) })
        });
        let owner = Owner::Lines(file.clone(), reference);
        self.replace(owner, spelled_out.as_ref().unwrap_or(arguments), |it| {
            let line = dialect.read_line(&it["line"]).ok_or("it has no line")?;
            Ok(Target::Line {
                file: file.clone(),
                line,
            })
        })
    }

    pub(super) fn set_functions(&mut self, arguments: &Value) -> Result<Value> {
        self.replace(Owner::Functions, arguments, |it| {
            Ok(Target::Entry(
                it["name"].as_str().ok_or("it has no name")?.trim().into(),
            ))
        })
    }

    pub(super) fn set_watches(&mut self, arguments: &Value) -> Result<Value> {
        self.replace(Owner::Data, arguments, |it| {
            if it["accessType"].as_str().is_some_and(|it| it != "write") {
                return Err("only writes can be watched".into());
            }
            let watched = serde_json::from_str(it["dataId"].as_str().unwrap_or(""));
            watched
                .map(Target::Write)
                .or(Err("its `dataId` is not one of ours".into()))
        })
    }

    pub(super) fn describe_watch(&mut self, arguments: &Value) -> Result<Value> {
        let (at, expression) = self.handles.expression_of(arguments)?;
        Ok(
            match self
                .debuggee
                .ask::<Watched>(Question::Watch(expression.clone()), at)
            {
                Ok(watched) => json!({
                    "dataId": json!(watched).to_string(),
                    "description": expression,
                    "accessTypes": ["write"],
                    "canPersist": false,
                }),
                Err(why) => json!({ "dataId": null, "description": why }),
            },
        )
    }

    pub(super) fn set_filters(&mut self, arguments: &Value) -> Result<Value> {
        let has = |name: &str| {
            arguments["filters"]
                .as_array()
                .is_some_and(|it| it.iter().any(|it| it == name))
        };
        self.debuggee
            .wish(|it| (it.at_findings, it.at_ends) = (has("findings"), has("ends")));
        Ok(Value::Null)
    }
}
