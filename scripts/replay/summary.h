/* What a replay found, for people: the verdict first. */
#ifndef REPLAY_SUMMARY_H
#define REPLAY_SUMMARY_H

#include "report/writer.h"
#include "scripts/replay/player.h"

void summary_write(struct writer *out, const struct player *player);

/* One line for each reason to doubt the figures. */
void summary_warn(const struct player *player, void (*warn)(const char *line));

#endif
