//! Rarer uses of the driver, each of which the layer must follow for the checks to say what is true.

use ocannl_debug::{check, tensor};

use super::{BYTES, N, checked, unwritten, zeros};
use crate::driver::harness::*;
use crate::driver::memory::mappings_of_one_granule;

fn found() -> Vec<&'static str> {
    check::take().iter().map(|it| it.check).collect()
}

#[test]
fn a_batch_of_copies_writes_its_targets() {
    let ran = checked("uninit").run(|| {
        let (_gpu, stream) = (Gpu::new(), non_blocking());
        let (mut sources, mut targets) = ([zeros(), zeros()], [unwritten(), unwritten()]);
        let mut order = with!(CUmemcpyAttributes {
            srcAccessOrder: CUmemcpySrcAccessOrder::CU_MEMCPY_SRC_ACCESS_ORDER_STREAM,
        });
        ok!(cuMemcpyBatchAsync_v2(
            targets.as_mut_ptr(),
            sources.as_mut_ptr(),
            [BYTES, BYTES / 2].as_mut_ptr(),
            2,
            &mut order,
            &mut 0,
            1,
            stream
        ));
        download::<N>(targets[0]);
        download::<{ N / 2 }>(targets[1]);
        assert_eq!(found(), [""; 0]);
        download::<N>(targets[1]);
        assert_eq!(found(), ["uninit"]);
    });
    ran.success();
}

/// The manual's entry for `cuCtxDestroy` says so.
#[test]
fn mapped_memory_outlives_the_context_that_mapped_it() {
    let ran = checked("lifetime").run(|| {
        let [mapped] = {
            let _first = Gpu::new();
            mappings_of_one_granule()
        };
        let gpu = Gpu::new();
        ok!(cuMemsetD32_v2(mapped, 4, 1));
        gpu.append(DEFAULT, mapped, 2);
        assert_eq!((download(mapped), found()), ([42], vec![]));
    });
    ran.success();
}

#[test]
fn a_capture_into_an_edited_graph_does_not_bring_its_old_nodes_back() {
    let ran = checked("lifetime").run(|| {
        let (gpu, stream, [old, new]) = (Gpu::new(), non_blocking(), [zeros(), zeros()]);
        let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL;
        ok!(cuStreamBeginCapture_v2(stream, mode));
        gpu.append(stream, old, 1);
        let graph = get!(|out| cuStreamEndCapture(stream, out));
        let node = get!(|out| cuGraphGetNodes(graph, out, &mut 1));
        ok!(cuGraphDestroyNode(node));
        ok!(cuMemFree_v2(old));
        ok!(cuStreamBeginCaptureToGraph(
            stream,
            graph,
            null(),
            null(),
            0,
            mode
        ));
        gpu.append(stream, new, 2);
        get!(|out| cuStreamEndCapture(stream, out));
        let instance = get!(|out| cuGraphInstantiateWithFlags(out, graph, 0));
        ok!(cuGraphLaunch(instance, stream));
        assert_eq!((download(new), found()), ([2], vec![]));
    });
    ran.success();
}

#[test]
fn a_freed_buffer_takes_no_declaration() {
    let ran = checked("lifetime").run(|| {
        let (_gpu, buffer) = (Gpu::new(), zeros());
        let declare = || tensor::declare_at(buffer, tensor::Element::U32, [N]);
        declare().unwrap();
        ok!(cuMemFree_v2(buffer));
        let refusal = declare().unwrap_err().to_string();
        assert_eq!(refusal, format!("no buffer starts at {buffer:#x}"));
    });
    ran.success();
}
