library_sources += files('report.c', 'thread_times.c', 'waits.c')
