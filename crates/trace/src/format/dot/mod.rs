//! The flow of data, for Graphviz: work as nodes, buffers as edges, streams as clusters.
//!
//! `steps` reads the work from the trace, `flow` folds it into a graph, and this file draws that.

mod flow;
mod steps;

use std::collections::BTreeMap;
use std::io::{self, Write};

use ocannl_debug_core::logging::Escaped;

use crate::Trace;
use crate::op::{Layout, Size, StreamId, Subject};
use crate::store::catalog::Catalog;
use crate::store::record::Task;
use flow::{Edge, Flow, Folding, Node};

/// The most characters in a line of a label. A C++ template's name can have thousands.
const LINE: usize = 64;

pub fn write(trace: &Trace, out: &mut impl Write) -> io::Result<()> {
    let (flow, catalog) = (Flow::of(trace)?, &trace.catalog);
    let mut title = vec![catalog.run.program.clone()];
    title.extend(match flow.folding {
        Folding::Buffer => None,
        Folding::Allocation => {
            Some("buffers of one size from one place are drawn as one".to_owned())
        }
        Folding::Call => {
            Some("calls from one place are drawn as one, whatever their buffers".to_owned())
        }
    });
    if !trace.notices().is_empty() {
        title.push("part of the trace is missing".into());
    }
    writeln!(out, "digraph flow {{")?;
    writeln!(
        out,
        "  graph [label={}, labelloc=t, fontname=Helvetica, fontsize=12, ranksep=0.3, newrank=true];",
        label(&title)
    )?;
    writeln!(
        out,
        "  node [fontname=Helvetica, fontsize=10, shape=box, style=filled, fillcolor=white];"
    )?;
    writeln!(out, "  edge [fontname=Helvetica, fontsize=9];")?;
    write_clusters(&flow, catalog, out)?;
    for (index, edge) in flow.edges.iter().enumerate() {
        write_edge(index, edge, catalog, out)?;
    }
    writeln!(out, "}}")
}

/// Lines of text as a quoted string, in which nothing has a meaning to Graphviz.
fn label(lines: &[String]) -> String {
    let quote = |line: &String| {
        let mut shown: String = line.chars().take(LINE).collect();
        shown.extend((shown.len() < line.len()).then_some('…'));
        let shown = Escaped(&shown).to_string();
        shown
            .replace('\\', r"\\")
            .replace('"', "\\\"")
            .replace('&', "&amp;")
    };
    format!(
        "\"{}\"",
        lines.iter().map(quote).collect::<Vec<_>>().join(r"\n")
    )
}

fn times(count: u64) -> Option<String> {
    match count {
        0 => Some("never launched".into()),
        1 => None,
        _ => Some(format!("×{count}")),
    }
}

fn write_clusters(flow: &Flow, catalog: &Catalog, out: &mut impl Write) -> io::Result<()> {
    let mut clusters: BTreeMap<Option<usize>, BTreeMap<StreamId, Vec<usize>>> = BTreeMap::new();
    for (index, node) in flow
        .nodes
        .iter()
        .enumerate()
        .filter(|(_, node)| node.is_drawn)
    {
        clusters
            .entry(node.graph)
            .or_default()
            .entry(node.stream)
            .or_default()
            .push(index);
    }
    for (graph, streams) in clusters {
        if let Some(graph) = graph {
            let title = label(&[format!("CUDA {}", flow.graphs[graph])]);
            writeln!(
                out,
                "  subgraph cluster_graph_{graph} {{\n  label={title}; labeljust=l; style=bold; color=darkgreen;"
            )?;
        }
        for (stream, nodes) in streams {
            // A node that was added to a graph by hand is on no stream.
            if stream == StreamId::UNKNOWN {
                writeln!(out, "  subgraph {{")?;
            } else {
                let title = label(&[format!("stream {}", Subject::Stream(stream).text(catalog))]);
                writeln!(
                    out,
                    "  subgraph cluster_{} {{\n    label={title}; labeljust=l; style=rounded; color=gray50;",
                    nodes[0]
                )?;
            }
            for index in nodes {
                write_node(index, &flow.nodes[index], catalog, out)?;
            }
            writeln!(out, "  }}")?;
        }
        if graph.is_some() {
            writeln!(out, "  }}")?;
        }
    }
    Ok(())
}

fn write_node(
    index: usize,
    node: &Node,
    catalog: &Catalog,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut lines = vec![catalog.task_title(node.task)];
    lines.extend(catalog.site(node.site).map(|site| match &*site.file {
        "" => site.function.clone(),
        file => format!("{file}:{}", site.line),
    }));
    lines.extend(
        node.is_opaque
            .then(|| "reads and writes unknown".to_owned()),
    );
    lines.extend(times(node.count));
    let look = match node.task {
        Task::Kernel(_) => "fillcolor=lightsteelblue1",
        _ => "style=\"filled,rounded\"",
    };
    writeln!(out, "    n{index} [label={}, {look}];", label(&lines))
}

fn write_edge(
    index: usize,
    edge: &Edge,
    catalog: &Catalog,
    out: &mut impl Write,
) -> io::Result<()> {
    let buffer = &edge.buffer;
    let name = Subject::Buffer(buffer.id).text(catalog);
    let name = format!(
        " {name}{} ",
        if edge.has_others { " and others" } else { "" }
    );
    let inferred = edge
        .element
        .zip(buffer.bytes)
        .map(|(element, bytes)| Layout::flat(element, bytes));
    let layout = catalog
        .layouts
        .get(&buffer.id)
        .or(inferred.as_ref())
        .map(Layout::to_string);
    let contents = layout.or(buffer.bytes.map(|bytes| Size(bytes).to_string()));
    let lines: Vec<_> = [name]
        .into_iter()
        .chain(contents.map(|text| format!(" {text} ")))
        .collect();

    let end = |node: Option<usize>| node.map_or(format!("end{index}"), |node| format!("n{node}"));
    if edge.from.is_none() || edge.to.is_none() {
        writeln!(out, "  {} [shape=point];", end(None))?;
    }
    // What one pass of a loop leaves for the next would otherwise turn the order upside down.
    let goes_back = edge.from.zip(edge.to).is_some_and(|(from, to)| to <= from);
    let look = if goes_back {
        ", style=dashed, constraint=false"
    } else {
        ""
    };
    writeln!(
        out,
        "  {} -> {} [label={}{look}];",
        end(edge.from),
        end(edge.to),
        label(&lines)
    )
}
