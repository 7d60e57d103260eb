// Opens each of its arguments and calls its `run`, all twice over. Then it closes them, and does so again.
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **paths) {
    void *libraries[8];
    for (int round = 0; round < 4; round++) {
        for (int i = 1; i < count; i++) {
            if (round % 2 == 0 && !(libraries[i] = dlopen(paths[i], RTLD_NOW)))
                return puts(dlerror()), 1;
            printf("%d ", ((int (*)(void))dlsym(libraries[i], "run"))());
        }
        for (int i = 1; round % 2 && i < count; i++)
            dlclose(libraries[i]);
    }
    return 0;
}
