/* What a replay found, for people: the verdict first. */
#pragma once

#include "report/io/writer.h"
#include "scripts/replay/player.h"

void summary_write(struct writer *out, const struct player *player);

/* One line for each reason to doubt the figures. */
void summary_warn(const struct player *player, void (*warn)(const char *line));
