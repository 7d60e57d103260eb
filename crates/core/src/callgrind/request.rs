//! Valgrind's client requests: instruction sequences that do nothing on a real processor, and that
//! valgrind recognizes. The numbers and sequences are those of its `valgrind.h` and `callgrind.h`.

/// What we ask of valgrind and of its callgrind tool.
#[derive(Clone, Copy)]
#[repr(usize)]
pub(super) enum Request {
    RunningOnValgrind = 0x1001,
    ZeroStats = 0x4354_0001,
    StartInstrumentation = 0x4354_0004,
    StopInstrumentation = 0x4354_0005,
}

/// Valgrind's answer, or 0 outside it.
pub(super) fn send(request: Request) -> usize {
    let arguments = [request as usize, 0, 0, 0, 0, 0];
    let answer;
    // SAFETY: the rotations add up to whole turns, and the last instruction changes nothing. Under
    // valgrind they read `arguments` and write the register of `answer`.
    unsafe {
        std::cfg_select! {
            target_arch = "x86_64" => std::arch::asm!(
                "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
                in("rax") arguments.as_ptr(), inout("rdx") 0_usize => answer, out("rdi") _,
            ),
            target_arch = "aarch64" => std::arch::asm!(
                "ror x12, x12, #3", "ror x12, x12, #13", "ror x12, x12, #51", "ror x12, x12, #61",
                "orr x10, x10, x10",
                in("x4") arguments.as_ptr(), inout("x3") 0_usize => answer, out("x12") _,
            ),
            _ => answer = std::ptr::read(&arguments[1]),
        }
    }
    answer
}
