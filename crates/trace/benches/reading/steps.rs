//! The calls that the benchmarks record.

use ocannl_debug_trace::op::*;

const STREAM: StreamId = StreamId {
    device: 0,
    index: 0,
};

fn place(buffer: u32) -> Place {
    Place::Buffer {
        buffer: BufferId(buffer),
        offset: 0,
    }
}

pub fn launch(buffer: u32) -> Op {
    let args = [
        Arg::F32(2.0),
        Arg::Pointer(place(1)),
        Arg::Pointer(place(buffer)),
        Arg::Signed(1024),
    ];
    let args = Some(args.into_iter().collect());
    Op::Launch(Launch {
        kernel: KernelId(1),
        grid: [4, 1, 1],
        block: [256, 1, 1],
        shared: 0,
        stream: STREAM,
        args,
    })
}

/// The calls of a step in a loop: an allocation, a copy, three launches, two on events, and a free.
pub fn calls_of_step(step: u32) -> [Op; 8] {
    let (buffer, bytes, to, event, stream) =
        (BufferId(step), 4096, place(step), EventId(step), STREAM);
    let direction = Direction::HostToDevice;
    [
        Op::Alloc(Allocation {
            buffer,
            bytes,
            kind: MemoryKind::Device,
            context: ContextId(1),
            stream: Some(stream),
        }),
        Op::Copy(Transfer {
            from: Place::Host,
            to,
            direction,
            bytes,
            pitched: None,
            stream,
            asynchronous: true,
        }),
        Op::WaitEvent { event, stream },
        launch(step),
        launch(step),
        launch(step),
        Op::RecordEvent { event, stream },
        Op::Free {
            place: to,
            bytes,
            stream: Some(stream),
        },
    ]
}
