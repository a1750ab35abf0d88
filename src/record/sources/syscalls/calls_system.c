/* The machine, its modules and security, and numbers that are reserved or no longer implemented. */
#include <linux/reboot.h>
#include <sys/random.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include <linux/keyctl.h>
#include <linux/perf_event.h>

#include "record/sources/syscalls/rows.h"

#define U(name) M(struct utsname, name, text)
static const struct shape shape_utsname =
    STRUCT(struct utsname, U(sysname), U(nodename), U(release), U(version), U(machine));
#undef U

static const struct shape shape_loads = SEQUENCE(ulong, sizeof(long), 3, .halves = NARROW_WORDS);
#define S(name, shape) M(struct sysinfo, name, shape)
static const struct shape shape_sysinfo =
    WORD_STRUCT(struct sysinfo, S(uptime, long), S(loads, loads), S(totalram, ulong),
                S(freeram, ulong), S(sharedram, ulong), S(bufferram, ulong), S(totalswap, ulong),
                S(freeswap, ulong), S(procs, uint), S(mem_unit, uint));
#undef S

static const struct shape shape_random_flags =
    FLAGS(L(GRND_NONBLOCK), L(GRND_RANDOM), L(GRND_INSECURE));
static const struct shape shape_perf_flags =
    LONG_FLAGS(L(PERF_FLAG_FD_NO_GROUP), L(PERF_FLAG_FD_OUTPUT), L(PERF_FLAG_PID_CGROUP),
               L(PERF_FLAG_FD_CLOEXEC));
static const struct shape shape_bpf_command =
    ENUM(L(BPF_MAP_CREATE), L(BPF_MAP_LOOKUP_ELEM), L(BPF_MAP_UPDATE_ELEM), L(BPF_MAP_DELETE_ELEM),
         L(BPF_MAP_GET_NEXT_KEY), L(BPF_PROG_LOAD), L(BPF_OBJ_PIN), L(BPF_OBJ_GET),
         L(BPF_PROG_ATTACH), L(BPF_PROG_DETACH), L(BPF_PROG_TEST_RUN), L(BPF_PROG_GET_NEXT_ID),
         L(BPF_MAP_GET_NEXT_ID), L(BPF_PROG_GET_FD_BY_ID), L(BPF_MAP_GET_FD_BY_ID),
         L(BPF_OBJ_GET_INFO_BY_FD), L(BPF_PROG_QUERY), L(BPF_RAW_TRACEPOINT_OPEN), L(BPF_BTF_LOAD),
         L(BPF_BTF_GET_FD_BY_ID), L(BPF_TASK_FD_QUERY), L(BPF_MAP_LOOKUP_AND_DELETE_ELEM),
         L(BPF_MAP_FREEZE), L(BPF_BTF_GET_NEXT_ID), L(BPF_MAP_LOOKUP_BATCH),
         L(BPF_MAP_LOOKUP_AND_DELETE_BATCH), L(BPF_MAP_UPDATE_BATCH), L(BPF_MAP_DELETE_BATCH),
         L(BPF_LINK_CREATE), L(BPF_LINK_UPDATE), L(BPF_LINK_GET_FD_BY_ID), L(BPF_LINK_GET_NEXT_ID),
         L(BPF_ENABLE_STATS), L(BPF_ITER_CREATE), L(BPF_LINK_DETACH), L(BPF_PROG_BIND_MAP));
static const struct shape shape_key_operation =
    ENUM(L(KEYCTL_GET_KEYRING_ID), L(KEYCTL_JOIN_SESSION_KEYRING), L(KEYCTL_UPDATE),
         L(KEYCTL_REVOKE), L(KEYCTL_CHOWN), L(KEYCTL_SETPERM), L(KEYCTL_DESCRIBE), L(KEYCTL_CLEAR),
         L(KEYCTL_LINK), L(KEYCTL_UNLINK), L(KEYCTL_SEARCH), L(KEYCTL_READ), L(KEYCTL_SET_TIMEOUT),
         L(KEYCTL_INVALIDATE));

static const struct shape shape_perf_event =
    STRUCT(char[48], AT(type, uint, 0, 4), AT(size, uint, 4, 4), AT(config, hex, 8, 8),
           AT(sample_period, ulong, 16, 8), AT(sample_type, hex, 24, 8),
           AT(read_format, hex, 32, 8), AT(flags, hex, 40, 8));

/* The start of union bpf_attr for some commands. A program may pass less of it. */
static const struct shape shape_bpf_map = GROWING_STRUCT(
    char[44], AT(map_type, uint, 0, 4), AT(key_size, uint, 4, 4), AT(value_size, uint, 8, 4),
    AT(max_entries, uint, 12, 4), AT(map_flags, hex32, 16, 4), AT(map_name, text, 28, 16));
static const struct shape shape_bpf_program = GROWING_STRUCT(
    char[64], AT(prog_type, uint, 0, 4), AT(insn_cnt, uint, 4, 4), AT(insns, pointer, 8, 8),
    AT(prog_flags, hex32, 44, 4), AT(prog_name, text, 48, 16));
static const struct shape shape_bpf_element =
    GROWING_STRUCT(char[32], AT(map_fd, int, 0, 4), AT(key, pointer, 8, 8),
                   AT(value, pointer, 16, 8), AT(flags, hex, 24, 8));
#define BPF_WITH_COMMON(command) ((command) | 1 << 16)
#define BPF_COMMON ARG(uattr_common, pointer), ARG(size_common, uint)

static const struct shape shape_segment =
    WORD_STRUCT(char[32], AT(buf, pointer, 0, 8), AT(bufsz, ulong, 8, 8), AT(mem, hex, 16, 8),
                AT(memsz, ulong, 24, 8));
static const struct shape shape_segments = SEQUENCE(segment, 32, 16, .halves = NARROW_WORDS);
static const struct shape shape_segment_descriptor =
    STRUCT(char[16], AT(entry_number, int, 0, 4), AT(base_addr, hex32, 4, 4),
           AT(limit, hex32, 8, 4), AT(flags, hex32, 12, 4));

enum {
    SYSLOG_READ = 2,
    SYSLOG_READ_ALL,
    SYSLOG_READ_CLEAR,
};

/* These are newer than Linux 6.1's headers. */
static const struct shape shape_ruleset =
    GROWING_STRUCT(char[24], AT(handled_access_fs, hex, 0, 8), AT(handled_access_net, hex, 8, 8),
                   AT(scoped, hex, 16, 8));
static const struct shape shape_path_rule =
    STRUCT(char[12], AT(allowed_access, hex, 0, 8), AT(parent_fd, int, 8, 4));
static const struct shape shape_port_rule =
    STRUCT(char[16], AT(allowed_access, hex, 0, 8), AT(port, ulong, 8, 8));
static const struct shape shape_security_context =
    STRUCT(char[32], AT(id, ulong, 0, 8), AT(flags, hex, 8, 8), AT(len, ulong, 16, 8),
           AT(ctx_len, ulong, 24, 8));
static const struct shape shape_namespace_request =
    STRUCT(char[32], AT(size, uint, 0, 4), AT(ns_id, ulong, 8, 8), AT(ns_type, hex32, 16, 4),
           AT(user_ns_id, ulong, 24, 8));

/* Random bytes and the payloads of keys are secrets, so even --data leaves them out. */
static const struct call_row rows[] = {
    CALL(uname, 63, 160, 122, 122, 0, long, OUT(name, utsname)),
    CALL(sethostname, 170, 161, 74, 74, 0, long, IN(name, text, BY(len)), ARG(len, int)),
    CALL(setdomainname, 171, 162, 121, 121, 0, long, IN(name, text, BY(len)), ARG(len, int)),
    CALL(sysinfo, 99, 179, 116, 116, 0, long, OUT(info, sysinfo)),
    CALL(syslog, 103, 116, 103, 103, 0, long, ARG(type, int), ARG(buf, pointer), ARG(len, int)),
    VARIANT(type, ALL_BITS, (SYSLOG_READ, SYSLOG_READ_ALL, SYSLOG_READ_CLEAR), long,
            OUT(buf, contents, BY(ret))),
    CALL(getrandom, 318, 278, 355, 384, 0, long, ARG(ubuf, pointer), ARG(len, ulong),
         ARG(flags, random_flags)),
    CALL(reboot, 169, 142, 88, 88, 0, long, ARG(magic1, hex32), ARG(magic2, hex32), ARG(cmd, hex32),
         ARG(arg, pointer)),
    VARIANT(cmd, ALL_BITS, (LINUX_REBOOT_CMD_RESTART2), long, IN(arg, string)),
    CALL(acct, 163, 89, 51, 51, GROUP_FILE, long, IN(name, string)),
    CALL(vhangup, 153, 58, 111, 111, 0, long),
    CALL(iopl, 172, NA, 110, NA, 0, long, ARG(level, uint)),
    CALL(ioperm, 173, NA, 101, NA, 0, long, ARG(from, ulong), ARG(num, ulong), ARG(turn_on, int)),
    CALL(modify_ldt, 154, NA, 123, NA, 0, long, ARG(func, int), ARG(ptr, pointer),
         ARG(bytecount, ulong)),
    VARIANT(func, ALL_BITS, (1, 0x11), long, IN(ptr, segment_descriptor)),
    CALL(set_thread_area, 205, NA, 243, NA, 0, long, BOTH(u_info, segment_descriptor, AS(used))),
    CALL(get_thread_area, 211, NA, 244, NA, 0, long, ARG(u_info, pointer)),
    CALL(init_module, 175, 105, 128, 128, 0, long, ARG(umod, pointer), ARG(len, ulong),
         IN(uargs, string)),
    CALL(finit_module, 313, 273, 350, 379, GROUP_DESC, long, ARG(fd, fd), IN(uargs, string),
         ARG(flags, hex32)),
    CALL(delete_module, 176, 106, 129, 129, 0, long, IN(name_user, string), ARG(flags, hex32)),
    CALL(kexec_load, 246, 104, 283, 347, 0, long, ARG(entry, pointer), ARG(nr_segments, ulong),
         IN(segments, segments, BY(nr_segments)), ARG(flags, hex)),
    CALL(kexec_file_load, 320, 294, NA, 401, GROUP_DESC, long, ARG(kernel_fd, fd),
         ARG(initrd_fd, fd), ARG(cmdline_len, ulong), IN(cmdline_ptr, string), ARG(flags, hex)),
    CALL(perf_event_open, 298, 241, 336, 364, GROUP_DESC, fd, IN(attr_uptr, perf_event),
         ARG(pid, int), ARG(cpu, int), ARG(group_fd, fd), ARG(flags, perf_flags)),
    CALL(bpf, 321, 280, 357, 386, GROUP_DESC, long, ARG(cmd, bpf_command), ARG(uattr, pointer),
         ARG(size, uint), UNUSED(uattr_common), UNUSED(size_common)),
    VARIANT(cmd, ALL_BITS, (BPF_MAP_CREATE), fd, IN(uattr, bpf_map, BY(size))),
    VARIANT(cmd, ALL_BITS, (BPF_PROG_LOAD), fd, IN(uattr, bpf_program, BY(size))),
    VARIANT(cmd, ALL_BITS, (BPF_MAP_LOOKUP_ELEM, BPF_MAP_UPDATE_ELEM, BPF_MAP_DELETE_ELEM), long,
            IN(uattr, bpf_element, BY(size))),
    VARIANT(cmd, ALL_BITS, (BPF_WITH_COMMON(BPF_MAP_CREATE)), fd, IN(uattr, bpf_map, BY(size)),
            BPF_COMMON),
    VARIANT(cmd, ALL_BITS, (BPF_WITH_COMMON(BPF_PROG_LOAD)), fd, IN(uattr, bpf_program, BY(size)),
            BPF_COMMON),
    VARIANT(cmd, ALL_BITS, (BPF_WITH_COMMON(BPF_BTF_LOAD)), fd, BPF_COMMON),
    CALL(uprobe, 336, NA, NA, NA, 0, long),
    SPECIAL_CALL(uretprobe, 335, NA, NA, NA, 0, PLAN_RENUMBERED, long),
    CALL(add_key, 248, 217, 286, 309, 0, long, IN(_type, string), IN(_description, string),
         ARG(_payload, pointer), ARG(plen, ulong), ARG(ringid, int)),
    CALL(request_key, 249, 218, 287, 310, 0, long, IN(_type, string), IN(_description, string),
         IN(_callout_info, string), ARG(destringid, int)),
    CALL(keyctl, 250, 219, 288, 311, 0, long, ARG(option, key_operation), ARG(arg2, hex),
         ARG(arg3, hex), ARG(arg4, hex), ARG(arg5, hex)),
    VARIANT(option, ALL_BITS, (KEYCTL_JOIN_SESSION_KEYRING), long, IN(arg2, string), UNUSED(arg3),
            UNUSED(arg4), UNUSED(arg5)),
    VARIANT(option, ALL_BITS, (KEYCTL_SEARCH), long, IN(arg3, string), IN(arg4, string)),
    CALL(landlock_create_ruleset, 444, 444, 444, 444, GROUP_DESC, fd, IN(attr, ruleset, BY(size)),
         ARG(size, ulong), ARG(flags, hex32)),
    VARIANT(flags, ALL_BITS, (1, 2), long),
    CALL(landlock_add_rule, 445, 445, 445, 445, GROUP_DESC, long, ARG(ruleset_fd, fd),
         ARG(rule_type, int), ARG(rule_attr, pointer), ARG(flags, hex32)),
    VARIANT(rule_type, ALL_BITS, (1), long, IN(rule_attr, path_rule)),
    VARIANT(rule_type, ALL_BITS, (2), long, IN(rule_attr, port_rule)),
    CALL(landlock_restrict_self, 446, 446, 446, 446, GROUP_DESC, long, ARG(ruleset_fd, fd),
         ARG(flags, hex32)),
    CALL(lsm_get_self_attr, 459, 459, 459, 459, 0, long, ARG(attr, uint),
         OUT(ctx, security_context, WHEN(IF_POSITIVE)), BOTH(size, uint, AS(used)),
         ARG(flags, hex32)),
    CALL(lsm_set_self_attr, 460, 460, 460, 460, 0, long, ARG(attr, uint), IN(ctx, security_context),
         ARG(size, uint), ARG(flags, hex32)),
    CALL(lsm_list_modules, 461, 461, 461, 461, 0, long, OUT(ids, ids, BY(ret)),
         BOTH(size, uint, AS(used)), ARG(flags, hex32)),
    CALL(listns, 470, 470, 470, 470, 0, long, IN(req, namespace_request), OUT(ns_ids, ids, BY(ret)),
         ARG(nr_ns_ids, ulong), ARG(flags, hex32)),
    CALL(uselib, 134, NA, 86, 86, GROUP_FILE, long, IN(library, string)),
    CALL(_sysctl, 156, NA, 149, 149, 0, long, ARG(args, pointer)),
    CALL(create_module, 174, NA, 127, NA, 0, long),
    CALL(get_kernel_syms, 177, NA, 130, NA, 0, long),
    CALL(query_module, 178, NA, 167, NA, 0, long),
    CALL(nfsservctl, 180, 42, 169, 169, 0, long),
    CALL(lookup_dcookie, 212, 18, 253, 249, 0, long, ARG(cookie64, offset), ARG(buf, pointer),
         ARG(len, ulong)),
    CALL(epoll_ctl_old, 214, NA, NA, NA, 0, long),
    CALL(epoll_wait_old, 215, NA, NA, NA, 0, long),
    CALL(afs_syscall, 183, NA, 137, NA, 0, long),
    CALL(tuxcall, 184, NA, NA, NA, 0, long),
    CALL(security, 185, NA, NA, NA, 0, long),
    CALL(vserver, 236, NA, 273, 313, 0, long),
};

FAMILY(system_calls, rows);
