cli_sources += files('result.c')
