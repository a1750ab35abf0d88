library_sources += files('detail.c', 'light.c', 'summaries.c')
