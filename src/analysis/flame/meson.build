library_sources += files('stack_profile.c')
