// Resets the TCP connections that a restored machine had with its gateway. Their other ends are gone, and a
// reader would wait for ever.
#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "microvm.h"

static void ask(int link, uint16_t type, uint16_t flags, struct inet_diag_req_v2 query) {
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 query;
    } request = {{.nlmsg_len = sizeof request, .nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST | flags}, query};
    send(link, &request, sizeof request, 0);
}

// An IPv6 socket reaches the gateway only under a mapped IPv4 address, which is its last word.
static bool leads_outside(const struct inet_diag_msg *found) {
    int word = found->idiag_family == AF_INET ? 0 : 3;
    return found->id.idiag_src[word] == own_address && found->id.idiag_dst[word] != own_address;
}

static void reset_family(int lister, int killer, uint8_t family) {
    struct inet_diag_req_v2 query = {.sdiag_family = family, .sdiag_protocol = IPPROTO_TCP, .idiag_states = ~(1u << TCP_LISTEN)};
    ask(lister, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, query);
    _Alignas(struct nlmsghdr) char batch[32768];
    for (ssize_t left; (left = recv(lister, batch, sizeof batch, 0)) > 0;)
        for (struct nlmsghdr *next = (struct nlmsghdr *)batch; NLMSG_OK(next, (size_t)left); next = NLMSG_NEXT(next, left)) {
            if (next->nlmsg_type != SOCK_DIAG_BY_FAMILY) return;
            const struct inet_diag_msg *found = NLMSG_DATA(next);
            query.id = found->id;
            if (leads_outside(found)) ask(killer, SOCK_DESTROY, 0, query);
        }
}

void reset_outside_connections(void) {
    int lister = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    int killer = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    reset_family(lister, killer, AF_INET);
    reset_family(lister, killer, AF_INET6);
    close(lister);
    close(killer);
}
