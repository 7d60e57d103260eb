// What a kernel tells the host: printf, failed assertions, traps and faults.
// ptx: -lineinfo

#define KERNEL extern "C" __global__ void

KERNEL print_int(const char *format, int value) { printf(format, value); }
KERNEL print_long(const char *format, long long value) { printf(format, value); }
KERNEL print_double(const char *format, double value) { printf(format, value); }
KERNEL print_string(const char *format, const char *value) { printf(format, value); }

// The arguments are packed with the alignment of each.
KERNEL print_mixed() {
    int t = threadIdx.x;
    if (t % 20 == 1) printf("%d %.1f %c %lld %s %hd 100%%\n", t, t * 0.5f, 'a' + t % 26, -1ll << t, t & 4 ? "far" : "near", (short)-t);
}

KERNEL check_small(const int *values) { assert(values[threadIdx.x] < 10); }

KERNEL trap_in_lane(int lane) {
    if (threadIdx.x == lane) __trap();
}

KERNEL load_at(int *out, const char *base, long long offset) { *out = *(const int *)(base + offset); }
