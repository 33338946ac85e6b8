#include "common/base/local_network.h"

#include "common/base/clock.h"
#include "common/base/random.h"
#include "common/base/text.h"

#include <arpa/inet.h>
#include <arpa/nameser.h>
#include <net/if.h>
#include <poll.h>
#include <resolv.h>
#include <string.h>
#include <strings.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define DOMAIN ".local"
#define MDNS_GROUP 0xE00000FB
#define ANSWER_SECONDS 0.25
enum { MDNS_PORT = 5353, TRIES = 4, LOOPBACK_NETWORK = 127, IS_RESPONSE = 0x8000 };
enum { ID_AT = 0, FLAGS_AT = 2, QUESTIONS_AT = 4, ANSWERS_AT = 6, LARGEST_PACKET = 1500 };

int own_addresses(struct in_addr out[MAX_OWN_ADDRESSES])
{
    struct ifreq interfaces[MAX_OWN_ADDRESSES];
    struct ifconf list = {.ifc_len = sizeof interfaces, .ifc_req = interfaces};
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), count = 0;
    if (fd < 0)
        return 0;
    int listed = ioctl(fd, SIOCGIFCONF, &list) == 0 ? list.ifc_len / (int)sizeof *interfaces : 0;
    close(fd);

    for (int i = 0; i < listed; i++) {
        struct sockaddr_in address;
        memcpy(&address, &interfaces[i].ifr_addr, sizeof address);
        if (ntohl(address.sin_addr.s_addr) >> 24 != LOOPBACK_NETWORK)
            out[count++] = address.sin_addr;
    }
    return count;
}

static int read_16(const uint8_t *at)
{
    return at[0] << 8 | at[1];
}

struct question {
    char name[NS_MAXCDNAME + 1];
    uint8_t packet[NS_PACKETSZ];
    int size;
};

static bool find_address(const struct question *question, const uint8_t *packet, ssize_t size, struct in_addr *out)
{
    if (size < NS_HFIXEDSZ || read_16(packet + ID_AT) != read_16(question->packet + ID_AT) ||
        !(read_16(packet + FLAGS_AT) & IS_RESPONSE))
        return false;

    const uint8_t *at = packet + NS_HFIXEDSZ, *end = packet + size;
    int questions = read_16(packet + QUESTIONS_AT), answers = read_16(packet + ANSWERS_AT);
    for (int i = 0; i < questions + answers; i++) {
        char name[NS_MAXCDNAME + 1];
        int name_size = dn_expand(packet, end, at, name, sizeof name);
        int fields_size = i < questions ? NS_QFIXEDSZ : NS_RRFIXEDSZ;
        if (name_size < 0 || end - at < name_size + fields_size)
            return false;
        int type = read_16(at + name_size);
        at += name_size + fields_size;

        int data_size = i < questions ? 0 : read_16(at - NS_INT16SZ);
        if (end - at < data_size)
            return false;
        if (type == ns_t_a && data_size == sizeof *out && strcasecmp(name, question->name) == 0) {
            memcpy(out, at, sizeof *out);
            return true;
        }
        at += data_size;
    }
    return false;
}

/* A question from a port other than 5353 is answered to that port alone (RFC 6762, section 6.7). */
static bool ask_once(int fd, const struct question *question, struct in_addr *out)
{
    const struct sockaddr_in group = {AF_INET, htons(MDNS_PORT), {htonl(MDNS_GROUP)}};
    struct in_addr own[MAX_OWN_ADDRESSES];
    for (int i = own_addresses(own) - 1; i >= 0; i--)
        if (setsockopt(fd, IPPROTO_IP, IP_MULTICAST_IF, &own[i], sizeof *own) == 0)
            sendto(fd, question->packet, (size_t)question->size, 0, (const struct sockaddr *)&group, sizeof group);

    uint8_t packet[LARGEST_PACKET];
    struct error silence;
    double deadline = clock_now() + ANSWER_SECONDS;
    while (clock_now() < deadline && wait_for_fd(fd, POLLIN, deadline, &silence))
        if (find_address(question, packet, recv(fd, packet, sizeof packet, 0), out))
            return true;
    return false;
}

bool ask_neighbours(const char *name, struct in_addr *out)
{
    struct question question;
    size_t length = strlen(name) - text_ends(name, ".");
    text_copy(question.name, MIN(length + 1, sizeof question.name), name);
    const char *domain = strrchr(question.name, '.');
    if (!domain || strcasecmp(domain, DOMAIN) != 0)
        return false;

    question.size =
        res_mkquery(ns_o_query, question.name, ns_c_in, ns_t_a, NULL, 0, NULL, question.packet, sizeof question.packet);
    random_bytes(question.packet + ID_AT, NS_INT16SZ);
    memset(question.packet + FLAGS_AT, 0, NS_INT16SZ);
    int fd = question.size > 0 ? socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0) : -1;
    if (fd < 0)
        return false;

    bool found = false;
    for (int try = 0; try < TRIES && !found; try++)
        found = ask_once(fd, &question, out);
    close(fd);
    return found;
}
