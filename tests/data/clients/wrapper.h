// A buffer's life in two functions, as a C++ class has it in a constructor and a destructor.

int cuMemAlloc_v2(unsigned long long *, unsigned long), cuMemFree_v2(unsigned long long);

static void make(unsigned long long *buffer) { cuMemAlloc_v2(buffer, 16); }
static void destroy(unsigned long long buffer) { cuMemFree_v2(buffer); }
