//! `export --format dot` draws the flow of data.

use std::collections::HashMap;
use std::process::Command;

use ocannl_debug::{name, tensor};

use super::{Device, assert_has, command};
use crate::support::{self, child};

fn dot(program: impl FnOnce()) -> String {
    let ran = child().set("debug_backend", "db").run(program).success();
    command(&ran, &["export", "--format", "dot"])
}

/// Each edge as `from -buffer-> to`, with the nodes' counts, and `~>` for one to an earlier node.
fn edges(dot: &str) -> Vec<String> {
    let label = |line: &str| -> Vec<String> {
        let text = line.split('"').nth(1).unwrap_or(".");
        text.split("\\n")
            .map(|line| line.trim().to_owned())
            .collect()
    };
    let mut nodes: HashMap<&str, String> = HashMap::new();
    let mut edges = Vec::new();
    for line in dot.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [from, "->", to, ..] => {
                let arrow = if line.contains("dashed") { "~>" } else { "->" };
                edges.push(format!(
                    "{} -{}{arrow} {}",
                    nodes[from],
                    label(line).join(" "),
                    nodes[to]
                ));
            }
            [id, attributes, ..] if attributes.starts_with('[') => {
                let label = label(line);
                let count = label
                    .last()
                    .filter(|it| it.starts_with('×') || it.starts_with("never"));
                nodes.insert(
                    id,
                    format!(
                        "{}{}",
                        label[0],
                        count.map(|it| format!(" {it}")).unwrap_or_default()
                    ),
                );
            }
            _ => {}
        }
    }
    edges
}

/// 1,000 steps with a new activation buffer in each, and a look at the weights every 100.
fn training() {
    let device = Device::new();
    name(&device.stream, "train");
    let weights = device.upload("weights", &[1.0_f32; 6]);
    tensor::declare(&weights, [2, 3]).unwrap();
    let gradient = device.upload("gradient", &[0.0_f32; 6]);
    let mut last = None;
    for step in 0..1000 {
        let activations = device.stream.alloc_zeros::<f32>(6).unwrap();
        device.map("scale", &activations, &weights, 2.0_f32);
        device.map("reverse", &gradient, &activations, 6);
        device.map("descend", &weights, &gradient, -0.01_f32);
        if step % 100 == 0 {
            device.stream.clone_dtoh(&weights).unwrap();
        }
        last.replace(activations);
    }
}

#[test]
fn a_training_loop_folds_into_one_step_with_its_count() {
    let dot = dot(training);
    let expected = [
        "copy host to device -weights f32[2,3]-> scale ×1000",
        "scale ×1000 -buf#3 and others f32[6]-> reverse ×1000",
        "copy host to device -weights f32[2,3]-> descend ×1000",
        "reverse ×1000 -gradient f32[6]-> descend ×1000",
        "descend ×1000 -weights f32[2,3]-> copy device to host ×10",
        "descend ×1000 -weights f32[2,3]~> scale ×1000",
        "descend ×1000 -weights f32[2,3]~> descend ×1000",
        "copy host to device -gradient f32[6]-> .",
    ];
    assert_eq!(edges(&dot), expected, "{dot}");
    assert_has(&dot, &["subgraph cluster_", "label=\"stream train\""]);
}

#[test]
fn a_loop_over_buffers_that_all_stay_alive_folds_too() {
    let dot = dot(|| {
        let device = Device::new();
        let batches: Vec<_> = (0..200)
            .map(|i| device.upload(&format!("batch {i}"), &[1.0_f32; 4]))
            .collect();
        let sum = device.stream.alloc_zeros::<f32>(1).unwrap();
        batches
            .iter()
            .for_each(|batch| device.map("total", &sum, batch, 4));
    });
    let expected = [
        "copy host to device ×200 -batch 0 and others f32[4]-> total ×200",
        "total ×200 -buf#201 f32[1]-> .",
    ];
    assert_eq!(edges(&dot), expected, "{dot}");
}

#[test]
fn a_reader_depends_on_the_writers_of_the_part_that_it_reads() {
    let dot = dot(|| {
        let device = Device::new();
        let (mut whole, part) = (
            device.upload("whole", &[1.0_f32; 4]),
            device.upload("part", &[2.0_f32; 2]),
        );
        device
            .stream
            .memcpy_dtod(&part, &mut whole.slice_mut(..2))
            .unwrap();
        device.stream.clone_dtoh(&whole.slice(2..)).unwrap();
        device.map("scale", &whole, &whole, 2.0_f32);
    });
    let expected = [
        "copy host to device -part 8 B-> copy device to device",
        "copy host to device -whole f32[4]-> copy device to host",
        "copy device to device -whole f32[4]-> scale",
        "copy host to device -whole f32[4]-> scale",
        "scale -whole f32[4]-> .",
    ];
    assert_eq!(edges(&dot), expected, "{dot}");
}

const ODD_NAME: &str = "a\"]; b\\N &amp; <c>";

fn two_graphs() {
    let device = Device::new();
    let (x, y) = (
        device.upload("x", &[1.0_f32]),
        device.stream.alloc_zeros::<f32>(1).unwrap(),
    );
    name(&y, "y");
    let device = device.on_new_stream();
    name(&device.stream, ODD_NAME);
    let graph = device.capture(|| device.map("scale", &y, &x, 2.0_f32));
    (0..5).for_each(|_| graph.launch().unwrap());
    device.capture(|| device.map("reverse", &x, &y, 1));
    device.stream.synchronize().unwrap();
}

#[test]
fn captured_graphs_are_drawn_with_how_often_they_ran() {
    let dot = dot(two_graphs);
    let expected = [
        "copy host to device -x f32[1]-> scale ×5",
        "scale ×5 -y f32[1]-> reverse never launched",
        "reverse never launched -x f32[1]-> .",
    ];
    assert_eq!(edges(&dot), expected, "{dot}");
    assert_has(
        &dot,
        &[
            "\"stream 0\"",
            "\"CUDA graph#1\"",
            "scale",
            "\"CUDA graph#2\"",
            "reverse",
        ],
    );
}

fn render(dot: &str, format: &str) -> String {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("flow.dot"), dot).unwrap();
    let ran = support::run(
        Command::new("dot")
            .args([format, "flow.dot"])
            .current_dir(&directory),
    )
    .success();
    assert!(!ran.stderr.contains("Warning:"), "{}", ran.stderr);
    ran.stdout
}

#[test]
#[ignore = "needs Graphviz"]
fn needs_graphviz_a_training_loop_fits_on_one_page() {
    let plain = render(&dot(training), "-Tplain");
    let inches: Vec<f64> = plain
        .split_whitespace()
        .skip(2)
        .take(2)
        .map(|it| it.parse().unwrap())
        .collect();
    // What A4 and US Letter both hold.
    assert!(inches[0] < 8.2 && inches[1] < 11.0, "{inches:?}");
}

#[test]
#[ignore = "needs Graphviz"]
fn needs_graphviz_a_name_is_drawn_as_it_was_given() {
    let svg = render(&dot(two_graphs), "-Tsvg");
    assert_has(&svg, &[">stream a&quot;]; b\\N &amp;amp; &lt;c&gt;<"]);
}
