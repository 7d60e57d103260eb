//! The requests that say where to stop. Each replaces all that the same request had set before.

use serde_json::{Value, json};

use super::Server;
use crate::Result;
use crate::protocol::{Question, Target, Watched};

impl Server<'_> {
    fn replace(
        &mut self,
        owner: String,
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
            Ok(crate::protocol::Point { id, .. }) => self.breakpoint(*id),
            Err(why) => json!({ "verified": false, "message": why }),
        };
        Ok(json!({ "breakpoints": Vec::from_iter(points.iter().map(describe)) }))
    }

    fn breakpoint(&self, id: u32) -> Value {
        let is_watch = self.owners.get(&id).is_some_and(|it| it == "data");
        match self.debuggee.bindings.get(&id) {
            Some(Ok(line)) => {
                json!({ "id": id, "verified": true, "line": line.map(|it| i64::from(it) + self.shift[0]) })
            }
            Some(Err(why)) => json!({ "id": id, "verified": false, "message": why }),
            None if is_watch => json!({ "id": id, "verified": true }),
            None => {
                json!({ "id": id, "verified": false, "message": "no kernel has been launched since it was set" })
            }
        }
    }

    pub(super) fn breakpoint_changed(&mut self, id: u32) {
        if self.owners.contains_key(&id) {
            let body = json!({ "reason": "changed", "breakpoint": self.breakpoint(id) });
            self.client.event("breakpoint", body);
        }
    }

    pub(super) fn set_lines(&mut self, arguments: &Value) -> Result<Value> {
        let (source, shift) = (&arguments["source"], self.shift[0]);
        let in_memory = self.handles.source(source["sourceReference"].as_u64());
        let file = in_memory
            .or(source["path"].as_str())
            .or(source["name"].as_str());
        let file = file.ok_or("the source has no path")?.to_owned();
        self.replace(format!("lines of {file}"), arguments, |it| {
            let line = it["line"]
                .as_i64()
                .and_then(|it| it.checked_sub(shift)?.try_into().ok());
            let (file, line) = (file.clone(), line.ok_or("it has no line")?);
            Ok(Target::Line { file, line })
        })
    }

    pub(super) fn set_functions(&mut self, arguments: &Value) -> Result<Value> {
        self.replace("functions".into(), arguments, |it| {
            Ok(Target::Entry(
                it["name"].as_str().ok_or("it has no name")?.trim().into(),
            ))
        })
    }

    pub(super) fn set_watches(&mut self, arguments: &Value) -> Result<Value> {
        self.replace("data".into(), arguments, |it| {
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
