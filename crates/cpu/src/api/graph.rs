//! Graphs as a whole, and their edges.

use std::ffi::{CStr, OsStr};
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;

use super::prelude::*;
use crate::graph::Operation;

/// A `CUgraphEdgeData`, which is all zeros for an ordinary edge.
type EdgeData = [u8; 8];

pub(super) fn check_edge_data(driver: &mut Driver, data: Untyped, count: usize) -> Result {
    if !data.is_null()
        && data
            .array::<EdgeData>()?
            .first(count)?
            .as_flattened()
            .iter()
            .any(|&byte| byte != 0)
    {
        return Err(driver.unsupported("programmatic dependencies"));
    }
    Ok(())
}

/// Without an array for the `nodes`, `count` is not yet a capacity.
fn write_edge_data(out: Untyped, nodes: &ArrayOut<CUgraphNode>, count: usize) -> Result {
    if out.is_null() {
        Ok(())
    } else {
        valid(!nodes.is_null())?;
        out.array_out()
            .fill(count, std::iter::repeat(EdgeData::default()))
    }
}

/// With no array, gives the number of nodes. With one, fills it and gives the number written.
fn list(nodes: Vec<CUgraphNode>, out: &ArrayOut<CUgraphNode>, count: &mut usize) -> Result {
    let capacity = std::mem::replace(count, nodes.len());
    if out.is_null() {
        return Ok(());
    }
    *count = capacity.min(nodes.len());
    out.fill(
        capacity,
        nodes.into_iter().chain(std::iter::repeat(CUgraphNode(0))),
    )
}

pub fn cuGraphCreate(driver: &mut Driver, graph: &mut CUgraph, flags: u32) -> Result {
    driver.usable()?;
    valid(flags == 0)?;
    *graph = driver.graphs.create();
    Ok(())
}

pub fn cuGraphDestroy(driver: &mut Driver, graph: CUgraph) -> Result {
    valid(!driver.graphs.get(graph)?.is_child)?;
    if driver.captures.is_filling(graph) {
        return Err(Status::ILLEGAL_STATE);
    }
    driver.graphs.destroy(graph);
    Ok(())
}

pub fn cuGraphClone(driver: &mut Driver, clone: &mut CUgraph, original: CUgraph) -> Result {
    *clone = driver.graphs.clone_graph(original)?;
    Ok(())
}

pub fn cuGraphNodeFindInClone(
    driver: &mut Driver,
    twin: &mut CUgraphNode,
    original: CUgraphNode,
    clone: CUgraph,
) -> Result {
    let mut nodes = driver.graphs.get(clone)?.nodes.iter();
    *twin = *nodes
        .find(|(_, node)| node.cloned_from == Some(original))
        .ok_or(Status::INVALID_VALUE)?
        .0;
    Ok(())
}

pub fn cuGraphDestroyNode(driver: &mut Driver, node: CUgraphNode) -> Result {
    if driver.captures.is_filling(driver.graphs.owner(node)?) {
        return Err(Status::ILLEGAL_STATE);
    }
    driver.graphs.remove_node(node)
}

pub fn cuGraphNodeGetContainingGraph(
    driver: &mut Driver,
    node: CUgraphNode,
    graph: &mut CUgraph,
) -> Result {
    *graph = driver.graphs.owner(node)?;
    Ok(())
}

pub fn cuGraphGetNodes(
    driver: &mut Driver,
    graph: CUgraph,
    out: ArrayOut<CUgraphNode>,
    count: &mut usize,
) -> Result {
    list(
        driver.graphs.get(graph)?.nodes.keys().copied().collect(),
        &out,
        count,
    )
}

pub fn cuGraphGetRootNodes(
    driver: &mut Driver,
    graph: CUgraph,
    out: ArrayOut<CUgraphNode>,
    count: &mut usize,
) -> Result {
    let roots = driver
        .graphs
        .get(graph)?
        .nodes
        .iter()
        .filter(|(_, node)| node.after.is_empty());
    list(roots.map(|(&handle, _)| handle).collect(), &out, count)
}

pub fn cuGraphGetEdges(
    driver: &mut Driver,
    graph: CUgraph,
    from: ArrayOut<CUgraphNode>,
    to: ArrayOut<CUgraphNode>,
    count: &mut usize,
) -> Result {
    valid(from.is_null() == to.is_null())?;
    let (sources, targets) = driver.graphs.get(graph)?.edges().unzip();
    list(sources, &from, &mut count.clone())?;
    list(targets, &to, count)
}

pub fn cuGraphGetEdges_v2(
    driver: &mut Driver,
    graph: CUgraph,
    from: ArrayOut<CUgraphNode>,
    to: ArrayOut<CUgraphNode>,
    data: Untyped,
    count: &mut usize,
) -> Result {
    write_edge_data(data, &from, *count)?;
    cuGraphGetEdges(driver, graph, from, to, count)
}

pub fn cuGraphNodeGetDependencies(
    driver: &mut Driver,
    node: CUgraphNode,
    out: ArrayOut<CUgraphNode>,
    count: &mut usize,
) -> Result {
    list(driver.graphs.node(node)?.after.clone(), &out, count)
}

pub fn cuGraphNodeGetDependencies_v2(
    driver: &mut Driver,
    node: CUgraphNode,
    out: ArrayOut<CUgraphNode>,
    data: Untyped,
    count: &mut usize,
) -> Result {
    write_edge_data(data, &out, *count)?;
    cuGraphNodeGetDependencies(driver, node, out, count)
}

pub fn cuGraphNodeGetDependentNodes(
    driver: &mut Driver,
    node: CUgraphNode,
    out: ArrayOut<CUgraphNode>,
    count: &mut usize,
) -> Result {
    let edges = driver.graphs.get(driver.graphs.owner(node)?)?.edges();
    list(
        edges
            .filter_map(|(from, to)| (from == node).then_some(to))
            .collect(),
        &out,
        count,
    )
}

pub fn cuGraphNodeGetDependentNodes_v2(
    driver: &mut Driver,
    node: CUgraphNode,
    out: ArrayOut<CUgraphNode>,
    data: Untyped,
    count: &mut usize,
) -> Result {
    write_edge_data(data, &out, *count)?;
    cuGraphNodeGetDependentNodes(driver, node, out, count)
}

/// The edges that a call names, if each is between two nodes of the graph and `exists` or not.
fn named_edges(
    driver: &Driver,
    graph: CUgraph,
    (from, to): (Array<CUgraphNode>, Array<CUgraphNode>),
    count: usize,
    exists: bool,
) -> Result<Vec<(CUgraphNode, CUgraphNode)>> {
    let graph = driver.graphs.get(graph)?;
    let edges: Vec<_> = from
        .first(count)?
        .iter()
        .copied()
        .zip(to.first(count)?.iter().copied())
        .collect();
    let mut seen = rustc_hash::FxHashSet::default();
    for &(from, to) in &edges {
        graph.check_dependencies(&[from, to])?;
        valid(graph.nodes[&to].after.contains(&from) == exists && seen.insert((from, to)))?;
    }
    Ok(edges)
}

pub fn cuGraphAddDependencies(
    driver: &mut Driver,
    graph: CUgraph,
    from: Array<CUgraphNode>,
    to: Array<CUgraphNode>,
    count: usize,
) -> Result {
    for (from, to) in named_edges(driver, graph, (from, to), count, false)? {
        driver.graphs.node(to)?.after.push(from);
    }
    Ok(())
}

pub fn cuGraphAddDependencies_v2(
    driver: &mut Driver,
    graph: CUgraph,
    from: Array<CUgraphNode>,
    to: Array<CUgraphNode>,
    data: Untyped,
    count: usize,
) -> Result {
    check_edge_data(driver, data, count)?;
    cuGraphAddDependencies(driver, graph, from, to, count)
}

pub fn cuGraphRemoveDependencies(
    driver: &mut Driver,
    graph: CUgraph,
    from: Array<CUgraphNode>,
    to: Array<CUgraphNode>,
    count: usize,
) -> Result {
    valid(!driver.graphs.get(graph)?.manages_memory())?;
    for (from, to) in named_edges(driver, graph, (from, to), count, true)? {
        driver
            .graphs
            .node(to)?
            .after
            .retain(|&dependency| dependency != from);
    }
    Ok(())
}

pub fn cuGraphRemoveDependencies_v2(
    driver: &mut Driver,
    graph: CUgraph,
    from: Array<CUgraphNode>,
    to: Array<CUgraphNode>,
    data: Untyped,
    count: usize,
) -> Result {
    check_edge_data(driver, data, count)?;
    cuGraphRemoveDependencies(driver, graph, from, to, count)
}

/// The flags ask for more detail. Every node is shown by its type, and a kernel by name and shape.
pub fn cuGraphDebugDotPrint(
    driver: &mut Driver,
    graph: CUgraph,
    path: &CStr,
    _flags: u32,
) -> Result {
    let graph = driver.graphs.get(graph)?;
    let mut dot = String::from("digraph {\n");
    for (handle, node) in &graph.nodes {
        let label = match &node.operation {
            Operation::Work(Work::Launch(launch)) => {
                format!(
                    "{} {:?} {:?}",
                    launch.entry.name, launch.shape.grid, launch.shape.block
                )
            }
            operation => format!("{:?}", operation.node_type()),
        };
        let _ = writeln!(dot, "    {} [label={label:?}];", handle.0);
    }
    for (from, to) in graph.edges() {
        let _ = writeln!(dot, "    {} -> {};", from.0, to.0);
    }
    std::fs::write(OsStr::from_bytes(path.to_bytes()), dot + "}\n")
        .or(Err(Status::OPERATING_SYSTEM))
}
