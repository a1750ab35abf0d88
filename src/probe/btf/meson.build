library_sources += files('btf_types.c', 'kernel_functions.c')
