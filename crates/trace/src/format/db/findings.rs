//! The table of findings, which version 1 of the database lacks.

use std::io;
use std::path::Path;

use rusqlite::{Connection, params};
use serde_json::json;

use super::int;
use crate::{Findings, Lead, Trace};

/// Fills the table from a run's `directory`. Returns what could not be read there.
pub(super) fn write(
    db: &Connection,
    directory: &Path,
    trace: Option<&Trace>,
) -> io::Result<Vec<String>> {
    let findings = Findings::read(directory);
    let leads = match trace {
        Some(trace) => findings.leads(trace)?,
        None => vec![Lead::default(); findings.all.len()],
    };
    let sql = "INSERT INTO findings VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    let mut insert = db.prepare(sql).map_err(io::Error::other)?;
    for (it, lead) in findings.all.iter().zip(leads) {
        // The latest allocation from a leak's call site may well have been freed.
        let call = lead.call.filter(|_| it.check != "leaks");
        let inserted = insert.execute(params![
            it.severity.to_string(),
            it.check,
            it.message,
            int(it.count),
            it.kernel,
            it.file,
            it.line,
            it.ptx_line,
            it.source,
            it.call_site,
            it.scope,
            call.map(|call| int(call.id)),
            lead.message.map(|message| int(message.time)),
            json!(it.notes).to_string(),
            json!(it.tests).to_string(),
            it.taken,
        ]);
        inserted.map_err(io::Error::other)?;
    }
    Ok(findings.damage)
}

/// Gives a connection to the version 1 database at `path` a temporary table of the findings that lie
/// beside it, and leaves the file as it is. Returns what could not be read.
pub fn lend_findings(db: &Connection, path: &Path) -> io::Result<Vec<String>> {
    let (trace, directory) = (Trace::open(path).ok(), path.with_file_name("."));
    // Away from its run, an empty table would say that the checks found nothing.
    if trace.is_none() && !Findings::read(&directory).was_checked {
        return Ok(Vec::new());
    }
    let create = include_str!("findings.sql").replace("CREATE TABLE", "CREATE TEMP TABLE");
    db.execute_batch(&create).map_err(io::Error::other)?;
    write(db, &directory, trace.as_ref())
}
