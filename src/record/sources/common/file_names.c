#include "record/sources/common/file_names.h"

#include <arpa/inet.h>
#include <stdlib.h>

#define DELETED " (deleted)"
#define NAME_LENGTH_MAX (PATH_LENGTH_MAX + sizeof DELETED)

bool file_names_init(struct file_names *names, uint32_t ring_count)
{
    names->slot_count = ring_count * PATH_SLOTS;
    names->paths = calloc(names->slot_count, sizeof *names->paths);
    return names->paths;
}

void file_names_deinit(struct file_names *names)
{
    free(names->paths);
}

static char *put_number(char *out, uint64_t number)
{
    char digits[20];
    size_t count = 0;
    do
        digits[sizeof digits - ++count] = (char)('0' + number % 10);
    while (number /= 10);
    return mempcpy(out, digits + sizeof digits - count, count);
}

static char *put_inode(char *out, uint64_t inode)
{
    *out++ = '[';
    return stpcpy(put_number(out, inode), "]");
}

char *put_ip_address(char *out, const void *address, bool is_v6)
{
    if (is_v6)
        return strchr(inet_ntop(AF_INET6, address, out, ADDRESS_TEXT_MAX), '\0');
    for (size_t i = 0; i < sizeof(struct in_addr); i++) {
        out = put_number(out, ((const uint8_t *)address)[i]);
        *out++ = '.';
    }
    return out - 1;
}

char *put_unix_name(char *out, const char *name, size_t length)
{
    if (length && name[0])
        return mempcpy(out, name, strnlen(name, length));
    for (size_t i = 0; i < length; i++)
        *out++ = (char)(name[i] ? name[i] : '@');
    return out;
}

static char *put_endpoint(char *out, const struct inet_piece *inet, size_t end)
{
    out = put_ip_address(stpcpy(out, inet->is_v6 ? "[" : ""), inet->addresses[end], inet->is_v6);
    return put_number(stpcpy(out, inet->is_v6 ? "]:" : ":"), ntohs(inet->ports[end]));
}

static const char *protocol_name(const struct inet_piece *inet)
{
    if (inet->type == SOCK_RAW)
        return "raw:";
    switch (inet->protocol) {
    case IPPROTO_TCP:
        return "tcp:";
    case IPPROTO_UDP:
        return "udp:";
    case IPPROTO_MPTCP:
        return "mptcp:";
    case IPPROTO_SCTP:
        return "sctp:";
    case IPPROTO_ICMP:
    case IPPROTO_ICMPV6:
        return "icmp:";
    default:
        return "inet:";
    }
}

static char *format_inet(char *out, const struct inet_piece *inet)
{
    out = stpcpy(out, protocol_name(inet));
    out = inet->ports[0] ? put_endpoint(out, inet, 0) : put_inode(out, inet->inode);
    return inet->ports[1] ? put_endpoint(stpcpy(out, "->"), inet, 1) : out;
}

static struct socket_end end_of(const struct inet_piece *inet, size_t index)
{
    struct socket_end end = {.port = ntohs(inet->ports[index])};
    if (end.port) {
        end.family = inet->is_v6 ? AF_INET6 : AF_INET;
        memcpy(end.address, inet->addresses[index], sizeof end.address);
    }
    return end;
}

static enum descriptor_kind inet_kind(const struct inet_piece *inet)
{
    if (inet->type == SOCK_RAW)
        return DESCRIPTOR_OTHER_SOCKET;
    if (inet->protocol == IPPROTO_TCP || inet->protocol == IPPROTO_MPTCP)
        return DESCRIPTOR_TCP;
    return inet->protocol == IPPROTO_UDP ? DESCRIPTOR_UDP : DESCRIPTOR_OTHER_SOCKET;
}

static char *put_inet(struct file_names *names, char *out, const struct inet_piece *inet,
                      struct descriptor *descriptor)
{
    /* Descriptors are small and dense, so they spread well; the peer tells processes apart. */
    uint32_t slot = (inet->piece.detail + inet->ports[1] * 0x9e3779b1U) % SOCKET_NAME_SLOTS;
    struct remembered_socket *known = &names->sockets[slot];
    if (memcmp((const char *)&known->piece, (const char *)inet, sizeof *inet) != 0) {
        known->piece = *inet;
        known->length = (uint32_t)(format_inet(known->text, inet) - known->text);
        known->descriptor = (struct descriptor){
            inet_kind(inet), inet->inode, .local = end_of(inet, 0), .remote = end_of(inet, 1)};
    }
    *descriptor = known->descriptor;
    /* All of it, which takes no call. There is room for the longest name. */
    return (char *)memcpy(out, known->text, sizeof known->text) + known->length;
}

/* Each end goes by its address, or else by its inode. */
static char *put_unix(char *out, const struct unix_piece *ends, struct descriptor *descriptor)
{
    *descriptor = (struct descriptor){DESCRIPTOR_UNIX, ends->inodes[0], ends->inodes[1]};
    const char *name = ends->names;
    for (size_t end = 0; end < 2 && (ends->lengths[end] || ends->inodes[end]); end++) {
        out = stpcpy(out, end ? "->" : "unix:");
        out = ends->lengths[end] ? put_unix_name(out, name, ends->lengths[end])
                                 : put_inode(out, ends->inodes[end]);
        name += ends->lengths[end];
    }
    return out;
}

static char *put_named(char *out, const struct named_piece *named, struct descriptor *descriptor)
{
    static const struct {
        const char *before;
        const char *after;
        enum descriptor_kind kind;
        bool has_inode;
    } forms[] = {
        [FILE_PIPE] = {"pipe", ":", DESCRIPTOR_PIPE, true},
        [FILE_SOCKET] = {"socket", ":", DESCRIPTOR_OTHER_SOCKET, true},
        [FILE_NETLINK] = {"netlink", ":", DESCRIPTOR_OTHER_SOCKET, true},
        [FILE_PACKET] = {"packet", ":", DESCRIPTOR_OTHER_SOCKET, true},
        [FILE_ANONYMOUS] = {"anon_inode:", ""},
        [FILE_PIDFD] = {"anon_inode:[pidfd]", "", DESCRIPTOR_PIDFD},
        [FILE_NAMESPACE] = {"", ":", DESCRIPTOR_OTHER, true},
        [FILE_MEMORY] = {"/", DELETED, DESCRIPTOR_FILE},
    };
    size_t length = named->piece.size - offsetof(struct named_piece, name);
    *descriptor = (struct descriptor){forms[named->file_class].kind};
    if (named->file_class == FILE_ANONYMOUS)
        descriptor->kind = descriptor_kind_of_class(named->name, length);
    else if (descriptor->kind == DESCRIPTOR_PIPE || descriptor_is_socket(descriptor))
        descriptor->identity = named->inode;
    out = stpcpy(out, forms[named->file_class].before);
    out = mempcpy(out, named->name, length);
    out = stpcpy(out, forms[named->file_class].after);
    return forms[named->file_class].has_inode ? put_inode(out, named->inode) : out;
}

static void add_component(struct file_names *names, const struct piece_header *piece)
{
    uint32_t length = piece->size - sizeof *piece;
    names->path_length += length + 1;
    if (names->path_length > PATH_LENGTH_MAX)
        return;
    char *start = names->path + PATH_LENGTH_MAX - names->path_length;
    *start = '/';
    memcpy(start + 1, piece + 1, length);
}

/* Uses up the components. NULL where the path is not known. */
static const char *take_path(struct file_names *names, const struct path_piece *path,
                             uint32_t *length)
{
    *length = names->path_length;
    names->path_length = 0;
    if (path->slot >= names->slot_count || *length > PATH_LENGTH_MAX)
        return NULL;
    struct remembered_path *known = &names->paths[path->slot];
    if (path->flags & PATH_RECALL) {
        *length = known->length;
        return known->fingerprint == path->fingerprint ? known->text : NULL;
    }
    const char *text = names->path + PATH_LENGTH_MAX - *length;
    if (path->flags & PATH_REMEMBER && *length <= PATH_SLOT_LENGTH) {
        known->fingerprint = path->fingerprint;
        known->length = *length;
        memcpy(known->text, text, *length);
    }
    return text;
}

static char *put_path(struct file_names *names, char *out, const struct path_piece *path)
{
    uint32_t length;
    const char *text = take_path(names, path, &length);
    if (!text)
        return out;
    out = length ? mempcpy(out, text, length) : stpcpy(out, "/");
    return path->flags & PATH_DELETED ? stpcpy(out, DELETED) : out;
}

void file_names_add(struct file_names *names, const struct piece_header *piece)
{
    int32_t fd = (int32_t)piece->detail;
    /* There is always room for one more name, so that every path is seen; it may not be kept. */
    char *start = names->text + names->text_size, *end = start;
    struct descriptor *descriptor = &names->descriptors[names->count];
    switch (piece->kind) {
    case PIECE_COMPONENT:
        add_component(names, piece);
        break;
    case PIECE_PATH:
        *descriptor = (struct descriptor){DESCRIPTOR_FILE};
        end = put_path(names, start, (const void *)piece);
        break;
    case PIECE_NAMED:
        end = put_named(start, (const void *)piece, descriptor);
        break;
    case PIECE_INET:
        end = put_inet(names, start, (const void *)piece, descriptor);
        break;
    case PIECE_UNIX:
        end = put_unix(start, (const void *)piece, descriptor);
        break;
    case PIECE_LINK:
        *descriptor = (struct descriptor){DESCRIPTOR_FILE};
        end = mempcpy(start, piece + 1, piece->size - sizeof *piece);
        break;
    default:
        names->count -= names->count && names->files[names->count - 1].fd == fd;
    }
    uint32_t length = (uint32_t)(end - start);
    if (length && names->count < FILES_MAX &&
        names->text_size + length + NAME_LENGTH_MAX <= FILE_TEXT_SIZE) {
        names->files[names->count++] = (struct event_file){fd, length, start, descriptor};
        names->text_size += length;
    }
}
