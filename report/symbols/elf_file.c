#include "report/symbols/elf_file.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

bool elf_open(struct elf_file *file, const char *path)
{
    file->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file->descriptor < 0)
        return false;
    if (elf_read(file, &file->header, sizeof file->header, 0))
        return true;
    elf_close(file);
    return false;
}

void elf_close(struct elf_file *file)
{
    close(file->descriptor);
}

bool elf_read(const struct elf_file *file, void *into, size_t size, uint64_t offset)
{
    return pread(file->descriptor, into, size, (off_t)offset) == (ssize_t)size;
}

bool elf_section_at(const struct elf_file *file, unsigned index, ElfW(Shdr) * section)
{
    return index < file->header.e_shnum &&
           elf_read(file, section, sizeof *section, file->header.e_shoff + index * sizeof *section);
}

bool elf_find_section(const struct elf_file *file, const char *name, ElfW(Shdr) * section)
{
    char found[32];
    size_t size = strlen(name) + 1;
    ElfW(Shdr) names;
    if (size > sizeof found || !elf_section_at(file, file->header.e_shstrndx, &names))
        return false;
    for (unsigned i = 0; elf_section_at(file, i, section); i++)
        if (elf_read(file, found, size, names.sh_offset + section->sh_name) &&
            !memcmp(found, name, size))
            return true;
    return false;
}
