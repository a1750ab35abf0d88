library_sources += files('usdt.c', 'usdt_argument.c')
