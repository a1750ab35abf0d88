#include "record/protocols/redis_commands.h"

#include <string.h>

#include "base/macros.h"

/* Each list is in the order of strcmp. */
/* clang-format off */
static const char *const commands[] = {
    "ACL", "APPEND", "ASKING", "AUTH", "BGREWRITEAOF", "BGSAVE", "BITCOUNT", "BITFIELD",
    "BITFIELD_RO", "BITOP", "BITPOS", "BLMOVE", "BLMPOP", "BLPOP", "BRPOP", "BRPOPLPUSH", "BZMPOP",
    "BZPOPMAX", "BZPOPMIN", "CLIENT", "CLUSTER", "COMMAND", "COMMANDLOG", "CONFIG", "COPY",
    "DBSIZE", "DEBUG", "DECR", "DECRBY", "DEL", "DELEX", "DELIFEQ", "DIGEST", "DISCARD", "DUMP",
    "ECHO", "EVAL", "EVALSHA", "EVALSHA_RO", "EVAL_RO", "EXEC", "EXISTS", "EXPIRE", "EXPIREAT",
    "EXPIRETIME", "FAILOVER", "FCALL", "FCALL_RO", "FLUSHALL", "FLUSHDB", "FUNCTION", "GEOADD",
    "GEODIST", "GEOHASH", "GEOPOS", "GEORADIUS", "GEORADIUSBYMEMBER", "GEORADIUSBYMEMBER_RO",
    "GEORADIUS_RO", "GEOSEARCH", "GEOSEARCHSTORE", "GET", "GETBIT", "GETDEL", "GETEX", "GETRANGE",
    "GETSET", "HDEL", "HELLO", "HEXISTS", "HEXPIRE", "HEXPIREAT", "HEXPIRETIME", "HGET", "HGETALL",
    "HGETDEL", "HGETEX", "HINCRBY", "HINCRBYFLOAT", "HKEYS", "HLEN", "HMGET", "HMSET", "HPERSIST",
    "HPEXPIRE", "HPEXPIREAT", "HPEXPIRETIME", "HPTTL", "HRANDFIELD", "HSCAN", "HSET", "HSETEX",
    "HSETNX", "HSTRLEN", "HTTL", "HVALS", "INCR", "INCRBY", "INCRBYFLOAT", "INFO", "KEYS",
    "LASTSAVE", "LATENCY", "LCS", "LINDEX", "LINSERT", "LLEN", "LMOVE", "LMPOP", "LOLWUT", "LPOP",
    "LPOS", "LPUSH", "LPUSHX", "LRANGE", "LREM", "LSET", "LTRIM", "MEMORY", "MGET", "MIGRATE",
    "MODULE", "MONITOR", "MOVE", "MSET", "MSETEX", "MSETNX", "MULTI", "OBJECT", "PERSIST",
    "PEXPIRE", "PEXPIREAT", "PEXPIRETIME", "PFADD", "PFCOUNT", "PFDEBUG", "PFMERGE", "PFSELFTEST",
    "PING", "PSETEX", "PSUBSCRIBE", "PSYNC", "PTTL", "PUBLISH", "PUBSUB", "PUNSUBSCRIBE", "QUIT",
    "RANDOMKEY", "READONLY", "READWRITE", "RENAME", "RENAMENX", "REPLCONF", "REPLICAOF", "RESET",
    "RESTORE", "RESTORE-ASKING", "ROLE", "RPOP", "RPOPLPUSH", "RPUSH", "RPUSHX", "SADD", "SAVE",
    "SCAN", "SCARD", "SCRIPT", "SDIFF", "SDIFFSTORE", "SELECT", "SENTINEL", "SET", "SETBIT",
    "SETEX", "SETNX", "SETRANGE", "SHUTDOWN", "SINTER", "SINTERCARD", "SINTERSTORE", "SISMEMBER",
    "SLAVEOF", "SLOWLOG", "SMEMBERS", "SMISMEMBER", "SMOVE", "SORT", "SORT_RO", "SPOP", "SPUBLISH",
    "SRANDMEMBER", "SREM", "SSCAN", "SSUBSCRIBE", "STRLEN", "SUBSCRIBE", "SUBSTR", "SUNION",
    "SUNIONSTORE", "SUNSUBSCRIBE", "SWAPDB", "SYNC", "TIME", "TOUCH", "TTL", "TYPE", "UNLINK",
    "UNSUBSCRIBE", "UNWATCH", "VADD", "VCARD", "VDIM", "VEMB", "VINFO", "VREM", "VSIM", "WAIT",
    "WAITAOF", "WATCH", "XACK", "XACKDEL", "XADD", "XAUTOCLAIM", "XCLAIM", "XDEL", "XDELEX",
    "XGROUP", "XINFO", "XLEN", "XPENDING", "XRANGE", "XREAD", "XREADGROUP", "XREVRANGE", "XSETID",
    "XTRIM", "ZADD", "ZCARD", "ZCOUNT", "ZDIFF", "ZDIFFSTORE", "ZINCRBY", "ZINTER", "ZINTERCARD",
    "ZINTERSTORE", "ZLEXCOUNT", "ZMPOP", "ZMSCORE", "ZPOPMAX", "ZPOPMIN", "ZRANDMEMBER", "ZRANGE",
    "ZRANGEBYLEX", "ZRANGEBYSCORE", "ZRANGESTORE", "ZRANK", "ZREM", "ZREMRANGEBYLEX",
    "ZREMRANGEBYRANK", "ZREMRANGEBYSCORE", "ZREVRANGE", "ZREVRANGEBYLEX", "ZREVRANGEBYSCORE",
    "ZREVRANK", "ZSCAN", "ZSCORE", "ZUNION", "ZUNIONSTORE",
};
static const char *const containers[] = {
    "ACL", "CLIENT", "CLUSTER", "COMMAND", "COMMANDLOG", "CONFIG", "DEBUG", "FUNCTION", "LATENCY",
    "MEMORY", "MODULE", "OBJECT", "PUBSUB", "SCRIPT", "SENTINEL", "SLOWLOG", "XGROUP", "XINFO",
};
static const char *const subcommands[] = {
    "ADDSLOTS", "ADDSLOTSRANGE", "BUMPEPOCH", "CACHING", "CAT", "CHANNELS", "CONSUMERS", "COUNT",
    "COUNT-FAILURE-REPORTS", "COUNTKEYSINSLOT", "CREATE", "CREATECONSUMER", "DEBUG", "DELCONSUMER",
    "DELETE", "DELSLOTS", "DELSLOTSRANGE", "DELUSER", "DESTROY", "DIGEST", "DOCS", "DOCTOR",
    "DRYRUN", "DUMP", "ENCODING", "EXISTS", "FAILOVER", "FLUSH", "FLUSHSLOTS", "FORGET", "FREQ",
    "GENPASS", "GET", "GET-MASTER-ADDR-BY-NAME", "GETKEYS", "GETKEYSANDFLAGS", "GETKEYSINSLOT",
    "GETNAME", "GETREDIR", "GETUSER", "GRAPH", "GROUPS", "HELP", "HISTOGRAM", "HISTORY", "ID",
    "IDLETIME", "INFO", "JMAP", "KEYSLOT", "KILL", "LATEST", "LEN", "LINKS", "LIST", "LOAD",
    "LOADEX", "LOG", "MALLOC-STATS", "MASTER", "MASTERS", "MEET", "MYID", "MYSHARDID", "NO-EVICT",
    "NO-TOUCH", "NODES", "NUMPAT", "NUMSUB", "OBJECT", "PAUSE", "POPULATE", "PURGE", "REFCOUNT",
    "RELOAD", "REPLICAS", "REPLICATE", "REPLY", "RESET", "RESETSTAT", "RESTORE", "REWRITE", "SAVE",
    "SAVECONFIG", "SENTINELS", "SET", "SET-CONFIG-EPOCH", "SETID", "SETINFO", "SETNAME", "SETSLOT",
    "SETUSER", "SHARDCHANNELS", "SHARDNUMSUB", "SHARDS", "SLAVES", "SLEEP", "SLOTS", "STATS",
    "STREAM", "TRACKING", "TRACKINGINFO", "UNBLOCK", "UNLOAD", "UNPAUSE", "USAGE", "USERS",
    "WHOAMI",
};
/* A module's commands are its prefix, a dot and a word: JSON.GET. */
static const char *const modules[] = {
    "BF", "CF", "CMS", "FT", "GRAPH", "JSON", "TDIGEST", "TOPK", "TS",
};
/* clang-format on */

/* As strcmp, whose call would cost more than the letter or two that decide. */
static inline int compare_words(const char *left, const char *right)
{
    for (; *left && *left == *right; left++)
        right++;
    return *left - *right;
}

static bool is_listed(const char *word, const char *const *list, size_t count)
{
    size_t place = COUNT_WHILE(count, i, compare_words(list[i], word) < 0);
    return place < count && compare_words(list[place], word) == 0;
}

static bool copy_in_capitals(char *name, struct wire_text word)
{
    if (word.size >= REDIS_WORD_LIMIT)
        return false;
    for (size_t i = 0; i < word.size; i++) {
        uint8_t byte = word.bytes[i];
        if (!is_ascii_letter(byte) && byte != '.' && byte != '_' && byte != '-')
            return false;
        name[i] = (char)(is_ascii_letter(byte) ? byte & ~0x20 : byte);
    }
    name[word.size] = '\0';
    return true;
}

static bool is_of_module(char *name)
{
    char *dot = strchr(name, '.');
    if (!dot)
        return false;
    *dot = '\0';
    bool is_known = is_listed(name, modules, COUNT_OF(modules));
    *dot = '.';
    return is_known;
}

bool redis_name_command(char *name, struct wire_text word)
{
    if (copy_in_capitals(name, word) &&
        (is_listed(name, commands, COUNT_OF(commands)) || is_of_module(name)))
        return true;
    name[0] = '\0';
    return false;
}

bool redis_name_subcommand(char *name, struct wire_text word)
{
    if (copy_in_capitals(name, word) && is_listed(name, subcommands, COUNT_OF(subcommands)))
        return true;
    name[0] = '\0';
    return false;
}

bool redis_has_subcommands(const char *name)
{
    return is_listed(name, containers, COUNT_OF(containers));
}
