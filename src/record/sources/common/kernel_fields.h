/*
 * The members of kernel structures that the programs read by address. Their offsets are found in
 * one pass over the kernel's types; libbpf's relocation would make a pass for each structure, and
 * that took longer than verifying the programs.
 */
#pragma once

#include <linux/types.h>

/* The structure, the member's name here, and its path. An optional one's offset is 0 if missing. */
#define KERNEL_FIELDS(REQUIRED, OPTIONAL)                                                          \
    REQUIRED(task_struct, mm, "mm")                                                                \
    REQUIRED(task_struct, fs, "fs")                                                                \
    REQUIRED(task_struct, files, "files")                                                          \
    REQUIRED(task_struct, signal, "signal")                                                        \
    REQUIRED(task_struct, pending_list, "pending.list")                                            \
    REQUIRED(mm_struct, start_stack, "start_stack")                                                \
    REQUIRED(mm_struct, env_end, "env_end")                                                        \
    REQUIRED(fs_struct, root, "root")                                                              \
    REQUIRED(fs_struct, pwd, "pwd")                                                                \
    REQUIRED(path, mnt, "mnt")                                                                     \
    REQUIRED(path, dentry, "dentry")                                                               \
    REQUIRED(files_struct, fdt, "fdt")                                                             \
    REQUIRED(fdtable, max_fds, "max_fds")                                                          \
    REQUIRED(fdtable, fd, "fd")                                                                    \
    REQUIRED(file, f_path, "f_path")                                                               \
    REQUIRED(file, f_op, "f_op")                                                                   \
    REQUIRED(file, f_inode, "f_inode")                                                             \
    REQUIRED(file, private_data, "private_data")                                                   \
    REQUIRED(file, f_ep, "f_ep")                                                                   \
    REQUIRED(inode, i_ino, "i_ino")                                                                \
    REQUIRED(inode, i_private, "i_private")                                                        \
    REQUIRED(super_block, s_magic, "s_magic")                                                      \
    REQUIRED(dentry, hash_back, "d_hash.pprev")                                                    \
    REQUIRED(dentry, d_parent, "d_parent")                                                         \
    REQUIRED(dentry, hash_len, "d_name.hash_len")                                                  \
    REQUIRED(dentry, name, "d_name.name")                                                          \
    REQUIRED(dentry, d_inode, "d_inode")                                                           \
    REQUIRED(dentry, d_op, "d_op")                                                                 \
    REQUIRED(dentry, d_sb, "d_sb")                                                                 \
    REQUIRED(dentry_operations, d_dname, "d_dname")                                                \
    REQUIRED(vfsmount, mnt_root, "mnt_root")                                                       \
    REQUIRED(mount, mnt_parent, "mnt_parent")                                                      \
    REQUIRED(mount, mnt_mountpoint, "mnt_mountpoint")                                              \
    REQUIRED(mount, mnt, "mnt")                                                                    \
    REQUIRED(ns_common, ops, "ops")                                                                \
    REQUIRED(proc_ns_operations, name, "name")                                                     \
    REQUIRED(socket, file, "file")                                                                 \
    REQUIRED(socket, sk, "sk")                                                                     \
    REQUIRED(sock, sk_type, "sk_type")                                                             \
    REQUIRED(sock, sk_protocol, "sk_protocol")                                                     \
    REQUIRED(sock, sk_socket, "sk_socket")                                                         \
    REQUIRED(sock_common, skc_daddr, "skc_daddr")                                                  \
    REQUIRED(sock_common, skc_dport, "skc_dport")                                                  \
    REQUIRED(sock_common, skc_family, "skc_family")                                                \
    REQUIRED(inet_sock, inet_sport, "inet_sport")                                                  \
    REQUIRED(inode, i_mode, "i_mode")                                                              \
    REQUIRED(sock, sk_max_ack_backlog, "sk_max_ack_backlog")                                       \
    REQUIRED(sock, queue, "sk_receive_queue")                                                      \
    REQUIRED(sock, queue_last, "sk_receive_queue.prev")                                            \
    REQUIRED(sock, queue_length, "sk_receive_queue.qlen")                                          \
    REQUIRED(sock_common, skc_state, "skc_state")                                                  \
    REQUIRED(inet_connection_sock, first_unaccepted, "icsk_accept_queue.rskq_accept_head")         \
    REQUIRED(request_sock, dl_next, "dl_next")                                                     \
    REQUIRED(request_sock, sk, "sk")                                                               \
    REQUIRED(sk_buff, next, "next")                                                                \
    REQUIRED(sk_buff, sk, "sk")                                                                    \
    REQUIRED(sk_buff, cb, "cb")                                                                    \
    REQUIRED(sk_buff, len, "len")                                                                  \
    REQUIRED(inet_connection_sock, icsk_ulp_ops, "icsk_ulp_ops")                                   \
    REQUIRED(tcp_sock, rcv_nxt, "rcv_nxt")                                                         \
    REQUIRED(tcp_sock, copied_seq, "copied_seq")                                                   \
    REQUIRED(tcp_sock, snd_nxt, "snd_nxt")                                                         \
    REQUIRED(tcp_sock, snd_una, "snd_una")                                                         \
    REQUIRED(tcp_sock, bytes_acked, "bytes_acked")                                                 \
    REQUIRED(tcp_sock, bytes_received, "bytes_received")                                           \
    REQUIRED(tcp_sock, first_tx_mstamp, "first_tx_mstamp")                                         \
    REQUIRED(tcp_sock, write_seq, "write_seq")                                                     \
    REQUIRED(tcp_skb_cb, seq, "seq")                                                               \
    REQUIRED(tcp_skb_cb, end_seq, "end_seq")                                                       \
    REQUIRED(tcp_skb_cb, tcp_flags, "tcp_flags")                                                   \
    REQUIRED(eventpoll, root, "rbr.rb_root.rb_node")                                               \
    REQUIRED(epitem, rdllink, "rdllink")                                                           \
    REQUIRED(epitem, rbn, "rbn")                                                                   \
    REQUIRED(epitem, right, "rbn.rb_right")                                                        \
    REQUIRED(epitem, left, "rbn.rb_left")                                                          \
    REQUIRED(epitem, file, "ffd.file")                                                             \
    REQUIRED(epitem, fd, "ffd.fd")                                                                 \
    REQUIRED(epitem, ep, "ep")                                                                     \
    REQUIRED(epitem, fllink, "fllink")                                                             \
    REQUIRED(epitem, next, "fllink.next")                                                          \
    REQUIRED(epitem, back, "fllink.pprev")                                                         \
    REQUIRED(epitem, events, "event.events")                                                       \
    REQUIRED(epitem, data, "event.data")                                                           \
    REQUIRED(signal_struct, pending_list, "shared_pending.list")                                   \
    REQUIRED(signal_struct, group_exit_code, "group_exit_code")                                    \
    REQUIRED(sigqueue, list, "list")                                                               \
    REQUIRED(sigqueue, info, "info")                                                               \
    OPTIONAL(inet_sock, mc_index, "mc_index")                                                      \
    OPTIONAL(inet_sock, pinet6, "pinet6")                                                          \
    OPTIONAL(ipv6_pinfo, mcast_oif, "mcast_oif")                                                   \
    OPTIONAL(sock_common, skc_v6_daddr, "skc_v6_daddr")                                            \
    OPTIONAL(sock_common, skc_v6_rcv_saddr, "skc_v6_rcv_saddr")                                    \
    OPTIONAL(file, f_count, "f_count")                                                             \
    OPTIONAL(file, f_ref, "f_ref")                                                                 \
    OPTIONAL(io_kiocb, opcode, "opcode")                                                           \
    OPTIONAL(io_kiocb, cqe, "cqe")                                                                 \
    OPTIONAL(io_kiocb, ctx, "ctx")                                                                 \
    OPTIONAL(io_ring_ctx, flags, "flags")                                                          \
    OPTIONAL(io_ring_ctx, cached_sq_head, "cached_sq_head")                                        \
    OPTIONAL(io_ring_ctx, sq_entries, "sq_entries")                                                \
    OPTIONAL(io_ring_ctx, sq_array, "sq_array")                                                    \
    OPTIONAL(io_ring_ctx, sq_sqes, "sq_sqes")                                                      \
    OPTIONAL(io_ring_ctx, nr_user_files, "nr_user_files")                                          \
    OPTIONAL(io_ring_ctx, files, "file_table.files")                                               \
    OPTIONAL(io_ring_ctx, node_count, "file_table.data.nr")                                        \
    OPTIONAL(io_ring_ctx, nodes, "file_table.data.nodes")                                          \
    OPTIONAL(io_rsrc_node, file_ptr, "file_ptr")                                                   \
    OPTIONAL(eventpoll, refcount, "refcount")                                                      \
    OPTIONAL(unix_sock, addr, "addr")                                                              \
    OPTIONAL(unix_sock, peer, "peer")                                                              \
    OPTIONAL(unix_address, len, "len")                                                             \
    OPTIONAL(unix_address, name, "name")

#define KERNEL_FIELD(structure, member, path) __u32 structure##_##member;

struct kernel_offsets {
    KERNEL_FIELDS(KERNEL_FIELD, KERNEL_FIELD)
};

/* The contents of a program's section .rodata.layout. */
struct kernel_layout {
    /* In the kernel's BTF: a struct that begins with a 64-bit integer. 0 before Linux 6.2. */
    __u32 word_type;
    struct kernel_offsets offsets;
};

/* Where a register is set to this plus an offset, the loader puts in that word of the layout. */
#define LAYOUT_STAND_IN 0x77650000

#ifndef __bpf__
struct session;
struct error *kernel_fields_learn(struct session *session, struct kernel_layout *layout);

/* The warning for a source that has to do without `word_type` although the kernel has one. */
#define SLOWER_PROGRAMS(source)                                                                    \
    "the kernel refused the faster programs for '" source "', so recording costs more\n"           \
    "they need its BPF compiler: see net.core.bpf_jit_enable"
#endif
