/* How one user's processes reach each other, and how the background thread is woken.
 *
 * A process has a datagram socket in the abstract namespace, "cudapool/UID/PID/NONCE", which goes
 * when it does. The sender of a request listens on a stream socket of the same name as its own
 * datagram socket, and the answer comes there. The kernel vouches for the user at both ends. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { LONGEST_REQUEST = 80 };

struct letter {
    char request[LONGEST_REQUEST + 2]; /* one that was too long is longer than LONGEST_REQUEST */
    struct sockaddr_un sender;
    socklen_t sender_size;
};

/* Unless it is open. A wait opens it again if the program has closed it. */
bool mailbox_open(void);

/* For the background thread. It sleeps for at most timeout_ms, which may be NEVER, or until a
 * letter or a wake-up comes. True if a letter did. */
bool mailbox_wait(uint64_t timeout_ms, struct letter *letter);

/* A descriptor for the answer, or -1. */
int mailbox_open_answer(const struct letter *letter);

/* False if the process has no descriptor to spare. */
bool mailbox_wake(void);

/* Sends a request to each of this user's other processes, and waits until they have answered or
 * patience_ms has passed. Returns how many have not. */
unsigned mailbox_ask_all(const char *request, int patience_ms, unsigned *answered);

void mailbox_drop_in_child(void);
