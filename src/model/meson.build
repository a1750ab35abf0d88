library_sources += files('type.c')
library_sources += files(run_command('sh', '-c', 'ls filter*.c || true', check: true).stdout().split())
