/* Reading names from a module's file. */
#include "report/symbols/symbols.h"
#include "tests/unit/support.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

__attribute__((noinline)) static const char *name_in(struct module *module)
{
    symbols_forget();
    return symbols_resolve(module, (uintptr_t)name_in + 1)->short_name;
}

TEST(haste_leaves_a_large_file_unread_until_it_has_been_read_once)
{
    static char path[] = "/tmp/cudapool-symbols-XXXXXX";
    struct module *program = module_at((uintptr_t)name_in), *padded = keep(sizeof *padded);
    assert_non_null(program);
    int from = open(program->path, O_RDONLY), to = mkstemp(path);
    assert_true(sendfile(to, from, NULL, (size_t)program->file.st_size) > 0);
    *padded = (struct module){.bias = program->bias, .path = path};
    assert_false(ftruncate(to, program->file.st_size + 17 * MIB) || fstat(to, &padded->file));

    symbols_begin_haste();
    assert_null(name_in(padded));
    assert_true(symbols_end_haste());
    assert_string_equal(name_in(padded), "name_in");
    symbols_begin_haste();
    assert_string_equal(name_in(padded), "name_in");
    assert_false(symbols_end_haste());
    assert_false(close(from) || close(to) || unlink(path));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(haste_leaves_a_large_file_unread_until_it_has_been_read_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
