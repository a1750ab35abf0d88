/* The bodies of NETLINK_ROUTE: links, addresses, routes, neighbours, rules and traffic control. */
#include <sys/socket.h>

#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>

#include "record/sources/syscalls/netlink.h"

#define STATISTICS(type)                                                                           \
    STRUCT(type, M(type, rx_packets, ulong), M(type, tx_packets, ulong), M(type, rx_bytes, ulong), \
           M(type, tx_bytes, ulong), M(type, rx_errors, ulong), M(type, tx_errors, ulong),         \
           M(type, rx_dropped, ulong), M(type, tx_dropped, ulong), M(type, multicast, ulong),      \
           M(type, collisions, ulong))
static const struct shape shape_statistics = STATISTICS(struct rtnl_link_stats);
static const struct shape shape_statistics64 = STATISTICS(struct rtnl_link_stats64);
static const struct shape shape_link_state =
    SMALL_ENUM({"IF_OPER_UNKNOWN", 0}, {"IF_OPER_NOTPRESENT", 1}, {"IF_OPER_DOWN", 2},
               {"IF_OPER_LOWERLAYERDOWN", 3}, {"IF_OPER_TESTING", 4}, {"IF_OPER_DORMANT", 5},
               {"IF_OPER_UP", 6});
static const struct shape shape_link_filter =
    FLAGS(L(RTEXT_FILTER_VF), L(RTEXT_FILTER_BRVLAN), L(RTEXT_FILTER_BRVLAN_COMPRESSED),
          L(RTEXT_FILTER_SKIP_STATS));

/* What a driver is given may hold keys, so it is only counted. */
static struct value decode_length(struct call_decoder *decoder, const struct shape *shape,
                                  const uint8_t *bytes, size_t size)
{
    (void)bytes;
    struct value *length = decoder_values(decoder, 1);
    if (length)
        *length = value_unsigned(size);
    return value_struct(shape, length);
}

static const struct shape shape_opaque = {KIND_STRUCT, .decode = decode_length,
                                          WITH_MEMBERS(MADE(length, uint))};
static const struct shape shape_link_kind =
    NESTED(A(IFLA_INFO_KIND, text), A(IFLA_INFO_DATA, opaque), A(IFLA_INFO_SLAVE_KIND, text),
           A(IFLA_INFO_SLAVE_DATA, opaque));
static const struct shape shape_xdp_mode =
    SMALL_ENUM(L(XDP_ATTACHED_NONE), L(XDP_ATTACHED_DRV), L(XDP_ATTACHED_SKB), L(XDP_ATTACHED_HW),
               L(XDP_ATTACHED_MULTI));
static const struct shape shape_xdp = NESTED(A(IFLA_XDP_FD, int), A(IFLA_XDP_ATTACHED, xdp_mode),
                                             A(IFLA_XDP_FLAGS, hex32), A(IFLA_XDP_PROG_ID, uint));

#define I(name, shape) M(struct ifinfomsg, name, shape)
const struct shape shape_link_body = BODY(
    sizeof(struct ifinfomsg), I(ifi_family, family), I(ifi_type, hardware_type), I(ifi_index, int),
    I(ifi_flags, interface_flags), I(ifi_change, hex32), A(IFLA_IFNAME, text),
    A(IFLA_ALT_IFNAME, text), A(IFLA_IFALIAS, text), A(IFLA_QDISC, text),
    A(IFLA_PARENT_DEV_NAME, text), A(IFLA_PARENT_DEV_BUS_NAME, text), A(IFLA_ADDRESS, raw_bytes),
    A(IFLA_BROADCAST, raw_bytes), A(IFLA_PERM_ADDRESS, raw_bytes), A(IFLA_OPERSTATE, link_state),
    A(IFLA_MTU, uint), A(IFLA_MIN_MTU, uint), A(IFLA_MAX_MTU, uint), A(IFLA_LINK, uint),
    A(IFLA_MASTER, uint), A(IFLA_TXQLEN, uint), A(IFLA_LINKMODE, uint), A(IFLA_GROUP, uint),
    A(IFLA_PROMISCUITY, uint), A(IFLA_ALLMULTI, uint), A(IFLA_NUM_TX_QUEUES, uint),
    A(IFLA_NUM_RX_QUEUES, uint), A(IFLA_GSO_MAX_SEGS, uint), A(IFLA_GSO_MAX_SIZE, uint),
    A(IFLA_GRO_MAX_SIZE, uint), A(IFLA_TSO_MAX_SIZE, uint), A(IFLA_TSO_MAX_SEGS, uint),
    NEW_ATTRIBUTE(IFLA_GSO_IPV4_MAX_SIZE, 63, uint),
    NEW_ATTRIBUTE(IFLA_GRO_IPV4_MAX_SIZE, 64, uint), A(IFLA_CARRIER, uint),
    A(IFLA_CARRIER_CHANGES, uint), A(IFLA_CARRIER_UP_COUNT, uint), A(IFLA_CARRIER_DOWN_COUNT, uint),
    A(IFLA_PROTO_DOWN, uint), A(IFLA_NET_NS_PID, uint), A(IFLA_NET_NS_FD, int),
    A(IFLA_LINK_NETNSID, int), A(IFLA_EXT_MASK, link_filter), A(IFLA_STATS, statistics),
    A(IFLA_STATS64, statistics64), A(IFLA_LINKINFO, link_kind), A(IFLA_XDP, xdp),
    A(IFLA_MAP, opaque), A(IFLA_AF_SPEC, opaque));
#undef I

static const struct shape shape_scope =
    SMALL_ENUM(L(RT_SCOPE_UNIVERSE), L(RT_SCOPE_SITE), L(RT_SCOPE_LINK), L(RT_SCOPE_HOST),
               L(RT_SCOPE_NOWHERE));
static const struct shape shape_address_flags = FLAGS(
    L(IFA_F_SECONDARY), L(IFA_F_NODAD), L(IFA_F_OPTIMISTIC), L(IFA_F_DADFAILED),
    L(IFA_F_HOMEADDRESS), L(IFA_F_DEPRECATED), L(IFA_F_TENTATIVE), L(IFA_F_PERMANENT),
    L(IFA_F_MANAGETEMPADDR), L(IFA_F_NOPREFIXROUTE), L(IFA_F_MCAUTOJOIN), L(IFA_F_STABLE_PRIVACY));
static const struct shape shape_lifetimes =
    STRUCT(struct ifa_cacheinfo, M(struct ifa_cacheinfo, ifa_prefered, uint),
           M(struct ifa_cacheinfo, ifa_valid, uint), M(struct ifa_cacheinfo, cstamp, uint),
           M(struct ifa_cacheinfo, tstamp, uint));

#define I(name, shape) M(struct ifaddrmsg, name, shape)
const struct shape shape_address_body =
    BODY(sizeof(struct ifaddrmsg), I(ifa_family, family), I(ifa_prefixlen, uint),
         I(ifa_flags, address_flags), I(ifa_scope, scope), I(ifa_index, uint),
         A(IFA_ADDRESS, ip_address), A(IFA_LOCAL, ip_address), A(IFA_BROADCAST, ip_address),
         A(IFA_ANYCAST, ip_address), A(IFA_MULTICAST, ip_address), A(IFA_LABEL, text),
         A(IFA_FLAGS, address_flags), A(IFA_CACHEINFO, lifetimes), A(IFA_RT_PRIORITY, uint),
         A(IFA_PROTO, uint));
#undef I

static const struct shape shape_table =
    SMALL_ENUM(L(RT_TABLE_UNSPEC), L(RT_TABLE_COMPAT), L(RT_TABLE_DEFAULT), L(RT_TABLE_MAIN),
               L(RT_TABLE_LOCAL));
static const struct shape shape_origin = SMALL_ENUM(
    L(RTPROT_UNSPEC), L(RTPROT_REDIRECT), L(RTPROT_KERNEL), L(RTPROT_BOOT), L(RTPROT_STATIC),
    L(RTPROT_RA), L(RTPROT_ZEBRA), L(RTPROT_BIRD), L(RTPROT_DHCP), L(RTPROT_BGP), L(RTPROT_OSPF));
static const struct shape shape_route_type = SMALL_ENUM(
    L(RTN_UNSPEC), L(RTN_UNICAST), L(RTN_LOCAL), L(RTN_BROADCAST), L(RTN_ANYCAST), L(RTN_MULTICAST),
    L(RTN_BLACKHOLE), L(RTN_UNREACHABLE), L(RTN_PROHIBIT), L(RTN_THROW), L(RTN_NAT));
static const struct shape shape_route_flags =
    FLAGS(L(RTNH_F_DEAD), L(RTNH_F_ONLINK), L(RTNH_F_LINKDOWN), L(RTM_F_NOTIFY), L(RTM_F_CLONED),
          L(RTM_F_EQUALIZE), L(RTM_F_PREFIX), L(RTM_F_LOOKUP_TABLE), L(RTM_F_FIB_MATCH));
static const struct shape shape_metrics =
    NESTED(A(RTAX_LOCK, uint), A(RTAX_MTU, uint), A(RTAX_WINDOW, uint), A(RTAX_RTT, uint),
           A(RTAX_ADVMSS, uint), A(RTAX_HOPLIMIT, uint), A(RTAX_INITCWND, uint),
           A(RTAX_INITRWND, uint), A(RTAX_CC_ALGO, text));

#define R(name, shape) M(struct rtmsg, name, shape)
const struct shape shape_route_body =
    BODY(sizeof(struct rtmsg), R(rtm_family, family), R(rtm_dst_len, uint), R(rtm_src_len, uint),
         R(rtm_tos, uint), R(rtm_table, table), R(rtm_protocol, origin), R(rtm_scope, scope),
         R(rtm_type, route_type), R(rtm_flags, route_flags), A(RTA_DST, ip_address),
         A(RTA_SRC, ip_address), A(RTA_GATEWAY, ip_address), A(RTA_PREFSRC, ip_address),
         A(RTA_TABLE, table), A(RTA_IIF, uint), A(RTA_OIF, uint), A(RTA_PRIORITY, uint),
         A(RTA_MARK, uint), A(RTA_PREF, uint), A(RTA_UID, uint), A(RTA_METRICS, metrics),
         A(RTA_MULTIPATH, opaque), A(RTA_CACHEINFO, opaque));
#undef R

static const struct shape shape_neighbour_state =
    FLAGS(L(NUD_NONE), L(NUD_INCOMPLETE), L(NUD_REACHABLE), L(NUD_STALE), L(NUD_DELAY),
          L(NUD_PROBE), L(NUD_FAILED), L(NUD_NOARP), L(NUD_PERMANENT));
static const struct shape shape_neighbour_flags =
    FLAGS(L(NTF_USE), L(NTF_SELF), L(NTF_MASTER), L(NTF_PROXY), L(NTF_EXT_LEARNED),
          L(NTF_OFFLOADED), L(NTF_STICKY), L(NTF_ROUTER));
static const struct shape shape_neighbour_times =
    STRUCT(struct nda_cacheinfo, M(struct nda_cacheinfo, ndm_confirmed, uint),
           M(struct nda_cacheinfo, ndm_used, uint), M(struct nda_cacheinfo, ndm_updated, uint),
           M(struct nda_cacheinfo, ndm_refcnt, uint));

#define N(name, shape) M(struct ndmsg, name, shape)
const struct shape shape_neighbour_body =
    BODY(sizeof(struct ndmsg), N(ndm_family, family), N(ndm_ifindex, int),
         N(ndm_state, neighbour_state), N(ndm_flags, neighbour_flags), N(ndm_type, route_type),
         A(NDA_DST, ip_address), A(NDA_LLADDR, raw_bytes), A(NDA_CACHEINFO, neighbour_times),
         A(NDA_PROBES, uint), A(NDA_VLAN, uint), A(NDA_IFINDEX, uint), A(NDA_MASTER, uint));
#undef N

static const struct shape shape_rule_action =
    SMALL_ENUM(L(FR_ACT_UNSPEC), L(FR_ACT_TO_TBL), L(FR_ACT_GOTO), L(FR_ACT_NOP),
               L(FR_ACT_BLACKHOLE), L(FR_ACT_UNREACHABLE), L(FR_ACT_PROHIBIT));

#define F(name, shape) M(struct fib_rule_hdr, name, shape)
const struct shape shape_rule_body =
    BODY(sizeof(struct fib_rule_hdr), F(family, family), F(dst_len, uint), F(src_len, uint),
         F(tos, uint), F(table, table), F(action, rule_action), F(flags, hex32),
         A(FRA_DST, ip_address), A(FRA_SRC, ip_address), A(FRA_IIFNAME, text), A(FRA_OIFNAME, text),
         A(FRA_TABLE, table), A(FRA_PROTOCOL, origin), A(FRA_GOTO, uint), A(FRA_PRIORITY, uint),
         A(FRA_FWMARK, uint), A(FRA_FWMASK, uint), A(FRA_SUPPRESS_PREFIXLEN, uint));
#undef F

#define T(name, shape) M(struct tcmsg, name, shape)
const struct shape shape_traffic_body =
    BODY(sizeof(struct tcmsg), T(tcm_family, family), T(tcm_ifindex, int), T(tcm_handle, hex32),
         T(tcm_parent, hex32), T(tcm_info, uint), A(TCA_KIND, text), A(TCA_OPTIONS, opaque));
#undef T
