/* The calls whose other arguments depend on a command: fcntl, ioctl and prctl. */
#include <fcntl.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include <asm/termbits.h>
#include <linux/capability.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/seccomp.h>
#include <linux/securebits.h>
#include <linux/sockios.h>

#include "record/sources/syscalls/rows.h"

/* Only 32-bit programs have these. The C library gives their names to the others. */
enum {
    NARROW_GETLK64 = 12,
    NARROW_SETLK64,
    NARROW_SETLKW64,
};

static const struct shape shape_fcntl_command = ENUM(
    L(F_DUPFD), L(F_GETFD), L(F_SETFD), L(F_GETFL), L(F_SETFL), L(F_GETLK), L(F_SETLK), L(F_SETLKW),
    L(F_SETOWN), L(F_GETOWN), L(F_SETSIG), L(F_GETSIG), L(F_SETOWN_EX), L(F_GETOWN_EX),
    L(F_OFD_GETLK), L(F_OFD_SETLK), L(F_OFD_SETLKW), L(F_SETLEASE), L(F_GETLEASE), L(F_NOTIFY),
    {"F_DUPFD_QUERY", 1027}, {"F_CREATED_QUERY", 1028}, L(F_DUPFD_CLOEXEC), L(F_SETPIPE_SZ),
    L(F_GETPIPE_SZ), L(F_ADD_SEALS), L(F_GET_SEALS), L(F_GET_RW_HINT), L(F_SET_RW_HINT),
    {"F_GETLK64", NARROW_GETLK64}, {"F_SETLK64", NARROW_SETLK64}, {"F_SETLKW64", NARROW_SETLKW64});
static const struct shape shape_fd_flags = FLAGS(L(FD_CLOEXEC));
static const struct shape shape_seals =
    FLAGS(L(F_SEAL_SEAL), L(F_SEAL_SHRINK), L(F_SEAL_GROW), L(F_SEAL_WRITE), L(F_SEAL_FUTURE_WRITE),
          {"F_SEAL_EXEC", 0x20});
static const struct shape shape_lock_type = ENUM(L(F_RDLCK), L(F_WRLCK), L(F_UNLCK));
static const struct shape shape_notices =
    FLAGS(L(DN_ACCESS), L(DN_MODIFY), L(DN_CREATE), L(DN_DELETE), L(DN_RENAME), L(DN_ATTRIB),
          L(DN_MULTISHOT));
static const struct shape shape_owner_kind = ENUM(L(F_OWNER_TID), L(F_OWNER_PID), L(F_OWNER_PGRP));
static const struct shape shape_owner = STRUCT(
    struct f_owner_ex, M(struct f_owner_ex, type, owner_kind), M(struct f_owner_ex, pid, int));

struct narrow_lock {
    int16_t l_type, l_whence;
    int32_t l_start, l_len, l_pid;
};

struct narrow_lock64 {
    int16_t l_type, l_whence;
    narrow_int64 l_start, l_len;
    int32_t l_pid;
};

#define ASKED(type)                                                                                \
    M(type, l_type, lock_type), M(type, l_whence, whence), M(type, l_start, long),                 \
        M(type, l_len, long)
#define HELD(type) ASKED(type), M(type, l_pid, int)
#define LOCK_SHAPES(name, twin)                                                                    \
    static const struct shape shape_narrow_##name = STRUCT(twin, ASKED(twin));                     \
    static const struct shape shape_narrow_held_##name = STRUCT(twin, HELD(twin));                 \
    static const struct shape shape_##name =                                                       \
        TWIN_STRUCT(narrow_##name, struct flock, ASKED(struct flock));                             \
    static const struct shape shape_held_##name =                                                  \
        TWIN_STRUCT(narrow_held_##name, struct flock, HELD(struct flock))
LOCK_SHAPES(lock, struct narrow_lock);
LOCK_SHAPES(lock64, struct narrow_lock64);

/* A command's number holds the size of its argument, so these differ in 32-bit programs. */
#define FS_IOC32_GET_FLAGS _IOR('f', 1, int)
#define FS_IOC32_SET_FLAGS _IOW('f', 2, int)
#define BLKGETSIZE64_32 _IOR(0x12, 114, int)

static const struct shape shape_ioctl_command = {
    KIND_ENUM, DISPLAY_HEX, .is_unsigned_enum = true, .size = 4,
    WITH_LABELS(L(TCGETS), L(TCSETS), L(TCSETSW), L(TCSETSF), L(TCGETS2), L(TCSETS2), L(TCSETSW2),
                L(TCSETSF2), L(TCSBRK), L(TCSBRKP), L(TCXONC), L(TCFLSH), L(TIOCEXCL), L(TIOCNXCL),
                L(TIOCSCTTY), L(TIOCNOTTY), L(TIOCGPGRP), L(TIOCSPGRP), L(TIOCOUTQ), L(TIOCSTI),
                L(TIOCGWINSZ), L(TIOCSWINSZ), L(TIOCMGET), L(TIOCMSET), L(TIOCMBIS), L(TIOCMBIC),
                L(TIOCCONS), L(TIOCGSERIAL), L(TIOCPKT), L(TIOCSETD), L(TIOCGETD), L(TIOCGSID),
                L(TIOCGDEV), L(TIOCGPTN), L(TIOCSPTLCK), L(TIOCGPTPEER), L(FIONREAD), L(FIONBIO),
                L(FIONCLEX), L(FIOCLEX), L(FIOASYNC), L(FIBMAP), L(FIGETBSZ), L(FICLONE),
                L(FICLONERANGE), L(FIDEDUPERANGE), L(FIFREEZE), L(FITHAW), L(FITRIM),
                L(FS_IOC_GETFLAGS), L(FS_IOC_SETFLAGS), L(FS_IOC_FIEMAP), L(FS_IOC_FSGETXATTR),
                L(FS_IOC_FSSETXATTR), L(BLKROSET), L(BLKROGET), L(BLKRRPART), L(BLKGETSIZE),
                L(BLKFLSBUF), L(BLKSSZGET), L(BLKPBSZGET), L(BLKIOMIN), L(BLKIOOPT), L(BLKALIGNOFF),
                L(BLKGETSIZE64), L(BLKDISCARD), L(BLKZEROOUT), L(SIOCATMARK), L(SIOCADDRT),
                L(SIOCDELRT), L(SIOCGIFNAME), L(SIOCGIFCONF), L(SIOCGIFFLAGS), L(SIOCSIFFLAGS),
                L(SIOCGIFADDR), L(SIOCSIFADDR), L(SIOCGIFDSTADDR), L(SIOCGIFBRDADDR),
                L(SIOCGIFNETMASK), L(SIOCSIFNETMASK), L(SIOCGIFMETRIC), L(SIOCGIFMTU),
                L(SIOCSIFMTU), L(SIOCGIFHWADDR), L(SIOCSIFHWADDR), L(SIOCGIFINDEX),
                L(SIOCGIFTXQLEN), L(SIOCSIFTXQLEN), L(SIOCGIFMAP), L(SIOCETHTOOL), L(SIOCOUTQNSD),
                L(SIOCGSKNS), {"FS_IOC32_GETFLAGS", FS_IOC32_GET_FLAGS},
                {"FS_IOC32_SETFLAGS", FS_IOC32_SET_FLAGS}, {"BLKGETSIZE64", BLKGETSIZE64_32})};

#define W(name) M(struct winsize, name, uint)
static const struct shape shape_window =
    STRUCT(struct winsize, W(ws_row), W(ws_col), W(ws_xpixel), W(ws_ypixel));
#undef W
static const struct shape shape_input_modes =
    FLAGS(L(IGNBRK), L(BRKINT), L(IGNPAR), L(PARMRK), L(INPCK), L(ISTRIP), L(INLCR), L(IGNCR),
          L(ICRNL), L(IUCLC), L(IXON), L(IXANY), L(IXOFF), L(IMAXBEL), L(IUTF8));
static const struct shape shape_output_modes =
    FLAGS(L(OPOST), L(OLCUC), L(ONLCR), L(OCRNL), L(ONOCR), L(ONLRET), L(OFILL), L(OFDEL), L(NL1),
          L(CR3), L(CR1), L(CR2), L(XTABS), L(TAB1), L(TAB2), L(BS1), L(VT1), L(FF1));
#define B(rate)                                                                                    \
    {                                                                                              \
        "B" #rate, B##rate, CBAUD                                                                  \
    }
static const struct shape shape_control_modes =
    FLAGS(B(0), B(50), B(75), B(110), B(134), B(150), B(200), B(300), B(600), B(1200), B(1800),
          B(2400), B(4800), B(9600), B(19200), B(38400), B(57600), B(115200), B(230400), B(460800),
          B(500000), B(576000), B(921600), B(1000000), B(1152000), B(1500000), B(2000000),
          B(2500000), B(3000000), B(3500000), B(4000000), PART(BOTHER, CBAUD), PART(CS5, CSIZE),
          PART(CS6, CSIZE), PART(CS7, CSIZE), PART(CS8, CSIZE), L(CSTOPB), L(CREAD), L(PARENB),
          L(PARODD), L(HUPCL), L(CLOCAL), L(CMSPAR), L(CRTSCTS));
#undef B
static const struct shape shape_local_modes = FLAGS(
    L(ISIG), L(ICANON), L(XCASE), L(ECHO), L(ECHOE), L(ECHOK), L(ECHONL), L(NOFLSH), L(IEXTEN),
    L(ECHOCTL), L(ECHOPRT), L(ECHOKE), L(FLUSHO), L(PENDIN), L(TOSTOP), L(EXTPROC));
static const struct shape shape_characters = SEQUENCE(uint, 1, 0, .display = DISPLAY_HIDDEN);
#define T(name, shape) M(struct termios2, name, shape)
#define MODES                                                                                      \
    T(c_iflag, input_modes), T(c_oflag, output_modes), T(c_cflag, control_modes),                  \
        T(c_lflag, local_modes), T(c_cc, characters)
static const struct shape shape_terminal = STRUCT(struct termios, MODES);
static const struct shape shape_terminal2 =
    STRUCT(struct termios2, MODES, T(c_ispeed, uint), T(c_ospeed, uint));
#undef T
static const struct shape shape_queues = ENUM(L(TCIFLUSH), L(TCOFLUSH), L(TCIOFLUSH));
static const struct shape shape_flow = ENUM(L(TCOOFF), L(TCOON), L(TCIOFF), L(TCION));
static const struct shape shape_modem_lines =
    FLAGS(L(TIOCM_LE), L(TIOCM_DTR), L(TIOCM_RTS), L(TIOCM_ST), L(TIOCM_SR), L(TIOCM_CTS),
          L(TIOCM_CAR), L(TIOCM_RNG), L(TIOCM_DSR));

static const struct shape shape_file_flags =
    FLAGS(L(FS_SECRM_FL), L(FS_UNRM_FL), L(FS_COMPR_FL), L(FS_SYNC_FL), L(FS_IMMUTABLE_FL),
          L(FS_APPEND_FL), L(FS_NODUMP_FL), L(FS_NOATIME_FL), L(FS_NOCOMP_FL), L(FS_ENCRYPT_FL),
          L(FS_INDEX_FL), L(FS_JOURNAL_DATA_FL), L(FS_NOTAIL_FL), L(FS_DIRSYNC_FL), L(FS_TOPDIR_FL),
          L(FS_HUGE_FILE_FL), L(FS_EXTENT_FL), L(FS_VERITY_FL), L(FS_NOCOW_FL), L(FS_DAX_FL),
          L(FS_INLINE_DATA_FL), L(FS_PROJINHERIT_FL), L(FS_CASEFOLD_FL));
static const struct shape shape_map_flags =
    FLAGS(L(FIEMAP_FLAG_SYNC), L(FIEMAP_FLAG_XATTR), L(FIEMAP_FLAG_CACHE));
#define F(name, shape) M(struct fiemap, name, shape)
static const struct shape shape_extent_map =
    STRUCT(struct fiemap, F(fm_start, ulong), F(fm_length, ulong), F(fm_flags, map_flags),
           F(fm_mapped_extents, uint), F(fm_extent_count, uint));
#undef F
#define C(name, shape) M(struct file_clone_range, name, shape)
static const struct shape shape_cloned_range =
    STRUCT(struct file_clone_range, C(src_fd, long), C(src_offset, ulong), C(src_length, ulong),
           C(dest_offset, ulong));
#undef C
static const struct shape shape_trimmed_range =
    STRUCT(struct fstrim_range, M(struct fstrim_range, start, ulong),
           M(struct fstrim_range, len, ulong), M(struct fstrim_range, minlen, ulong));
static const struct shape shape_block_range = SEQUENCE(ulong, sizeof(uint64_t), 2);

const struct shape shape_interface_flags = FLAGS(
    L(IFF_UP), L(IFF_BROADCAST), L(IFF_DEBUG), L(IFF_LOOPBACK), L(IFF_POINTOPOINT),
    L(IFF_NOTRAILERS), L(IFF_RUNNING), L(IFF_NOARP), L(IFF_PROMISC), L(IFF_ALLMULTI), L(IFF_MASTER),
    L(IFF_SLAVE), L(IFF_MULTICAST), L(IFF_PORTSEL), L(IFF_AUTOMEDIA), L(IFF_DYNAMIC),
    {"IFF_LOWER_UP", 1 << 16}, {"IFF_DORMANT", 1 << 17}, {"IFF_ECHO", 1 << 18});
/* 0 is ARPHRD_NETROM, but nearly always stands for no type at all. */
const struct shape shape_hardware_type = {
    KIND_ENUM, .is_unsigned_enum = true, .size = 2,
    WITH_LABELS(L(ARPHRD_ETHER), L(ARPHRD_LOOPBACK), L(ARPHRD_INFINIBAND), L(ARPHRD_CAN),
                L(ARPHRD_PPP), L(ARPHRD_RAWIP), L(ARPHRD_TUNNEL), L(ARPHRD_TUNNEL6), L(ARPHRD_SIT),
                L(ARPHRD_IPGRE), L(ARPHRD_IEEE80211), L(ARPHRD_NONE), L(ARPHRD_VOID),
                {"ARPHRD_IP6GRE", 823})};
static const struct shape shape_hardware_bytes = {KIND_BYTES, DISPLAY_HEX};
static const struct shape shape_hardware_address =
    STRUCT(struct sockaddr, AT(sa_family, hardware_type, 0, 2), AT(sa_data, hardware_bytes, 2, 6));

/* A struct ifreq is a name and a union, of which only the start is the same in 32-bit programs. */
#define INTERFACE_NAME AT(ifr_name, text, 0, IFNAMSIZ)
#define INTERFACE_WITH(name, shape, size)                                                          \
    STRUCT(char[IFNAMSIZ + (size)], INTERFACE_NAME, {#name, &shape_##shape, IFNAMSIZ, size})
static const struct shape shape_interface = STRUCT(char[IFNAMSIZ], INTERFACE_NAME);
static const struct shape shape_asked_index =
    STRUCT(char[IFNAMSIZ + 4], AT(ifr_ifindex, int, IFNAMSIZ, 4));
static const struct shape shape_with_index = INTERFACE_WITH(ifr_ifindex, int, 4);
static const struct shape shape_with_flags = INTERFACE_WITH(ifr_flags, interface_flags, 2);
static const struct shape shape_with_address = INTERFACE_WITH(ifr_addr, address, 16);
static const struct shape shape_with_hardware = INTERFACE_WITH(ifr_hwaddr, hardware_address, 16);
static const struct shape shape_with_mtu = INTERFACE_WITH(ifr_mtu, int, 4);
static const struct shape shape_with_queue = INTERFACE_WITH(ifr_qlen, int, 4);
static const struct shape shape_with_metric = INTERFACE_WITH(ifr_metric, int, 4);
static const struct shape shape_interfaces =
    WORD_STRUCT(struct ifconf, M(struct ifconf, ifc_len, int), AT(ifc_buf, pointer, 8, 8));
#define ASKS_FOR(shape) BOTH(arg, interface, .exit_shape = &shape_##shape)

static const struct shape shape_prctl_option =
    ENUM(L(PR_SET_PDEATHSIG), L(PR_GET_PDEATHSIG), L(PR_GET_DUMPABLE), L(PR_SET_DUMPABLE),
         L(PR_GET_KEEPCAPS), L(PR_SET_KEEPCAPS), L(PR_SET_NAME), L(PR_GET_NAME), L(PR_GET_SECCOMP),
         L(PR_SET_SECCOMP), L(PR_CAPBSET_READ), L(PR_CAPBSET_DROP), L(PR_GET_TSC), L(PR_SET_TSC),
         L(PR_GET_SECUREBITS), L(PR_SET_SECUREBITS), L(PR_SET_TIMERSLACK), L(PR_GET_TIMERSLACK),
         L(PR_MCE_KILL), L(PR_SET_MM), L(PR_SET_CHILD_SUBREAPER), L(PR_GET_CHILD_SUBREAPER),
         L(PR_SET_NO_NEW_PRIVS), L(PR_GET_NO_NEW_PRIVS), L(PR_GET_TID_ADDRESS),
         L(PR_SET_THP_DISABLE), L(PR_GET_THP_DISABLE), L(PR_CAP_AMBIENT), L(PR_SVE_SET_VL),
         L(PR_SVE_GET_VL), L(PR_GET_SPECULATION_CTRL), L(PR_SET_SPECULATION_CTRL),
         L(PR_SET_TAGGED_ADDR_CTRL), L(PR_GET_TAGGED_ADDR_CTRL), L(PR_SET_IO_FLUSHER),
         L(PR_GET_IO_FLUSHER), L(PR_SET_SYSCALL_USER_DISPATCH), L(PR_SCHED_CORE),
         {"PR_SET_MDWE", 65}, {"PR_GET_MDWE", 66}, L(PR_SET_VMA), L(PR_SET_PTRACER));
#define CAPABILITY(name) {#name, name},
static const struct shape shape_capability = ENUM(EACH_CAPABILITY(CAPABILITY));
static const struct shape shape_ambient_operation =
    ENUM(L(PR_CAP_AMBIENT_IS_SET), L(PR_CAP_AMBIENT_RAISE), L(PR_CAP_AMBIENT_LOWER),
         L(PR_CAP_AMBIENT_CLEAR_ALL));
static const struct shape shape_dumping =
    ENUM({"SUID_DUMP_DISABLE", 0}, {"SUID_DUMP_USER", 1}, {"SUID_DUMP_ROOT", 2});
static const struct shape shape_seccomp_mode =
    ENUM(L(SECCOMP_MODE_DISABLED), L(SECCOMP_MODE_STRICT), L(SECCOMP_MODE_FILTER));
static const struct shape shape_secure_bits =
    FLAGS(L(SECBIT_NOROOT), L(SECBIT_NOROOT_LOCKED), L(SECBIT_NO_SETUID_FIXUP),
          L(SECBIT_NO_SETUID_FIXUP_LOCKED), L(SECBIT_KEEP_CAPS), L(SECBIT_KEEP_CAPS_LOCKED),
          L(SECBIT_NO_CAP_AMBIENT_RAISE), L(SECBIT_NO_CAP_AMBIENT_RAISE_LOCKED));
static const struct shape shape_area_attribute = ENUM(L(PR_SET_VMA_ANON_NAME));
static const struct shape shape_speculation =
    ENUM(L(PR_SPEC_STORE_BYPASS), L(PR_SPEC_INDIRECT_BRANCH), L(PR_SPEC_L1D_FLUSH));
static const struct shape shape_speculation_state =
    FLAGS(L(PR_SPEC_PRCTL), L(PR_SPEC_ENABLE), L(PR_SPEC_DISABLE), L(PR_SPEC_FORCE_DISABLE),
          L(PR_SPEC_DISABLE_NOEXEC));
/* Not for an option that demands zeros there, since the arguments then explain an EINVAL. */
#define NO_MORE UNUSED(arg3), UNUSED(arg4), UNUSED(arg5)

static const struct call_row rows[] = {
    CALL(fcntl, 72, 25, 55, 55, GROUP_DESC, long, ARG(fd, fd), ARG(cmd, fcntl_command),
         ARG(arg, hex)),
    VARIANT(cmd, ALL_BITS, (F_DUPFD, F_DUPFD_CLOEXEC), fd, ARG(arg, int)),
    VARIANT(cmd, ALL_BITS, (F_GETFD), hex, UNUSED(arg), RESULT_AS(flags, fd_flags)),
    VARIANT(cmd, ALL_BITS, (F_GETFL), hex, UNUSED(arg), RESULT_AS(flags, open_flags)),
    VARIANT(cmd, ALL_BITS, (F_GET_SEALS), hex, UNUSED(arg), RESULT_AS(flags, seals)),
    VARIANT(cmd, ALL_BITS, (F_GETOWN, F_GETSIG, F_GETLEASE, F_GETPIPE_SZ), long, UNUSED(arg)),
    VARIANT(cmd, ALL_BITS, (F_SETFD), long, ARG(arg, fd_flags)),
    VARIANT(cmd, ALL_BITS, (F_SETFL), long, ARG(arg, open_flags)),
    VARIANT(cmd, ALL_BITS, (F_SETOWN, F_SETPIPE_SZ), long, ARG(arg, int)),
    VARIANT(cmd, ALL_BITS, (F_SETSIG), long, ARG(arg, signal)),
    VARIANT(cmd, ALL_BITS, (F_SETLEASE), long, ARG(arg, lock_type)),
    VARIANT(cmd, ALL_BITS, (F_NOTIFY), long, ARG(arg, notices)),
    VARIANT(cmd, ALL_BITS, (F_SETOWN_EX), long, IN(arg, owner)),
    VARIANT(cmd, ALL_BITS, (F_GETOWN_EX), long, OUT(arg, owner)),
    VARIANT(cmd, ALL_BITS, (F_ADD_SEALS), long, ARG(arg, seals)),
    VARIANT(cmd, ALL_BITS, (F_SETLK, F_SETLKW), long, IN(arg, lock)),
    VARIANT(cmd, ALL_BITS, (F_OFD_SETLK, F_OFD_SETLKW, NARROW_SETLK64, NARROW_SETLKW64), long,
            IN(arg, lock64)),
    VARIANT(cmd, ALL_BITS, (F_GETLK), long,
            BOTH(arg, lock, AS(found), .exit_shape = &shape_held_lock)),
    VARIANT(cmd, ALL_BITS, (F_OFD_GETLK, NARROW_GETLK64), long,
            BOTH(arg, lock64, AS(found), .exit_shape = &shape_held_lock64)),
    ALIAS(fcntl64, 221, 221),
    CALL(ioctl, 16, 29, 54, 54, GROUP_DESC, long, ARG(fd, fd), ARG(cmd, ioctl_command),
         ARG(arg, hex)),
    VARIANT(cmd, ALL_BITS, (FIONBIO, FIOASYNC, TIOCSPGRP, TIOCSPTLCK, TIOCPKT, TIOCSETD, BLKROSET),
            long, IN(arg, int)),
    VARIANT(cmd, ALL_BITS,
            (FIONREAD, TIOCOUTQ, TIOCGPGRP, TIOCGSID, TIOCGPTN, TIOCGETD, SIOCATMARK, SIOCOUTQNSD),
            long, OUT(arg, int)),
    VARIANT(cmd, ALL_BITS,
            (FIGETBSZ, BLKROGET, BLKSSZGET, BLKPBSZGET, BLKIOMIN, BLKIOOPT, BLKALIGNOFF), long,
            OUT(arg, int)),
    VARIANT(cmd, ALL_BITS, (FIOCLEX, FIONCLEX, TIOCNOTTY, TIOCEXCL, TIOCNXCL, BLKRRPART, BLKFLSBUF),
            long, UNUSED(arg)),
    VARIANT(cmd, ALL_BITS, (TIOCSCTTY, TCSBRK, TCSBRKP), long, ARG(arg, int)),
    VARIANT(cmd, ALL_BITS, (TCGETS), long, OUT(arg, terminal)),
    VARIANT(cmd, ALL_BITS, (TCSETS, TCSETSW, TCSETSF), long, IN(arg, terminal)),
    VARIANT(cmd, ALL_BITS, (TCGETS2), long, OUT(arg, terminal2)),
    VARIANT(cmd, ALL_BITS, (TCSETS2, TCSETSW2, TCSETSF2), long, IN(arg, terminal2)),
    VARIANT(cmd, ALL_BITS, (TCFLSH), long, ARG(arg, queues)),
    VARIANT(cmd, ALL_BITS, (TCXONC), long, ARG(arg, flow)),
    VARIANT(cmd, ALL_BITS, (TIOCMGET), long, OUT(arg, modem_lines)),
    VARIANT(cmd, ALL_BITS, (TIOCMSET, TIOCMBIS, TIOCMBIC), long, IN(arg, modem_lines)),
    VARIANT(cmd, ALL_BITS, (TIOCGWINSZ), long, OUT(arg, window)),
    VARIANT(cmd, ALL_BITS, (TIOCSWINSZ), long, IN(arg, window)),
    VARIANT(cmd, ALL_BITS, (TIOCGPTPEER), fd, ARG(arg, open_flags)),
    VARIANT(cmd, ALL_BITS, (FICLONE), long, ARG(arg, fd)),
    VARIANT(cmd, ALL_BITS, (FICLONERANGE), long, IN(arg, cloned_range)),
    VARIANT(cmd, ALL_BITS, (FITRIM), long, BOTH(arg, trimmed_range, AS(done))),
    VARIANT(cmd, ALL_BITS, (FS_IOC_GETFLAGS, FS_IOC32_GET_FLAGS), long, OUT(arg, file_flags)),
    VARIANT(cmd, ALL_BITS, (FS_IOC_SETFLAGS, FS_IOC32_SET_FLAGS), long, IN(arg, file_flags)),
    VARIANT(cmd, ALL_BITS, (FS_IOC_FIEMAP), long, BOTH(arg, extent_map, AS(found))),
    VARIANT(cmd, ALL_BITS, (BLKGETSIZE), long, OUT(arg, ulong)),
    VARIANT(cmd, ALL_BITS, (BLKGETSIZE64, BLKGETSIZE64_32), long, OUT(arg, uint64)),
    VARIANT(cmd, ALL_BITS, (BLKDISCARD, BLKZEROOUT), long, IN(arg, block_range)),
    VARIANT(cmd, ALL_BITS, (SIOCGIFCONF), long, BOTH(arg, interfaces, AS(found))),
    VARIANT(cmd, ALL_BITS, (SIOCGIFNAME), long,
            BOTH(arg, asked_index, .exit_shape = &shape_with_index)),
    VARIANT(cmd, ALL_BITS, (SIOCGIFINDEX), long, ASKS_FOR(with_index)),
    VARIANT(cmd, ALL_BITS, (SIOCGIFFLAGS), long, ASKS_FOR(with_flags)),
    VARIANT(cmd, ALL_BITS, (SIOCSIFFLAGS), long, IN(arg, with_flags)),
    VARIANT(cmd, ALL_BITS, (SIOCGIFADDR, SIOCGIFDSTADDR, SIOCGIFBRDADDR, SIOCGIFNETMASK), long,
            ASKS_FOR(with_address)),
    VARIANT(cmd, ALL_BITS, (SIOCSIFADDR, SIOCSIFNETMASK), long, IN(arg, with_address)),
    VARIANT(cmd, ALL_BITS, (SIOCGIFHWADDR), long, ASKS_FOR(with_hardware)),
    VARIANT(cmd, ALL_BITS, (SIOCSIFHWADDR), long, IN(arg, with_hardware)),
    VARIANT(cmd, ALL_BITS, (SIOCGIFMTU), long, ASKS_FOR(with_mtu)),
    VARIANT(cmd, ALL_BITS, (SIOCSIFMTU), long, IN(arg, with_mtu)),
    VARIANT(cmd, ALL_BITS, (SIOCGIFTXQLEN), long, ASKS_FOR(with_queue)),
    VARIANT(cmd, ALL_BITS, (SIOCSIFTXQLEN), long, IN(arg, with_queue)),
    VARIANT(cmd, ALL_BITS, (SIOCGIFMETRIC), long, ASKS_FOR(with_metric)),
    VARIANT(cmd, ALL_BITS, (SIOCETHTOOL, SIOCGIFMAP), long, IN(arg, interface)),
    CALL(prctl, 157, 167, 172, 172, GROUP_CREDS, long, ARG(option, prctl_option), ARG(arg2, hex),
         ARG(arg3, hex), ARG(arg4, hex), ARG(arg5, hex)),
    VARIANT(option, ALL_BITS, (PR_GET_DUMPABLE), long, UNUSED(arg2), NO_MORE,
            RESULT_AS(state, dumping)),
    VARIANT(option, ALL_BITS,
            (PR_GET_KEEPCAPS, PR_GET_SECCOMP, PR_GET_SECUREBITS, PR_GET_TIMERSLACK, PR_SVE_GET_VL),
            long, UNUSED(arg2), NO_MORE),
    VARIANT(
        option, ALL_BITS,
        (PR_SET_KEEPCAPS, PR_SET_TIMERSLACK, PR_SET_CHILD_SUBREAPER, PR_SET_TSC, PR_SET_PTRACER),
        long, ARG(arg2, long), NO_MORE),
    VARIANT(option, ALL_BITS, (PR_GET_CHILD_SUBREAPER, PR_GET_TSC), long, OUT(arg2, int), NO_MORE),
    VARIANT(option, ALL_BITS, (PR_GET_TID_ADDRESS), long, OUT(arg2, pointer), NO_MORE),
    VARIANT(option, ALL_BITS, (PR_SET_NAME), long, IN(arg2, string), NO_MORE),
    VARIANT(option, ALL_BITS, (PR_GET_NAME), long, OUT(arg2, string), NO_MORE),
    VARIANT(option, ALL_BITS, (PR_SET_PDEATHSIG), long, ARG(arg2, signal), NO_MORE),
    VARIANT(option, ALL_BITS, (PR_GET_PDEATHSIG), long, OUT(arg2, signal), NO_MORE),
    VARIANT(option, ALL_BITS, (PR_SET_DUMPABLE), long, ARG(arg2, dumping), NO_MORE),
    VARIANT(option, ALL_BITS, (PR_SET_SECUREBITS), long, ARG(arg2, secure_bits), NO_MORE),
    VARIANT(option, ALL_BITS, (PR_CAPBSET_READ, PR_CAPBSET_DROP), long, ARG(arg2, capability),
            NO_MORE),
    VARIANT(option, ALL_BITS, (PR_CAP_AMBIENT), long, ARG(arg2, ambient_operation),
            ARG(arg3, capability)),
    VARIANT(option, ALL_BITS, (PR_SET_SECCOMP), long, ARG(arg2, seccomp_mode), ARG(arg3, pointer),
            UNUSED(arg4), UNUSED(arg5)),
    VARIANT(option, ALL_BITS, (PR_GET_SPECULATION_CTRL, PR_SET_SPECULATION_CTRL), long,
            ARG(arg2, speculation), ARG(arg3, speculation_state)),
    VARIANT(option, ALL_BITS, (PR_SET_VMA), long, ARG(arg2, area_attribute), ARG(arg4, ulong),
            IN(arg5, string)),
};

FAMILY(control_calls, rows);
