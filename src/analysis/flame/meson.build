library_sources += files('event_weights.c', 'stack_profile.c')
