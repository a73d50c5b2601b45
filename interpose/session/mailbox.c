#include "interpose/session/mailbox.h"

#include "interpose/base/options.h"
#include "interpose/base/process.h"
#include "interpose/base/thread.h"
#include "report/io/descriptor.h"
#include "report/io/streams.h"
#include "report/io/strings.h"

#include <poll.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

/* Without a socket nothing can wake the thread, so it has to look for itself. */
enum { BLIND_WAIT_MS = 900 };

struct address {
    struct sockaddr_un name;
    socklen_t size;
};

/* The address is set once, before the thread first sleeps. */
static struct address own_address;
static atomic_bool has_address;
static struct descriptor own_socket;

static struct address address_of(const char *text)
{
    struct address address = {.name.sun_family = AF_UNIX};
    struct writer writer =
        writer_for_string(address.name.sun_path + 1, sizeof address.name.sun_path - 1);
    put(&writer, text);
    address.size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + writer.used);
    return address;
}

/* The nonce keeps another user from taking the name first. */
static struct address new_address(const char *prefix)
{
    char text[80];
    uint64_t nonce = clock_ns();
    (void)!getrandom(&nonce, sizeof nonce, GRND_NONBLOCK);
    struct writer writer = writer_for_string(text, sizeof text);
    print(&writer, "%s/%u/%d/%lx", prefix, geteuid(), getpid(), nonce);
    return address_of(text);
}

static int open_socket(int type, const struct address *address)
{
    int number = streams_avoid(socket(AF_UNIX, type | SOCK_CLOEXEC, 0));
    if (number < 0 || !address ||
        !bind(number, (const struct sockaddr *)&address->name, address->size))
        return number;
    close(number);
    return -1;
}

static bool send_to(int number, const struct address *address, const char *text)
{
    return sendto(number, text, strlen(text), MSG_DONTWAIT | MSG_NOSIGNAL,
                  (const struct sockaddr *)&address->name, address->size) >= 0;
}

static bool peer_is_own_user(int number)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return !getsockopt(number, SOL_SOCKET, SO_PEERCRED, &peer, &size) && peer.uid == geteuid();
}

/* ---- Receiving ---- */

bool mailbox_open(void)
{
    if (descriptor_is_open(&own_socket))
        return true;
    if (!has_address)
        own_address = new_address("cudapool");
    has_address = true;
    own_socket = descriptor_keep(open_socket(SOCK_DGRAM, &own_address));
    if (own_socket.number)
        (void)setsockopt(own_socket.number, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int));
    return own_socket.number;
}

static bool receive(struct letter *letter)
{
    /* With room for the credentials alone, descriptors that were sent along are dropped. */
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(struct ucred))];
    } control;
    struct msghdr message = {.msg_name = &letter->sender,
                             .msg_namelen = sizeof letter->sender,
                             .msg_iov = &(struct iovec){letter->request, LONGEST_REQUEST + 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t length = recvmsg(own_socket.number, &message, MSG_DONTWAIT);
    if (length <= 0 || !CMSG_FIRSTHDR(&message) || control.header.cmsg_type != SCM_CREDENTIALS)
        return false;
    struct ucred sender;
    memcpy(&sender, CMSG_DATA(&control.header), sizeof sender);
    letter->request[length] = '\0';
    letter->sender_size = message.msg_namelen;
    if (strlen(letter->request) != (size_t)length)
        letter->request[0] = '\0';
    return sender.uid == geteuid();
}

bool mailbox_wait(uint64_t timeout_ms, struct letter *letter)
{
    if (!descriptor_is_open(&own_socket)) {
        /* Not at once: a program that closes descriptors counts on getting their numbers back. */
        thread_nap(1000L * BLIND_WAIT_MS);
        mailbox_open();
        return false;
    }
    /* Unlike poll, a receive holds on to its socket, and can be woken after the program has closed
     * the descriptor. A timeout of zero would be none. */
    uint64_t microseconds = timeout_ms == NEVER ? 0 : 1000 * timeout_ms + 1;
    struct timeval timeout = {(time_t)(microseconds / 1000000), (long)(microseconds % 1000000)};
    (void)setsockopt(own_socket.number, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    return recv(own_socket.number, &(char){0}, 1, MSG_PEEK) >= 0 &&
           descriptor_is_open(&own_socket) && receive(letter);
}

int mailbox_open_answer(const struct letter *letter)
{
    int number = open_socket(SOCK_STREAM | SOCK_NONBLOCK, NULL);
    if (number < 0 ||
        (!connect(number, (const struct sockaddr *)&letter->sender, letter->sender_size) &&
         peer_is_own_user(number)))
        return number;
    close(number);
    return -1;
}

void mailbox_drop_in_child(void)
{
    descriptor_close(&own_socket);
}

/* ---- Sending ---- */

bool mailbox_wake(void)
{
    int number = open_socket(SOCK_DGRAM, NULL);
    if (number < 0)
        return false;
    if (has_address)
        (void)send_to(number, &own_address, "");
    close(number);
    return true;
}

static unsigned send_to_all(int number, const char *request)
{
    char prefix[32], *line = NULL;
    struct writer writer = writer_for_string(prefix, sizeof prefix);
    print(&writer, " @cudapool/%u/", geteuid());
    FILE *sockets = fopen("/proc/self/net/unix", "re");
    unsigned count = 0;
    for (size_t size = 0; sockets && getline(&line, &size, sockets) > 0;) {
        char *name = strstr(line, prefix);
        if (!name)
            continue;
        name += strlen(" @");
        name[strcspn(name, "\n")] = '\0';
        struct address address = address_of(name);
        if (!has_address || strcmp(name, own_address.name.sun_path + 1) != 0)
            count += send_to(number, &address, request);
    }
    free(line);
    if (sockets)
        (void)fclose(sockets);
    return count;
}

/* A process connects once it has done what was asked. */
static unsigned count_answers(int listener, unsigned most, int patience_ms)
{
    unsigned count = 0;
    uint64_t deadline = process_time_ms() + (uint64_t)patience_ms;
    for (uint64_t now; count < most && (now = process_time_ms()) < deadline;) {
        struct pollfd wanted = {.fd = listener, .events = POLLIN};
        int answer = poll(&wanted, 1, (int)(deadline - now)) > 0
                         ? accept4(listener, NULL, NULL, SOCK_CLOEXEC)
                         : -1;
        if (answer >= 0) {
            count += peer_is_own_user(answer);
            close(answer);
        }
    }
    return count;
}

unsigned mailbox_ask_all(const char *request, int patience_ms, unsigned *answered)
{
    struct address address = new_address("cudapool-asker");
    int listener = open_socket(SOCK_STREAM | SOCK_NONBLOCK, &address);
    int sender =
        listener >= 0 && !listen(listener, SOMAXCONN) ? open_socket(SOCK_DGRAM, &address) : -1;
    unsigned asked = sender >= 0 ? send_to_all(sender, request) : 0;
    *answered = count_answers(listener, asked, patience_ms);
    if (sender >= 0)
        close(sender);
    if (listener >= 0)
        close(listener);
    return asked - *answered;
}
