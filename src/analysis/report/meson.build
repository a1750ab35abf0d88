library_sources += files('commands.c', 'maps.c', 'report.c', 'requests.c', 'waits.c')
