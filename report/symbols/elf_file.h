/* The sections of an ELF file. Signal-safe. */
#pragma once

#include <link.h>
#include <stdbool.h>

struct elf_file {
    int descriptor;
    ElfW(Ehdr) header;
};

bool elf_open(struct elf_file *file, const char *path);
void elf_close(struct elf_file *file);

bool elf_read(const struct elf_file *file, void *into, size_t size, uint64_t offset);
bool elf_section_at(const struct elf_file *file, unsigned index, ElfW(Shdr) * section);
bool elf_find_section(const struct elf_file *file, const char *name, ElfW(Shdr) * section);
