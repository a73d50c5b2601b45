/* Built several times. Each copy calls the next definition of its own symbol. */
#include <dlfcn.h>

int chain_length(void);

int chain_length(void)
{
    int (*next)(void) = dlsym(RTLD_NEXT, "chain_length");
    return 1 + (next ? next() : 0);
}
