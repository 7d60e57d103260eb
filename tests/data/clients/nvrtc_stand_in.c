/* Stands in for NVRTC. It "compiles" by taking what follows "PTX:" in the source as the PTX, fails
 * where there is none, and aborts on "CRASH". Its log tells its version and the options it got. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    int version;
    char *source;
    const char *ptx;
    char log[256];
} Program;

int nvrtcVersion(int *major, int *minor) {
    *major = VERSION, *minor = 0;
    return 0;
}

const char *nvrtcGetErrorString(int code) {
    return code ? "NVRTC_ERROR_COMPILATION" : "NVRTC_SUCCESS";
}

int nvrtcCreateProgram(Program **program, const char *source) {
    *program = calloc(1, sizeof(Program));
    (*program)->version = VERSION;
    (*program)->source = strdup(source);
    (*program)->ptx = "";
    return 0;
}

int nvrtcCompileProgram(Program *program, int count, const char **options) {
    if (strstr(program->source, "CRASH"))
        abort();
    int length = sprintf(program->log, "stand-in %d got [", VERSION);
    for (int i = 0; i < count; i++)
        length += sprintf(program->log + length, i ? " %s" : "%s", options[i]);
    strcat(program->log, "]");
    const char *mark = strstr(program->source, "PTX:");
    if (mark)
        program->ptx = mark + 4;
    return mark ? 0 : 6;
}

int nvrtcDestroyProgram(Program **program) {
    free((*program)->source);
    free(*program);
    return 0;
}

/* A real NVRTC would crash on another one's program. */
#define OUTPUT(name, field)                                                                        \
    int nvrtcGet##name##Size(Program *program, size_t *size) {                                     \
        *size = strlen(program->field) + 1;                                                        \
        return program->version == VERSION ? 0 : 4;                                                \
    }                                                                                              \
    int nvrtcGet##name(Program *program, char *text) {                                             \
        strcpy(text, program->field);                                                              \
        return program->version == VERSION ? 0 : 4;                                                \
    }
OUTPUT(PTX, ptx)
OUTPUT(ProgramLog, log)
