library_sources += files(
  'conversation.c', 'open_requests.c', 'pairing.c', 'tls.c', 'turns.c', 'units.c',
  'names.c', 'sql.c', 'statements.c',
  'hpack.c', 'http.c', 'http2.c', 'mysql.c', 'postgres.c', 'redis.c', 'redis_commands.c',
)
library_dependencies += [dependency('libnghttp2'), dependency('libxxhash')]
