//! What we know about particular frameworks, so that a message can say what to do in the user's own terms.

use ocannl_debug_sys::host::Stack;

/// A library that launches kernels for its users.
#[derive(Clone, Copy)]
pub struct Framework {
    /// What its users call it.
    pub name: &'static str,
    /// How the names of its Python packages start, or else those of its functions.
    pub prefix: &'static str,
    /// If it carves its tensors out of large buffers, how to turn that off.
    pub pool_advice: Option<&'static str>,
    /// The variable that turns that off when it is 1.
    pub pool_switch: Option<&'static str>,
    /// Where it keeps the cubins that it has compiled.
    pub cache: Option<&'static str>,
    /// Why it cannot run on the cpu backend at all.
    pub obstacle: Option<&'static str>,
}

const fn named(name: &'static str, prefix: &'static str) -> Framework {
    Framework {
        name,
        prefix,
        pool_advice: None,
        pool_switch: None,
        cache: None,
        obstacle: None,
    }
}

/// All that we know.
pub const ALL: [Framework; 9] = [
    Framework {
        pool_advice: Some(
            "put `persistent_memory = \"enforced\"` under `[memory]` in `cubecl.toml` to turn it off",
        ),
        ..named("CubeCL", "cubecl")
    },
    Framework {
        pool_advice: Some("call `cupy.cuda.set_allocator(None)` to turn it off"),
        cache: Some("`~/.cupy/kernel_cache` or CUPY_CACHE_DIR"),
        ..named("CuPy", "cupy")
    },
    Framework {
        pool_advice: Some("it has no switch"),
        ..named("ggml", "ggml")
    },
    Framework {
        cache: Some("the `.nbc` files in `__pycache__` or NUMBA_CACHE_DIR"),
        ..named("Numba", "numba")
    },
    Framework {
        pool_advice: Some("set PYTORCH_NO_CUDA_MEMORY_CACHING=1 to turn it off"),
        pool_switch: Some("PYTORCH_NO_CUDA_MEMORY_CACHING"),
        obstacle: Some("PyTorch's wheels hold only machine code"),
        ..named("PyTorch", "torch")
    },
    Framework {
        pool_advice: Some("it has no switch, but each `ti.ndarray` is a buffer of its own"),
        ..named("Taichi", "taichi")
    },
    Framework {
        pool_advice: Some("set NO_MEMORY_PLANNER=1 to turn it off"),
        pool_switch: Some("NO_MEMORY_PLANNER"),
        ..named("tinygrad", "tinygrad")
    },
    Framework {
        cache: Some("`~/.triton/cache` or TRITON_CACHE_DIR"),
        ..named("Triton", "triton")
    },
    Framework {
        obstacle: Some(
            "Warp has NVIDIA's CUDA runtime linked in and stripped, so that ours cannot replace it",
        ),
        ..named("Warp", "warp")
    },
];

/// The framework that a package or a function of this name belongs to.
pub fn of_name(name: &str) -> Option<&'static Framework> {
    ALL.iter().find(|it| name.starts_with(it.prefix))
}

/// The frameworks whose Python packages are on `stack`, innermost first.
pub fn on_stack(stack: &Stack) -> impl Iterator<Item = &'static Framework> {
    stack.packages().filter_map(|it| of_name(&it))
}

/// The variables that turn pools off.
pub fn pool_switches() -> impl Iterator<Item = &'static str> {
    ALL.iter().filter_map(|it| it.pool_switch)
}
