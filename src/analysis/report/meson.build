library_sources += files('commands.c', 'report.c', 'requests.c', 'waits.c')
