/* Frees the sites, stacks and scopes that no report needs, once there are many. */
#pragma once

/* With no lock held, before something that may make one of them. */
void collect_if_due(void);
