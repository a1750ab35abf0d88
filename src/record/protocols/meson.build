library_sources += files('conversation.c')
