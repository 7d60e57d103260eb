//! Random kernels that are free of races, and full of what the fast paths look for: indices that are
//! linear or nearly so, branches and loops that split a gang, and accesses of every shape.

use std::fmt::Write;

use fastrand::Rng;

/// The words that a kernel may read, from the middle of which it indexes.
pub const TABLE_WORDS: usize = 1 << 14;
/// The words that each thread writes.
pub const OUTPUT_WORDS: usize = 16;
const VALUES: usize = 8;

struct Writer {
    rng: Rng,
    text: String,
    labels: usize,
}

macro_rules! emit {
    ($writer:expr, $($format:tt)*) => { writeln!($writer.text, $($format)*).unwrap() };
}

/// The body of a kernel, for [`super::module`]. `%out` points to the table, and the output follows it.
pub fn body(seed: u64) -> String {
    let mut writer = Writer {
        rng: Rng::with_seed(seed),
        text: String::new(),
        labels: 0,
    };
    emit!(
        writer,
        ".reg .b32 %v<{VALUES}>, %count<4>, %all, %threads; .reg .b64 %mine, %table;
        .shared .align 4 .b8 board[4096]; .local .align 8 .b8 notes[32];
        mad.lo.u32 %t, %tid.z, %ntid.y, %tid.y; mad.lo.u32 %t, %t, %ntid.x, %tid.x;
        mul.lo.u32 %threads, %ntid.x, %ntid.y; mul.lo.u32 %threads, %threads, %ntid.z;
        mad.lo.u32 %all, %ctaid.x, %threads, %t;
        add.u64 %table, %out, {}; add.u64 %mine, %out, {};
        mad.wide.u32 %mine, %all, {}, %mine;
        st.local.v4.u32 [notes], {{0, 1, 2, 3}}; st.local.v4.u32 [notes+16], {{4, 5, 6, 7}};",
        TABLE_WORDS * 2,
        TABLE_WORDS * 4,
        OUTPUT_WORDS * 4
    );
    for value in 0..VALUES {
        let start = writer.input();
        emit!(writer, "mov.u32 %v{value}, {start};");
    }
    for _ in 0..4 {
        writer.statements(0);
        writer.exchange();
    }
    for value in 0..VALUES {
        emit!(writer, "st.global.u32 [%mine+{}], %v{value};", 4 * value);
    }
    writer.text
}

impl Writer {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn value(&mut self) -> String {
        format!("%v{}", self.rng.usize(..VALUES))
    }

    fn number(&mut self) -> i64 {
        self.pick(&[
            0,
            1,
            1,
            2,
            3,
            4,
            5,
            7,
            8,
            15,
            16,
            31,
            32,
            33,
            64,
            100,
            255,
            -1,
            -4,
            -32,
            0x7fff_ffc0,
            1 << 31,
            1 << 25,
        ])
    }

    fn input(&mut self) -> String {
        self.pick(&[
            "%t", "%t", "%all", "%tid.x", "%tid.y", "%tid.z", "%ctaid.x", "%laneid", "%warpid",
            "%ntid.x",
        ])
        .to_owned()
    }

    fn operand(&mut self) -> String {
        match self.rng.u8(..6) {
            0 => self.input(),
            1 | 2 => self.value(),
            _ => self.number().to_string(),
        }
    }

    fn label(&mut self) -> String {
        self.labels += 1;
        format!("L{}", self.labels)
    }

    fn condition(&mut self) {
        let (test, ty) = (
            self.pick(&["eq", "ne", "lt", "le", "gt", "ge"]),
            self.pick(&["s32", "u32"]),
        );
        let (a, b) = (self.value(), self.operand());
        emit!(self, "setp.{test}.{ty} %p0, {a}, {b};");
    }

    fn statements(&mut self, depth: usize) {
        for _ in 0..self.rng.usize(2..8) {
            match self.rng.u8(..if depth < 3 { 24 } else { 20 }) {
                0..=9 => self.arithmetic(),
                10..=12 => self.wide_arithmetic(),
                13..=15 => self.load(),
                16 | 17 => self.store(),
                18 | 19 => self.among_lanes(),
                20 | 21 => self.branches(depth),
                22 => self.repetition(depth),
                _ if self.rng.bool() => self.repetition(depth),
                _ => {
                    let (test, limit) = (self.pick(&["eq", "gt"]), self.pick(&[3, 40, 200]));
                    emit!(self, "setp.{test}.u32 %p0, %t, {limit}; @%p0 exit;");
                }
            }
        }
    }

    fn arithmetic(&mut self) {
        let (d, a, b, c) = (self.value(), self.value(), self.operand(), self.operand());
        let binary = self.pick(&[
            "add.s32",
            "add.s32",
            "sub.s32",
            "mul.lo.s32",
            "shl.b32",
            "shr.u32",
            "shr.s32",
            "and.b32",
            "div.u32",
            "div.s32",
            "rem.u32",
            "rem.s32",
            "xor.b32",
            "min.s32",
        ]);
        match self.rng.u8(..12) {
            0 => emit!(self, "mad.lo.s32 {d}, {a}, {b}, {c};"),
            1 | 2 => emit!(self, "mov.u32 {d}, {b};"),
            3 => emit!(self, "not.b32 %r0, {a}; neg.s32 {d}, %r0;"),
            4 => emit!(
                self,
                "shl.b32 %r0, {a}, 2; mov.u32 {a}, {b}; add.s32 {d}, %r0, {c};"
            ),
            5 => {
                self.condition();
                emit!(
                    self,
                    "selp.b32 {d}, {a}, {b}, %p0; @!%p0 add.s32 {a}, {a}, {c};"
                );
            }
            _ => emit!(self, "{binary} {d}, {a}, {b};"),
        }
    }

    fn wide_arithmetic(&mut self) {
        let (d, a, b, number) = (self.value(), self.value(), self.operand(), self.number());
        let sign = self.pick(&["s", "u"]);
        match self.rng.u8(..3) {
            0 => emit!(self, "mul.wide.{sign}32 %d0, {a}, {b};"),
            1 => emit!(self, "cvt.{sign}64.{sign}32 %d0, {a};"),
            _ => emit!(self, "cvt.{sign}64.{sign}32 %d1, {a}; shl.b64 %d0, %d1, 3;"),
        }
        let operation = self.pick(&[
            "add.s64",
            "add.s64",
            "mul.lo.s64",
            "div.u64",
            "rem.s64",
            "and.b64",
        ]);
        emit!(self, "{operation} %d2, %d0, {number}; setp.lt.{sign}64 %p1, %d2, 77; mov.b64 {{%r0, %r1}}, %d2;
            add.s32 {d}, %r0, %r1; @%p1 cvt.u32.u64 {a}, %d0;");
    }

    /// From the table, at an index that is left linear where it is in range.
    fn load(&mut self) {
        let (d, index, skip) = (self.value(), self.value(), self.label());
        let (form, size) = self.pick(&[
            ("u32 %r0", 4),
            ("u32 %r0", 4),
            ("s8 %r0", 1),
            ("u8 %r0", 1),
            ("s16 %r0", 2),
            ("u16 %r0", 2),
            ("v2.u32 {%r1, %r0}", 8),
            ("v4.u32 {%r1, %r2, %r0, %r3}", 16),
            ("u64 %d1", 8),
        ]);
        let (space, limit) = (self.pick(&[".global", ""]), TABLE_WORDS * 2 / size);
        emit!(self, "add.s32 %r0, {index}, {limit}; setp.ge.u32 %p1, %r0, {}; @%p1 bra {skip};
            mul.wide.s32 %d0, {index}, {size}; add.s64 %d0, %table, %d0; mov.u64 %d1, 0; ld{space}.{form}, [%d0];
            shr.u64 %d1, %d1, 20; cvt.u32.u64 %r1, %d1; add.s32 {d}, %r0, %r1; {skip}:", 2 * limit);
    }

    fn store(&mut self) {
        let (d, a, slot) = (
            self.value(),
            self.operand(),
            4 * self.rng.usize(VALUES..OUTPUT_WORDS),
        );
        let ty = self.pick(&["u8", "u16", "u32"]);
        match self.rng.u8(..4) {
            0 => emit!(self, "st.global.{ty} [%mine+{slot}], {a};"),
            1 => emit!(self, "atom.global.add.u32 {d}, [%mine+{slot}], {a};"),
            2 => emit!(
                self,
                "st.local.{ty} [notes+4], {a}; ld.local.u32 {d}, [notes+4];"
            ),
            _ => emit!(
                self,
                "and.b32 %r0, {d}, 7; cvta.local.u64 %d0, notes; mad.wide.u32 %d0, %r0, 4, %d0;
                ld.u32 {d}, [%d0]; st.{ty} [%d0], {a};"
            ),
        }
    }

    /// Among whichever lanes are here, so that where lanes reconverge shows in the results.
    fn among_lanes(&mut self) {
        let (d, a) = (self.value(), self.value());
        self.condition();
        emit!(
            self,
            "activemask.b32 %r0; vote.sync.ballot.b32 %r1, %p0, %r0; add.s32 {d}, {a}, %r1;"
        );
    }

    fn branches(&mut self, depth: usize) {
        let (other, end) = (self.label(), self.label());
        self.condition();
        emit!(self, "@%p0 bra {other};");
        self.statements(depth + 1);
        emit!(self, "bra {end}; {other}:");
        if self.rng.bool() {
            self.statements(depth + 1);
        }
        emit!(self, "{end}:");
    }

    fn repetition(&mut self, depth: usize) {
        let (head, end, turns) = (self.label(), self.label(), self.operand());
        emit!(self, "and.b32 %count{depth}, {turns}, 3; {head}: setp.eq.u32 %p0, %count{depth}, 0; @%p0 bra {end};
            sub.u32 %count{depth}, %count{depth}, 1;");
        for target in [&head, &end] {
            self.statements(depth + 2);
            self.condition();
            emit!(self, "@%p0 bra {target};");
        }
        emit!(self, "bra {head}; {end}:");
    }

    /// What all live threads do together.
    fn exchange(&mut self) {
        let (d, a, lane, turn) = (
            self.value(),
            self.value(),
            self.operand(),
            self.rng.u32(..40),
        );
        let (mode, clamp) = (
            self.pick(&["up", "down", "bfly", "idx"]),
            self.pick(&[31, 0, 0x101f, 0x1800]),
        );
        let vote = self.pick(&["all", "any", "uni"]);
        self.condition();
        match self.rng.u8(..4) {
            0 => emit!(self, "shfl.sync.{mode}.b32 {d}, {a}, {lane}, {clamp}, -1;"),
            1 => emit!(self, "vote.sync.{vote}.pred %p1, %p0, -1; vote.sync.ballot.b32 {a}, %p0, -1; selp.b32 {d}, {a}, 5, %p1;"),
            2 => emit!(self, "bar.red.popc.u32 {d}, 0, %p0;"),
            _ => emit!(self, "mov.u32 %r0, board; mad.lo.u32 %r1, %t, 4, %r0; @%p0 st.shared.u32 [%r1], {a}; bar.sync 0;
                add.u32 %r1, %t, {turn}; rem.u32 %r1, %r1, %threads; mad.lo.u32 %r1, %r1, 4, %r0;
                ld.shared.u32 {d}, [%r1]; bar.sync 0;"),
        }
    }
}
