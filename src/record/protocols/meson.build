library_sources += files(
  'conversation.c', 'hpack.c', 'http.c', 'http2.c', 'mysql.c', 'names.c', 'open_requests.c',
  'postgres.c', 'redis.c', 'redis_commands.c', 'sql.c', 'statements.c', 'tls.c', 'turns.c',
)
library_dependencies += [dependency('libnghttp2'), dependency('libxxhash')]
