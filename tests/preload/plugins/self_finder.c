/* An interposer of dlopen that finds itself by that function's address, as Nsight Compute does. */
#include <dlfcn.h>
#include <string.h>

void *dlopen(const char *name, int mode)
{
    void *(*next)(const char *, int) = dlsym(RTLD_NEXT, "dlopen");
    Dl_info self;
    if (name && !strcmp(name, "self") && dladdr((void *)dlopen, &self))
        name = self.dli_fname;
    return next(name, mode);
}

const int self_finder_mark = 1;
