library_sources += files('builtins.c', 'code.c', 'frames.c', 'functions.c', 'heap.c', 'v8.c')
