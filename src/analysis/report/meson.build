library_sources += files('report.c', 'waits.c')
