library_sources += files(
  'conversation.c', 'http.c', 'names.c', 'open_requests.c', 'postgres.c', 'redis.c',
  'redis_commands.c', 'sql.c', 'statements.c', 'tls.c', 'turns.c',
)
