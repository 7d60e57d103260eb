; What LLVM's own backend emits, as Rust, Julia, Triton and clang use it.
; ptx: -mcpu=sm_70 -mattr=+ptx63 -O2
; ptx(unoptimized): -mcpu=sm_70 -mattr=+ptx63 -O0

target triple = "nvptx64-nvidia-cuda"

%pair = type { i8, double }

@steps = internal addrspace(4) constant [4 x i16] [i16 -7, i16 300, i16 11, i16 -2000]
@tile = internal addrspace(3) global [64 x i32] undef, align 4

declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
declare void @llvm.nvvm.barrier0()
declare i64 @llvm.fshl.i64(i64, i64, i64)
declare i64 @llvm.bswap.i64(i64)
declare i64 @llvm.cttz.i64(i64, i1)
declare i8 @llvm.sadd.sat.i8(i8, i8)

; Types that PTX lacks, which the backend builds from the ones that it has.
define ptx_kernel void @odd_widths(i64* %values) {
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %slot = getelementptr i64, i64* %values, i32 %t
  %x = load i64, i64* %slot
  %wide = sext i64 %x to i128
  %square = mul i128 %wide, %wide
  %sum = sub i128 %square, 1234567890123456789012345
  %count = zext i32 %t to i128
  %shifted = ashr i128 %sum, %count
  %upper = lshr i128 %shifted, 40
  %middle = trunc i128 %upper to i64
  %zeros = call i64 @llvm.cttz.i64(i64 %x, i1 false)
  %rotated = call i64 @llvm.fshl.i64(i64 %middle, i64 %middle, i64 %zeros)
  %swapped = call i64 @llvm.bswap.i64(i64 %rotated)
  %byte = trunc i64 %x to i8
  %clamped = call i8 @llvm.sadd.sat.i8(i8 %byte, i8 100)
  %extended = sext i8 %clamped to i64
  %seventh = sdiv i64 %swapped, 7
  %result = add i64 %seventh, %extended
  store i64 %result, i64* %slot
  ret void
}

define internal %pair @halve(%pair %in, i1 %again) noinline {
  %tag = extractvalue %pair %in, 0
  %value = extractvalue %pair %in, 1
  %next = sub i8 %tag, 1
  %half = fmul double %value, 0.5
  %a = insertvalue %pair undef, i8 %next, 0
  %b = insertvalue %pair %a, double %half, 1
  br i1 %again, label %deeper, label %done
deeper:
  %more = icmp sgt i8 %next, 0
  %c = call %pair @halve(%pair %b, i1 %more)
  ret %pair %c
done:
  ret %pair %b
}

; Shared, constant and stack memory, half pairs, and a recursive call that passes a struct.
define ptx_kernel void @spaces_and_calls(double* %out) {
  %stack = alloca <2 x half>
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %which = and i32 %t, 3
  %step.at = getelementptr [4 x i16], [4 x i16] addrspace(4)* @steps, i32 0, i32 %which
  %step = load i16, i16 addrspace(4)* %step.at
  %step.wide = sext i16 %step to i32
  %mine = add i32 %step.wide, %t
  %mine.at = getelementptr [64 x i32], [64 x i32] addrspace(3)* @tile, i32 0, i32 %t
  store i32 %mine, i32 addrspace(3)* %mine.at
  call void @llvm.nvvm.barrier0()
  %other = xor i32 %t, 63
  %other.at = getelementptr [64 x i32], [64 x i32] addrspace(3)* @tile, i32 0, i32 %other
  %generic = addrspacecast i32 addrspace(3)* %other.at to i32*
  %theirs = load volatile i32, i32* %generic
  %small = sitofp i32 %theirs to half
  %halves = insertelement <2 x half> <half 1.0, half 1.0>, half %small, i32 1
  %scaled = fmul <2 x half> %halves, <half 3.0, half -2.0>
  store volatile <2 x half> %scaled, <2 x half>* %stack
  %reloaded = load volatile <2 x half>, <2 x half>* %stack
  %picked = extractelement <2 x half> %reloaded, i32 1
  %value = fpext half %picked to double
  %tag = trunc i32 %which to i8
  %a = insertvalue %pair undef, i8 %tag, 0
  %b = insertvalue %pair %a, double %value, 1
  %c = call %pair @halve(%pair %b, i1 true)
  %halved = extractvalue %pair %c, 1
  %left = extractvalue %pair %c, 0
  %left.real = sitofp i8 %left to double
  %result = fadd double %halved, %left.real
  %slot = getelementptr double, double* %out, i32 %t
  store double %result, double* %slot
  ret void
}
