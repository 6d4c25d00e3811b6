/* Loads the engine, which lies beside this library. */
#include "embedded_channel.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static char engine_path[PATH_MAX + 32];

/* At load time: the library's own path may be relative, and the program may change folder. */
__attribute__((constructor)) static void find_engine(void) {
    Dl_info self;
    char path[PATH_MAX];
    if (dladdr(engine_path, &self) && realpath(self.dli_fname, path)) {
        snprintf(engine_path, sizeof engine_path, "%s/libqenc_engine.so", dirname(path));
    }
}

const char *qenc_embedded_query(const char *url) {
    static const char name[] = "embedded";
    if (strncasecmp(url, name, sizeof name - 1) != 0) {
        return NULL;
    }
    const char *rest = url + sizeof name - 1;
    return *rest == '?' ? rest + 1 : *rest ? NULL : rest;
}

qenc_status qenc_embedded_channel_open(const char *query, int device, qenc_channel **channel,
                                       qenc_error *error) {
    void *engine = dlopen(engine_path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    qenc_embedded_opener *open = NULL;
    *(void **)&open = engine ? dlsym(engine, "qenc_embedded_open") : NULL;
    if (!open) {
        return qenc_fail(error, QENC_FAILED_PRECONDITION, "cannot load the embedded engine: %s",
                         dlerror());
    }
    return open(qenc_version(), query, device, channel, error);
}
