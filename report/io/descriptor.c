#include "report/io/descriptor.h"

#include "report/io/streams.h"

#include <sys/stat.h>
#include <unistd.h>

struct descriptor descriptor_keep(int number)
{
    struct stat file;
    number = streams_avoid(number);
    if (number < 0 || fstat(number, &file))
        return (struct descriptor){0};
    return (struct descriptor){number, file.st_dev, file.st_ino};
}

bool descriptor_is_open(const struct descriptor *descriptor)
{
    struct stat now;
    return descriptor->number && !fstat(descriptor->number, &now) &&
           now.st_dev == descriptor->device && now.st_ino == descriptor->inode;
}

void descriptor_close(struct descriptor *descriptor)
{
    if (descriptor_is_open(descriptor))
        close(descriptor->number);
    descriptor->number = 0;
}
