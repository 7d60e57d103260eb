/* Compiles a program with NVRTC, and prints the log. With LINKED it links the library. Otherwise it
 * opens each of its arguments, and uses the last. */
#include <assert.h>
#include <dlfcn.h>
#include <stdio.h>

int nvrtcCreateProgram(void **, const char *, const char *, int, const char **, const char **);
int nvrtcCompileProgram(void *, int, const char **);
int nvrtcGetProgramLog(void *, char *);
int nvrtcDestroyProgram(void **);

#ifdef LINKED
#define NVRTC(function) nvrtc##function
#else
#define NVRTC(function) ((__typeof__(nvrtc##function) *)dlsym(library, "nvrtc" #function))
#endif

int main(int count, char **names) {
    void *library = NULL, *program;
    for (int i = 1; i < count; i++)
        assert((library = dlopen(names[i], RTLD_NOW)));
    const char *header = "#define N 4\n", *header_name = "../lib/sizes.h";
    char log[256];
    assert(!NVRTC(CreateProgram)(&program, "// PTX:", "kernels/fit.cu", 1, &header, &header_name));
    assert(!NVRTC(CompileProgram)(program, 0, NULL));
    assert(!NVRTC(GetProgramLog)(program, log));
    assert(!NVRTC(DestroyProgram)(&program));
    puts(log);
}
