#include "report/symbols/lookup.h"

#include <backtrace.h>

const bool lookup_gives_lines = true;

/* libbacktrace would read every loaded library, and no unloaded one. The link wraps its
 * dl_iterate_phdr, so that each of its states sees just the module that it was made for. */
static __thread const struct module *module_to_show;

typedef int module_visitor(struct dl_phdr_info *info, size_t size, void *data);
int __real_dl_iterate_phdr(module_visitor *visit, void *data);
int __wrap_dl_iterate_phdr(module_visitor *visit, void *data);

__attribute__((used)) int __wrap_dl_iterate_phdr(module_visitor *visit, void *data)
{
    if (!module_to_show)
        return __real_dl_iterate_phdr(visit, data);
    struct dl_phdr_info info = {.dlpi_addr = module_to_show->bias, .dlpi_name = ""};
    return visit(&info, sizeof info, data);
}

static void ignore_error(void *data, const char *message, int number)
{
    (void)data;
    (void)message;
    (void)number;
}

void *lookup_open(const char *path)
{
    return backtrace_create_state(path, 0, ignore_error, NULL);
}

static void keep_symbol(void *kept, uintptr_t address, const char *symbol, uintptr_t start,
                        uintptr_t size)
{
    (void)address;
    (void)start;
    (void)size;
    *(const char **)kept = symbol;
}

const char *lookup_code(const struct module *module, uintptr_t address, line_visitor *visit,
                        void *data)
{
    const char *symbol = NULL;
    module_to_show = module;
    backtrace_pcinfo(module->symbols, address, visit, ignore_error, data);
    backtrace_syminfo(module->symbols, address, keep_symbol, ignore_error, &symbol);
    module_to_show = NULL;
    return symbol;
}
